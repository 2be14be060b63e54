"""`zerocc preview`, plans from a job's file, and the Python module."""

import html
import json
import re
import shutil
import sys

import pytest
import reference
from harness import ROOT, TOOLS, Job, Run, assert_refused, attempt, command, dump, scratch, succeed, zero
from test_chat_models import CHATML, CHATS, save_tokenizer

TINY = ROOT / "examples/tiny-llama"


@pytest.fixture(scope="module")
def chat_model():
    """It has no weights."""
    folder = Job(vocab_size=272).model
    (folder / "model.safetensors").unlink()
    save_tokenizer(folder)
    return folder


def preview(model, content, **flags) -> str:
    data = reference.save_rows(scratch() / "rows.jsonl", content)
    return succeed(command("zerocc", "preview", model, data=data, **flags)).stdout


def test_preview_marks_each_answer_and_its_end(chat_model):
    shown = preview(chat_model, [{"messages": chat} for chat in CHATS], rows=2, **CHATML)
    assert re.findall("\u27e6(.*?)\u27e7", shown)[1:] == ["0<|im_end|>", "2<|im_end|>"]
    assert "row 2 of 24: " in shown and ", 2 learnt" in shown and "Add.<|im_end|>\\n\n" in shown


def test_preview_keeps_the_datas_text_from_steering_the_terminal_or_faking_a_mark(chat_model):
    chat = [{"role": "user", "content": "\x1b[2J\u27e6\r"}, {"role": "assistant", "content": "caf\u00e9"}]
    shown = preview(chat_model, [{"messages": chat}], **CHATML)
    assert "\\x1b[2J\\u27e6\\r" in shown and "\u27e6caf\u00e9<|im_end|>\u27e7" in shown


def test_preview_cuts_and_packs_as_a_run_does():
    model, rows = Job().model, [{"input_ids": list(range(1, size + 1))} for size in (3, 4, 20)]
    cut = json.loads(preview(model, rows, cutoff_len=8, json=True))
    assert [row["input_ids"] for row in cut] == [[1, 2, 3], [1, 2, 3, 4], list(range(1, 9))]

    packed = json.loads(preview(model, rows[:2], cutoff_len=8, neat_packing=True, json=True))
    assert [sorted(row["lengths"]) for row in packed] == [[3, 4]]
    assert "1 \u27e62 3 \u27e7" in preview(model, rows[:2], cutoff_len=8, neat_packing=True)


def test_preview_names_what_is_missing(chat_model):
    assert_refused(command("zerocc", "preview", chat_model), "--data")
    assert_refused(command("zerocc", "preview", chat_model, data="absent.txt"), "absent.txt")


@pytest.fixture
def job_file():
    file = scratch() / "job.yaml"
    file.write_text(f"model_name_or_path: {TINY}\ndo_train: true\nstage: sft\nfinetuning_type: lora\n"
                    "lora_rank: 4\ncutoff_len: 32\ndataset: absent\nlearning_rate: 1.0e-4\nplot_loss: true\n"
                    f"output_dir: {file.parent / 'out'}\n")
    return file


def test_a_job_file_is_planned_without_its_data(job_file):
    plans = [scratch() / "plan" for _ in range(2)]
    ranks = dict(target="cpu", world_size=2, memory_limit="1GiB", plan_only=True)
    done = succeed(command("zerocc", "compile", job_file, "lora_rank=2", "-o", plans[0], **ranks))
    succeed(command("zerocc", "compile", TINY, "-o", plans[1], finetuning_type="lora", lora_rank=2,
                    cutoff_len=32, **ranks))
    assert dump(plans[0]) == dump(plans[1])
    assert not done.stderr and not (job_file.parent / "out").exists()


def test_a_binary_from_a_job_file_says_what_it_does_not_keep(job_file):
    done = succeed(command("zerocc", "compile", job_file, "-o", scratch() / "train", target="cpu"))
    assert "--learning_rate" in done.stderr and "--cutoff_len" not in done.stderr
    assert_refused(command("zerocc", "compile", job_file, "-o", job_file, target="cpu"), "job.yaml")


def test_advice_names_a_flag_only_if_it_is_near(job_file):
    def refusal(key):
        return attempt(command("zerocc", "train", job_file, f"{key}=1")).stderr

    assert "nearest, 'learning_rate'" in refusal("Learning_rat")
    assert refusal("colour_of_the_day").endswith("is not a known flag; remove it\n")


@pytest.mark.parametrize(("folder", "name"), [
    ("a<b>&amp;PLAN_DATA", "a<b>&amp;PLAN_DATA"),
    ("models--Owner--Heron-1B/snapshots/0123abc", "Owner/Heron-1B"),
])
def test_the_page_names_the_model(folder, name):
    model, plan, page = scratch() / folder, scratch() / "plan", scratch() / "plan.html"
    shutil.copytree(Job().model, model)
    succeed(command("zerocc", "compile", model, "-o", plan, plan_only=True, target="cpu", cutoff_len=32))
    succeed(command("zerocc-dump", plan, html=page))

    for tag in ("title", "h1"):
        text = re.search(f"<{tag}>([^<]*)</{tag}>", page.read_text())[1]
        assert html.unescape(text) == f"{name}: zerocc plan"


@pytest.fixture
def zerocc(monkeypatch):
    monkeypatch.syspath_prepend(TOOLS.parent / "lib/zerocc/python")
    monkeypatch.delitem(sys.modules, "zerocc", raising=False)
    import zerocc

    return zerocc


def test_python_plans_and_raises_a_refusal(zerocc):
    job = Job()
    flags = job.compile_flags(zero(2), 2) | dict(memory_limit="1GiB", gradient_checkpointing=False)
    expected = job.plan(zero(2), 2, memory_limit="1GiB", gradient_checkpointing="false")
    assert zerocc.plan(job.model, **flags) == expected

    with pytest.raises(zerocc.Error, match=r"(?s)needs .*\n.*fits"):
        zerocc.plan(job.model, **flags | dict(memory_limit=1))


def test_python_trains_and_shows_the_progress(zerocc, capsys):
    job = Job()
    flags = job.flags(zero(3), 2, logging_steps=1)
    rows = zerocc.train(job.model, **flags)

    job.assert_matches(Run(flags["output_dir"]))
    assert [row["loss"] for row in rows] == pytest.approx(job.expected.losses, rel=1e-4)
    assert "step 1/" in capsys.readouterr().out


def test_an_interrupt_in_python_saves_a_checkpoint(zerocc, monkeypatch):
    class Interrupting:
        interrupted = False

        def write(self, text):
            if text.startswith("step") and not self.interrupted:
                self.interrupted = True
                raise KeyboardInterrupt

        def flush(self):
            pass

    job = Job()
    flags = job.flags(zero(3), 2, logging_steps=1, max_steps=10**6)
    monkeypatch.setattr(sys, "stdout", Interrupting())
    with pytest.raises(KeyboardInterrupt):
        zerocc.train(job.model, **flags)
    assert len(list(flags["output_dir"].glob("checkpoint-*"))) == 1


def test_a_plan_with_no_file_named_is_printed():
    line = command("zerocc", "compile", TINY, target="cpu", world_size=2, cutoff_len=32)
    assert "all trainable" in succeed([*line, "--plan_only"]).stdout
    assert "all trainable" not in succeed([*line, "--plan_only", "--do_train=false"]).stdout
    assert_refused(line, "--output", "--plan_only")
