"""zerocc doctor, and how the tools find NVIDIA's pip packages."""

import os
import re
import sys
from pathlib import Path

import pytest
from harness import TOOLS, assert_refused, attempt, command, scratch, succeed, zero

needs_cuda = pytest.mark.skipif(not (TOOLS.parent / "lib/zerocc/runner-cuda").exists(),
                                reason="built without CUDA")


def lines_of(report):
    return {line[4:21].strip(): (line.startswith("ok"), line[21:]) for line in report.splitlines()}


def test_it_trains_and_names_a_remedy_for_all_that_is_missing():
    variables = {"CUDA_HOME": str(scratch()), "CUDA_VISIBLE_DEVICES": ""}
    found = lines_of(succeed(command("zerocc", "doctor"), env=os.environ | variables).stdout)
    assert found["training on CPU"][0] and sys.executable in found["Python"][1]
    assert not found["GPUs"][0] and not found["ptxas"][0]
    assert all("; " in text for is_good, text in found.values() if not is_good)


def test_it_fails_if_text_cannot_be_read_and_blames_a_library_that_hides_ours():
    folder = scratch()
    (folder / "libnccl.so.2").write_text("no library")
    (folder / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    (folder / "python").chmod(0o755)
    variables = {"ZEROCC_PYTHON": str(folder / "python"), "LD_LIBRARY_PATH": str(folder)}

    done = attempt(command("zerocc", "doctor"), env=os.environ | variables)
    found = lines_of(done.stdout)
    assert done.returncode == 1 and "pip install tokenizers" in found["tokenizers"][1]
    assert f"take {folder} out of LD_LIBRARY_PATH" in found["NCCL"][1]


def test_the_gpus_test_passes_on_cpu_ranks_and_sees_a_wrong_loss(monkeypatch):
    monkeypatch.syspath_prepend(TOOLS.parent / "lib/zerocc/python")
    for name in [name for name in sys.modules if name.partition(".")[0] == "zerocc"]:
        monkeypatch.delitem(sys.modules, name)
    from zerocc_tools.self_test import SelfTest, judge

    with SelfTest(ranks=2) as test:
        assert test.train_reference().is_good
        assert [outcome.is_good for outcome in test.compare("cpu")] == [True, True]

    for key, value in (("loss", 1.02 * test.expected[-1]["loss"]), ("grad_norm", None)):
        text, is_good = judge([*test.expected[:-1], test.expected[-1] | {key: value}], test.expected, "bf16")
        assert not is_good and f"step 5 the {key}" in text


@needs_cuda
def test_pips_cuda_wins_over_an_older_cuda_home_and_its_folders_go_into_the_binary(llama):
    ptxas = Path(lines_of(succeed(command("zerocc", "doctor")).stdout)["ptxas"][1])
    packages, older, binary = scratch(), scratch(), scratch() / "train"
    for part in ("bin/ptxas", "nvvm/libdevice/libdevice.10.bc"):
        (packages / "nvidia/cu13" / part).parent.mkdir(parents=True)
        (packages / "nvidia/cu13" / part).symlink_to(ptxas.parents[1] / part)
    (packages / "nvidia/nccl/lib").mkdir(parents=True)

    line = command("zerocc", "compile", llama.model, "-o", binary,
                   **llama.compile_flags(zero(0), 1) | {"target": "cuda"})
    assert_refused(line, "zerocc[cuda]", env=os.environ | {"CUDA_HOME": str(older)})
    succeed(line, env=os.environ | {"CUDA_HOME": str(older), "PYTHONPATH": str(packages)})

    folders = re.search(r"runpath: \[(.*)\]", succeed(["readelf", "-d", str(binary)]).stdout)[1].split(":")
    assert folders[0] == str(packages / "nvidia/nccl/lib")
    assert "zerocc" in succeed([str(binary), "--version"]).stdout
