"""Text as data, bad input, and the warnings of a run that is not learning."""

import json
import shutil

import probe
import pytest
import reference
import safetensors.torch
import torch
import transformers
from harness import ROOT, Job, assert_refused, edit_json, launch, load_weights, scratch, zero
from reference import Recipe


def test_text_is_tokenised_joined_and_cut_into_rows():
    job, text = Job(recipe=Recipe(steps=3), vocab_size=64), ROOT / "examples/lighthouse.txt"
    for file in (ROOT / "examples/tiny-llama").glob("tokenizer*.json"):
        shutil.copy(file, job.model)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(job.model)
    documents = [line for line in text.read_text().splitlines() if line]
    ids = [token for line in documents for token in [*tokenizer.encode(line), tokenizer.eos_token_id]]
    job.rows = [{"input_ids": row, "labels": row}
                for row in torch.tensor(ids).unfold(0, job.recipe.length, job.recipe.length).tolist()]
    (run,) = job.check((zero(3), 2, 6), data=text)
    assert (run.folder / "tokenizer.json").exists()

    windows = job.folder / "notes.txt"
    windows.write_text("\r\n \t\r\n".join(documents), encoding="utf-8-sig")
    for data in (windows, reference.save_rows(job.folder / "text.jsonl", [{"text": d} for d in documents])):
        job.train(zero(3), 2, 6, data=data).assert_same_bits(run)


def test_long_rows_are_cut_with_a_warning():
    job = Job(recipe=Recipe(steps=2))
    job.rows[4] = {key: list(range(32)) for key in ("input_ids", "labels")}
    longer = [*job.rows[:4], {"input_ids": list(range(50))}, *job.rows[5:]]
    (run,) = job.check((zero(2), 2, 6), data=reference.save_rows(job.folder / "long.jsonl", longer))
    assert "long.jsonl:5" in run.stderr and "--cutoff_len" in run.stderr


def test_configs_as_people_save_them(llama):
    clean = zero(2) | {"optimizer": {"type": "AdamW", "params": {"betas": [0.8, 0.9]}}}
    config, model = scratch() / "ds.json", shutil.copy(llama.model / "config.json", scratch() / "MODEL.JSON")
    config.write_text("// saved on Windows\r\n" + json.dumps(clean).replace("0.8, 0.9", '"0.8", "0.9",'),
                      encoding="utf-8-sig")
    run = launch("zerocc", "train", model,
                 **llama.flags({}, 2, 6, deepspeed=config, model_name_or_path=llama.model))
    run.assert_same_bits(llama.train(clean, 2, 6))


@pytest.mark.parametrize(("text", "mentions"), [
    ('{\n  "zero_optimization": {\n    "stage" 3\n}}', ["ds.json:3"]),
    ("[" * 100_000, ["ds.json:1"]),
    ('{"zero_optimization": {"stage": 4}}', ["ds.json", "stage'"]),
    ('{"zero_optimization": {"reduce_bucket_sise": 1}}', ["reduce_bucket_sise", "reduce_bucket_size"]),
    ('{"gradient_accumulation_steps": 5}',
     ["'gradient_accumulation_steps'", "--gradient_accumulation_steps"]),
    ('{"gradient_clipping": 2}', ["'gradient_clipping'", "--max_grad_norm"]),
    ('{"optimizer": {"type": "OneBitAdam"}}', ["OneBitAdam", "AdamW"]),
    ('{"bf16": {"enabled": true}, "fp16": {"enabled": true}}', ["bf16", "fp16"]),
    (None, ["ds.json", "No such file"]),
], ids=lambda value: str(value)[:40])
def test_a_bad_deepspeed_config_is_refused(llama, text, mentions):
    config = scratch() / "ds.json"
    if text:
        config.write_text(text)
    assert_refused(llama.line({}, 2, deepspeed=config), *mentions)


@pytest.mark.parametrize(("changes", "mentions"), [
    (dict(model_type="mamba"), ["'model_type'", "mamba", "llama"]),
    (dict(rope_parameters={"rope_type": "dynamic", "factor": 4}), ["rope_type'", "dynamic"]),
    (dict(hidden_act="mish"), ["'hidden_act'", "silu"]),
    (dict(quantization_config={"bits": 4}), ["'quantization_config'"]),
    (dict(num_key_value_heads=3), ["'num_key_value_heads'"]),
    (dict(max_position_embeddings=0), ["'max_position_embeddings'"]),
], ids=lambda value: str(value)[:40])
def test_a_bad_model_config_is_refused(changes, mentions):
    job = Job()
    edit_json(job.model / "config.json", **changes)
    assert_refused(job.line(zero(3), 2), "config.json", *mentions)


NAME = "model.layers.1.mlp.up_proj.weight"


def saved(weights):
    return safetensors.torch.save({name: tensor for name, tensor in weights.items() if tensor is not None})


@pytest.mark.parametrize(("spoil", "mentions"), [
    (lambda weights: saved(weights | {NAME: None}), [NAME]),
    (lambda weights: saved(weights | {NAME: torch.zeros(64, 136)}), [NAME, "[64, 136]", "[136, 64]"]),
    (lambda weights: saved(weights | {NAME: weights[NAME].to(torch.int8)}), [NAME, "I8"]),
    (lambda weights: saved(weights | {"lm_head.weight": torch.zeros(251, 64)}), ["'tie_word_embeddings'"]),
    (lambda weights: saved(weights)[:-10], ["again"]),
    (lambda weights: b"version https://git-lfs.github.com/spec/v1\nsize 400000\n", []),
], ids=["missing", "misshapen", "quantised", "untied", "truncated", "lfs_pointer"])
def test_bad_weights_are_refused(llama, spoil, mentions):
    folder = scratch()
    (folder / "model.safetensors").write_bytes(spoil(load_weights(llama.model)))
    assert_refused(llama.line(zero(3), 2, model_name_or_path=folder), "model.safetensors", *mentions)


@pytest.mark.parametrize(("row", "mentions"), [
    ('{"input_ids": [1, 251]}', ["251", "vocabulary", "tokenizer"]),
    ('{"input_ids": [1, -1]}', ["-1", "vocabulary"]),
    ('{"input_ids": [1, 2], "labels": [1, 999]}', ["999", "'labels'"]),
    ('{"input_ids": [1, 2], "labels": [1]}', ["'labels'"]),
    ('{"input_ids": [1, 2.5]}', ["2.5"]),
    ('{"tokens": [1, 2]}', ["'input_ids'"]),
    ('{"input_ids": [1, 2', ["not valid JSON"]),
    ("[", ["no list around"]),
])
def test_a_bad_row_is_refused_before_anything_is_overwritten(llama, row, mentions):
    data, output = scratch() / "rows.jsonl", scratch()
    data.write_text(f"{json.dumps(llama.rows[0])}\n\n{row}\n")
    (output / "metrics.jsonl").write_text("earlier")
    line = llama.line(zero(3), 2, data=data, output_dir=output, overwrite_output_dir=True)
    assert_refused(line, "rows.jsonl:3", *mentions)
    assert [file.read_text() for file in output.iterdir()] == ["earlier"]


def test_the_starting_model_is_never_overwritten(llama):
    assert_refused(llama.line(zero(3), 2, output_dir=llama.model), "'--output_dir'")


def test_a_gradient_of_exactly_zero_is_reported_once():
    run = probe.train([[(1, 0, 0)], [(0, 0, 0)], [(0, 0, 0)]], zero(0), 1)
    assert run.stderr.count("exactly 0") == 1 and "step 2" in run.stderr


def test_a_pretrained_model_that_guesses_evenly_is_reported(llama):
    folder, weights = scratch(), load_weights(llama.model)
    weights["model.norm.weight"].zero_()
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    assert "ln(251)" in llama.train(zero(3), 2, model_name_or_path=folder).stderr
    assert "ln(" not in llama.train(zero(3), 2, train_from_scratch=True).stderr
