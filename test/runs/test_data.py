"""Examples, data sets and hub names, from the user's files to the trained model."""

import json
import os
import shutil
import sys

import pytest
import reference
import torch
import transformers
from harness import ROOT, Job, assert_refused, command, each, launch, load_weights, scratch, succeed, zero
from reference import IGNORED, Recipe


@pytest.fixture(scope="module")
def job(environment):
    """Its tokenizer has a token for each letter, and no chat template."""
    job = Job(recipe=Recipe(steps=2, length=48), vocab_size=64)
    for file in (ROOT / "examples/tiny-llama").glob("tokenizer*.json"):
        shutil.copy(file, job.model)
    return job


def test_a_data_set_trains_on_its_answers_and_the_output_keeps_the_template(job):
    words = (ROOT / "examples/lighthouse.txt").read_text().split()
    pairs = [(words[index][:8], words[index + 1][:8]) for index in range(24)]
    folder = scratch()
    (folder / "dataset_info.json").write_text(json.dumps({"words": {"file_name": "words.json"}}))
    (folder / "words.json").write_text(json.dumps([{"instruction": a, "output": b} for a, b in pairs]))
    flags = dict(data=None, dataset="words", eval_dataset="words", dataset_dir=folder, template="default")
    run = job.train(zero(3), 2, 6, **flags)

    tokenizer = transformers.AutoTokenizer.from_pretrained(run.folder)
    job.rows = []
    for prompt, answer in pairs:
        chat = [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]
        ids = tokenizer.apply_chat_template(chat, return_dict=False)[:-1]  # the next prompt's line break
        start = len(tokenizer.apply_chat_template(chat[:1], add_generation_prompt=True, return_dict=False))
        job.rows.append({"input_ids": ids, "labels": [IGNORED] * start + ids[start:]})
    job.assert_matches(run)
    assert run.column("tokens", "eval.jsonl") == [sum(run.column("tokens"))]
    assert_refused(job.line(zero(3), 2, 6, **flags | dict(template=None)), "no chat template", "'--template'")
    job.train(zero(3), 2, 6, output_dir=run.folder, overwrite_output_dir=True)
    assert not (run.folder / "chat_template.jinja").exists()


@pytest.mark.long
def test_epochs_and_evaluation_count_each_row_once_on_any_world_size(job):
    """Row i has i + 1 targets."""
    data = reference.save_rows(scratch() / "rows.jsonl", [{"input_ids": [3] * (i + 2)} for i in range(17)])
    flags = dict(data=data, eval_data=data, shuffle="true", max_steps=None, num_train_epochs=2)
    runs = each(lambda world: job.train(zero(2), world, 2, **flags), [1, 2, 3, 6])
    for run in runs:
        tokens = run.column("tokens")
        assert [sum(tokens[:2]), sum(tokens[2:]), *run.column("tokens", "eval.jsonl")] == [17 * 18 // 2] * 3
        assert tokens == runs[0].column("tokens")


def test_a_token_file_trains_without_python(job, monkeypatch):
    text, tokens = ROOT / "examples/lighthouse.txt", scratch() / "text.tokens"
    succeed([sys.executable, *command("zerocc-tokenize", text, tokenizer=job.model, output=tokens)])
    expected = job.train(zero(3), 2, 6, data=text)
    monkeypatch.setenv("ZEROCC_PYTHON", "/absent")
    job.train(zero(3), 2, 6, data=tokens).assert_same_bits(expected)
    assert_refused(job.line(zero(3), 2, 6, data=text), "needs Python", "token file")


def test_a_hub_name_is_found_in_the_cache_or_named(job, monkeypatch):
    cache, commit = scratch(), "1" * 40
    shutil.copytree(job.model, cache / "models--org--tiny/snapshots" / commit)
    (cache / "models--org--tiny/refs").mkdir()
    (cache / "models--org--tiny/refs/main").write_text(commit)
    monkeypatch.setenv("HF_HUB_CACHE", os.fspath(cache))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    run = job.train(zero(3), 2, 6, model_name_or_path="org/tiny")
    run.assert_same_bits(job.train(zero(3), 2, 6))
    assert_refused(command("zerocc", "compile", "models/tiny", "-o", cache / "train"),
                   "models/tiny: no such file or folder", "hub")


@pytest.mark.long
def test_compiling_a_hub_model_leaves_its_weights_to_the_binary(monkeypatch):
    cache, binary = scratch(), scratch() / "train"
    monkeypatch.setenv("HF_HUB_CACHE", os.fspath(cache))
    succeed(command("zerocc", "compile", "distilbert/distilgpt2", "-o", binary, target="cpu", cutoff_len=32,
                    per_device_train_batch_size=2, finetuning_type="lora"))
    assert list(cache.rglob("tokenizer.json")) and not list(cache.rglob("*.safetensors"))
    run = launch(binary, data=ROOT / "examples/lighthouse.txt", max_steps=1)
    assert run.column("loss")[0] < 6
    adapter = json.loads((run.folder / "adapter_config.json").read_text())
    assert adapter["base_model_name_or_path"] == "distilbert/distilgpt2"
    shutil.rmtree(cache)


@pytest.mark.long
def test_converted_weights_train_as_the_originals_do(job):
    pickled, converted = scratch() / "weights.bin", scratch() / "model"
    torch.save(load_weights(job.model), pickled)
    succeed(command("zerocc", "convert", pickled, "-o", converted, model_name_or_path=job.model))
    job.train(zero(3), 2, 6, model_name_or_path=converted).assert_same_bits(job.train(zero(3), 2, 6))
    assert (converted / "tokenizer.json").exists()
