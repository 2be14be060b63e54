"""A model that is trained on conversations is saved so that transformers asks and stops as training did."""

import json
import shutil
import sys

import pytest
import reference
import tokenizers
import torch
import transformers
from harness import ROOT, Job, Run, assert_refused, command, edit_json, launch, long, scratch, succeed, zero
from reference import IGNORED, Recipe

RESERVED = ["<|im_start|>", "<|im_end|>", "<|spare|>"]
CHATS = [
    [{"role": "user", "content": f"{n} and {n}?"}, {"role": "assistant", "content": str(2 * n)}]
    for n in range(24)
]
CHATML = dict(template="chatml", default_system="Add.")


def save_tokenizer(folder, special=RESERVED):
    """A token for each byte. Its class would split words in another way than its file does."""
    level = tokenizers.pre_tokenizers.ByteLevel
    pieces = ["<pad>", "<s>", "</s>", *sorted(level.alphabet()), "?Ċ"]
    backend = tokenizers.Tokenizer(
        tokenizers.models.BPE({piece: number for number, piece in enumerate(pieces)}, [("?", "Ċ")])
    )
    backend.pre_tokenizer = level(add_prefix_space=False, use_regex=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    backend.add_special_tokens([*pieces[:3], *special])
    backend.save(str(folder / "tokenizer.json"))

    settings = {
        "tokenizer_class": "GPT2Tokenizer",
        "bos_token": "<s>",
        "eos_token": "</s>",
        "unk_token": "</s>",
        "model_max_length": 10**30,
        "chat_template": "{{ raise_exception('Not this one') }}",
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return [backend.token_to_id(token) for token in special]


def chat_job(untrained=False, family="llama"):
    job = Job(family, Recipe(steps=2, length=64), vocab_size=263)
    job.reserved = save_tokenizer(job.model)
    job.chats = reference.save_rows(job.folder / "chats.jsonl", [{"messages": chat} for chat in CHATS])
    if untrained:
        model = reference.load_model(job.model)
        head = model.lm_head.weight.data
        head[job.reserved] = head[job.reserved[0]] + 1e-3 * torch.randn(3, head.shape[1])
        model.save_pretrained(job.model)
    return job


def assert_asks_and_stops(job, folder, run):
    """The run's losses are those of the rows that the model in `folder` writes out."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    job.rows = []
    for chat in CHATS:
        prompt = tokenizer.apply_chat_template(chat[:1], add_generation_prompt=True, return_dict=False)
        answer = tokenizer.encode(chat[1]["content"] + "<|im_end|>")
        job.rows.append({"input_ids": prompt + answer, "labels": [IGNORED] * len(prompt) + answer})
    assert run.column("loss")[0] == pytest.approx(
        reference.mean_loss(reference.load_model(job.model), job.rows[:12]).item(), rel=1e-5
    )

    assert tokenizer.decode(prompt).startswith("<|im_start|>system\nAdd.<|im_end|>")
    assert tokenizer.eos_token == "<|im_end|>"
    assert transformers.GenerationConfig.from_pretrained(folder).eos_token_id == [2, job.reserved[1]]


def merge(job, adapter):
    merged = scratch()
    succeed(command("zerocc", "merge", job.model, "-o", merged, adapter_name_or_path=adapter))
    return merged


def test_a_model_a_checkpoint_and_a_token_file_keep_the_template_and_the_stop_token():
    job = chat_job()
    (job.model / "generation_config.json").unlink()
    run = job.train(zero(3), 2, 6, data=job.chats, **CHATML, save_steps=1)
    assert_asks_and_stops(job, run.folder, run)

    exported = job.train(zero(3), 2, 6, data=None, export_checkpoint=run.folder / "checkpoint-1")
    assert_asks_and_stops(job, exported.folder, run)

    tokens = job.folder / "chats.tokens"
    succeed(
        [sys.executable, *command("zerocc-tokenize", job.chats, tokenizer=job.model, output=tokens, **CHATML)]
    )
    from_tokens = job.train(zero(3), 2, 6, data=tokens)
    assert_asks_and_stops(job, from_tokens.folder, from_tokens)

    other = shutil.copytree(job.model, job.folder / "other")
    save_tokenizer(other, RESERVED[::-1])
    assert_refused(
        job.line(zero(3), 2, 6, data=tokens, model_name_or_path=other), "chats.tokens", "vocabulary"
    )
    save_tokenizer(other)
    edit_json(other / "tokenizer.json", normalizer={"type": "Lowercase"})
    assert_refused(
        job.line(zero(3), 2, 6, data=tokens, model_name_or_path=other), "chats.tokens", "normalizer"
    )


def test_a_checkpoint_of_the_first_release_keeps_its_template():
    fixtures = ROOT / "test/runs/checkpoints"
    exported = launch(
        "zerocc",
        "train",
        fixtures / "config.json",
        target="cpu",
        train_from_scratch=True,
        export_checkpoint=fixtures / "template-in-version-1/checkpoint-2",
    )
    saved = (exported.folder / "chat_template.jinja").read_text()
    assert saved == "{% for m in messages %}{{ m.content }}</s>{% endfor %}"


def test_text_has_the_tokens_that_the_saved_tokenizer_gives():
    job = chat_job()
    text = reference.save_rows(job.folder / "text.jsonl", [{"text": "Who?\nMe."}] * 24)
    run = job.train(zero(3), 2, 6, data=text, packing="false")

    lengths = [
        len(transformers.AutoTokenizer.from_pretrained(folder).encode("Who?\nMe."))
        for folder in (job.model, run.folder)
    ]
    assert lengths == [8, 7] and run.column("tokens") == [12 * 7] * 2


def test_an_adapter_passes_its_template_on():
    job = chat_job()
    run = job.train(zero(3), 2, 6, data=job.chats, **CHATML, finetuning_type="lora")
    assert "trainable_token_indices" not in json.loads((run.folder / "adapter_config.json").read_text())
    assert_asks_and_stops(job, merge(job, run.folder), run)

    again = job.train(zero(3), 2, 6, data=job.chats, adapter_name_or_path=run.folder)
    assert again.column("tokens") == run.column("tokens")

    (run.folder / "tokenizer.json").unlink()
    bare = job.train(zero(3), 2, 6, data=job.chats, adapter_name_or_path=run.folder)
    bare.assert_same_bits(again)

    # Other trainers save the stop token only with the tokenizer.
    (again.folder / "generation_config.json").unlink()
    assert_asks_and_stops(job, merge(job, again.folder), run)


@pytest.mark.parametrize("family", [long("llama"), "phi"], ids=["tied", "untied"])
def test_lora_trains_an_end_token_that_the_model_never_learnt(family):
    job = chat_job(untrained=True, family=family)
    flags = dict(data=job.chats, **CHATML)
    run = job.train(zero(3), 2, 6, **flags, finetuning_type="lora", save_steps=2)
    merged = merge(job, run.folder)
    assert_asks_and_stops(job, merged, run)

    before, after = (reference.load_model(folder).lm_head.weight for folder in (job.model, merged))
    assert (before != after).any(dim=1).nonzero().flatten().tolist() == job.reserved[:2]
    torch.testing.assert_close(
        reference.load_model(merged).state_dict(),
        reference.load_model(job.model, run.folder).merge_and_unload().state_dict(),
    )

    exported = job.train(
        zero(3), 2, 6, data=None, finetuning_type="lora", export_checkpoint=run.folder / "checkpoint-2"
    )
    torch.testing.assert_close(exported.weights, run.weights)


def test_lora_trains_an_end_token_that_was_just_added():
    job = Job("phi", Recipe(steps=2, length=64), vocab_size=261)
    model = reference.load_model(job.model)
    model.resize_token_embeddings(262)
    model.save_pretrained(job.model)
    save_tokenizer(job.model, RESERVED[:2])

    data = reference.save_rows(job.folder / "chats.jsonl", [{"messages": chat} for chat in CHATS])
    run = job.train(zero(3), 2, 6, data=data, **CHATML, finetuning_type="lora")
    config = json.loads((run.folder / "adapter_config.json").read_text())
    assert config["trainable_token_indices"] == {"model.embed_tokens": [261], "lm_head": [261]}


def test_a_binary_that_cannot_train_such_a_token_names_the_flag():
    job = chat_job(untrained=True)
    flags = job.run_flags() | dict(data=job.chats, **CHATML)
    binary = job.compile(zero(3), 2, 6, finetuning_type="lora")
    assert_refused(command(binary, **flags), "<|im_end|>", "--trainable_token_indices 260,261")

    launch(job.compile(zero(3), 2, 6, finetuning_type="lora", trainable_token_indices="260,261"), **flags)


def test_a_conversation_that_is_held_out_is_not_learnt():
    """Each has its own length, and becomes two rows."""
    job = chat_job()
    (template := job.folder / "last.jinja").write_text(
        "{% for m in messages %}{{ m.content if loop.last or m.role == 'user' }}</s>{% endfor %}"
    )
    chats = [[CHATS[0][0], {"role": "assistant", "content": "a" * 2**n}] * 2 for n in range(4)]
    data = reference.save_rows(job.chats, [{"messages": chat} for chat in chats])

    run = job.train(zero(3), 2, 6, data=data, template=template, val_size=1)
    (held,) = set(run.column("tokens", "eval.jsonl"))
    assert held in [2 * (2**n + 1) for n in range(4)]
    assert run.column("tokens") == [sum(2 * (2**n + 1) for n in range(4)) - held] * 2


@pytest.mark.long
def test_the_tutorials_chat_model_answers_and_stops():
    base, adapter, merged = "HuggingFaceTB/SmolLM2-135M", scratch(), scratch()
    succeed(command("zerocc", "train", "examples/chat-lora.yaml", output_dir=adapter), cwd=ROOT)
    succeed(command("zerocc", "merge", base, "-o", merged, adapter_name_or_path=adapter))
    assert Run(adapter).column("loss")[-1] < 0.1

    model, tokenizer = reference.load_model(merged), transformers.AutoTokenizer.from_pretrained(merged)
    for line in (ROOT / "examples/chats.jsonl").read_text().splitlines():
        *asking, answer = json.loads(line)["messages"]
        prompt = tokenizer.apply_chat_template(asking, add_generation_prompt=True, return_tensors="pt")
        said = model.generate(**prompt, max_new_tokens=24, do_sample=False)
        assert tokenizer.decode(said[0, prompt["input_ids"].shape[1] :]) == answer["content"] + "<|im_end|>"
        assert model(said).logits[0, -2].softmax(-1)[tokenizer.eos_token_id] > 0.9


@pytest.mark.parametrize(("stage", "other"), [("rm", "dpo"), long("dpo", "rm")])
def test_pairs_are_tokenised_for_one_stage(stage, other):
    job = chat_job()
    pairs = [{"prompt": chat[:1], "chosen": chat[1:], "rejected": CHATS[-1][1:]} for chat in CHATS[:-1]]
    rows, tokens = reference.save_rows(scratch() / "pairs.jsonl", pairs), scratch() / "pairs.tokens"
    binary = job.compile(zero(0), 1, stage=stage)

    def training_on_tokens_of(made_for):
        succeed(command("zerocc-tokenize", rows, "-o", tokens, tokenizer=job.model, stage=made_for, **CHATML))
        return command(binary, **job.run_flags() | dict(data=tokens))

    succeed(training_on_tokens_of(stage))
    assert_refused(training_on_tokens_of(other), f"again with --stage {stage}")
