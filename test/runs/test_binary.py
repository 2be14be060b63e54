"""The executable stands alone, and the cache never serves a stale one."""

import ctypes.util
import os
import platform
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from harness import Job, Run, assert_refused, attempt, command, dump, edit_json, scratch, succeed, zero


def libraries(binary):
    return succeed(["ldd", str(binary)]).stdout.lower()


def test_a_moved_binary_needs_no_compiler_and_no_environment(llama):
    cpu = "x86-64" if platform.machine() == "x86_64" else "generic"
    moved = shutil.move(llama.compile(zero(3), 2, cpu=cpu), scratch() / "it's moved")
    assert not any(name in libraries(moved) for name in ("mlir", "llvm", "python", "torch", "cuda", "nccl"))
    assert f"({cpu})" in succeed(command("zerocc-dump", moved)).stdout
    flags = llama.run_flags()
    run = Run(flags["output_dir"], succeed(command(moved, **flags), env={}, cwd=scratch()).stdout)
    llama.assert_matches(run)
    last = run.stdout.splitlines()[llama.recipe.steps - 1]
    assert f"loss {run.column('loss')[-1]:.4f}" in last and "tokens/s" in last and "left" in last


def test_plan_only_needs_just_a_config_and_gives_the_binarys_plan(llama):
    config, plan = shutil.copy(llama.model / "config.json", scratch() / "shape.json"), scratch() / "plan"
    succeed(command("zerocc", "compile", config, "-o", plan, plan_only=True,
                    **llama.compile_flags(zero(3), 2)))
    assert dump(plan) == dump(llama.compile(zero(3), 2))
    assert not os.access(plan, os.X_OK)


@pytest.mark.long
def test_a_70b_model_is_planned_for_h100s_or_refused_with_numbers():
    config, plan = scratch() / "config.json", scratch() / "plan"
    config.write_text("{}")
    edit_json(config, model_type="llama", vocab_size=128256, hidden_size=8192, intermediate_size=28672,
              num_hidden_layers=80, num_attention_heads=64, num_key_value_heads=8)
    line = command("zerocc", "compile", config, "-o", plan, plan_only=True, hardware="h100-sxm", bf16=True,
                   cutoff_len=512, per_device_train_batch_size=1)
    assert_refused([*line, "--world_size", "8"], "GiB")
    succeed([*line, "--world_size", "64"])
    planned = dump(plan)
    assert planned["parameters"] == 70_553_706_496
    assert 12 * planned["parameters"] / 64 < planned["device_bytes"] < 80 * 2**30


def test_the_cache_serves_a_sweep_and_notices_a_changed_model(monkeypatch):
    job, cache = Job(), scratch()
    monkeypatch.setenv("ZEROCC_CACHE", str(cache))

    def binaries():
        files = filter(Path.is_file, cache.rglob("*"))
        return {path.stat().st_ino for path in files if os.access(path, os.X_OK)}

    slow, first = job.train(zero(3), 2, 6, learning_rate=1e-5), binaries()
    job.assert_matches(job.train(zero(3), 2, 6))
    assert binaries() == first and len(first) == 1
    assert max(slow.column("learning_rate")) == 1e-5
    edit_json(job.model / "config.json", rms_norm_eps=0.1)
    assert job.train(zero(3), 2, 6).column("loss")[0] != slow.column("loss")[0]


def test_the_cuda_binary_links_nccl_and_says_what_it_lacks(llama):
    binary = scratch() / "train"
    flags = llama.compile_flags(zero(3), 2) | dict(target="cuda", bf16=True)
    done = attempt(command("zerocc", "compile", llama.model, "-o", binary, **flags))
    if "built without CUDA" in done.stderr:
        pytest.skip("zerocc was built without the CUDA toolkit")
    assert done.returncode == 0, done.stderr
    assert "libnccl" in libraries(binary) and "dnnl" not in libraries(binary)
    assert {"all_gather", "reduce_scatter"} <= {c["kind"] for c in dump(binary)["collectives"]}
    if not ctypes.util.find_library("cuda"):
        message = assert_refused(command(binary, **llama.run_flags()), "driver")
        assert len(message.splitlines()) == 1


def interrupt(job, act, **flags):
    """Calls `act` with the parent and its ranks during an endless run. Returns the status and the message."""
    line = job.line(zero(3), 3, max_steps=10**6, **flags)
    with psutil.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as parent:
        try:
            assert parent.stdout.readline().startswith("step 1/")
            act(parent, parent.children())
            _, message = parent.communicate(timeout=60)  # the pipes close only once every rank has gone
        finally:
            if parent.poll() is None:
                parent.kill()
    return parent.returncode, message


def test_a_killed_rank_stops_all(llama):
    status, message = interrupt(llama, lambda parent, ranks: ranks[1].kill())
    assert status == 1 and "rank 1" in message


def test_no_rank_outlives_its_parent(llama):
    assert interrupt(llama, lambda parent, ranks: parent.kill()) == (-signal.SIGKILL, "")


def test_a_silent_rank_times_out(llama):
    status, message = interrupt(llama, lambda parent, ranks: ranks[1].suspend(), timeout=2)
    assert status == 1 and "rank 1" in message and "--timeout" in message
