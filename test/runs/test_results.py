"""The files in Trainer's formats that a run ends with, and its last line."""

import json
import re
import statistics

import pytest
import transformers
from harness import Job, assert_refused, scratch, zero
from reference import Recipe


@pytest.fixture(scope="module")
def job():
    """Six steps make one and a half epochs."""
    job = Job(recipe=Recipe(steps=6, rows_per_step=4), num_hidden_layers=1)
    job.rows = job.rows[:16]
    return job


def read(run, name):
    return json.loads((run.folder / name).read_text())


def logged(run, key):
    state = transformers.TrainerState.load_from_json(run.folder / "trainer_state.json")
    return {entry["step"]: entry[key] for entry in state.log_history if key in entry}


def test_results_sum_up_the_logs(job):
    run = job.train(zero(3), 2, logging_steps=4, eval_data=job.run_flags()["data"], eval_steps=3)
    losses, evaluated = run.column("loss"), run.column("eval_loss", "eval.jsonl")
    assert logged(run, "loss") == pytest.approx({4: statistics.mean(losses[:4])})
    assert logged(run, "eval_loss") == pytest.approx({3: evaluated[0], 6: evaluated[1]})
    assert logged(run, "epoch") == {3: 0.75, 4: 1, 6: 1.5}

    results = read(run, "all_results.json")
    seconds = results["train_runtime"]
    assert seconds > sum(run.column("seconds", "eval.jsonl"))
    assert results == read(run, "train_results.json") | read(run, "eval_results.json")
    assert [results[key] for key in ("train_loss", "eval_loss", "train_samples_per_second")] == pytest.approx(
        [statistics.mean(losses), evaluated[1], 24 / seconds])

    summary = r"trained 6 steps in 0:\d\d:\d\d, at \d+ tokens/s, in at most [\d.]+ MiB a rank; "
    assert re.fullmatch(f"{summary}the model is in {re.escape(str(run.folder))}", run.stdout.splitlines()[-1])


def test_a_resumed_run_has_the_whole_history(job):
    whole = job.train(zero(3), 2, logging_steps=2, save_steps=3, reproducible=True)
    resumed = job.train(zero(1), 1, logging_steps=2, reproducible=True,
                        resume_from_checkpoint=whole.folder / "checkpoint-3")
    for key in ("loss", "train_loss", "epoch"):
        assert logged(resumed, key) == pytest.approx(logged(whole, key))


def test_another_programs_results_are_kept_and_an_earlier_runs_replaced(job):
    folder, theirs = scratch(), json.dumps({"epoch": 3.0}, indent=4)
    (folder / "all_results.json").write_text(theirs)
    run = job.train(zero(3), 2, output_dir=folder, eval_data=job.run_flags()["data"])
    assert "all_results.json" in run.stderr
    assert [file.read_text() for file in folder.glob("superseded-*/*")] == [theirs]

    job.train(zero(3), 2, output_dir=folder, overwrite_output_dir=True)
    assert not (folder / "eval_results.json").exists() and "eval_loss" not in read(run, "all_results.json")


def test_data_under_such_a_name_is_not_replaced(job):
    data = scratch() / "train_results.json"
    data.write_text(job.run_flags()["data"].read_text())
    line = job.line(zero(3), 2, data=data, output_dir=data.parent, overwrite_output_dir=True)
    assert_refused(line, data.name)
