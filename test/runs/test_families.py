"""Gemma, Phi-3, OLMo 2, and rotary positions that are scaled for long rows, against transformers."""

import json

import pytest
import reference
from harness import Job, assert_refused, edit_json, long, zero

GEMMA3 = dict(layer_types=["sliding_attention", "full_attention"], rope_parameters=dict(
    sliding_attention=dict(rope_type="default", rope_theta=100.0),
    full_attention=dict(rope_type="linear", rope_theta=5000.0, factor=8.0)))
YARN = dict(rope_type="yarn", rope_theta=100.0, factor=4.0, original_max_position_embeddings=256)


class EagerJob(Job):
    """transformers' usual attention leaves out Gemma 2's cap on the scores."""

    def load(self, run=None):
        model = super().load(run)
        model.set_attn_implementation("eager")
        return model


@pytest.mark.parametrize(("family", "changes"), [
    ("gemma2", dict(attn_logit_softcapping=1.0, query_pre_attn_scalar=6)), ("gemma3_text", GEMMA3),
    ("phi3", {}), ("olmo2", {}), ("qwen3", dict(rope_parameters=YARN)),
    long("llama", dict(rope_parameters=YARN | dict(truncate=False, mscale=2.0, mscale_all_dim=0.5)))])
def test_a_family_trains_as_in_transformers(family, changes):
    EagerJob(family, **changes).check((zero(3), 2))


@pytest.mark.long
@pytest.mark.parametrize("family", ["gemma2", *reference.RELATIVES])
def test_lora(family):
    EagerJob(family, lora={}).check((zero(3), 2))


def test_gemma3_reads_the_keys_of_transformers_4():
    job = Job("gemma3_text", **GEMMA3)
    expected, config = job.expected, json.loads((job.model / "config.json").read_text())

    del config["rope_parameters"], config["layer_types"]
    config |= dict(rope_theta=5000.0, rope_local_base_freq=100.0, sliding_window_pattern=2,
                   rope_scaling=dict(rope_type="linear", factor=8.0))
    (job.model / "config.json").write_text(json.dumps(config))
    assert job.train(zero(3), 2).column("loss") == pytest.approx(expected.losses, rel=1e-5)


def test_longrope_follows_the_longest_row_of_each_micro_batch():
    context = 24
    job = Job("phi3", original_max_position_embeddings=context, rope_parameters=dict(
        rope_type="longrope", rope_theta=100.0, original_max_position_embeddings=context,
        short_factor=[1.0, 1.2, 1.4, 1.6, 1.8, 2.0], long_factor=[1.5, 2.0, 3.0, 5.0, 8.0, 13.0]))
    pairs = zip(job.rows[::2], job.rows[1::2], strict=True)
    assert {max(len(row["labels"]) for row in pair) > context for pair in pairs} == {False, True}

    job.expected = reference.train(job.load(), job.rows, job.recipe, reference.loss_by_micro_batch)
    job.check((zero(3), 2))

    edit_json(job.model / "config.json", rope_parameters=dict(rope_type="su", long_factor=[1.0]))
    assert_refused(job.line(zero(3), 2), "long_factor", "6 rotated pairs")
