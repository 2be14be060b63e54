"""The kernels that memory bounds, beside the copy rate, and other matmuls beside a dense one in bf16."""

from functools import partial

from gpucheck.report import Outcome, Verdict
from gpucheck.session import Session
from gpucheck.targets import beside_target

COPY_SHARE = 0.8
DENSE_SHARE = 0.8


def kernel_rates(session: Session) -> Outcome:
    # 256 Mi elements: even the int4 operand is larger than a GPU's cache.
    records = session.execute(["./rates", 2**20 if session.gpus else 8], 20).records
    rates = {record["name"]: record["bytes_per_second"] for record in records}
    copy = rates.pop("copy")
    for name, rate in rates.items():
        session.check(name, partial(beside_target, rate / copy, "the copy rate", least=COPY_SHARE))
    return Outcome(Verdict.MEASURED, f"{copy / 1e9:,.0f} GB/s, read and written")


def grouped_rates(session: Session) -> Outcome:
    for record in session.execute(["./rates", "experts", 1 if session.gpus else 64], 20).records:
        # Only the kernel that a plan gets by default has a target.
        name, least = (f"{record['name']}, tiled", None) if record["tiled"] else (record["name"], DENSE_SHARE)
        session.check(name, partial(beside_target, record["share_of_dense"], "a dense matmul's rate", least))
    return Outcome(Verdict.MEASURED, "bf16, at the shapes of Qwen3-30B-A3B")


def fp8_rates(session: Session) -> Outcome:
    records = session.execute(["./rates", "fp8", 1 if session.gpus else 256], 20).records
    if not records:
        return Outcome(Verdict.SKIPPED, "this GPU has no FP8")
    for record in records:
        session.check(record["name"], partial(beside_target, record["share_of_bf16"], "bf16's rate"))
    return Outcome(Verdict.MEASURED, "at the shapes of Qwen2.5-7B")


def run(session: Session) -> None:
    session.check("copy rate", partial(kernel_rates, session))
    session.check("grouped matmul", partial(grouped_rates, session))
    session.check("FP8 matmul", partial(fp8_rates, session))
