"""Checkpoints of compiled models, and TensorBoard's logs. CheckpointTest.cpp has the folder's rules."""

import json
import random
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import pytest
import reference
import torch
from harness import PRECISIONS, Job, Run, assert_refused, command, each, launch, long, scratch, succeed, zero
from optimizers import SECTIONS
from reference import Recipe
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

FIXTURES = Path(__file__).parent / "checkpoints"
BF16 = PRECISIONS["bf16"]
HOST, DISK = {"device": "cpu"}, {"device": "nvme", "nvme_path": tempfile.gettempdir()}
SMALL = dict(num_hidden_layers=1)


def run(job: Job, binary: Path, **flags: object) -> Run:
    return launch(binary, **job.run_flags() | flags)


def bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())


@pytest.fixture(scope="module")
def job():
    return Job(recipe=Recipe(rows_per_step=4), **SMALL)


@pytest.fixture(scope="module")
def binary(job):
    return job.compile(zero(3), 2)


@pytest.mark.parametrize(
    ("optimizer", "layouts"),
    [
        ("muon", [(zero(3, mics_shard_size=3), 6), (zero(1, offload_optimizer=DISK), 2)]),
        long(None, [(zero(0), 3), (zero(3, offload_optimizer=HOST, offload_param=HOST), 2), (zero(2), 1)]),
        long(None, [(zero(3, offload_optimizer=DISK), 2), (zero(3, zero_hpz_partition_size=2), 6)]),
        *[
            long(name, [(zero(2), 3), (zero(3), 2)])
            for name in ("coupled_adam", "lion", "damped_sgd", "adagrad")
        ],
    ],
)
def test_another_layout_resumes_to_the_same_bits(optimizer, layouts):
    job = Job("phi", Recipe(optimizer=SECTIONS.get(optimizer)), resid_pdrop=0.1, **SMALL)
    first, *others = each(lambda at: job.compile(at[0] | BF16, at[1], reproducible=True), layouts)
    unbroken = run(job, first, shuffle="true", save_steps=2)
    checkpoint = unbroken.folder / "checkpoint-2"
    # Replicas are stored once: at most a master and two moments for each weight.
    assert bytes_in(checkpoint) < 12.5 * sum(weight.numel() for weight in unbroken.weights.values())
    for other in others:
        resumed = run(job, other, shuffle="true", resume_from_checkpoint=checkpoint, scramble=1)
        resumed.assert_same_bits(unbroken)
        assert "warning" not in resumed.stderr
        exported = launch(other, export_checkpoint=unbroken.folder / "checkpoint-5")
        torch.testing.assert_close(exported.weights, unbroken.weights, rtol=0, atol=0)


def test_the_loss_scale_and_locos_errors_carry_over():
    job = Job(recipe=Recipe(steps=16, rows_per_step=4), **SMALL)
    scaling = {"fp16": {"enabled": True, "initial_scale_power": 19, "loss_scale_window": 2}}
    loco = dict(zero_quantized_weights=True, zero_quantized_gradients=True, zeropp_loco_param={})
    two, rebucketed = each(
        lambda size: job.compile(zero(3, **loco, reduce_bucket_size=size) | scaling, 2), (10_000, 20_000)
    )
    unbroken = run(job, two, save_steps=1)
    skipped = unbroken.column("skipped")
    assert any(skipped) and len(set(unbroken.column("loss_scale"))) > 1
    for step in range(1, 16):
        resumed = run(job, two, resume_from_checkpoint=unbroken.folder / f"checkpoint-{step}", scramble=step)
        resumed.assert_same_bits(unbroken)

    step = skipped.index(False) + 1
    resumed = run(job, rebucketed, resume_from_checkpoint=unbroken.folder / f"checkpoint-{step}", scramble=1)
    assert "'zeropp_loco_param'" in resumed.stderr
    assert resumed.column("loss_scale")[step] == unbroken.column("loss_scale")[step]
    assert resumed.column("loss") == pytest.approx(unbroken.column("loss"), rel=0.02)


def test_an_adapter_is_saved_without_its_base_and_knows_it():
    job = Job(lora={}, **SMALL)
    binary = job.compile(zero(3), 2)
    unbroken = run(job, binary, save_steps=2)
    checkpoint = unbroken.folder / "checkpoint-2"
    assert bytes_in(checkpoint) < (job.model / "model.safetensors").stat().st_size / 2
    copy = shutil.copytree(job.model, scratch() / "copy")
    run(job, binary, resume_from_checkpoint=checkpoint, model_name_or_path=copy).assert_same_bits(unbroken)

    other = job.load().unload()
    other.model.norm.weight.data[5] += 0.01
    other.save_pretrained(copy)
    flags = job.run_flags() | dict(resume_from_checkpoint=checkpoint, model_name_or_path=copy)
    assert_refused(command(binary, **flags), "checkpoint-2", "another base model", "model.norm.weight")

    models = run(job, binary, save_steps=2, save_only_model=True)
    exported = launch(binary, export_checkpoint=checkpoint)
    ours, theirs = (job.load(one) for one in (exported, Run(models.folder / "checkpoint-2")))
    torch.testing.assert_close(*map(reference.trainable_weights, (ours, theirs)), rtol=0, atol=0)
    models.assert_same_bits(unbroken)

    # PEFT opens the checkpoint itself.
    ours = job.load(Run(checkpoint))
    torch.testing.assert_close(*map(reference.trainable_weights, (ours, theirs)), rtol=0, atol=0)


def test_an_adapter_is_not_exported_at_another_scale(job):
    flags = dict(finetuning_type="lora", save_steps=5)
    checkpoint = job.train(zero(0), 1, **flags, lora_alpha=32).folder / "checkpoint-5"
    assert_refused(job.line(zero(0), 1, **flags, export_checkpoint=checkpoint), "lora_alpha' was 32")


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("version-*")), ids=lambda path: path.name)
def test_each_version_of_the_format_still_resumes(fixture):
    """`unbroken.jsonl` is what the run that saved the checkpoint went on to log."""
    flags = json.loads((FIXTURES / "flags.json").read_text())
    resumed = launch(
        "zerocc",
        "train",
        FIXTURES / "config.json",
        **flags,
        data=FIXTURES / "rows.jsonl",
        world_size=1,
        per_device_train_batch_size=4,
        resume_from_checkpoint=fixture / "checkpoint-2",
    )
    for key in ("step", "loss", "grad_norm", "learning_rate"):
        assert resumed.column(key) == pytest.approx(Run(fixture).column(key, "unbroken.jsonl"), rel=1e-4)

    exported = launch("zerocc", "train", FIXTURES / "config.json", **flags,
                      export_checkpoint=fixture / "checkpoint-2")
    assert exported.weights.keys() == resumed.weights.keys()


def test_this_version_of_the_format_has_a_fixture(job, binary):
    manifest = run(job, binary, save_steps=5).folder / "checkpoint-5/manifest.json"
    assert (FIXTURES / f"version-{json.loads(manifest.read_text())['version']}").is_dir()


def test_only_rank_0_exports_and_a_misnamed_checkpoint_stays_put(job, binary):
    folder, model = run(job, binary, save_steps=5).folder, scratch()
    checkpoint = (folder / "checkpoint-5").rename(folder / "checkpoint-50")
    flags = job.run_flags() | dict(output_dir=folder, resume_from_checkpoint="latest")
    assert_refused(command(binary, **flags), "checkpoint-50", "holds step 5")
    export = command(binary, export_checkpoint=checkpoint, output_dir=model)
    for rank in (1, 0):
        succeed(["env", f"RANK={rank}", "WORLD_SIZE=2", *export])
        assert (model / "model.safetensors").exists() == (rank == 0)


def test_an_export_past_the_limit_on_files_is_named_and_leaves_no_model(job, binary):
    checkpoint, model = run(job, binary, save_steps=5).folder / "checkpoint-5", scratch()
    export = command(binary, export_checkpoint=checkpoint, output_dir=model)
    assert_refused(["prlimit", "--fsize=4096", *export], model, "too large")
    assert not (model / "model.safetensors").exists()


def scalars(folder: Path, tag: str) -> dict[int, float]:
    events = EventAccumulator(str(folder)).Reload().Scalars(tag)
    assert len({event.step for event in events}) == len(events)
    return {event.step: event.value for event in events}


def test_tensorboard_reads_one_curve_across_a_resume(job, binary):
    flags = dict(report_to="tensorboard,mlflow", eval_data=job.run_flags()["data"], eval_steps=2,
                 save_steps=2)
    first = run(job, binary, **flags)
    assert "'mlflow'" in first.stderr
    resumed = run(
        job,
        binary,
        **flags,
        output_dir=first.folder,
        learning_rate=1e-4,
        resume_from_checkpoint=first.folder / "checkpoint-2",
    )
    logs = resumed.folder / "runs"
    for key in ("loss", "grad_norm", "learning_rate"):
        assert scalars(logs, f"train/{key}") == pytest.approx(dict(enumerate(resumed.column(key), 1)))
    evaluations = zip((2, 4, 5), resumed.column("eval_loss", "eval.jsonl"), strict=True)
    assert scalars(logs, "eval/loss") == pytest.approx(dict(evaluations))

    folder = scratch() / "new/logs"
    sparse = run(job, binary, logging_dir=folder, logging_steps=3)
    losses, tokens = (torch.tensor(sparse.column(key)[:3]) for key in ("loss", "tokens"))
    assert list(scalars(folder, "train/loss")) == [3, 5]
    assert scalars(folder, "train/loss")[3] == pytest.approx(float((losses * tokens).sum() / tokens.sum()))
    assert not (run(job, binary, report_to="none").folder / "runs").exists()


@pytest.mark.long
def test_a_config_turns_tensorboard_on(job):
    folder = scratch()
    job.train(zero(1) | {"tensorboard": {"enabled": True, "output_path": str(folder), "job_name": "7"}}, 1)
    assert list(scalars(folder / "7", "train/loss")) == [1, 2, 3, 4, 5]


def start(line: list[str], steps: int) -> tuple[psutil.Popen, list[psutil.Process]]:
    """Returns the job and its ranks once it has logged that many steps."""
    process = psutil.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    while steps:
        output = process.stdout.readline()
        assert output, process.stderr.read()
        steps -= output.startswith("step ")
    return process, process.children(recursive=True)


def test_sigterm_to_any_process_saves_and_exits(job, binary):
    flags = job.run_flags() | dict(lr_scheduler_type="constant", resume_from_checkpoint="latest")
    broken = Run(flags["output_dir"])
    for chosen in (slice(0, 1), slice(1, 2), slice(2, 3), slice(0, 3)):
        process, ranks = start(command(binary, **flags | dict(max_steps=10**6, save_strategy="no")), 2)
        for target in [process, *ranks][chosen]:
            target.send_signal(signal.SIGTERM)
        errors = process.communicate(timeout=60)[1]
        assert process.returncode == 128 + signal.SIGTERM, errors
        step = broken.column("step")[-1]
        assert f"checkpoint-{step};" in errors
    succeed(command(binary, **flags | dict(max_steps=step + 2)))
    broken.assert_same_bits(run(job, binary, lr_scheduler_type="constant", max_steps=step + 2))


def test_a_job_outlasts_a_rival_for_its_folder_and_the_reader_of_its_output(job, binary):
    flags = job.run_flags() | dict(max_steps=10**6, save_strategy="no")
    process, _ = start(command(binary, **flags), 2)
    try:
        assert_refused(command(binary, **flags | dict(max_steps=1, timeout=2)), "another job")
    finally:
        process.stdout.close()
        process.stderr.close()
        process.terminate()
    assert process.wait(60) == 128 + signal.SIGTERM
    steps = Run(flags["output_dir"]).column("step")
    assert steps == list(range(1, len(steps) + 1))
    assert (flags["output_dir"] / f"checkpoint-{steps[-1]}").is_dir()


@pytest.mark.long
def test_a_hundred_kills_lose_nothing(job, binary):
    # How far a run gets before its kill depends on the machine, so none may reach its end. With a
    # constant rate, where it ends changes no step.
    flags = job.run_flags() | dict(
        max_steps=10**8, lr_scheduler_type="constant", shuffle="true",
        eval_data=job.run_flags()["data"], eval_steps=7,
    )
    whole = dict(flags, output_dir=scratch())
    broken = Run(flags["output_dir"])
    flags |= dict(save_total_limit=2, resume_from_checkpoint="latest")
    chance, within_saves = random.Random(8), 0
    for _ in range(100):
        process, ranks = start(
            command(binary, **flags, save_steps=chance.randint(1, 3)), chance.randint(0, 6)
        )
        while len(ranks) < 2:  # before the two ranks, a short-lived helper may run
            assert process.poll() is None, process.stderr.read()
            ranks = process.children()
        time.sleep(chance.uniform(0, 0.02))
        chance.choice(ranks).kill()
        errors = process.communicate(timeout=60)[1]
        assert process.returncode != 0 and "signal 9" in errors, errors
        within_saves += any(broken.folder.glob(".unfinished-*"))
    assert within_saves >= 5

    saved = max(int(path.name.removeprefix("checkpoint-")) for path in broken.folder.glob("checkpoint-*"))
    end = (saved // 1000 + 2) * 1000
    unbroken = launch(binary, **whole | dict(max_steps=end))
    succeed(command(binary, **flags | dict(max_steps=end), save_steps=1000))
    broken.assert_same_bits(unbroken)
    assert broken.column("eval_loss", "eval.jsonl") == unbroken.column("eval_loss", "eval.jsonl")
    left = {path.name for path in broken.folder.iterdir()} - {path.name for path in unbroken.folder.iterdir()}
    assert left <= {f"checkpoint-{end - 1000}", f"checkpoint-{end}"}
