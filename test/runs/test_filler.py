"""The rows that fill up an epoch's last micro-batch never count."""

import pytest
import reference
import torch
from exported import LanguageJob, Lines, TensorJob, save_plainly, save_tensors
from harness import Job, assert_refused, long, zero
from reference import IGNORED, Recipe
from test_exported_models import MODULES

MICRO = 6


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def short_job(module, tensors, rows):
    """An epoch of two steps, each of two micro-batches."""
    job = TensorJob(module, {name: each[:rows] for name, each in tensors.items()}, Recipe(steps=2))
    job.model = save_plainly(module, {name: each[:MICRO].clone() for name, each in tensors.items()})
    return job


def lines_job(code, rows):
    n = torch.randint(6, (24, 6))
    tensors = dict(n=n, x=torch.randn(24, 6), y=n[:, 0].masked_fill(torch.arange(24) % 3 == 1, IGNORED))
    return short_job(Lines(code), tensors, rows)


def by_micro_batch(job):
    """Makes the reference take the mean of the micro-batches' losses, weighted by their rows."""
    of_all = job.loss_of
    job.loss_of = lambda model, rows: sum(
        of_all(model, part.tolist()) * len(part) for part in torch.tensor(rows).split(MICRO)) / len(rows)
    return job


@pytest.mark.parametrize("code", [
    "F.mse_loss(o, x)",
    *map(long, [
        "o.square().sum() / o.numel()", "o.square().mean(0).sum()",
        "F.cross_entropy(o, y)", "F.cross_entropy(o, y, label_smoothing=0.1) / 2",
        "F.kl_div(o.log_softmax(1), x.softmax(1), reduction='batchmean')",
        "(o.square() * (n > 1)).sum() / (n > 1).sum().clamp(min=1)",
        "table(n).transpose(0, 1).flatten(0, 1).square().mean() + o.T.exp().mean()",
        "o[torch.arange(len(o)), n[:, 1]].square().mean() + o.gather(1, n).mean()",
        "x.scatter(1, n, o).square().mean()", "inner(torch.cat([x, o])).square().mean()"])])
def test_a_loss_is_that_of_the_real_rows(code):
    # The last step has 4 rows, which do not divide a micro-batch, and one micro-batch with none.
    job = lines_job(code, 16)
    (run,) = job.check((zero(3), 2, MICRO), eval_data=save_tensors(job.tensors))
    expected = job.loss_of(job.load(run), list(range(16))).item()
    assert run.column("eval_loss", "eval.jsonl") == pytest.approx([expected], rel=1e-5)


@pytest.mark.long
@pytest.mark.parametrize("code", [
    "F.cross_entropy(o, y) + F.mse_loss(o, x)",
    "1 - (2 * (o.sigmoid() * n).sum() + 1) / (o.sigmoid().sum() + n.sum() + 1)",
    "(F.batch_norm(o, None, None, training=True) * x).mean() + o.mean()"])
def test_a_loss_of_the_whole_micro_batch_is_that_of_its_real_rows(code):
    by_micro_batch(lines_job(code, 23)).check((zero(3), 2, MICRO))


@pytest.mark.long
@pytest.mark.parametrize("name", MODULES)
def test_module(name):
    short_job(*MODULES[name](), 16).check((zero(3), 2, MICRO))


@pytest.mark.long
@pytest.mark.parametrize(("family", "mask"), [("llama", True), ("gpt2", False)])
def test_language_model(family, mask):
    job = LanguageJob(family, Recipe(steps=2), mask=mask)
    job.rows = job.rows[:17]
    job.check((zero(3), 2))


@pytest.mark.parametrize(("code", "cause"), [
    ("F.cross_entropy(o @ x.T, torch.arange(len(x)))", "rows affect each other at"),
    *(long(code, "rows affect each other") for code in [
        "(o * x.flip(0)).mean()", "(o * x.roll(1, 0)).mean()", "(o.softmax(0) * x).mean()",
        "(o / o.max()).mean()", "o.std(0).mean()", "(o[n[:, 0]] * x).mean()",
        "x.index_add(0, n[:, 0], o).square().mean()",
        "(o * n).square().sum() / (n.numel() - (n == 0).sum())"]),
    ("o.square().sum() / x.shape[1]", "divides a sum by 6 at"),
    long("o.square().mean(1).sum() / x.shape[1]", "may or may not count the rows"),
    long("o.square().sum(0).mean()", "not a mean"),
    long("o.square().sum() / 100", "not a mean")])
def test_any_other_loss_needs_whole_micro_batches(code, cause):
    assert_refused(lines_job(code, 16).line(zero(3), 2, MICRO), "rows.safetensors", "4 rows", cause,
                   "--dataloader_drop_last")


class Wide(torch.nn.Linear):
    """A sum of squares, divided by what `divisor` makes of their shape."""

    def __init__(self, divisor):
        super().__init__(5, 5)
        self.divisor = divisor

    def forward(self, x):
        return super().forward(x).square().sum() / self.divisor(*x.shape)


def wide_job(divisor):
    return short_job(Wide(divisor), dict(x=torch.randn(16, 2 * MICRO, 5)), 16)


@pytest.mark.parametrize("divisor", [lambda rows, _, __: rows, long(lambda rows, length, _: rows * length)])
def test_a_divisor_that_only_the_rows_explain_makes_a_mean(divisor):
    wide_job(divisor).check((zero(3), 2, MICRO))


@pytest.mark.parametrize("divisor", [lambda _, length, __: length, long(lambda _, length, __: length * 5)])
def test_a_length_that_the_micro_batch_divides_is_no_count_of_rows(divisor):
    assert_refused(wide_job(divisor).line(zero(3), 2, MICRO), "divides a sum by", "--dataloader_drop_last")


def test_only_a_short_micro_batch_that_the_run_reaches_is_refused():
    job = by_micro_batch(lines_job("F.cross_entropy(o @ x.T, torch.arange(len(x)))", 18))
    job.check((zero(3), 2, MICRO))
    whole, job.tensors = save_tensors(job.tensors), {name: each[:16] for name, each in job.tensors.items()}
    first = job.expected.losses[:1]
    assert job.train(zero(3), 2, MICRO, max_steps=1).column("loss") == pytest.approx(first, rel=1e-5)
    assert_refused(job.line(zero(3), 2, MICRO, data=whole, eval_data=save_tensors(job.tensors)), "4 rows")

    run = job.train(zero(3), 2, MICRO, max_steps=None, num_train_epochs=3, dataloader_drop_last=True,
                    eval_data=save_tensors(job.tensors))
    assert run.column("tokens") == [12] * 3
    assert run.column("tokens", "eval.jsonl") == [12]


def test_drop_last_keeps_the_rows_of_tokens_that_trainer_keeps():
    job = Job(recipe=Recipe(steps=2))
    data = reference.save_rows(job.folder / "rows.jsonl", job.rows[:19])
    job.rows = job.rows[:16]
    job.check((zero(3), 2), data=data, dataloader_drop_last=True)

    few = reference.save_rows(job.folder / "few.jsonl", job.rows[:3])
    assert_refused(job.line(zero(3), 2, data=few, dataloader_drop_last=True), "would drop all 3 rows")


@pytest.mark.long
def test_drop_last_is_reproducible_in_any_layout():
    job = Job(recipe=Recipe(steps=3))
    job.rows = job.rows[:19]
    one, two = (job.train(zero(3), world, dataloader_drop_last=True, reproducible=True) for world in (1, 2))
    one.assert_same_bits(two)
