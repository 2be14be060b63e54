"""`--finetuning_type freeze` trains just the chosen parameters, as PyTorch would."""

import re

import pytest
import reference
import torch
from harness import PRECISIONS, Job, assert_refused, launch, load_weights, long, zero


def freezing(family: str, trainable: str, **changes) -> Job:
    job = Job(family, num_hidden_layers=3, **changes)
    model = job.load()
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(bool(re.search(trainable, name)))
    job.expected = reference.train(model, job.rows, job.recipe)
    return job


@pytest.mark.parametrize(("family", "flags", "trainable"), [
    ("llama", {}, r"layers\.[12]\."),
    ("qwen2", dict(layers=-1, modules="mlp", extra="norm"), r"layers\.0\.mlp|model\.norm"),
    long("gpt2", dict(layers=7, modules="attn, ln_1"), r"\.(attn|ln_1)\."),
    long("llama", dict(layers=0, extra="lm_head"), "embed_tokens|lm_head"),
])
def test_only_the_chosen_parameters_change(family, flags, trainable):
    job = freezing(family, trainable, tie_word_embeddings=True)
    (run,) = job.check((zero(3), 2), finetuning_type="freeze", freeze_trainable_layers=flags.get("layers"),
                       freeze_trainable_modules=flags.get("modules"), freeze_extra_modules=flags.get("extra"))

    before, after = load_weights(job.model), run.weights
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {name for name in before if re.search(trainable, name)}


def test_it_resumes_on_another_layout_but_not_with_other_layers():
    job = Job(num_hidden_layers=3)
    flags = dict(finetuning_type="freeze", reproducible=True)
    whole = job.train(zero(3) | PRECISIONS["bf16"], 2, save_steps=2, **flags)

    flags["resume_from_checkpoint"] = whole.folder / "checkpoint-2"
    job.train(zero(1) | PRECISIONS["bf16"], 3, **flags).assert_same_bits(whole)
    assert_refused(job.line(zero(3) | PRECISIONS["bf16"], 2, freeze_trainable_layers=1, **flags), "layers.1.")


def test_shorter_rows_freeze_the_same_parameters():
    job = Job(num_hidden_layers=3)
    job.rows = [{key: values[-8:] for key, values in row.items()} for row in job.rows]
    short, full = (launch("zerocc", "train", job.model, **job.flags(zero(3), 2, finetuning_type="freeze",
                                                                   row_lengths=lengths))
                   for lengths in ("8", "off"))
    assert short.column("grad_norm") == pytest.approx(full.column("grad_norm"), rel=1e-4)


@pytest.mark.parametrize(("flags", "mention"), [
    (dict(freeze_trainable_modules="attn"), "self_attn"),
    (dict(freeze_extra_modules="head"), "embed_tokens"),
    (dict(freeze_trainable_layers=0), "nothing to train"),
    (dict(lora_rank=4), "'--finetuning_type' lora"),
])
def test_a_wrong_choice_is_named(flags, mention):
    assert_refused(Job().line(zero(3), 2, finetuning_type="freeze", **flags), mention)
