"""zerocc-export and the functions behind it."""

import json
import sys

import pytest
import reference
import torch
import transformers
from exported import LanguageJob, save_plainly, token_example
from harness import ROOT, Job, assert_refused, command, launch, scratch, succeed, zero
from torch import nn
from zerocc_tools import cli, exporting, gradients
from zerocc_tools.errors import InputError

X = torch.linspace(-1, 1, 8).view(2, 4)


class Around(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.inner = function, nn.Linear(4, 4)

    def forward(self, x):
        return self.function(self.inner(x)).square().mean()


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(_context, x):
        return x.clone()

    @staticmethod
    def backward(_context, gradient):
        return -gradient


def export(*words):
    path = scratch() / "model.pt2"
    cli.export([*map(str, words), "-o", str(path)])
    return path


def refusal(*words):
    with pytest.raises(SystemExit) as stop:
        export(*words)
    return stop.value.code


def test_a_custom_backward_is_refused_and_nothing_is_overwritten(tmp_path):
    path = tmp_path / "model.pt2"
    path.write_text("earlier")
    with pytest.raises(InputError, match="custom autograd function Reversal"):
        exporting.export(Around(Reversal.apply), X, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_a_backward_hook_is_refused(tmp_path):
    model = Around(torch.tanh)
    model.inner.weight.register_hook(torch.neg)
    with pytest.raises(InputError, match=r"'inner\.weight' has a backward hook"):
        exporting.export(model, X, tmp_path / "model.pt2")
    with pytest.raises(InputError, match="gives a tensor a backward hook"):
        exporting.export(Around(lambda x: x.register_hook(torch.neg) and x), X, tmp_path / "model.pt2")


def test_an_example_that_does_not_fit_is_refused_with_its_line(tmp_path):
    with pytest.raises(InputError, match=r"(?s)on its example.*py:\d+: return self\.function"):
        exporting.export(Around(torch.tanh), X[:, :3], tmp_path / "model.pt2")


def test_a_branch_on_data_is_refused_with_its_line(tmp_path):
    model = Around(lambda x: x if x.sum() > 0 else -x)
    with pytest.raises(InputError, match=r"(?s)torch\.where.*test_export_tool\.py:\d+: model = Around"):
        exporting.export(model, X, tmp_path / "model.pt2")


@pytest.mark.long
def test_the_check_passes_a_true_gradient_and_fails_a_lost_one():
    def hooked(x):
        if not torch.compiler.is_exporting():
            x.register_hook(lambda gradient: gradient * 1.01)
        return x

    assert max(gradients.check_gradients(Around(torch.tanh), X).gradient_errors.values()) < 1e-6
    with pytest.raises(InputError, match=r"gradients by at most 9\.9e-03, in 'inner\."):
        gradients.check_gradients(Around(hooked), X)


@pytest.mark.long
def test_a_model_on_the_meta_device_takes_its_weights_from_its_folder():
    job = Job()
    archive = export(job.model, "--meta", "--cutoff_len", 32, "--per_device_train_batch_size", 2)
    job.subject = lambda _: archive
    job.check((zero(3), 2))
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(transformers.AutoConfig.from_pretrained(job.model))
        archive = save_plainly(model, token_example(32))
    assert_refused(job.line(zero(3), 2), "inv_freq' has no values", "zerocc-export")


@pytest.mark.long
def test_an_adapter_is_merged_into_the_weights_that_are_named():
    job = LanguageJob(lora={}, num_hidden_layers=1)
    line = command("zerocc", "merge", job.archive, adapter_name_or_path=job.adapter,
                   output=job.folder / "merged")
    assert_refused(line, "--model_name_or_path")
    succeed([*line, "--model_name_or_path", str(job.model)])
    torch.testing.assert_close(reference.load_model(job.folder / "merged").state_dict(),
                               job.load().merge_and_unload().state_dict())


@pytest.mark.long
def test_a_new_head_travels_in_the_archive_and_is_never_left_frozen():
    folder = reference.make_model(scratch(), "llama")
    words = [folder, "--task", "sequence-classification", "--num_labels", 3,
             "--per_device_train_batch_size", 2]
    assert "leave out '--meta'" in refusal(*words, "--meta")
    assert "'--num_labels' is for a classifier" in refusal(folder, "--num_labels", 3)
    assert "no image-classification model" in refusal(folder, "--task", "image-classification")

    line = command("zerocc", "compile", export(*words), "-o", scratch() / "plan", plan_only=True)
    for kind in ("lora", "freeze"):
        assert_refused([*line, "--finetuning_type", kind], "'score.weight' is new")
    succeed([*line, "--finetuning_type", "freeze", "--freeze_extra_modules", "score"])


@pytest.mark.long
def test_text_for_a_model_that_would_copy_it_is_refused():
    folder = scratch()
    transformers.BertConfig(**reference.SHAPE).save_pretrained(folder)
    archive = export(folder, "--task", "masked-lm", "--cutoff_len", 4)

    def line(labels):
        data = reference.save_rows(folder / "rows.jsonl", [{"input_ids": [5, 6, 7], "labels": labels}])
        return command("zerocc", "train", archive, data=data, target="cpu", output_dir=scratch())

    assert_refused(line([5, 6, 7]), "learn to copy")
    succeed(line([-100, 9, -100]))


@pytest.mark.long
def test_a_large_model_is_planned_without_its_weights():
    folder = scratch()
    transformers.Gemma2Config(num_hidden_layers=2).save_pretrained(folder)
    archive = export(folder, "--task", "causal-lm")
    assert archive.stat().st_size < 2**22
    succeed(command("zerocc", "compile", archive, "-o", folder / "plan", hardware="h100-sxm", plan_only=True))


@pytest.mark.long
@pytest.mark.parametrize(("family", "task"), [
    ("bert", "masked-lm"), ("bert", "token-classification"), ("bert", "sequence-classification"),
    ("vit", "image-classification"), ("t5", "seq2seq"), ("opt", "causal-lm"),
    ("resnet", "image-classification")])
def test_each_task_has_the_gradients_of_pytorch(family, task, capfd):
    folder = scratch()
    sizes = dict(d_ff=40, d_kv=8, decoder_start_token_id=0, image_size=32, pad_token_id=0, ffn_dim=40,
                 hidden_sizes=[8, 8, 16, 16], depths=[1] * 4)
    transformers.AutoConfig.for_model(family, **reference.SHAPE | sizes).save_pretrained(folder)
    export(folder, "--task", task, "--cutoff_len", 16, "--per_device_train_batch_size", 2, "--check")
    assert "gradients by at most" in capfd.readouterr().out


@pytest.mark.long
def test_a_language_model_trains_on_text_and_loads_in_transformers():
    examples = ROOT / "examples"
    archive = export(examples / "tiny-llama", "--task", "causal-lm", "--cutoff_len", 32)
    run = launch("zerocc", "train", archive, data=examples / "lighthouse.txt", target="cpu", max_steps=60,
                 learning_rate=5e-3)
    assert "warning" not in run.stderr
    assert run.column("loss")[-1] < 0.75 * run.column("loss")[0]
    assert transformers.pipeline("text-generation", run.folder)("The", max_new_tokens=2)


@pytest.mark.long
def test_the_tutorial():
    folder, script = scratch(), ROOT / "examples/shapes.py"
    succeed([sys.executable, script, "draw"], cwd=folder)
    succeed([sys.executable, *command("zerocc-export", f"{script}:build", check=True, output="shapes.pt2")],
            cwd=folder)
    succeed(command("zerocc", "train", "shapes.pt2", deepspeed=ROOT / "examples/zero3.json", target="cpu",
                    world_size=2, data="train.safetensors", eval_data="test.safetensors", learning_rate=3e-3,
                    num_train_epochs=4, output_dir="trained"), cwd=folder)
    assert json.loads((folder / "trained/eval.jsonl").read_text())["eval_loss"] < 0.3
    assert float(succeed([sys.executable, script, "score"], cwd=folder).stdout.split("%")[0]) > 90


def test_what_cannot_be_exported_is_named(tmp_path):
    script = tmp_path / "mine.py"
    script.write_text("def build():\n    return 3\n")
    assert "has no function 'make'" in refusal(f"{script}:make")
    assert "must return an nn.Module" in refusal(f"{script}:build")
    assert "mine.py:FUNCTION" in refusal(script)
    assert "is for a Hugging Face model" in refusal(f"{script}:build", "--cutoff_len", 8)
    assert "has no config.json" in refusal(tmp_path)
    transformers.BertConfig().save_pretrained(tmp_path)
    assert "give '--task'" in refusal(tmp_path)
