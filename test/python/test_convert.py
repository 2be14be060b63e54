"""zerocc convert, on pickled models and on DeepSpeed's checkpoints."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers
from zerocc_tools import cli, converting

HERE = Path(__file__).parent


def convert(source, output, *flags):
    cli.convert([str(source), "-o", str(output), *map(str, flags)])
    return {name: tensor for file in output.glob("*.safetensors")
            for name, tensor in safetensors.torch.load_file(file).items()}


def refusal(source, output):
    with pytest.raises(SystemExit) as stop:
        convert(source, output)
    assert not list(output.parent.glob(f"{output.name}*"))
    return stop.value.code


@pytest.fixture
def model(tmp_path):
    config = transformers.LlamaConfig(vocab_size=9, hidden_size=8, intermediate_size=12, num_hidden_layers=1,
                                      num_attention_heads=2, tie_word_embeddings=True)
    config.save_pretrained(tmp_path)
    (tmp_path / "chat_template.jinja").write_text("template")
    return transformers.LlamaForCausalLM(config).bfloat16().state_dict()


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pickled_model_loads_in_transformers(tmp_path, model, zipped):
    model["model.layers.0.mlp.up_proj.weight"] = model["model.layers.0.mlp.down_proj.weight"].T
    torch.save(model, tmp_path / "pytorch_model.bin", _use_new_zipfile_serialization=zipped)
    torch.testing.assert_close(convert(tmp_path, tmp_path / "new"), model, rtol=0, atol=0)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "new", dtype=torch.bfloat16)
    torch.testing.assert_close(loaded.state_dict(), model, rtol=0, atol=0)
    assert (tmp_path / "new/chat_template.jinja").read_text() == "template"
    with pytest.raises(SystemExit, match="already holds something"):
        convert(tmp_path, tmp_path / "new")


def test_shards_in_and_out(tmp_path, model, monkeypatch):
    files = {name: f"pytorch_model-{index % 2}.bin" for index, name in enumerate(model)}
    for file in set(files.values()):
        torch.save({name: model[name] for name in model if files[name] == file}, tmp_path / file)
    (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": files}))
    monkeypatch.setattr(converting, "SHARD_BYTES", 400)
    convert(tmp_path, tmp_path / "new")
    assert len(list(tmp_path.glob("new/model-*-of-*.safetensors"))) > 2
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "new", dtype=torch.bfloat16)
    torch.testing.assert_close(loaded.state_dict(), model, rtol=0, atol=0)

    os.truncate(tmp_path / "pytorch_model-1.bin", 500)
    assert "pytorch_model-1.bin: is damaged" in refusal(tmp_path, tmp_path / "other")


def test_a_whole_file_wins_over_stale_shards_as_in_transformers(tmp_path, model):
    torch.save(model, tmp_path / "pytorch_model.bin")
    torch.save({"stale": torch.ones(1)}, tmp_path / "pytorch_model-0.bin")
    index = {"weight_map": {"stale": "pytorch_model-0.bin"}}
    (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps(index))
    assert convert(tmp_path, tmp_path / "new").keys() == model.keys()


def test_nothing_beside_the_output_is_removed(tmp_path, model):
    source = tmp_path / f"new.partial-{os.getpid()}"
    source.mkdir()
    torch.save(model, source / "pytorch_model.bin")
    convert(source, tmp_path / "new")
    assert (source / "pytorch_model.bin").exists()


@pytest.mark.parametrize(("name", "tensor", "cause"), [
    ("model.norm.weight", torch.empty(0), "without gathering"),
    ("model.layers.0.mlp.up_proj.lora_A.default.weight", torch.ones(2, 8), "LoRA factors"),
])
def test_what_would_load_as_another_model_is_refused(tmp_path, model, name, tensor, cause):
    torch.save(model | {name: tensor}, tmp_path / "pytorch_model.bin")
    assert cause in refusal(tmp_path, tmp_path / "new")


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def texts_in(folder):
    files = [file for file in folder.rglob("*") if file.is_file() and file.suffix != ".safetensors"]
    return {str(file.relative_to(folder)): file.read_text() for file in files}


BASE = {"config.json": '{"model_type": "base"}', "tokenizer_config.json": "base", "vocab.json": "base"}


def test_the_base_model_gives_only_what_training_did_not_save(tmp_path):
    base = write_files(tmp_path / "base", BASE)
    saved = {"tokenizer_config.json": "tuned", "additional_chat_templates/tool_use.jinja": "tuned"}
    folder = shutil.copytree(HERE / "checkpoints/2-bf16", tmp_path / "checkpoint")
    write_files(folder, saved | {"config.json": '{"zero_optimization": {}}'})
    convert(folder, tmp_path / "new", "--model_name_or_path", base)
    assert texts_in(tmp_path / "new") == saved | {"config.json": BASE["config.json"]}

    torch.save({"weight": torch.ones(1)}, folder / "lone.pt")
    convert(folder / "lone.pt", tmp_path / "other", "--model_name_or_path", base)
    assert texts_in(tmp_path / "other") == BASE


def test_an_adapter_keeps_its_own_config_and_is_never_dropped(tmp_path, model):
    base, folder = write_files(tmp_path / "base", BASE), tmp_path / "adapter"
    folder.mkdir()
    torch.save({"q_proj.lora_A.weight": torch.ones(2, 8)}, folder / "adapter_model.bin")
    assert "has no adapter_config.json" in refusal(folder, tmp_path / "new")

    write_files(folder, {"adapter_config.json": "{}"})
    assert list(convert(folder, tmp_path / "new", "--model_name_or_path", base)) == ["q_proj.lora_A.weight"]
    assert texts_in(tmp_path / "new").keys() == {"adapter_config.json", "tokenizer_config.json", "vocab.json"}

    torch.save(model, folder / "pytorch_model.bin")
    assert "an adapter beside the model" in refusal(folder, tmp_path / "other")


class MakesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_no_code_from_a_pickle_runs(tmp_path):
    extra = {"extra": MakesAFile(tmp_path / "ran")}
    torch.save(extra, tmp_path / "pytorch_model.bin")
    assert "would run the code" in refusal(tmp_path, tmp_path / "new")

    folder = shutil.copytree(HERE / "checkpoints/2-bf16", tmp_path / "checkpoint")
    (file,) = folder.glob("*/*_model_states.pt")
    torch.save(torch.load(file, weights_only=True) | extra, file)
    assert_converts(folder, tmp_path / "new")
    assert not (tmp_path / "ran").exists()


def assert_converts(checkpoint, output):
    converted = {name: tensor.float() for name, tensor in convert(checkpoint, output).items()}
    expected = safetensors.torch.load_file(checkpoint / "expected.safetensors")
    assert {"head.weight", "frozen.weight", "scale"} < set(expected)
    torch.testing.assert_close(converted, expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["2-bf16", "3-fp32"])
def test_a_stored_deepspeed_checkpoint(tmp_path, name):
    folder = shutil.copytree(HERE / "checkpoints" / name, tmp_path / "checkpoint")
    assert_converts(folder, tmp_path / "new")
    next(folder.glob("*/*rank_1_*optim_states.pt")).unlink()
    assert "1 files *_optim_states.pt for 2 ranks" in refusal(folder, tmp_path / "other")


def edit_states(file, edit):
    states = torch.load(file, weights_only=True)
    edit(states)
    torch.save(states, file)


def quantise(states):
    states["frozen_param_fragments"]["frozen.weight"] = torch.ones(99, dtype=torch.int8)


@pytest.mark.parametrize(("pattern", "damage", "cause"), [
    ("*rank_1_*optim_states.pt", lambda file: shutil.copy(file, file.with_name(f"bf16_{file.name}")),
     "the same rank"),
    ("*rank_1_*optim_states.pt", lambda file: file.rename(file.with_name(file.name.replace("_1_", "_2_"))),
     "of rank 1"),
    ("*rank_1_*model_states.pt", lambda file: edit_states(file, lambda s: s.update(global_steps=9)),
     "different steps"),
    ("*pp_rank_0_*model_states.pt", lambda file: edit_states(file, quantise), "is quantised"),
])
def test_a_checkpoint_that_would_give_other_weights_is_refused(tmp_path, pattern, damage, cause):
    folder = shutil.copytree(HERE / "checkpoints/3-fp32", tmp_path / "checkpoint")
    (file,) = folder.glob(f"*/{pattern}")
    damage(file)
    assert cause in refusal(folder, tmp_path / "new")


@pytest.mark.long
@pytest.mark.skipif(not importlib.util.find_spec("deepspeed"), reason="tools/setup --bench installs it")
def test_checkpoints_of_the_installed_deepspeed(tmp_path):
    names = [f"{stage}-{precision}" for stage in (1, 2, 3) for precision in ("fp32", "bf16")]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run([sys.executable, HERE / "save_with_deepspeed.py", tmp_path, "3", *names],
                   env=os.environ | {"DS_ACCELERATOR": "cpu", "PATH": path}, check=True)
    for name in names:
        assert_converts(tmp_path / name, tmp_path / f"{name}-converted")
