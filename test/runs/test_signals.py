"""Ctrl-C and a closed terminal save the job, as SIGTERM does."""

import os
import pty
import signal

import pytest
from harness import Run, command, zero
from processes import free_port, started

# The tests themselves may run under `nohup` or `&`.
AS_IN_A_TERMINAL = ["env", "--default-signal"]
ENDLESS = {"max_steps": 10**6, "save_strategy": "no"}


@pytest.fixture(scope="module")
def binary(llama):
    return llama.compile(zero(3), 2)


def assert_saved(flags):
    last = Run(flags["output_dir"]).column("step")[-1]
    assert (flags["output_dir"] / f"checkpoint-{last}").is_dir()


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["parent", "group"])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGHUP], ids=["SIGINT", "SIGHUP"])
def test_a_stop_signal_saves(llama, stop, send):
    flags = llama.run_flags() | ENDLESS
    with started([[*AS_IN_A_TERMINAL, "setsid", *llama.line(zero(3), 2, **flags)]]) as job:
        job.await_training()
        send(job[0].pid, stop)
        [(status, message)] = job.results()
    assert status == 128 + stop and f"stopped by {stop.name}" in message, message
    assert_saved(flags)


def test_closing_the_terminal_saves_though_nothing_can_be_printed(llama, binary):
    flags = llama.run_flags() | ENDLESS
    window, terminal = pty.openpty()
    line = [*AS_IN_A_TERMINAL, "setsid", "--ctty", *command(binary, **flags)]
    with started([line], stdin=terminal, stdout=terminal, stderr=terminal) as [process]:
        os.close(terminal)
        with os.fdopen(window) as screen:
            next(text for text in screen if text.startswith("step "))
        assert process.wait(120) == 128 + signal.SIGHUP
    assert_saved(flags)


def test_under_nohup_a_hangup_stops_nothing(llama, binary):
    flags = llama.run_flags() | ENDLESS
    with started([[*AS_IN_A_TERMINAL, "setsid", "nohup", *command(binary, **flags)]]) as job:
        job.await_training()
        # A job ends by its first stop signal, and of two that wait, SIGHUP is read first.
        os.killpg(job[0].pid, signal.SIGHUP)
        job[0].terminate()
        [(status, _)] = job.results()
    assert status == 128 + signal.SIGTERM


def test_ctrl_c_on_one_node_saves_on_all(llama):
    binary, flags = llama.compile(zero(3), 4, 1, ranks_per_node=2), llama.run_flags() | ENDLESS
    variables = ["NNODES=2", "MASTER_ADDR=127.0.0.1", f"MASTER_PORT={free_port()}"]
    lines = [[*AS_IN_A_TERMINAL, *variables, f"NODE_RANK={node}", *command(binary, **flags)]
             for node in range(2)]
    with started(lines) as job:
        job.await_training()
        job[1].send_signal(signal.SIGINT)
        assert [status for status, _ in job.results()] == 2 * [128 + signal.SIGINT]
    assert_saved(flags)
