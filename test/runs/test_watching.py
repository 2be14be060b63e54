"""The progress bar, plots and wandb, and that none of them can end a run."""

import json
import os
import pty
import re
import subprocess
import sys

import pytest
from harness import scratch, succeed, zero
from matplotlib.image import imread

# Stands in for the package, and writes down what it is told.
RECORDER = """
import json, os

class Error(Exception):
    pass

class Run:
    def log(self, entry):
        print(json.dumps(entry), file=open(os.environ["RECORD"], "a"))
    def define_metric(self, *names, **options):
        pass
    def finish(self, exit_code=0):
        self.log({"exit_code": exit_code})

def init(**options):
    Run().log(options)
    return Run()
"""


def on_a_terminal(line):
    screen, keyboard = pty.openpty()
    with subprocess.Popen(line, stdout=keyboard, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(keyboard)
        shown = b""
        try:
            while part := os.read(screen, 4096):
                shown += part
        except OSError:  # as the other end closes
            os.close(screen)
    assert process.returncode == 0
    return shown.decode()


def test_a_terminal_gets_a_bar_that_leaves_nothing_behind(llama):
    shown = on_a_terminal(llama.line(zero(3), 2, logging_steps=2, save_steps=3))
    assert re.search(r" 40% \[#{8} {12}\] 2/5  0:\d\d:\d\d left", shown)

    left = re.sub(r"[^\r\n]*\x1b\[K\r(?!\n)(\x1b\[K)?", "", shown).splitlines()
    assert [line.split()[0] for line in left] == ["step", "saved", "step", "step", "saved", "trained"]
    assert "\x1b" not in on_a_terminal(llama.line(zero(3), 2, disable_tqdm=True))
    assert not re.search("[\x1b%]", llama.train(zero(3), 2).stdout)


def test_plots_replace_our_own_and_spare_another_programs(llama):
    folder = scratch()
    (folder / "training_loss.png").write_text("theirs")
    llama.train(zero(3), 2, output_dir=folder, plot_loss=True, eval_data=llama.run_flags()["data"],
                eval_steps=2)
    assert [file.read_text() for file in folder.glob("superseded-*/*")] == ["theirs"]
    for name in ("training_loss.png", "training_eval_loss.png"):
        red, _, blue, _ = imread(folder / name).transpose(2, 0, 1)
        assert (blue - red > 0.4).sum() > 500  # the curve

    llama.train(zero(3), 2, output_dir=folder, overwrite_output_dir=True)
    assert not list(folder.glob("*.png"))


def with_package(source, **variables):
    folder = scratch()
    (folder / "wandb.py").write_text(source)
    return os.environ | {"PYTHONPATH": str(folder)} | variables


def test_wandb_gets_trainers_keys_once(llama):
    record, flags = scratch() / "record", dict(eval_data=llama.run_flags()["data"], logging_steps=2)
    succeed(llama.line(zero(3), 2, report_to="wandb", run_name="-a $b", **flags),
            env=with_package(RECORDER, RECORD=str(record)))

    opening, *entries, closing = map(json.loads, record.read_text().splitlines())
    assert (opening["name"], opening["config"]["learning_rate"]) == ("-a $b", "0.003")
    assert closing == {"exit_code": 0}
    assert [(entry["train/global_step"], "eval/loss" in entry) for entry in entries] == [
        (2, False), (4, False), (5, False), (5, True)]
    assert entries[2]["train/loss"] == pytest.approx(llama.expected.losses[-1], rel=1e-5)


def test_the_real_package_keeps_an_offline_run(llama):
    folder = scratch()
    variables = dict(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", WANDB_DIR=str(folder))
    done = succeed(llama.line(zero(3), 2, report_to="wandb", run_name="heron"), env=os.environ | variables)
    (kept,) = folder.glob("wandb/offline-run-*/*.wandb")
    assert "warning: " not in done.stderr
    assert all(word in kept.read_bytes() for word in (b"heron", b"train/loss"))


def test_a_dashboard_that_dies_costs_only_a_warning(llama):
    done = succeed(llama.line(zero(3), 2, report_to="wandb"), env=with_package("import os; os.abort()"))
    assert "logging to wandb has failed" in done.stderr and "trained 5 steps" in done.stdout


def test_a_missing_package_is_named_before_the_first_step(llama):
    bare = scratch() / "python"
    bare.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    bare.chmod(0o755)
    done = subprocess.run(llama.line(zero(3), 2, report_to="wandb", plot_loss=True), check=True, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          env=os.environ | {"ZEROCC_PYTHON": str(bare)})
    before = done.stdout.partition("step 1/5")[0]
    assert "zerocc[wandb]" in before and "zerocc[plots]" in before and "trained 5 steps" in done.stdout
