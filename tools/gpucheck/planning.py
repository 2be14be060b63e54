"""Planned against measured memory and time, and a hardware file."""

from functools import partial
from pathlib import Path

from gpucheck.process import Failure
from gpucheck.report import Outcome, Verdict
from gpucheck.session import Session
from gpucheck.targets import beside_prediction
from gpucheck.timing import gibibytes, timing_of, train_case
from gpucheck.training import read_json

CPU_RESERVE = 100 * 2**20  # the planning margin of docs/guide/planning.md


def calibrate(session: Session, binary: Path) -> Outcome:
    path = session.output / "hardware.json"
    path.unlink(missing_ok=True)
    session.execute([binary, f"--calibrate={path}"], 30)
    rates = read_json(path)["rates"]
    shown = ("matmul_half", "attention_half", "memory_bandwidth", "launch_seconds")
    if not all(rates[key] > 0 for key in shown):
        raise Failure("a rate is not positive", path.read_text())
    return Outcome(Verdict.MEASURED, f"{path.name}: " + ", ".join(f"{key} {rates[key]:.3g}" for key in shown))


def compare_with_plan(session: Session, folder: Path) -> Outcome:
    plan, trained = read_json(folder / "case.json")["plan"], train_case(session, folder)
    timing = timing_of(session, trained)
    reserve = trained.summary["reserve_bytes"] if session.gpus else CPU_RESERVE
    session.check(f"{folder.name}: prediction", partial(beside_prediction, plan, timing.step_seconds))
    detail = (
        f"{gibibytes(timing.memory_bytes)} used, of {gibibytes(plan['device_bytes'])} planned and "
        f"{gibibytes(reserve)} in reserve; {1e3 * timing.step_seconds:.1f} ms a step"
    )
    return Outcome(
        Verdict.PASSED if timing.memory_bytes <= plan["device_bytes"] + reserve else Verdict.FAILED, detail
    )


def profile(session: Session, folder: Path) -> Outcome:
    trace = session.output / "profile.json"
    output = train_case(session, folder, profile=trace, max_steps=4, logging_steps=0).finished.output
    (session.output / "profile.txt").write_text(output, encoding="utf-8")
    return Outcome(
        Verdict.MEASURED, "profile.txt has every row, and profile.json the trace", output.strip("\n")
    )


def run(session: Session) -> None:
    folders = sorted(path.parent for path in session.folder.glob("*/case.json"))
    session.check("calibration", partial(calibrate, session, folders[0] / "train"))
    for folder in folders:
        session.check(folder.name, partial(compare_with_plan, session, folder))
    session.check(f"{folders[0].name} by op", partial(profile, session, folders[0]))
