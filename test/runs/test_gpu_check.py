"""tools/gpu-check, on a CPU: a visit to a GPU must not be spent on faults of the harness."""

import json
import math
import os
import re
import shutil
import sys
import time
from dataclasses import replace

import pytest
import reference
import torch
from gpucheck import benchmark, bundle, cases, machine, node, peer, process, run, session, training
from gpucheck.report import Report, Verdict
from harness import ROOT, TOOLS, assert_refused, attempt, edit_json, scratch

needs_cuda = pytest.mark.skipif(not (TOOLS.parent / "test/zerocc-gpu-tests").exists(), reason="no CUDA build")


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("#!/bin/sh\n" + text)
    path.chmod(0o755)


def packed(stage, target="cpu"):
    folder = scratch() / "bundle"
    bundle.pack(stage, folder, [part.name for part in stage.iterdir()], target)
    return folder


def visit(folder, *words, **environment):
    """Returns the exit status, each check's verdict and detail, and the whole report."""
    output = scratch()
    done = attempt([sys.executable, folder / "run", "--output", output, *words], env=os.environ | environment)
    assert (output / "report.md").exists(), done.stderr
    text = (output / "report.md").read_text()
    rows = re.findall(r"^\| (?!Check )(.*?) \| (.*?) \| (.*) \|$", text, re.MULTILINE)
    return done.returncode, {name: (verdict, detail) for name, verdict, detail in rows}, text


@pytest.fixture(scope="module")
def models():
    """A real case, a copy of it whose loss is off by a thousandth, and a binary that crashes."""
    stage, case = scratch(), replace(cases.small("llama", 3, "fp32"), name="right")
    part = stage / "models"
    part.mkdir()
    bundle.add_case(case, part / "right", "cpu")
    for name in ("a-crash", "a-wrong-loss"):
        shutil.copytree(part / "right", part / name)
    expected = json.loads((part / "right/case.json").read_text())["expected"]
    expected["loss"][2] *= 1.001
    edit_json(part / "a-wrong-loss/case.json", expected=expected)
    script(
        part / "a-crash/train",
        'case "$*" in *--cuda_graphs=false*) exec right/train "$@";; esac\necho "cannot capture"; exit 3',
    )
    (stage / "kernels").mkdir()  # with its program missing
    return packed(stage)


def test_goes_on_past_failures_and_reports_each(models):
    status, rows, text = visit(models)
    assert status == 1
    assert {name: verdict for name, (verdict, _) in rows.items()} == {
        "the part": "FAILED",
        "a-crash": "FAILED",
        "a-wrong-loss": "FAILED",
        "right": "passed",
    }
    assert rows["a-wrong-loss"][1].startswith("loss 3 is ")
    assert "without CUDA graphs: FAILED" in rows["a-wrong-loss"][1]
    assert rows["a-crash"][1].startswith("exit status 3; without CUDA graphs: passed")
    assert "1 passed, 3 FAILED" in text and "    cannot capture" in text and "rehearsal" in text


def test_a_part_runs_alone_and_what_time_leaves_out_is_a_failure(models):
    status, rows, text = visit(models, "models", "--patience", "1e-9")
    assert status == 1 and "## kernels" not in text
    assert [verdict for verdict, _ in rows.values()] == ["NOT RUN"] * 3
    assert_refused([sys.executable, models / "run", "ranks"], "made without 'ranks'")
    assert_refused([sys.executable, models / "run", "modles"], "choose from kernels")


def test_the_parts_fit_eight_minutes():
    assert sum(seconds for _, seconds in run.PARTS.values()) < 8 * 60


def test_without_a_gpu_it_says_so_and_fails():
    stage = scratch()
    (stage / "models").mkdir()
    line = [sys.executable, packed(stage, "cuda") / "run"]
    message = assert_refused(line, "NVIDIA driver", env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, cwd=stage)
    assert message.count("\n") == 1


def test_each_suite_runs_under_the_sanitizer_and_its_findings_count():
    stage, tools = scratch(), scratch()
    listing = r"Sum.\n  Adds\nCuda/Typed/0.  # TypeParam = A\n  Rounds\nCudaMatmul.\n  Multiplies\n"
    script(stage / "kernels/tests", f'[ "$1" != --gtest_list_tests ] || printf "{listing}"')
    script(tools / "compute-sanitizer", 'case "$*" in *racecheck*Sum*) echo "a hazard"; exit 1;; esac')
    status, rows, text = visit(packed(stage), PATH=f"{tools}:{os.environ['PATH']}")
    assert status == 1 and "a hazard" in text
    assert [name for name, (verdict, _) in rows.items() if verdict != "passed"] == ["Sum under racecheck"]
    assert {"Sum.Adds", "Cuda/Typed/0.Rounds", "CudaMatmul under memcheck"} <= rows.keys()


@pytest.fixture(scope="module")
def node_folder():
    part = scratch()
    for case in cases.cases_of("node", toy=True):
        bundle.add_case(case, part / case.name, "cpu")
        (part / case.name / "train").rename(part / case.name / "on-cpu")
    return part


# Trains on the CPU, and adds what NCCL and the CUDA runtime would say.
ON_A_NODE = """
case "$1" in --calibrate=*)
  echo "{\\"rates\\": {\\"intra_node_latency\\": $LATENCY}}" > "${1#*=}"; exit;;
esac
[ -z "$SLURM_PROCID" ] || { echo "error: NCCL failed $CAUSE"; exit 1; }
for size in 2097152 $CAPTURED; do
  [ -z "$NCCL_DEBUG" ] || echo "gpu1:70:71 [0] NCCL INFO register comm 0x1 buffer 0x2 size $size"
done
[ -z "$LD_PRELOAD" ] || echo "note: attention runs on $KERNELS"
LD_PRELOAD= "${0%/*}/on-cpu" "$@"
for word; do case "$word" in --output_dir=*) output="${word#*=}";; esac; done
sed -i "1s/{/{\\"device_bytes_used\\": $USED, \\"reserve_bytes\\": 2147483648, /" "$output/run.json"
"""
HEALTHY_NODE = dict(LATENCY="1e-5", CAUSE="(its last warning: a); --gpus-per-node", CAPTURED="2097152",
                    KERNELS="cuDNN's fused kernels", USED=str(2**30))
FAULTY_NODE = dict(LATENCY="0.1", CAUSE="", CAPTURED="4194304", KERNELS="tiles", USED=str(2**32))


@pytest.mark.parametrize(("gpus", "behaviour", "verdicts"), [
    (2, HEALTHY_NODE, [Verdict.PASSED] * 5),
    (2, FAULTY_NODE, [Verdict.FAILED] * 5),
    (0, FAULTY_NODE, [Verdict.SKIPPED] * 5),
], ids=["healthy", "faulty", "rehearsal"])
def test_each_check_of_a_node_notices_its_fault(node_folder, monkeypatch, gpus, behaviour, verdicts):
    libraries, output = scratch(), scratch()
    (libraries / "libnvrtc.so.13").touch()
    monkeypatch.setattr(machine, "library_folders", lambda: [libraries])
    for name in ("whole", "pair"):
        script(node_folder / name / "train", ON_A_NODE)

    report = Report(output / "report.md", {})
    report.parts["node"] = []
    environment = os.environ | behaviour
    node.run(session.Session(node_folder, output, "node", ["H100"] * gpus, environment, report, math.inf, 10))
    outcomes = [outcome for _, outcome in report.parts["node"]]
    assert [outcome.verdict for outcome in outcomes] == verdicts, outcomes
    assert not any("Traceback" in outcome.output for outcome in outcomes)


def test_a_childs_memory_leaves_out_what_its_parent_has_freed():
    script = ("from gpucheck import process; b'1' * int(2e8);"
              "print(process.execute(['true'], '.', 60).peak_bytes)")
    assert 0 < int(attempt([sys.executable, "-c", script], cwd=ROOT / "tools").stdout) < 1e8


def test_a_hang_ends_with_all_its_ranks():
    started = time.monotonic()
    with pytest.raises(process.Failure, match="stopped after"):
        process.execute(["sh", "-c", "sleep 200 & wait"], scratch(), 0.1)
    assert time.monotonic() - started < 200  # The child holds the pipe for as long as it lives.


@pytest.mark.parametrize("losses", [[1.0, None], [1.0, float("nan")], [1.0]])
def test_a_missing_or_non_finite_loss_is_no_match(losses):
    with pytest.raises(process.Failure, match="loss"):
        training.compare({"loss": losses}, {"loss": [1.0, 2.0]}, {"loss": 1e9})


def test_a_figure_stands_beside_its_target():
    def verdicts(**target):
        return [benchmark.beside_target(ratio, "it", **target).verdict for ratio in (0.7, 0.9)]

    assert verdicts(least=0.8) == verdicts(most=0.8)[::-1] == [Verdict.MISSED, Verdict.MET]


def test_the_bundler_keeps_a_folder_that_is_in_use_and_holds_to_its_size(monkeypatch):
    stage = scratch()
    script(stage / "models/train", "")
    assert_refused([sys.executable, ROOT / "tools/gpu-check", "--bundle", stage], "is not empty")
    assert (stage / "models/train").exists()
    monkeypatch.setattr(bundle, "MOST_BYTES", 1000)
    with pytest.raises(process.Failure, match="name fewer parts"):
        packed(stage)


@pytest.mark.parametrize("name", cases.LARGE)
def test_the_peer_is_transformers_model(name):
    config = cases.LARGE[name] | cases.ROTARY
    changes = {key: value for key, value in config.items() if key != "model_type"}
    model = reference.load_model(reference.make_model(scratch(), config["model_type"], **changes))
    weights = dict(model.named_parameters())
    assert {key: value.shape for key, value in peer.random_weights(config).items()} == {
        key: value.shape for key, value in weights.items()
    }
    ids = torch.randint(config["vocab_size"], (2, 24))
    loss = peer.Model(config, weights, 24, compiled=False).loss(ids)
    assert loss.item() == pytest.approx(model(input_ids=ids, labels=ids).loss.item(), rel=1e-5)


@pytest.mark.long
@needs_cuda
def test_the_real_bundle_fits():
    folder = scratch()
    process.execute([ROOT / "tools/gpu-check", "--bundle", folder], ROOT, 3600)
    assert (folder / session.ARCHIVE).exists()
    assert sum(path.stat().st_size for path in folder.rglob("*")) < 48 * 2**20


@pytest.mark.long
@needs_cuda
def test_the_rehearsal_passes():
    folder = scratch()
    process.execute([ROOT / "tools/gpu-check", "--bundle", folder, "--target", "cpu"], ROOT, 3600)
    status, rows, text = visit(folder, "--patience", "4")
    assert status == 0, text
    assert all(f"## {part} (" in text for part in run.PARTS)
    assert "target at least 1.15" in text and "of eager's" in text and "AdamW update" in rows
