"""Each kernel against its reference, then under compute-sanitizer."""

from functools import partial

from gpucheck.machine import find_sanitizer
from gpucheck.process import Failure
from gpucheck.report import Outcome, Verdict
from gpucheck.session import Session

TESTS = "./tests"
TOOLS = ("memcheck", "racecheck", "synccheck")
# A race in NVIDIA's kernels is not ours to find.
LIBRARY_SUITES = ("CudaMatmul", "TunedMatmuls", "Libraries")


def list_suites(session: Session) -> dict[str, list[str]]:
    suites: dict[str, list[str]] = {}
    for line in session.execute([TESTS, "--gtest_list_tests"], 20).output.splitlines():
        name = line.partition("#")[0].strip()
        if name.endswith("."):
            tests = suites[name[:-1]] = []
        elif line.startswith("  "):
            tests.append(name)
    if not suites:
        raise Failure("the kernels' program lists no tests")
    return suites


def run_tests(session: Session, pattern: str, *wrapper: str) -> Outcome:
    output = session.execute([*wrapper, TESTS, f"--gtest_filter={pattern}", "--gtest_brief=1"], 45).output
    if "[  PASSED  ] 0 tests" in output:
        raise Failure("no test ran", output)
    return Outcome(Verdict.PASSED)


def run(session: Session) -> None:
    suites = list_suites(session)
    # A process for each test, since CUDA can do nothing more after a kernel has faulted.
    names = [f"{suite}.{test}" for suite, tests in suites.items() for test in tests]
    session.check_together({name: partial(run_tests, session, name) for name in names}, most=8)

    sanitizer = find_sanitizer()
    if not sanitizer:
        session.check("compute-sanitizer", lambda: Outcome(Verdict.SKIPPED, "not in PATH or CUDA_HOME"))
        return
    # The libraries make calls that they expect to fail, and ours check their own.
    options = ("--error-exitcode", "1", "--report-api-errors", "no")
    checks = {
        f"{suite} under {tool}": partial(
            run_tests, session, f"{suite}.*", sanitizer, "--tool", tool, *options
        )
        for tool in TOOLS
        for suite in suites
        if tool == "memcheck" or suite not in LIBRARY_SUITES
    }
    session.check_together(checks, most=8)
