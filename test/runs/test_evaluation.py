"""Acting on the evaluation loss, and evaluating without training."""

import json
import shutil

import pytest
import reference
import torch
from harness import Job, assert_refused, command, launch, load_weights, long, scratch, succeed, zero
from reference import Recipe

FLAGS = dict(eval_steps=1, early_stopping_steps=3, load_best_model_at_end=True, reproducible=True)


@pytest.fixture(scope="module")
def job():
    """A few of its evaluation's rows are like those that it learns, so that loss falls and then rises."""
    job = Job("qwen2", Recipe(steps=40, learning_rate=1e-2))
    ids = [[(19 * row + (3 if row < 2 else 5) * place) % 251 for place in range(32)] for row in range(12)]
    job.held = [{"input_ids": row, "labels": row} for row in ids]
    job.eval_data = reference.save_rows(job.folder / "eval.jsonl", job.held)
    return job


@pytest.fixture(scope="module")
def stopped(job):
    return job.train(zero(3), 2, eval_data=job.eval_data, save_steps=1, **FLAGS)


def read(run, name):
    return json.loads((run.folder / name).read_text())


def checkpoints(run):
    return sorted(int(path.name.partition("-")[2]) for path in run.folder.glob("checkpoint-*"))


def best_step(run):
    losses = run.column("eval_loss", "eval.jsonl")
    return losses.index(min(losses)) + 1


def test_a_run_stops_when_its_patience_ends_and_leaves_the_best_model(job, stopped):
    best, losses = best_step(stopped), stopped.column("eval_loss", "eval.jsonl")
    assert best > 1 and len(losses) == best + 3 < job.recipe.steps
    assert reference.mean_loss(job.load(stopped), job.held).item() == pytest.approx(min(losses), rel=1e-5)

    state = read(stopped, "trainer_state.json")
    assert (state["best_global_step"], state["global_step"], state["max_steps"]) == (best, best + 3, 40)
    assert state["best_model_checkpoint"] == str(stopped.folder / f"checkpoint-{best}")
    assert state["best_metric"] == read(stopped, "eval_results.json")["eval_loss"]
    assert state["best_metric"] == pytest.approx(min(losses))
    assert f"the model of step {best}," in stopped.stdout


@pytest.mark.parametrize(("flags", "keeps_last"), [
    ({}, False), ({"save_steps": 1, "save_total_limit": 1}, True),
    long({"save_only_model": True, "save_steps": 1000}, True),
    long({"save_strategy": "best", "save_total_limit": 1}, False)], ids=str)
def test_the_best_checkpoint_is_kept_whatever_the_schedule(job, stopped, flags, keeps_last):
    run = job.train(zero(3), 2, eval_data=job.eval_data, **FLAGS | flags)
    run.assert_same_bits(stopped)
    assert checkpoints(run) == [best_step(run), best_step(run) + 3][:1 + keeps_last]


@pytest.mark.parametrize("later", [1, 3])
def test_a_resumed_run_remembers_the_best_and_its_patience(job, stopped, later):
    checkpoint = stopped.folder / f"checkpoint-{best_step(stopped) + later}"
    run = job.train(zero(3), 2, eval_data=job.eval_data, resume_from_checkpoint=checkpoint, **FLAGS)
    run.assert_same_bits(stopped)


def test_a_resume_in_another_folder_can_be_resumed_there(job, stopped):
    best = best_step(stopped)
    flags = dict(eval_data=job.eval_data, **FLAGS)
    moved = job.train(zero(3), 2, resume_from_checkpoint=stopped.folder / f"checkpoint-{best + 1}",
                      save_steps=1000, **flags)
    assert checkpoints(moved) == [best, best + 3]

    again = job.train(zero(3), 2, resume_from_checkpoint="latest", output_dir=moved.folder, **flags)
    again.assert_same_bits(stopped)


def renamed_beside(run, step, neighbour):
    """The flags that resume from a renamed checkpoint, in a folder that also holds `neighbour`."""
    folder = scratch()
    shutil.copytree(run.folder / f"checkpoint-{step}", folder / "kept")
    shutil.copytree(neighbour, folder / neighbour.name)
    return dict(resume_from_checkpoint=folder / "kept", output_dir=folder)


def test_a_resume_from_a_renamed_checkpoint_finds_the_best_beside_it(job, stopped):
    best = best_step(stopped)
    flags = renamed_beside(stopped, best + 1, stopped.folder / f"checkpoint-{best}")
    job.train(zero(3), 2, eval_data=job.eval_data, **FLAGS | flags).assert_same_bits(stopped)


def test_saving_only_the_best_keeps_it_through_a_resume(job, stopped):
    best = best_step(stopped)
    flags = renamed_beside(stopped, best + 1, stopped.folder / f"checkpoint-{best}")
    flags |= dict(load_best_model_at_end=None, save_strategy="best", overwrite_output_dir=True)
    run = job.train(zero(3), 2, eval_data=job.eval_data, **FLAGS | flags)

    assert checkpoints(run) == [best]
    assert read(run, "trainer_state.json")["best_model_checkpoint"] == str(run.folder / f"checkpoint-{best}")


@pytest.mark.parametrize("eval_steps", [1, 1000])
def test_the_checkpoint_of_another_run_is_not_taken_for_the_best(job, stopped, eval_steps):
    best = best_step(stopped)
    other = job.train(zero(3), 2, eval_data=job.eval_data, eval_steps=eval_steps, learning_rate=1e-4,
                      max_steps=best + 1, save_steps=best)
    flags = renamed_beside(stopped, best + 1, other.folder / f"checkpoint-{best}")
    run = job.train(zero(3), 2, eval_data=job.eval_data, **FLAGS | flags)

    state = read(run, "trainer_state.json")
    assert "another run's" in run.stderr and state["best_global_step"] > best + 1
    loss = reference.mean_loss(job.load(run), job.held).item()
    assert loss == pytest.approx(state["best_metric"], rel=1e-5)


def test_a_checkpoint_that_proves_best_only_when_resumed_is_kept(job, stopped):
    best = best_step(stopped)
    unevaluated = job.train(zero(3), 2, save_steps=best, reproducible=True)
    flags = dict(eval_data=job.eval_data, save_steps=1000, **FLAGS)
    moved = job.train(zero(3), 2, resume_from_checkpoint=unevaluated.folder / f"checkpoint-{best}", **flags)
    assert checkpoints(moved) == [best, best + 3]

    again = job.train(zero(3), 2, resume_from_checkpoint="latest", output_dir=moved.folder, **flags)
    again.assert_same_bits(stopped)


@pytest.mark.parametrize("cause", ["is gone", "is damaged"])
def test_a_resume_that_lacks_its_best_chooses_anew(job, stopped, cause):
    best = best_step(stopped)
    flags = renamed_beside(stopped, best + 1, stopped.folder / f"checkpoint-{best}")
    lost = flags["output_dir"] / f"checkpoint-{best}"
    shutil.rmtree(lost)
    if cause == "is damaged":
        lost.mkdir()
    run = job.train(zero(3), 2, eval_data=job.eval_data, **FLAGS | flags)

    assert cause in run.stderr
    assert read(run, "trainer_state.json")["best_global_step"] > best + 1


def test_a_best_off_the_schedule_is_replaced_after_a_resume(job):
    flags = dict(eval_data=job.eval_data, lr_scheduler_type="constant", **FLAGS)
    first = job.train(zero(3), 2, max_steps=1, **flags)
    assert checkpoints(first) == [1]

    run = job.train(zero(3), 2, resume_from_checkpoint="latest", output_dir=first.folder, **flags)
    assert checkpoints(run) == [best_step(run)] != [1]


def test_a_finished_run_does_not_lose_its_best_to_other_flags(job, stopped):
    steps = best_step(stopped) + 2
    flags = dict(eval_data=job.eval_data, max_steps=steps, save_steps=steps, save_total_limit=1, **FLAGS)
    run = job.train(zero(3), 2, **flags)
    saved = checkpoints(run)

    fewer = reference.save_rows(scratch() / "eval.jsonl", job.held[1:])
    for name, value in dict(load_best_model_at_end=None, eval_data=fewer).items():
        again = flags | {name: value, "output_dir": run.folder, "resume_from_checkpoint": "latest"}
        assert_refused(job.line(zero(3), 2, **again), "no step left")
    assert checkpoints(run) == saved


def test_without_loading_the_best_the_last_model_is_saved(job, stopped):
    run = job.train(zero(3), 2, eval_data=job.eval_data, **FLAGS | {"load_best_model_at_end": None})
    last = stopped.column("eval_loss", "eval.jsonl")[-1]
    assert reference.mean_loss(job.load(run), job.held).item() == pytest.approx(last, rel=1e-5)
    assert checkpoints(run) == []


def test_what_cannot_be_compared_is_refused(job):
    flags = dict(eval_data=job.eval_data, load_best_model_at_end=True)
    assert_refused(job.line(zero(3), 2, **flags), "--eval_steps")
    refused = dict(save_strategy="no", metric_for_best_model="bleu", greater_is_better="true")
    for name, value in refused.items():
        assert_refused(job.line(zero(3), 2, **flags, eval_steps=2, **{name: value}), name)
    assert_refused(job.line(zero(3), 2, do_train="false"), "nothing to evaluate")


def test_an_evaluation_alone_spares_the_folder_and_needs_no_optimizer(job):
    trained = job.train(zero(3), 2, max_steps=2, save_steps=1)
    before, limit = load_weights(trained.folder), job.least_memory(zero(0), 1) * 6 // 10
    run = launch("zerocc", "train", job.model, do_train="false", eval_data=job.eval_data, memory_limit=limit,
                 output_dir=trained.folder, **job.compile_flags(zero(0), 1))

    expected = reference.mean_loss(job.load(), job.held).item()
    assert read(run, "eval_results.json")["eval_loss"] == pytest.approx(expected, rel=1e-5)
    assert read(run, "all_results.json").keys() >= {"train_loss", "eval_loss"}
    assert checkpoints(run) == [1, 2] and run.column("step") == [1, 2]
    torch.testing.assert_close(run.weights, before, rtol=0, atol=0)


def test_a_llama_factory_job_without_do_train_evaluates_its_adapter():
    job, folder = Job(lora={}), scratch()
    reference.save_rows(folder / "rows.jsonl", job.rows)
    (folder / "job.yaml").write_text(
        f"model_name_or_path: {job.model}\nadapter_name_or_path: {job.adapter}\nstage: sft\ndo_eval: true\n"
        "finetuning_type: lora\neval_data: rows.jsonl\ncutoff_len: 32\nuse_cpu: true\noutput_dir: out\n")
    succeed(command("zerocc", "train", "job.yaml"), cwd=folder)

    assert {path.name for path in (folder / "out").iterdir()} == {"all_results.json", "eval_results.json"}
    loss = json.loads((folder / "out/all_results.json").read_text())["eval_loss"]
    assert loss == pytest.approx(reference.mean_loss(job.load(), job.rows).item(), rel=1e-5)
