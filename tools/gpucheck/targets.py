"""Sets a figure beside its target."""

from typing import Any

from gpucheck.report import Outcome, Verdict

PREDICTION_ERROR = 0.1


def beside_target(ratio: float, of: str, least: float | None = None, most: float | None = None) -> Outcome:
    bounds = {"at least": least, "at most": most}
    target = " and ".join(f"{words} {bound:g}" for words, bound in bounds.items() if bound is not None)
    if not target:
        return Outcome(Verdict.MEASURED, f"{ratio:.3f} of {of}")
    met = (least is None or ratio >= least) and (most is None or ratio <= most)
    return Outcome(Verdict.MET if met else Verdict.MISSED, f"{ratio:.3f} of {of}; target {target}")


def beside_prediction(plan: dict[str, Any], step_seconds: float) -> Outcome:
    ratio = plan["predicted_step_seconds"] / step_seconds
    return beside_target(ratio, "the measured step", 1 - PREDICTION_ERROR, 1 + PREDICTION_ERROR)
