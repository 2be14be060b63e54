"""The kernels that memory bounds, beside the copy rate, and the grouped matmul beside a dense one."""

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


def run(session: Session) -> None:
    session.check("copy rate", partial(kernel_rates, session))
    session.check("grouped matmul", partial(grouped_rates, session))
