"""Starts the processes of a job side by side, and sees that none outlives its test."""

import socket
import subprocess
from contextlib import contextmanager, suppress

import psutil


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return unused.getsockname()[1]


class Processes(list):
    def await_training(self):
        """Returns each process's family."""
        while not (line := self[0].stdout.readline()).startswith("step "):
            assert line, self[0].stderr.read()
        return [[process, *process.children(recursive=True)] for process in self]

    def results(self):
        """A process's pipes close only once its children have gone too."""
        messages = [process.communicate(timeout=120)[1] for process in self]
        return [(process.returncode, message) for process, message in zip(self, messages, strict=True)]


@contextmanager
def started(lines, **streams):
    options = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) | streams
    processes = Processes(psutil.Popen(line, **options) for line in lines)
    try:
        yield processes
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                for member in [*process.children(recursive=True), process]:
                    member.kill()


def all_succeed(lines):
    with started(lines) as processes:
        results = processes.results()
    assert all(status == 0 for status, _ in results), results
    return "".join(message for _, message in results)


def all_fail(results, *mentions):
    for status, message in results:
        assert status == 1 and all(mention in message for mention in mentions), results
