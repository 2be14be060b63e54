"""NEFTune's noise on the embeddings."""

import statistics

import pytest
import reference
import torch
from harness import Job, zero
from reference import Recipe
from transformers.integrations.neftune import activate_neftune

ALPHA = 40


def test_the_noise_is_as_loud_as_trainers_and_evaluation_has_none():
    """The first norm divides by the noise, so the gradient's norm measures it."""
    job = Job("qwen2", Recipe(steps=8, length=8, learning_rate=0))
    job.rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(3, 251, (96, 8)).tolist()]
    run = job.train(zero(3), 2, neftune_noise_alpha=ALPHA, cutoff_len=32, eval_data=job.run_flags()["data"])

    def trainers_norm(alpha):
        model = job.load()
        activate_neftune(model, alpha)
        return statistics.mean(reference.train(model, job.rows, job.recipe).grad_norms)

    norm = statistics.mean(run.column("grad_norm"))
    assert trainers_norm(1.25 * ALPHA) < norm < trainers_norm(0.8 * ALPHA)
    clean = reference.mean_loss(job.load(), job.rows).item()
    assert run.column("eval_loss", "eval.jsonl") == pytest.approx([clean], rel=1e-5)


def test_every_layout_draws_the_same_noise(llama):
    flags = dict(neftune_noise_alpha=5, max_steps=2)
    one, other = llama.train(zero(3), 2, 2, **flags), llama.train(zero(0), 1, 3, cutoff_len=64, **flags)
    assert one.column("loss") == pytest.approx(other.column("loss"), rel=1e-5)
    assert one.column("loss")[0] != pytest.approx(llama.expected.losses[0], rel=1e-4)
