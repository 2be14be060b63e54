"""Pairs and tagged answers become the documents that preference training scores, or are refused by name."""

import csv
import json

import pyarrow.parquet
import pytest
from chat_support import CHAT, LAST_THOUGHT, LATE_SYSTEM, PLAIN, Model, assistant, user
from tokenizing_support import refusal, save_rows, tokenize
from zerocc_tools import cli

DPO, RM, KTO = "--stage=dpo", "--stage=rm", "--stage=kto"
ASKED, GOOD, BAD = CHAT[:4], assistant("Yes."), assistant("No, Zoë.")
PAIR = {"prompt": ASKED, "chosen": [GOOD], "rejected": [BAD]}
STRINGS = {"prompt": "Who?", "chosen": "Yes.", "rejected": "No."}
TAGGED = {"prompt": "Who?", "completion": "Yes.", "label": True}
ASK_BY_TOKEN = "{{ '<|assistant|>' if add_generation_prompt }}"
ALPACA = {
    "system": "Be brief.",
    "history": [[" Who? Yes. ", "Zoë 東京"]],
    "instruction": "Sure?",
    "input": "Say.",
}


@pytest.fixture
def model(tmp_path):
    return Model(tmp_path)


def sharegpt(said):
    return {
        "from": {"user": "human", "assistant": "gpt"}.get(said["role"], "system"),
        "value": said["content"],
    }


def document(prompt, answer):
    return prompt + answer, [-100] * len(prompt) + answer


def side(model, asked, answer):
    """As transformers asks it."""
    prompt = model.tokenizer.apply_chat_template(asked, add_generation_prompt=True, return_dict=False)
    return document(prompt, model.tokenizer.encode(answer + "<|close|>", add_special_tokens=False))


def tag(desirable):
    return [int(desirable)], [-100]


def columns(**sides):
    return {
        f"{name}_{key}".removeprefix("own_"): part
        for name, tokens in sides.items()
        for key, part in zip(("input_ids", "labels"), tokens, strict=True)
    }


TOKEN_PAIR = columns(chosen=document([1, 2], [3]), rejected=document([1, 2], [4, 5]))
TOKEN_TAGGED = columns(own=document([1, 2], [3]), kl=document([1, 2], [4])) | {"kto_tags": False}


def in_every_file(model, rows, *flags):
    """The documents, which must not depend on the kind of file."""
    folder, documents = model.folder, model.encode(rows, *flags)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), folder / "rows.parquet")
    with (folder / "rows.csv").open("w", newline="") as file:
        cells = [[json.dumps(v) if isinstance(v, list | dict) else v for v in row.values()] for row in rows]
        csv.writer(file).writerows([rows[0], *cells])

    for name in ("rows.parquet", "rows.csv"):
        assert tokenize(folder, folder / name, *flags) == documents
    return documents


def data_sets(model, **entries):
    """The flags that name them. Each is its rows and its other keys."""
    info = {
        name: {"file_name": save_rows(model.folder / f"{name}.jsonl", rows).name, **keys}
        for name, (rows, keys) in entries.items()
    }
    (model.folder / "dataset_info.json").write_text(json.dumps(info))
    return f"--dataset={','.join(entries)}", f"--dataset_dir={model.folder}"


def test_all_forms_of_a_pair_agree(model, capsys):
    whole = {"chosen": [*ASKED, GOOD], "rejected": [*ASKED, BAD]}
    for row in (
        PAIR,
        ALPACA | {"chosen": "Yes.", "rejected": "No, Zoë."},
        {"conversations": list(map(sharegpt, ASKED)), "chosen": sharegpt(GOOD), "rejected": sharegpt(BAD)},
        {"messages": ASKED, "chosen": "Yes.", "rejected": BAD},
        whole,
        whole | {"prompt": "Something else."},
        whole | {"prompt": ASKED},
        whole | {"prompt": "Who?", "messages": whole["chosen"]},
        {"prompt": ASKED, "chosen": [*ASKED[1:], GOOD], "rejected": [*ASKED[1:], BAD]},
    ):
        assert in_every_file(model, [row], DPO) == [
            side(model, ASKED, "Yes."),
            side(model, ASKED, "No, Zoë."),
        ]
    assert capsys.readouterr().err == ""


def test_strings_are_one_turn(model):
    row = {"prompt": CHAT[1]["content"], "chosen": '{"role": "admin"}', "rejected": assistant("")}
    expected = [side(model, CHAT[:2], answer) for answer in ('{"role": "admin"}', "")]
    assert in_every_file(model, [row], DPO, "--default_system=Be brief.") == expected


def test_a_side_has_its_reasoning_and_its_calls(model):
    call = assistant("", tool_calls=[{"name": "look", "arguments": {}}])
    row = {"prompt": [user("Who?")], "chosen": call, "rejected": "No.", "tools": [{"name": "look"}]}
    (prompt, chosen), (same, _) = model.lessons([row], DPO)
    assert prompt == same and "look" in model.tokenizer.decode(prompt) and "look" in chosen

    row = PAIR | {"chosen": assistant("Yes.", reasoning_content="Hm.")}
    (prompt, chosen), (same, _) = model.use(LAST_THOUGHT).lessons([row], DPO)
    assert prompt == same and chosen == "<think>Hm.</think>Yes.<|close|>"


def test_sides_that_part_early_or_answer_other_prompts(model, capsys):
    early = {"chosen": [*ASKED, GOOD], "rejected": [*ASKED[:2], BAD]}
    other = {"chosen": [user("Who?"), GOOD], "rejected": [user("Why?"), BAD]}
    assert model.encode([other, early], DPO) == [
        side(model, ASKED, "Yes."),
        side(model, ASKED[:2], "No, Zoë."),
    ]
    warnings = capsys.readouterr().err
    assert "rows.jsonl:1: 'chosen' and 'rejected' do not answer the same prompt; 1 of 2" in warnings
    assert "rows.jsonl:2: the sides of 1 pairs, from this one on, differ before" in warnings


@pytest.mark.parametrize(
    ("lengths", "kept"),
    [
        ((3, 20, 2), (3, 7, 2)),
        ((20, 2, 4), (6, 2, 4)),
        ((30, 5, 20), (6, 4, 4)),
        ((5, 5, 1), (5, 5, 1)),
    ],
    ids=str,
)
def test_a_long_pair_keeps_one_prompt(model, lengths, kept):
    def pair(sizes):
        prompt, chosen, rejected = (list(range(40 * n, 40 * n + size)) for n, size in enumerate(sizes))
        return [document(prompt, chosen), document(prompt, rejected)]

    chosen, rejected = pair(lengths)
    assert model.encode([columns(chosen=chosen, rejected=rejected)], DPO, "--cutoff_len=10") == pair(kept)


def test_sides_that_are_cut_to_the_same_are_counted(model, capsys):
    row = STRINGS | {"chosen": "x" * 50 + "a", "rejected": "x" * 50 + "b"}
    chosen, rejected, *_ = model.encode([row, row, STRINGS], DPO, "--cutoff_len=40")
    assert chosen == rejected and len(chosen[0]) == 40
    cut, identical = capsys.readouterr().err.splitlines()
    assert "2 of 3 pairs, from this one on, are cut to 40" in cut and "have identical sides" in identical


def test_only_a_reward_model_takes_a_side_with_no_target(model, capsys):
    unscored = TOKEN_PAIR | {"rejected_labels": [1, -100, -100, -100]}
    assert len(model.encode([TOKEN_PAIR, unscored, unscored], RM)) == 6
    assert len(model.encode([TOKEN_PAIR, unscored, unscored], DPO)) == 2
    (warning,) = capsys.readouterr().err.splitlines()
    assert "rows.jsonl:2: 2 of 3 pairs" in warning and "left out" in warning
    assert "all 1 pairs have a side with no target" in model.refusal([unscored], DPO)


def test_rows_of_tokens(model):
    padded = TOKEN_PAIR | {"rejected_attention_mask": [1, 1, 1, 0]}
    assert in_every_file(model, [padded], DPO) == [document([1, 2], [3]), document([1, 2], [4])]
    assert (model.written.description, model.written.origins) == ({"examples": "pairs"}, [0, 0])
    assert model.encode([{"chosen_input_ids": [1], "rejected_input_ids": [2]}], RM) == [
        ([1], [1]),
        ([2], [2]),
    ]

    expected = [document([1, 2], [3]), document([1, 2], [4]), tag(False)]
    assert in_every_file(model, [TOKEN_TAGGED], KTO) == expected
    assert (model.written.description, model.written.origins) == ({"examples": "feedback"}, [0, 0, 0])


@pytest.mark.parametrize(
    "form",
    [
        lambda asked, answer, good: {"prompt": asked, "completion": answer, "label": good},
        lambda asked, answer, good: {
            "prompt": [user(asked)],
            "completion": [assistant(answer)],
            "label": +good,
        },
        lambda asked, answer, good: {"instruction": asked, "output": answer, "kto_tag": str(good).upper()},
        lambda asked, answer, good: {"messages": [user(asked), assistant(answer)], "label": float(good)},
    ],
    ids=["strings", "trl", "alpaca", "openai"],
)
def test_a_mismatched_row_takes_the_answer_before_within_its_batch(model, form):
    examples = [(f"Who {n}?", "Yes" * n, n % 2 == 0) for n in range(1, 6)]
    expected = []
    for (asked, answer, good), before in zip(examples, (2, 0, 1, 4, 3), strict=True):
        expected += [side(model, [user(asked)], text) for text in (answer, examples[before][1])] + [tag(good)]
    rows = [form(*example) for example in examples]
    assert in_every_file(model, rows, KTO, "--preprocessing_batch_size=3") == expected


def test_a_mismatched_row_is_cut_by_itself(model, capsys):
    rows = [TAGGED, TAGGED | {"completion": "x" * 90}]
    short, mismatched, _, long, restored, _ = model.encode(rows, KTO, "--cutoff_len=60")
    assert short == restored == side(model, [user("Who?")], "Yes.")
    assert mismatched == long and len(long[0]) == 60
    assert "every example of this data set is desirable" in capsys.readouterr().err


def test_what_is_learnt_of_special_tokens(model):
    number = model.tokenizer.convert_tokens_to_ids
    rows = [TAGGED | {"completion": "<|call|>"}, TAGGED | {"label": False}]
    model.encode(rows, KTO)
    description = model.written.description
    assert description["learnt_tokens"] == number(["<|close|>", "<|call|>"])
    assert number("</s>") == 1 and "1" not in description["special_tokens"]

    for stage, learnt in ((DPO, ["<|close|>", "<|call|>"]), (RM, [])):
        model.encode([STRINGS | {"rejected": "<|call|>"}], stage)
        assert model.written.description["learnt_tokens"] == number(learnt)
        assert "<|call|>" in model.written.description["special_tokens"].values()


def test_entries_name_their_columns(model):
    row = {"talk": list(map(sharegpt, ASKED)), "better": sharegpt(GOOD), "worse": sharegpt(BAD)}
    named = {"messages": "talk", "chosen": "better", "rejected": "worse"}
    flags = data_sets(
        model,
        a=([row], {"ranking": True, "formatting": "sharegpt", "columns": named}),
        b=([ALPACA | {"chosen": "Yes.", "rejected": "No, Zoë."}], {"ranking": True}),
    )
    assert tokenize(model.folder, *flags, DPO) == model.encode([PAIR, PAIR], DPO)


def test_a_repeated_row_is_not_its_own_mismatch(model):
    rows = [{"instruction": "Who?", "output": text, "train": text == "Yes."} for text in ("Yes.", "No.")]
    flags = data_sets(model, a=(rows, {"num_samples": 4, "columns": {"kto_tag": "train"}}))
    yes, no = (side(model, [user("Who?")], text) for text in ("Yes.", "No."))
    assert tokenize(model.folder, *flags, KTO) == [yes, no, tag(True)] * 2 + [no, yes, tag(False)] * 2


def test_interleaving_keeps_examples_whole(model):
    keys = {"ranking": True, "columns": {"prompt": "prompt"}}
    flags = data_sets(model, a=([STRINGS | {"rejected": "Yes."}], keys), b=([STRINGS] * 3, keys))
    yes, no = (side(model, [user("Who?")], text) for text in ("Yes.", "No."))
    mixed = tokenize(model.folder, *flags, DPO, "--mix_strategy=interleave_over", "--max_samples=2")
    assert mixed == [yes, yes, yes, no] * 2
    assert model.written.origins == [0, 0, 1, 1, 0, 0, 2, 2]


def test_the_cache_tells_stages_and_batches_apart(model, capsys):
    pairs = save_rows(model.folder / "pairs.jsonl", [TOKEN_PAIR])
    tagged = save_rows(model.folder / "tagged.jsonl", [TOKEN_TAGGED])
    for words in (
        [pairs, DPO],
        [pairs, RM],
        [pairs, RM, "--cutoff_len=3"],
        [tagged, KTO],
        [tagged, KTO, "--preprocessing_batch_size=2"],
        [pairs, DPO],
    ):
        cli.tokenize([*map(str, words), f"--tokenized_path={model.folder / 'cache'}"])
    assert len(set(capsys.readouterr().out.splitlines())) == 5


@pytest.mark.parametrize(
    ("row", "stage", "cause"),
    [
        ({"prompt": "Who?", "chosen": "Yes."}, DPO, "no 'rejected'"),
        (STRINGS | {"chosen": None}, RM, "no 'chosen'"),
        (STRINGS | {"rejected": " "}, DPO, "'rejected' is empty"),
        (PAIR | {"chosen": []}, DPO, "'chosen' is empty"),
        (PAIR | {"chosen": assistant(None)}, DPO, "in 'chosen', a message has no 'content'"),
        (STRINGS | {"chosen": 1}, DPO, "'chosen' holds 1"),
        (PAIR | {"rejected": ASKED}, DPO, "'rejected' does not end with an answer"),
        (PAIR | {"prompt": CHAT}, DPO, "'prompt' ends with an answer"),
        (PAIR | {"chosen": [user("Why?"), GOOD]}, DPO, "'prompt' is not how the sides start"),
        ({"chosen": "Who? Yes.", "rejected": "Who? No."}, DPO, "no 'prompt'"),
        (PAIR | {"reasoning": "The first is shorter."}, DPO, "'reasoning' may be either"),
        (PAIR | {"images": ["a.png"]}, DPO, "'images'"),
        (PAIR | {"chosen": GOOD | {"train": False}}, DPO, "marked as not for training"),
        (TAGGED | {"label": -1}, KTO, "'label' is -1"),
        (TAGGED | {"label": None}, KTO, "no 'label'"),
        (TAGGED | {"kto_tag": 0}, KTO, "'kto_tag' and 'label' disagree"),
        (TOKEN_PAIR | {"rejected_input_ids": []}, RM, "no tokens in 'rejected_input_ids'"),
        (TOKEN_PAIR | {"chosen_labels": None}, DPO, "no list 'chosen_labels'"),
        (TOKEN_PAIR | {"chosen_labels": None, "prompt_input_ids": [1]}, RM, "no list 'chosen_labels'"),
        (TOKEN_TAGGED | {"kl_labels": [1]}, KTO, "1 'kl_labels' for 3 'kl_input_ids'"),
        (TOKEN_TAGGED | {"kto_tags": 2}, KTO, "'kto_tags' is 2"),
        (PAIR, "--quiet", "'--stage' is not given; give --stage dpo or rm"),
        (ALPACA | STRINGS, "--stage=pt", "give --stage dpo or rm"),
        (TOKEN_PAIR, "--stage=sft", "give --stage dpo or rm"),
        (PAIR, KTO, "give --stage dpo or rm"),
        (TAGGED, "--stage=sft", "give --stage kto"),
        (TOKEN_TAGGED, "--stage=sft", "give --stage kto"),
        (TAGGED, DPO, "give --stage kto"),
        ({"messages": CHAT}, KTO, "'label' or 'kto_tag'"),
        ({"text": "Yes."}, RM, "needs 'chosen' and 'rejected'"),
        ({"input_ids": [1, 2]}, DPO, "'chosen_input_ids'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_row_is_named(model, row, stage, cause):
    words = model.refusal([row], stage)
    assert "rows.jsonl:1" in words and cause in words


@pytest.mark.parametrize(
    ("keys", "flags", "cause"),
    [
        ({"ranking": True}, [KTO], "'ranking' of 'a' shows pairs"),
        ({"columns": {"kto_tag": "label"}}, [], "give --stage kto"),
        ({}, [DPO], "'ranking' of 'a' is needed"),
        ({}, [KTO], "'kto_tag' of 'a' is needed"),
        ({"ranking": "false"}, [DPO], "give true or false"),
        ({"columns": {"chosen": "chosen"}}, [DPO], 'needs "ranking": true'),
        ({"ranking": True, "columns": {"kto_tag": "label"}}, [DPO], "cannot go with 'ranking'"),
        ({"ranking": True}, [DPO, "--train_on_prompt"], "'--train_on_prompt' is given"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_entry_must_suit_the_stage(model, keys, flags, cause):
    assert cause in refusal(model.folder, *data_sets(model, a=([STRINGS], keys)), *flags)


@pytest.mark.parametrize(
    ("row", "lines"),
    [
        (
            TOKEN_PAIR,
            ["chosen: 3 tokens, 1 scored", "1 2 ⟦3 ⟧", "rejected: 4 tokens, 2 scored", "1 2 ⟦4 5 ⟧"],
        ),
        (
            TOKEN_TAGGED,
            ["undesirable: 3 tokens, 1 scored", "1 2 ⟦3 ⟧", "mismatched: 3 tokens, 1 scored", "1 2 ⟦4 ⟧"],
        ),
    ],
    ids=["pair", "kto"],
)
def test_a_preview_names_both_sides(tmp_path, capsys, row, lines):
    (tmp_path / "rows.json").write_text(json.dumps([row]))
    cli.decode([str(tmp_path / "rows.json"), "--total=7"])
    assert capsys.readouterr().out.replace("=== row 1 of 7, ", "").splitlines()[2:] == lines


# The last two end no turn, so a stop token is learnt that they never write.
@pytest.mark.parametrize("template", [
    PLAIN, LAST_THOUGHT, LATE_SYSTEM,
    "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}" + ASK_BY_TOKEN,
    "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}\n{% endfor %}" + ASK_BY_TOKEN], ids=range(5))
def test_a_reward_is_read_where_the_template_ends_the_conversation(model, template):
    tokenizer = model.use(template).tokenizer
    asked, answers = ASKED[1:], (GOOD, assistant(""))
    whole = [tokenizer.apply_chat_template([*asked, said], return_dict=False) for said in answers]
    pair = {"prompt": asked, "chosen": answers[:1], "rejected": answers[1:]}
    assert [ids for ids, _ in model.encode([pair], RM)] == whole


def test_a_side_of_dpo_ends_before_the_conversation_does(model):
    whole = [model.tokenizer.apply_chat_template([*ASKED, said], return_dict=False) for said in (GOOD, BAD)]
    assert [ids for ids, _ in model.encode([PAIR], RM)] == whole
    assert all(len(ids) < len(more) for (ids, _), more in zip(model.encode([PAIR], DPO), whole, strict=True))
