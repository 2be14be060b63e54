"""tools/gpu-check, on a CPU: a visit to a GPU must not be spent on faults of the harness."""

import importlib.util
import json
import math
import os
import re
import shutil
import sys
import time
from dataclasses import replace

import peft
import pytest
import reference
import torch
from gpucheck import benchmark, bundle, cases, machine, node, process, run, session, targets, training
from gpucheck.peers import job
from gpucheck.peers.model import Model
from gpucheck.report import Report, Verdict
from gpucheck.rows import IGNORED, rows_of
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


@pytest.mark.long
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


def test_each_command_of_the_manual_fits_ten_minutes():
    manual = (ROOT / "docs/internals/cuda.md").read_text()
    commands = [run.named_parts(line.split()) for line in re.findall(r"^bundle/run (.*)", manual, re.M)]
    assert sorted(sum(commands, [])) == sorted(run.PARTS)
    for parts in commands:
        assert sum(run.PARTS[part][1] for part in parts) <= 9 * 60


def test_runs_keep_their_cache_in_the_scratch_folder():
    stage = scratch()
    script(stage / "rates/rates", 'echo "cache $ZEROCC_CACHE beside $PWD"; exit 1')
    cache, part = re.search(r"cache (\S+) beside (\S+)", visit(packed(stage))[2]).groups()
    assert os.path.dirname(cache) == os.path.dirname(part)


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
[ -z "$LD_PRELOAD" ] || [ -n "$BUILTINS" ] || { echo "error: cuDNN refuses attention"; exit 1; }
LD_PRELOAD= "${0%/*}/on-cpu" "$@"
for word; do case "$word" in --output_dir=*) output="${word#*=}";; esac; done
sed -i "1s/{/{\\"device_bytes_used\\": $USED, \\"reserve_bytes\\": 2147483648, /" "$output/run.json"
"""
HEALTHY_NODE = dict(LATENCY="1e-5", CAUSE="(its last warning: a); --gpus-per-node", CAPTURED="2097152",
                    BUILTINS="found", USED=str(2**30))
FAULTY_NODE = dict(LATENCY="0.1", CAUSE="", CAPTURED="4194304", BUILTINS="", USED=str(2**32))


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
        return [targets.beside_target(ratio, "it", **target).verdict for ratio in (0.7, 0.9)]

    assert verdicts(least=0.8) == verdicts(most=0.8)[::-1] == [Verdict.MISSED, Verdict.MET]
    predictions = [targets.beside_prediction({"predicted_step_seconds": s}, 2) for s in (1.7, 1.9, 2.1, 2.3)]
    assert [outcome.verdict.value for outcome in predictions] == ["MISSED", "met", "met", "MISSED"]


@pytest.fixture(scope="module")
def races():
    """A plain case with both peers, and its packed twin."""
    part = scratch()
    for case in cases.cases_of("benchmark-llama", toy=True):
        bundle.add_case(case, part / case.name, "cpu")
    return part


def race(folder, monkeypatch, missing=(), **changes):
    """Against peers that are far slower and take a byte. Returns the outcomes, by the ends of their names."""
    def run_peer(_session, case, _peer):
        plan = training.read_json(case / "case.json")["plan"]
        counts = {key: plan[key] for key in ("parameters", "trainable_parameters")}
        return dict(step_seconds=1e3, memory_bytes=1, first_loss=5.5, last_loss=5, counts=counts) | changes

    monkeypatch.setattr(benchmark, "run_peer", run_peer)
    monkeypatch.setattr(benchmark, "find_spec", lambda name: name not in missing)
    report = Report(scratch() / "report.md", {})
    report.parts["race"] = []
    benchmark.run(session.Session(folder, scratch(), "race", [], os.environ, report, math.inf, 10))
    return {name.partition("batch8")[2].strip("-: "): outcome for name, outcome in report.parts["race"]}


def test_a_race_has_every_target_and_skips_a_peer_that_is_not_installed(races, monkeypatch):
    outcomes = race(races, monkeypatch, missing=["deepspeed"])
    assert outcomes["speed beside tuned"].verdict == Verdict.MET
    assert outcomes["memory beside tuned"].verdict == Verdict.MISSED
    assert outcomes["packed: step time"].detail.endswith("batch8's; target at most 1.05")
    assert {"prediction", "packed: prediction"} <= outcomes.keys()
    assert "pip install deepspeed" in outcomes["zero3"].detail
    assert outcomes["zero3"].verdict == outcomes["speed beside zero3"].verdict == Verdict.SKIPPED


@pytest.mark.parametrize(("changes", "verdict", "words"), [
    ({"counts": {"trainable_parameters": 7}}, Verdict.FAILED, "has 7 trainable_parameters"),
    ({"last_loss": 5.5}, Verdict.FAILED, "did not fall"),
    ({"first_loss": 6.5}, Verdict.FAILED, "first loss"),
    ({"out_of_memory": True}, Verdict.SKIPPED, "out of memory"),
])
def test_a_peer_that_did_other_work_meets_no_target(races, monkeypatch, changes, verdict, words):
    outcomes = race(races, monkeypatch, **changes)
    assert outcomes["tuned"].verdict == verdict and words in outcomes["tuned"].detail
    assert outcomes["speed beside tuned"].verdict == Verdict.SKIPPED


def test_packed_rows_that_are_not_full_are_not_timed(races, monkeypatch):
    folder = shutil.copytree(races, scratch() / "races")
    (data,) = folder.glob("*packed/rows.jsonl")
    data.write_text("".join(data.read_text().splitlines(keepends=True)[::2]))
    outcomes = race(folder, monkeypatch)
    assert "a step learnt" in outcomes["packed: zerocc"].detail
    assert outcomes["packed: step time"].verdict == Verdict.SKIPPED


def test_most_tokens_are_prompt_and_answers_fill_few_chunks_or_many():
    case = cases.mostly_prompt("llama", 3, "bf16")
    labels = [row["labels"] for row in rows_of(case, bundle.COMPARED_STEPS * case.accumulation)]
    answers = [len(row) - row.count(IGNORED) for row in labels]
    assert sum(answers) < sum(map(len, labels)) / 3
    assert 0 < min(answers) < 64 and max(answers) > case.length / 2


def test_the_case_in_tiles_has_tiles_and_offloads():
    case, folder = cases.in_tiles(), scratch()
    (folder / "config.json").write_text(json.dumps(case.model))
    (folder / "deepspeed.json").write_text(json.dumps(case.config))
    bundle.compile_case(replace(case, options=case.options | {"plan_only": "true"}), folder, "cuda", "plan")

    choices = process.execute([bundle.TOOLS / "zerocc-dump", "plan"], folder, 60).output
    assert "tiles:" in choices and "activations offloaded:" in choices


def test_the_bundler_keeps_a_folder_that_is_in_use_and_holds_to_its_size(monkeypatch):
    stage = scratch()
    script(stage / "models/train", "")
    assert_refused([sys.executable, ROOT / "tools/gpu-check", "--bundle", stage], "is not empty")
    assert (stage / "models/train").exists()
    monkeypatch.setattr(bundle, "MOST_BYTES", 1000)
    with pytest.raises(process.Failure, match="name fewer parts"):
        packed(stage)


def copy_weights(theirs, ours):
    """From transformers' model, in which PEFT may have put adapters."""
    ours.embedding.copy_(theirs.model.embed_tokens.weight)
    ours.head.weight.copy_(theirs.lm_head.weight)
    ours.head.norm.weight.copy_(theirs.model.norm.weight)
    for source, layer in zip(theirs.model.layers, ours.layers, strict=True):
        layer.norms[0].weight.copy_(source.input_layernorm.weight)
        layer.norms[1].weight.copy_(source.post_attention_layernorm.weight)
        attention, mlp = source.self_attn, source.mlp
        for joined, parts in [
            (layer.qkv, [attention.q_proj, attention.k_proj, attention.v_proj]),
            (layer.out, [attention.o_proj]),
            (layer.gate_up, [mlp.gate_proj, mlp.up_proj]),
            (layer.down, [mlp.down_proj]),
        ]:
            joined.product.weight.copy_(torch.cat([part.weight for part in parts]))
            if joined.product.bias is not None:
                joined.product.bias.copy_(torch.cat([part.bias for part in parts]))
            if joined.rank:
                joined.lora_a.copy_(torch.cat([part.lora_A.default.weight for part in parts]))
                for up, part in zip(joined.lora_b, parts, strict=True):
                    up.copy_(part.lora_B.default.weight)


@pytest.mark.parametrize(("name", "rank"), [("Llama-3.2-1B", 0), ("Qwen2.5-0.5B", 0), ("Llama-3.1-8B", 8)])
@torch.no_grad()
def test_the_peer_is_transformers_model(name, rank):
    config = cases.LARGE[name] | cases.ROTARY
    changes = {key: value for key, value in config.items() if key != "model_type"}
    theirs = reference.load_model(reference.make_model(scratch(), config["model_type"], **changes))
    if rank:
        lora = dict(r=rank, lora_alpha=2 * rank, target_modules="all-linear", init_lora_weights=False)
        peft.get_peft_model(theirs, peft.LoraConfig(**lora))
    ours = Model(config, 24, rank)
    assert job.count_parameters(ours) == job.count_parameters(theirs)
    copy_weights(theirs, ours)
    ids = torch.randint(config["vocab_size"], (2, 24))
    assert ours(ids).item() == pytest.approx(theirs(input_ids=ids, labels=ids).loss.item(), rel=1e-5)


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
    assert "AdamW update" in rows
    for ending in ("lora: speed beside tuned", "batch1: memory beside tuned", "dropout: step time"):
        (verdict,) = [verdict for name, (verdict, _) in rows.items() if name.endswith(ending)]
        assert verdict in ("met", "MISSED")
    deepspeed = {verdict for name, (verdict, _) in rows.items() if name.endswith(": zero3")}
    assert deepspeed == {"measured" if importlib.util.find_spec("deepspeed") else "skipped"}
