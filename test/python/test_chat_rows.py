"""Whatever a row says of its conversation is followed, or refused by name."""

import csv
import json

import pyarrow.parquet
import pytest
from chat_support import CHAT, LAST_THOUGHT, ROW, Model, assistant, message, user
from tokenizing_support import save_rows, tokenize

TAGS = {"system": "system", "user": "human", "assistant": "gpt"}
SHAREGPT = [{"from": TAGS[m["role"]], "value": m["content"]} for m in CHAT]
ALPACA = {
    "system": "Be brief.",
    "history": [[" Who? Yes. ", "Zoë 東京"]],
    "instruction": "Sure?",
    "input": "Say.",
    "output": "Yes.",
}


@pytest.fixture
def model(tmp_path):
    return Model(tmp_path)


def as_parts(key):
    return {"messages": [m | {"content": [{"type": "text", key: m["content"]}]} for m in CHAT]}


def test_all_forms_of_a_conversation_agree(model):
    folder, expected = model.folder, model.encode([ROW])
    for row in (
        ALPACA,
        {"conversations": SHAREGPT},
        {"conversations": SHAREGPT[1:], "system": "Be brief."},
        as_parts("text"),
        as_parts("value"),
        {"messages": CHAT[1:], "system_prompt": "Be brief."},
        {"prompt": CHAT[:2], "completion": CHAT[2:]},
        {"messages": [*CHAT, user("Bye.")]},
        {"messages": CHAT[:4], "completion": "Yes.", "reasoning": "off"},
        {"messages": [said | {"reasoning_content": ""} for said in CHAT]},
        {"prompt": SHAREGPT[:2], "completion": SHAREGPT[2:]},
        ROW | {"system": "Be brief.", "label": True, "chosen": CHAT},
    ):
        assert model.encode([row]) == expected

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), folder / "rows.parquet")
        assert tokenize(folder, folder / "rows.parquet") == expected

        with (folder / "rows.csv").open("w", newline="") as file:
            csv.writer(file).writerows(
                [row, [v if isinstance(v, str) else json.dumps(v) for v in row.values()]]
            )
        assert tokenize(folder, folder / "rows.csv") == expected
    assert model.encode([{"messages": CHAT[1:]}], "--default_system=Be brief.") == expected


def test_data_sets_name_their_columns(model):
    folder, expected = model.folder, model.encode([ROW])
    save_rows(folder / "a.json", [{key[0:3]: value for key, value in ALPACA.items()}])
    save_rows(folder / "b.json", [{"chat": [{"who": m["role"][0], "says": m["content"]} for m in CHAT]}])
    save_rows(folder / "c.json", [ALPACA])
    (folder / "dataset_info.json").write_text(
        json.dumps(
            {
                "a": {
                    "file_name": "a.json",
                    "columns": dict(prompt="ins", query="inp", response="out", system="sys", history="his"),
                },
                "b": {
                    "file_name": "b.json",
                    "formatting": "sharegpt",
                    "columns": {"messages": "chat"},
                    "tags": dict(
                        role_tag="who", content_tag="says", user_tag="u", assistant_tag="a", system_tag="s"
                    ),
                },
                "c": {"file_name": "c.json"},
                "d": {"file_name": "c.json", "columns": {"system": None}},
            }
        )
    )
    assert tokenize(folder, "--dataset=a,b,c", "--dataset_dir", folder, "--stage=sft") == expected * 3
    assert tokenize(folder, "--dataset=d", "--dataset_dir", folder) == model.encode([{"messages": CHAT[1:]}])


def test_parquet_gives_a_call_no_arguments_of_another(model):
    rows = [
        {"messages": [user("?"), assistant("", tool_calls=[{"name": "f", "arguments": arguments}])]}
        for arguments in ({"a": {"b": 1}}, {"a": {"c": 2}, "d": 3})
    ]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), model.folder / "rows.parquet")
    assert tokenize(model.folder, model.folder / "rows.parquet") == model.encode(rows)


@pytest.mark.parametrize("template", [None, LAST_THOUGHT], ids=["plain", "rewriting"])
def test_only_the_last_answer_is_learnt_where_the_first_is_marked(model, template):
    if template:
        model.use(template)
    last = model.lessons([ROW])[-1:]
    assert model.lessons([ROW], "--mask_history") == last
    assert model.lessons([{"prompt": CHAT[:4], "completion": CHAT[4:]}]) == last
    for mark in ({"weight": 0}, {"train": False}, {"loss": "false"}, {"masked": 1}):
        assert model.lessons([{"messages": [*CHAT[:2], CHAT[2] | mark, *CHAT[3:]]}]) == last


@pytest.mark.parametrize(
    "mark", [{"label": False}, {"label": "FALSE"}, {"kto_tag": False}, {"train": 0}], ids=str
)
def test_a_row_that_is_marked_is_not_learnt(model, mark):
    assert model.encode([{"messages": CHAT[:3]} | mark, ROW]) == model.encode([ROW])


def test_prompts_are_learnt_once(model):
    ((ids, labels),) = model.encode([ROW], "--train-on-prompt", "True")
    assert labels == ids
    assert model.use(LAST_THOUGHT).learnt([ROW], "--train_on_prompt")[1].startswith("<|open|>user:Sure?")


def test_a_thought_may_have_a_column(model):
    row = {"instruction": "2?", "output": "4"}
    rows = [row | {"reasoning_content": "Hm."}, row | {"thinking": "Hm.", "output": "<think>Hm.</think>4"}]
    assert model.use(LAST_THOUGHT).learnt(rows) == ["<think>Hm.</think>4<|close|>"] * 2
    assert model.learnt([rows[0] | {"enable_thinking": False}]) == ["4<|close|>"]


def test_tools_calls_and_results_as_other_programs_write_them(model):
    def row(call, result, **columns):
        chat = [CHAT[0], user("?"), assistant("", tool_calls=[call]), message("tool", result), assistant(".")]
        return {"messages": chat, **columns}

    call, tool, result = {"name": "f", "arguments": {"a": 1}}, {"name": "f"}, [{"city": "Oslo", "value": "3"}]
    expected = model.encode([row(call, json.dumps(result), tools=[tool])])

    on_system = row({"name": "f", "input": {"a": 1}}, result)
    on_system["messages"][0] = CHAT[0] | {"functions": json.dumps([tool])}
    for other in (
        on_system,
        row({"name": "f", "args": {"a": 1}}, result, tools=[json.dumps(tool)]),
        row(call, result, chat_template_kwargs={"tools": json.dumps([tool])}),
    ):
        assert model.encode([other]) == expected


def test_a_conversation_whose_learnt_answer_is_past_the_limit_is_counted(model, capsys):
    chat = [user("q" * 300), assistant("No.", train=False), *CHAT[3:]]
    assert model.encode([{"messages": chat}, ROW], "--cutoff_len=200") == model.encode([ROW])
    assert "rows.jsonl:1: 1 of 2 rows" in capsys.readouterr().err


def test_answers_that_follow_no_prompt_are_learnt_if_the_template_takes_them(model, capsys):
    chat = [assistant("Hello."), user("Who?"), assistant("Zoë"), assistant("Yes.")]
    assert model.lessons([{"messages": chat}]) == model.asked(chat, ["Zoë<|close|>", "Yes.<|close|>"])

    model.use("{{ raise_exception('No') if messages[0].role == 'assistant' }}" + LAST_THOUGHT)
    assert model.encode([{"messages": chat}, ROW]) == model.encode([ROW])
    assert "rows.jsonl:1: an answer follows no prompt" in capsys.readouterr().err


def test_unusable_rows_are_counted(model, capsys):
    unanswered = {"messages": CHAT[:2]}
    assert len(model.encode([ROW, unanswered, {"messages": [message("bot", "?"), CHAT[2]]}])) == 1
    assert "rows.jsonl:2: the conversation has no answer to a prompt; 2 of 3" in capsys.readouterr().err

    model.encode([ROW, unanswered], "--quiet")
    assert not capsys.readouterr().err
    assert "no other row is usable" in model.refusal([unanswered])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (ROW | {"images": ["a.png"]}, "'images'"),
        (ROW | {"system": "Be long."}, "'system' differs"),
        ({"prompt": CHAT[:3], "completion": "More."}, "the start of an answer"),
        (ALPACA | {"output": "<think>a</think>b", "reasoning": "c"}, "two different thoughts"),
        ({"messages": [user("?"), assistant("", tool_calls=[{"name": "f", "with": 1}])]}, "'with' and no"),
        (ROW | {"label": 0}, "'label' is 0"),
        (ROW | {"weight": 0.5}, "'weight' is 0.5"),
        (ROW | {"chat_template_kwargs": {"messages": []}}, "may not set 'messages'"),
        ({"messages": CHAT[:4], "chosen": CHAT[4], "rejected": CHAT[2]}, "'chosen'"),
        ({"messages": [user([{"type": "image"}])]}, "'image'"),
        ({"messages": [user([{"type": "text", "body": "Who?"}])]}, "no 'text'"),
        ({"messages": [user("?"), assistant([{"text": "a", "train": False}])]}, "'train' is on a part"),
        ({"messages": [user("?"), assistant("a", train_detail=[{"begin_offset": 0}])]}, "'train_detail'"),
        ({"messages": [user("?") | {"train": True}, assistant("a")]}, "--train_on_prompt"),
        ({"messages": [user("?"), assistant("", tool_calls=[{"arguments": {}}])]}, "no 'name'"),
        ({"messages": CHAT[1:] * 501}, "limit of 2000 messages"),
        (ALPACA | {"history": ["a", "b"]}, "'history'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_followed_is_named(model, row, cause):
    words = model.refusal([row])
    assert "rows.jsonl:1" in words and cause in words
