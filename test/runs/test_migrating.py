"""What users bring from LLaMA-Factory and transformers, and what the tools say of themselves."""

import json
import re
import shutil

import pytest
import reference
import torch
from harness import ROOT, Job, Run, assert_refused, command, edit_json, launch, long, succeed, zero
from reference import Recipe

TINY = ROOT / "examples/tiny-llama"
JOB = """\
model_name_or_path: someone/some-model
trust_remote_code: true
do_train: true
deepspeed: {zero_optimization: {stage: 2}, train_batch_size: auto}  # or a file
dataset: notes
cutoff_len: 32
per_device_train_batch_size: 2
preprocessing_num_workers: 16
learning_rate: 1.0e-2
max_steps: 4
warmup_ratio: 0.5
ddp_timeout: 180000000
output_dir: saves/run
plot_loss: true
report_to: none
resume_from_checkpoint: null
"""


@pytest.mark.parametrize(("stage", "kind"), [("sft", "lora"), long("pt", "full")])
def test_a_llama_factory_job_trains_as_our_own_flags_do(tmp_path, stage, kind):
    model = Job(recipe=Recipe(steps=1), vocab_size=64).model
    for file in TINY.glob("tokenizer*.json"):
        shutil.copy(file, model)
    (model / "chat_template.jinja").write_text("{% for m in messages %}{{ m.content }}</s>{% endfor %}")
    lines = [line for line in (ROOT / "examples/lighthouse.txt").read_text().splitlines() if line]
    rows = [{"instruction": line[:10], "output": line[10:28]} if stage == "sft" else {"text": line}
            for line in lines]
    data = tmp_path / "data/notes.json"
    data.parent.mkdir()
    data.write_text(json.dumps(rows))
    entry = {"file_name": data.name} | ({"columns": {"prompt": "text"}} if stage == "pt" else {})
    (data.parent / "dataset_info.json").write_text(json.dumps({"notes": entry}))
    (tmp_path / "job.yaml").write_text(f"{JOB}stage: {stage}\nfinetuning_type: {kind}\n")

    ranks = dict(target="cpu", world_size=2, threads=1)
    succeed(command("zerocc", "train", "job.yaml", f"model_name_or_path={model}", **ranks), cwd=tmp_path)
    ours = launch("zerocc", "train", model, **ranks, data=data, finetuning_type=kind, cutoff_len=32,
                  deepspeed={"zero_optimization": {"stage": 2}, "train_batch_size": "auto"},
                  per_device_train_batch_size=2, learning_rate=1e-2, max_steps=4, warmup_steps=2)
    assert ours.column("learning_rate") == pytest.approx([0, 5e-3, 1e-2, 5e-3])
    Run(tmp_path / "saves/run").assert_same_bits(ours)


@pytest.mark.parametrize(("change", "mention"), [
    ({"num_hidden_layers": 1}, "no place for 'model.layers.1."),
    long({"num_hidden_layers": 3}, "no tensor 'model.layers.2."),
    long({"intermediate_size": 24}, "has shape"),
    long({"tie_word_embeddings": True}, "'lm_head.weight' differ"),
])
def test_sharded_weights_that_disagree_with_their_config_are_refused(change, mention):
    job = Job(num_hidden_layers=2, tie_word_embeddings=False)
    job.load().save_pretrained(job.folder / "sharded", max_shard_size="50KB")
    job.model = job.folder / "sharded"
    edit_json(job.model / "config.json", **change)
    assert_refused(job.line(zero(3), 2), job.model, mention)


def test_every_tool_has_a_version_and_examples(llama):
    number = re.search(r"VERSION ([\d.]+) LANGUAGES", (ROOT / "CMakeLists.txt").read_text())[1]
    subcommands = succeed(command("zerocc", "--help")).stdout.partition("Subcommands:")[2].split("\n\n")[0]
    names = re.findall(r"^  (\w+)", subcommands, re.MULTILINE)
    assert "train" in names
    for tool in [["zerocc"], *(["zerocc", name] for name in names), ["zerocc-dump"], ["zerocc-opt"],
                 ["zerocc-tokenize"], [llama.compile(zero(0), 1)]]:
        assert "Example" in succeed(command(*tool, "--help")).stdout, tool
        assert succeed(command(*tool, "--version")).stdout == f"zerocc {number}\n", tool


def test_a_file_for_llama_factorys_export_merges(tmp_path):
    job = Job(lora={})
    (tmp_path / "merge.yaml").write_text(
        f"model_name_or_path: {job.model}\nadapter_name_or_path: {job.adapter}\ntemplate: llama3\n"
        "trust_remote_code: true\nexport_dir: merged\nexport_size: 5\nexport_legacy_format: false\n")
    assert_refused(command("zerocc", "merge", "merge.yaml", "export_quantization_bit=4"),
                   "export_quantization_bit", cwd=tmp_path)

    succeed(command("zerocc", "merge", "merge.yaml"), cwd=tmp_path)
    torch.testing.assert_close(reference.load_model(tmp_path / "merged").state_dict(),
                               job.load().merge_and_unload().state_dict())


def test_help_is_by_task_and_shows_nothing_of_the_parser():
    for name in ("train", "compile", "preview", "calibrate"):
        shown = succeed(command("zerocc", name, "--help")).stdout
        assert not re.search(r"INT|FLOAT|REQUIRED|:\{| in \[|\d{12}", shown), name
        if name in ("train", "compile"):
            assert max(group.count("\n  --") for group in shown.split("\n\n")) <= 25
