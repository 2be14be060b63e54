"""What the tools write, with real models, paths and disks. OutputFolderTest.cpp has the folder's rules."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import reference
import safetensors.torch
import torch
from harness import Job, Run, assert_refused, attempt, command, launch, load_weights, scratch, succeed, zero
from reference import Recipe

SMALL = dict(recipe=Recipe(rows_per_step=4), num_hidden_layers=1)


@pytest.fixture(scope="module")
def job():
    return Job(**SMALL)


@pytest.fixture(scope="module")
def binary(job):
    return job.compile(zero(3), 2)


def names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()}


def test_a_model_takes_the_place_of_shards_and_an_adapter(job, binary):
    output = reference.make_adapter(scratch() / "out", job.model)
    job.load().save_pretrained(output, max_shard_size="20KB")
    before, flags = names_in(output), job.run_flags() | dict(output_dir=output)
    assert_refused(command(binary, **flags), "--overwrite_output_dir")
    assert names_in(output) == before

    replaced = launch(binary, **flags, overwrite_output_dir=True)
    job.assert_matches(replaced)
    assert names_in(output) - {"README.md"} == names_in(launch(binary, **job.run_flags()).folder)


def test_a_job_file_at_home_runs_twice_only_when_it_says_so(job):
    home, flags = scratch(), job.flags(zero(3), 2, output_dir=None)
    (home / "job.yaml").write_text("output_dir: ~/saves\n")
    line = ["env", f"HOME={home}", *command("zerocc", "train", "~/job.yaml", job.model, **flags)]
    succeed(line, cwd=scratch())
    assert_refused(line, home / "saves", "--overwrite_output_dir")

    (home / "job.yaml").write_text("output_dir: ~/saves\noverwrite_output_dir: true\n")
    succeed(line)
    job.assert_matches(Run(home / "saves"))


@pytest.mark.parametrize("name", ["resume_from_checkpoint", "eval_data", "deepspeed"])
def test_an_unset_shell_variable_is_not_taken_for_the_default(job, name):
    file = scratch() / "job.yaml"
    file.write_text("overwrite_output_dir: true\n")
    line = command("zerocc", "train", file, job.model)
    for words in ([f"--{name}", ""], [f"{name}="]):
        assert_refused([*line, *words], name, "is empty")


def test_no_tool_writes_over_the_model_or_the_binary(job, binary):
    weights, link = job.model / "model.safetensors", scratch() / "link"
    link.symlink_to(job.model)
    before = weights.read_bytes(), binary.read_bytes()
    assert_refused(command("zerocc-dump", binary, trace=link / weights.name), "'--trace'")
    assert_refused(command(binary, calibrate=binary), "'--calibrate'")
    assert_refused(command(binary, **job.run_flags(), profile=binary), "'--profile'")
    assert_refused(command(binary, **job.run_flags() | dict(output_dir=link), overwrite_output_dir=True),
                   "'--output_dir'")
    assert (weights.read_bytes(), binary.read_bytes()) == before


def test_no_tool_writes_over_another_model(job, binary):
    other = scratch() / "model.safetensors"
    other.write_text("weights")
    assert_refused(command("zerocc", "compile", job.model, output=other), "'-o'", "part of a model")
    assert_refused(command("zerocc-dump", binary, trace=other), "'--trace'", "part of a model")
    assert other.read_text() == "weights"


def test_weights_past_float16_are_not_saved(job):
    flags = job.flags(zero(3), 2, fp16=True, learning_rate=1e5, warmup_steps=0, max_steps=1)
    flags["deepspeed"] |= {"fp16": {"enabled": True, "loss_scale": 1}}
    assert_refused(command("zerocc", "train", job.model, **flags), "infinite or NaN", "--bf16")
    assert names_in(flags["output_dir"]) == {"metrics.jsonl"}


def test_a_run_that_has_diverged_saves_no_model(job, binary):
    """The weights stay finite, since every step after the first is skipped."""
    flags = job.run_flags() | dict(learning_rate=1e30, warmup_steps=0, weight_decay=0)
    assert_refused(command(binary, **flags), "not been finite for the last 4 steps")
    assert names_in(flags["output_dir"]) == {"metrics.jsonl"}


def test_hosts_with_different_weights_are_refused(job, binary):
    hosts, weights = [scratch(), scratch()], load_weights(job.model)
    for host in hosts:
        (host / "model").mkdir()
        safetensors.torch.save_file(weights, host / "model/model.safetensors")
        weights["model.norm.weight"][0] += 1  # in one rank's shard alone

    line = command(binary, **job.run_flags(), model_name_or_path="model")
    launcher = ["env", "WORLD_SIZE=2", "MASTER_ADDR=127.0.0.1"]
    ranks = [subprocess.Popen([*launcher, f"RANK={rank}", *line], cwd=host, stderr=subprocess.PIPE, text=True)
             for rank, host in enumerate(hosts)]
    for rank in ranks:
        assert "differ from rank 0's" in rank.communicate(timeout=300)[1]
        assert rank.returncode == 1


def on_disk_of(size: int, folder: Path, line: list[str]) -> list[str]:
    """`line`, with a small file system of its own at `folder`."""
    inside = ["unshare", "-Urm", "sh", "-c", f'mount -t tmpfs -o size={size} none "$0" && exec "$@"', folder]
    if attempt([*inside, "true"]).returncode != 0:
        pytest.skip("this user cannot mount a file system")
    return [*inside, *line]


def test_a_disk_without_room_is_refused_before_the_first_step(job, binary):
    flags, model = job.run_flags(), (job.model / "model.safetensors").stat().st_size
    disks = [(model // 2, {}, "the model takes"), (2 * model, {"save_steps": 2}, "one checkpoint")]
    for size, more, what in disks:
        done = attempt(on_disk_of(size, flags["output_dir"], command(binary, **flags, **more)))
        assert done.returncode == 1 and what in done.stderr and "step" not in done.stdout
    succeed(on_disk_of(2 * model, flags["output_dir"], command(binary, **flags)))


def test_a_full_cache_is_named(job):
    cache = scratch()
    line = ["env", f"ZEROCC_CACHE={cache}", *job.line(zero(0), 1)]
    assert_refused(on_disk_of(100_000, cache, line), cache, "No space", "ZEROCC_CACHE")


def test_a_report_that_cannot_be_printed_is_an_error(binary):
    for flags in ({}, {"json": True}):
        assert_refused(["sh", "-c", 'exec "$@" > /dev/full', "sh", *command("zerocc-dump", binary, **flags)],
                       "standard output")


def test_folders_whose_names_are_not_unicode(job):
    folder = scratch() / os.fsdecode(b"caf\xe9")
    model, output = shutil.copytree(job.model, folder / "model"), folder / "out"
    flags = job.flags(zero(3), 2, finetuning_type="lora", save_steps=2, output_dir=output)
    for more in ({}, {"resume_from_checkpoint": output / "checkpoint-2"}):
        succeed(command("zerocc", "train", model, **flags, **more), errors="replace")
    assert json.loads((output / "adapter_config.json").read_text())["base_model_name_or_path"] is None

    plain = job.train(zero(3), 2, finetuning_type="lora")
    weights = safetensors.torch.load((output / "adapter_model.safetensors").read_bytes())
    torch.testing.assert_close(weights, plain.weights, rtol=0, atol=0)
