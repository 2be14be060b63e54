"""A real binary's profile, and the files that zerocc-dump writes."""

import json

import pytest
from harness import ROOT, assert_refused, command, dump, launch, scratch, succeed, zero


def test_a_profile_is_set_beside_its_own_plan_only(llama):
    binary, folder = llama.compile(zero(3), 2), scratch()
    profile, page, trace = folder / "run.json", folder / "plan.html", folder / "both.json"
    assert "kind of op" in launch(binary, profile=profile, **llama.run_flags()).stdout

    line = command("zerocc-dump", binary, profile=profile, html=page, trace=trace, json=True)
    figures = json.loads(succeed(line).stdout)
    kinds = {row["kind"]: row for row in figures["op_kinds"]}
    gathers = sum(use["runs_per_step"] for use in figures["collectives"] if use["kind"] == "all_gather")
    assert kinds["AllGather"]["calls_per_step"] == gathers > 0
    assert kinds["Matmul"]["predicted_seconds"] > 0 and kinds["Matmul"]["measured_seconds"] > 0
    assert "measured, mean of" in page.read_text()

    events = json.loads(trace.read_text())["traceEvents"]
    predicted, measured = ([e for e in events if e["ph"] == "X" and e["pid"] == pid] for pid in (1, 2))
    assert [event["name"] for event in predicted] == [event["name"] for event in measured]
    end = max(event["ts"] + event["dur"] for event in predicted)
    assert end / 1e6 == pytest.approx(figures["predicted_step_seconds"], rel=1e-4)
    peak = max(sum(event["args"].values()) for event in events if event["ph"] == "C")
    assert peak == figures["live_bytes_bound"]

    other = llama.compile(zero(2), 2, plan_only=True)
    assert_refused(command("zerocc-dump", other, profile=profile), profile, "another plan")


def test_an_output_never_replaces_the_plan(llama):
    plan, folder = llama.compile(zero(3), 2, plan_only=True), scratch()
    before = plan.read_bytes()
    assert_refused(command("zerocc-dump", plan, html=plan.name), "--html", "overwrite", cwd=plan.parent)
    assert_refused(command("zerocc-dump", plan, html=folder / "a", trace=folder / "a"), "--trace")
    assert_refused(command("zerocc-dump", plan, trace=folder / "none/a"), "cannot write")
    assert plan.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "parameters", "collectives"), [("dropout", 40000, 3), ("muon-offload", 2352, 15)]
)
def test_a_stored_plan_of_version_1_opens(name, parameters, collectives):
    figures = dump(ROOT / f"test/fuzz/seeds/plan/{name}.plan")
    assert (figures["parameters"], figures["collectives_per_step"]) == (parameters, collectives)
