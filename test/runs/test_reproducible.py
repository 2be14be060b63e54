"""--reproducible: the same bits at every stage, world size and bucket size."""

import pytest
from harness import PRECISIONS, Job, each, long, zero
from optimizers import SECTIONS
from reference import Recipe

KINDS = {
    "adamw": dict(recipe=Recipe(norm_type=3)),
    "muon": dict(recipe=Recipe(optimizer=SECTIONS["muon"])),
    "lora": dict(lora={"lora_dropout": 0.1}),
}
LAYOUTS = [(zero(0), 1), (zero(1, reduce_bucket_size=5e8), 2), (zero(2), 3), (zero(3), 6)]
QUICK = [("adamw", "fp16"), ("muon", "bf16")]


@pytest.mark.parametrize(("kind", "precision"), [
    case if case in QUICK else long(*case) for case in ((k, p) for k in KINDS for p in PRECISIONS)])
def test_every_layout_gives_the_same_bits(kind, precision):
    job = Job("gpt2", **KINDS[kind], attn_pdrop=0.1, embd_pdrop=0.1, resid_pdrop=0.1)
    flags = dict(reproducible=True, shuffle="true", eval_data=job.run_flags()["data"])
    first, *others = each(lambda at: job.train(at[0] | PRECISIONS[precision], at[1], **flags), LAYOUTS)
    assert not any(first.column("skipped"))
    for run in others:
        run.assert_same_bits(first)
        assert run.column("eval_loss", "eval.jsonl") == first.column("eval_loss", "eval.jsonl")


@pytest.mark.parametrize("precision", ["fp32", long("bf16"), long("fp16")])
def test_the_number_of_threads_changes_no_bit(precision):
    """The model is wide enough for its matmuls to be shared among threads."""
    job = Job(recipe=Recipe(length=128, steps=2), hidden_size=256, intermediate_size=704)
    first, *others = (job.train(zero(3) | PRECISIONS[precision], world, reproducible=True, threads=threads)
                      for world, threads in [(1, 1), (1, 3), (2, None)])
    for run in others:
        run.assert_same_bits(first)


def test_it_is_still_pytorchs_answer(llama):
    llama.check((zero(0), 2), (zero(3), 3), reproducible=True)
