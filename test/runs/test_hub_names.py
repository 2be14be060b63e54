"""A hub name without an owner, from the compiler to the saved adapter. The hub's cache stands in for it."""

import json
import os
import shutil

import pytest
from harness import assert_refused, command, launch, scratch, succeed


@pytest.fixture
def cache(llama, monkeypatch):
    folder, commit = scratch(), "1" * 40
    shutil.copytree(llama.model, folder / "models--tiny/snapshots" / commit)
    (folder / "models--tiny/refs").mkdir()
    (folder / "models--tiny/refs/main").write_text(commit)
    monkeypatch.setenv("HF_HUB_CACHE", os.fspath(folder))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.chdir(scratch())
    return folder


def compile_line(model: str) -> list[str]:
    flags = dict(target="cpu", cutoff_len=32, finetuning_type="lora")
    return command("zerocc", "compile", model, "-o", "train", **flags)


def test_an_adapter_names_its_base_as_the_user_did(llama, cache):
    succeed(compile_line("tiny"))
    run = launch(os.path.abspath("train"), data=llama.run_flags()["data"], max_steps=1)
    assert json.loads((run.folder / "adapter_config.json").read_text())["base_model_name_or_path"] == "tiny"


@pytest.mark.parametrize("typed", ["tini", "./tiny", "tiny/", "tiny.JSON"])
def test_a_mistyped_path_is_named(cache, typed):
    assert_refused(compile_line(typed), f"{typed}: no such file or folder")


def test_a_broken_link_does_not_become_the_hubs_model(cache):
    os.symlink("unmounted", "tiny")
    assert_refused(compile_line("tiny"), "tiny: no such file or folder")
