"""Tokens that a job adds: their numbers, their first rows, and the model that is saved with them."""

import json

import pytest
import reference
import torch
import transformers
from harness import Job, assert_refused, command, edit_json, long, scratch, succeed, zero
from reference import Recipe
from test_chat_models import save_tokenizer

KNOWN = 263
FLAGS = dict(add_tokens="heron", add_special_tokens="<ask>, <|spare|>,<tell>")
NEW = ["heron", "<ask>", "<tell>"]


def text_job(family="llama", rows=KNOWN):
    job = Job(family, Recipe(steps=3), vocab_size=rows)
    save_tokenizer(job.model)
    job.text = job.folder / "text.txt"
    job.text.write_text("".join(f"<ask>Bird {n}?<tell>A heron.\n" for n in range(150)))
    return job


def ids_of(job, **flags):
    rows = succeed(command("zerocc", "preview", job.model, data=job.text, json=True, rows=1, **flags))
    return json.loads(rows.stdout)[0]["input_ids"]


@pytest.mark.parametrize(("family", "rows", "grown"), [
    ("phi", KNOWN, 320), ("llama", 300, 300), long("gpt2", KNOWN, 320)])
def test_only_new_tokens_get_new_rows_and_transformers_numbers_them_alike(family, rows, grown):
    job = text_job(family, rows)
    start = job.train(zero(3), 2, data=job.text, max_steps=1, **FLAGS)

    tokenizer = transformers.AutoTokenizer.from_pretrained(start.folder)
    assert tokenizer.convert_tokens_to_ids(NEW) == [KNOWN, KNOWN + 1, KNOWN + 2]
    first = tokenizer.encode("<ask>Bird 0?<tell>A heron.</s>")
    assert ids_of(job, cutoff_len=64, **FLAGS)[:len(first)] == first
    assert tokenizer.decode(tokenizer.encode("<ask>heron<tell>"), skip_special_tokens=True) == "heron"

    old, new = job.load().state_dict(), job.load(start).state_dict()
    for name, before in old.items():
        if len(before) != rows:
            assert torch.equal(new[name], before)
            continue
        kept = [row for row in range(rows) if not KNOWN <= row < KNOWN + 3]
        assert len(new[name]) == grown and torch.equal(new[name][kept], before[kept])
        noise = new[name][KNOWN:KNOWN + 3] - before[kept].mean(0)
        if before.dim() == 2:
            assert noise.norm(dim=1).tolist() == pytest.approx([1] * 3, abs=0.3)
        assert torch.allclose(new[name][rows:][3:], before[kept].mean(0), atol=1e-6)


def test_a_model_that_has_the_tokens_already_keeps_their_rows():
    job = text_job(rows=300)
    trained = job.train(zero(3), 2, data=job.text, **FLAGS)
    again = job.train(zero(3), 2, data=job.text, max_steps=1, model_name_or_path=trained.folder, **FLAGS)
    torch.testing.assert_close(again.weights, trained.weights, rtol=0, atol=0)


def test_a_run_resumes_in_another_layout():
    job, flags = text_job(), FLAGS | {"reproducible": True}
    whole = job.train(zero(3), 2, data=job.text, save_steps=2, **flags)
    checkpoint = whole.folder / "checkpoint-2"
    job.train(zero(1), 3, data=job.text, resume_from_checkpoint=checkpoint, **flags).assert_same_bits(whole)

    swapped = flags | {"add_special_tokens": "<tell>,<|spare|>,<ask>"}
    assert_refused(job.line(zero(3), 2, export_checkpoint=checkpoint, **swapped), "added_tokens")


@pytest.mark.parametrize("family", ["llama", long("phi")])
def test_an_adapter_holds_the_grown_matrices_and_continues_and_merges(family):
    job = text_job(family)
    job.load().save_pretrained(job.folder / "sharded", max_shard_size="80KB")
    job.model = job.folder / "sharded"
    save_tokenizer(job.model)
    run = job.train(zero(3), 2, data=job.text, finetuning_type="lora", **FLAGS)
    assert json.loads((run.folder / "adapter_config.json").read_text())["modules_to_save"] == [
        "embed_tokens", "lm_head"]

    # The adapter says that it has grown, so no flag has to.
    again = job.train(zero(3), 2, data=job.text, max_steps=1, adapter_name_or_path=run.folder)
    torch.testing.assert_close(again.weights, run.weights, rtol=0, atol=0)

    merged = scratch()
    succeed(command("zerocc", "merge", job.model, "-o", merged, adapter_name_or_path=run.folder))
    base = job.load()
    base.resize_token_embeddings(320, mean_resizing=False)
    theirs = reference.peft.PeftModel.from_pretrained(base, run.folder).merge_and_unload()
    torch.testing.assert_close(reference.load_model(merged).state_dict(), theirs.state_dict())
    assert transformers.AutoTokenizer.from_pretrained(merged).convert_tokens_to_ids("<tell>") == KNOWN + 2


def test_a_token_file_must_have_been_made_with_the_same_tokens():
    job = text_job()
    for name, flags in dict(plain={}, added=FLAGS).items():
        succeed(command("zerocc-tokenize", job.text, tokenizer=job.model, output=job.folder / name, **flags))

    job.train(zero(3), 2, data=job.folder / "added", **FLAGS)
    assert_refused(job.line(zero(3), 2, data=job.folder / "plain", **FLAGS), "added tokens")


def test_what_would_leave_tokens_unlearnt_or_misnumbered_is_refused(llama):
    job = text_job()
    assert_refused(job.line(zero(3), 2, finetuning_type="freeze", **FLAGS), "--freeze_extra_modules")
    assert_refused(job.line(zero(3), 2, add_tokens="a,,b"), "--add_tokens", "empty")
    assert_refused(job.line(zero(3), 2, add_tokens="<a>", add_special_tokens="<a>"), "twice")
    assert_refused(llama.line(zero(3), 2, resize_vocab=True), "tokenizer.json")

    edit_json(job.model / "tokenizer_config.json", added_tokens_decoder={"263": {"content": "<late>"}})
    assert_refused(job.line(zero(3), 2, **FLAGS), "<late>", "save_pretrained")
