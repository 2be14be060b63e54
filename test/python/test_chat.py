"""Each answer is learnt after the tokens that transformers' apply_chat_template gives to ask for it."""

import json
import random

import pytest
import tokenizers
import transformers
from chat_support import (
    ASK,
    CHAT,
    LAST_THOUGHT,
    LATE_SYSTEM,
    OPENS_THOUGHT,
    PLAIN,
    ROW,
    SPECIAL,
    TURNS,
    Model,
    assistant,
    message,
    user,
)
from zerocc_tools import hub
from zerocc_tools.chat.templates import Template

BY_ROLE = "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}CLOSE{% endfor %}"
# For each: what follows the text of an answer, and the rows that `CHAT` becomes.
TEMPLATES = {
    "plain": (PLAIN, "{}<|close|>", 1),
    "always_asks": (TURNS + "<|open|>assistant\n\n", "{}<|close|>", 1),
    "ends_the_whole_text": (
        BY_ROLE.replace("CLOSE", "<|close|>")
        + "{{ '<|assistant|>' if add_generation_prompt else eos_token }}",
        "{}<|close|>",
        1,
    ),
    "ends_no_turn": (
        BY_ROLE.replace("CLOSE", "\n") + "{{ '<|assistant|>' if add_generation_prompt }}",
        "{}</s>",
        2,
    ),
    "late_system": (LATE_SYSTEM, " {}</s>", 2),
    "opens_thought": (OPENS_THOUGHT, "\n</think>\n\n{}</s>", 2),
    "last_thought": (LAST_THOUGHT, "<think></think>{}<|close|>", 2),
}
CALL = {"name": "add", "arguments": {"to": "<é>"}}
TOOLS = [{"type": "function", "function": {"name": "add"}}]
CALLING = [
    user("Add."),
    assistant("", tool_calls=[{"type": "function", "function": CALL}]),
    message("tool", "3"),
    assistant("Yes."),
]


@pytest.fixture
def model(tmp_path):
    return Model(tmp_path)


@pytest.mark.parametrize("name", TEMPLATES)
def test_every_answer_and_nothing_else_is_learnt(model, name):
    template, form, rows = TEMPLATES[name]
    model.use(template)
    assert model.lessons([ROW]) == model.asked(CHAT, [form.format("Zoë 東京"), form.format("Yes.")])
    assert model.written.origins == ([0] * rows if rows > 1 else [])


@pytest.mark.parametrize(
    "habit",
    [
        "",
        "{{ loop.index }}",
        "{{ '!' if loop.index == 27 }}",
        "{{ '!' if loop.last and loop.index == 29 }}",
        "{{ '!' if loop.revindex > 11 }}",
        "{{ '!' if loop.last and loop.index % 13 == 0 }}",
        "{{ '!' if loop.last and 'odd' in m.content }}",
    ],
)
def test_a_long_conversation_is_learnt_as_short_ones_are(model, habit):
    model.use(
        PLAIN.replace("{{ m.role }}", "{{ m.role }}{% if m.role == 'user' %}" + habit + "{% endif %}\n")
    )
    chat = [said for n in range(30) for said in (user("odd" if n == 20 else f"Q{n}"), assistant(f"A{n}"))]
    assert model.lessons([{"messages": chat}]) == model.asked(chat, [f"A{n}<|close|>" for n in range(30)])


@pytest.mark.parametrize(("template", "flags"), [(PLAIN, []), (LAST_THOUGHT, ["--mask_history"])])
def test_the_messages_that_a_template_writes_grow_with_the_length(model, monkeypatch, template, flags):
    def messages_written(turns):
        written, render = [], Template.render
        with monkeypatch.context() as patch:
            patch.setattr(Template, "render", lambda *given: written.append(len(given[1])) or render(*given))
            model.encode([{"messages": CHAT[:1] + CHAT[1:3] * turns}], *flags)
        return sum(written)

    model.use(template)
    assert messages_written(400) < 11 * messages_written(40)


def test_the_next_role_may_end_a_turn(model):
    model.use("""{% for m in messages %}<|{{ 'result' if m.role == 'tool' else m.role }}|>{{ m.content }}\
{{ m.tool_calls[0].function | tojson if m.tool_calls }}{% endfor %}\
{{ '<|assistant|>' if add_generation_prompt }}""")
    model.stop_at("</s>", "<|user|>", "<|result|>")
    answers = [json.dumps(CALL, ensure_ascii=False) + "<|result|>", "Yes.<|user|>"]
    assert model.lessons([{"messages": CALLING}]) == model.asked(CALLING, answers)


def test_an_answer_that_has_its_end_token_gets_no_second(model):
    assert model.learnt([{"messages": [user("Who?"), assistant("Zoë<|close|>")]}]) == ["Zoë<|close|>"]


@pytest.mark.parametrize("prepends_space", [False, True])
def test_no_token_reaches_from_a_prompt_into_its_answer(tmp_path, prepends_space):
    pieces = [*SPECIAL, *"_\nabY:", "_Y", ":Y"]
    backend = tokenizers.Tokenizer(
        tokenizers.models.BPE({piece: n for n, piece in enumerate(pieces)}, [("_", "Y"), (":", "Y")])
    )
    backend.add_special_tokens(SPECIAL)
    backend.normalizer = tokenizers.normalizers.Prepend("_") if prepends_space else None
    backend.decoder = tokenizers.decoders.Fuse()

    model = Model(tmp_path, backend).use(
        "{% for m in messages %}{{ m.content }}{{ ':' if m.role == 'user' else '</s>' }}{% endfor %}"
    )
    chat = [said for answer in "bYb" for said in (user("a"), assistant(answer))]
    assert model.lessons([{"messages": chat}]) == model.asked(chat, ["b</s>", "Y</s>", "b</s>"])
    assert len(model.written.documents) == 2


# Thoughts


@pytest.mark.parametrize(
    ("template", "learnt"),
    [
        (PLAIN, "<think>\nHm.\n</think>\n\nYes.<|close|>"),
        (OPENS_THOUGHT, "Hm.\n</think>\n\nYes.</s>"),
        (LAST_THOUGHT, "<think>Hm.</think>Yes.<|close|>"),
        (
            """{% for m in messages %}<|{{ m.role }}|>\
{% if m.role == 'assistant' %}<think>{{ m.thinking }}</think>{% endif %}{{ m.content }}<|close|>\
{% endfor %}{{ '<|assistant|><think>' if add_generation_prompt }}""",
            "Hm.</think>Yes.<|close|>",
        ),
    ],
    ids=["plain", "opens", "last", "only_a_key"],
)
@pytest.mark.parametrize(
    "answer",
    [
        assistant("<think>Hm.</think>Yes."),
        assistant("Yes.", reasoning_content="Hm."),
        assistant([{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Yes."}]),
    ],
    ids=["inline", "key", "part"],
)
def test_a_thought_is_learnt_once(model, template, learnt, answer):
    model.use(template)
    ((prompt, said),) = model.lessons([{"messages": [user("Sure?"), answer]}])
    assert [(prompt, "".join(said.split()))] == model.asked(
        [user("Sure?"), answer], ["".join(learnt.split())]
    )


def test_the_thought_of_each_turn_is_learnt(model):
    chat = [user("2?"), assistant("<think>a</think>4"), user("4?"), assistant("<think>b</think>8")]
    model.use(LAST_THOUGHT)
    assert model.lessons([{"messages": chat}]) == model.asked(
        chat, ["<think>a</think>4<|close|>", "<think>b</think>8<|close|>"]
    )


def test_thinking_that_is_off_learns_no_thought(model):
    chat = [user("2?"), assistant("<think>a</think>4")]
    expected = model.use(LAST_THOUGHT).asked(chat, ["4<|close|>"], enable_thinking=False)
    assert model.lessons([{"messages": chat}], "--enable_thinking=false") == expected
    assert model.lessons([{"messages": chat, "chat_template_kwargs": {"enable_thinking": False}}]) == expected

    model.use(LAST_THOUGHT.replace("is false", "is not true"))
    assert "'--enable_thinking'" in model.refusal([{"messages": chat}])


# Tools


def test_calls_are_learnt_and_their_results_are_not(model):
    in_a_string = {"function": CALL | {"arguments": json.dumps(CALL["arguments"])}}
    sharegpt = [("human", "Add."), ("function_call", json.dumps(CALL)), ("observation", "3"), ("gpt", "Yes.")]
    expected = model.asked(
        CALLING, [json.dumps(CALL, ensure_ascii=False) + "<|close|>", "Yes.<|close|>"], tools=TOOLS
    )
    for row in (
        {"messages": [CALLING[0], assistant(None, tool_calls=[in_a_string]), *CALLING[2:]], "tools": TOOLS},
        {
            "messages": [
                CALLING[0],
                assistant(None, function_call=CALL),
                message("function", "3"),
                CALLING[3],
            ],
            "functions": [{"name": "add"}],
        },
        {
            "conversations": [{"from": role, "value": text} for role, text in sharegpt],
            "tools": '[{"name": "add"}]',
        },
    ):
        assert model.lessons([row]) == expected


def test_what_comes_before_a_call_is_learnt_with_it(model):
    call = json.dumps(CALL, ensure_ascii=False)
    for turns, before in [
        ([("function_call", f"<think>Hm.</think>\n{call}")], "<think>Hm.</think>"),
        ([("gpt", "Wait."), ("function_call", call)], "Wait."),
        ([("function_call", call), ("function_call", call)], call),
    ]:
        row = {"conversations": [{"from": role, "value": text} for role, text in [("human", "Add."), *turns]]}
        assert model.learnt([row]) == [f"{before}{call}<|close|>"]


def test_a_call_gets_the_id_that_a_template_demands(model):
    calling, (prompt, _) = model.use(LATE_SYSTEM).lessons([{"messages": CALLING}])
    assert f"[R {calling[1][3:12]}]3" in model.tokenizer.decode(prompt)


def test_a_call_may_end_with_a_token_of_its_own(model):
    model.use(PLAIN.replace("<|close|>", "{{ '<|call|>' if m.tool_calls else '<|close|>' }}"))
    assert [answer[-9:] for answer in model.learnt([{"messages": CALLING}])] == ["}<|call|>", "<|close|>"]
    stops = model.tokenizer.convert_ids_to_tokens(model.written.description["stop_tokens"])
    assert stops == ["<|close|>", "<|call|>"]


# What is saved, and what is refused


def saved_model(model):
    """With the template and the end token that the token file tells the trained model to take."""
    description = model.written.description
    model.tokenizer.eos_token = description["tokenizer_config"]["eos_token"]
    model.tokenizer.chat_template = description["chat_templates"]["default"]
    return model


@pytest.mark.parametrize("name", ["default", "alpaca", "empty"])
def test_a_built_in_format_takes_tools_and_is_saved(model, name):
    lessons = model.use(None).lessons([{"messages": CALLING, "tools": TOOLS}], f"--template={name}")
    call = f"<tool_call>\n{json.dumps(CALL, ensure_ascii=False)}\n</tool_call></s>"
    assert lessons == saved_model(model).asked(CALLING, [call, "Yes.</s>"], tools=TOOLS)


def test_the_saved_template_writes_what_training_saw(model):
    system = 'Say "{{ 1 }}" {% endif %}\\ \n 東京 \U0001f600'
    model.use("{{ eos_token }}{{ strftime_now('%d %b %Y') }}" + LAST_THOUGHT)
    lessons = model.lessons(
        [{"messages": CHAT[1:3]}], f"--default_system={system}", "--enable_thinking=false"
    )
    assert lessons == saved_model(model).asked(CHAT[1:3], ["Zoë 東京<|close|>"])
    assert model.tokenizer.decode(lessons[0][0]).startswith(
        f"</s>26 Jul 2024<|open|>system:{system}<|close|>"
    )


def test_training_again_with_another_default_system_replaces_the_saved_one(model):
    model.encode([ROW], "--default_system=Old.")
    model.use(model.written.description["chat_templates"]["default"])
    lessons = model.lessons([{"messages": CHAT[1:3]}], "--default_system=New.")
    assert lessons == saved_model(model).asked(CHAT[1:3], ["Zoë 東京<|close|>"])
    assert "Old." not in model.tokenizer.decode(lessons[0][0])


def test_a_template_for_tools_is_used_and_saved(model):
    model.use({"default": PLAIN, "tool_use": "T" + PLAIN})
    assert model.lessons([ROW | {"tools": TOOLS}])[-1:] == model.asked(CHAT, ["Yes.<|close|>"], tools=TOOLS)
    assert sorted(model.written.description["chat_templates"]) == ["default", "tool_use"]


def test_template_names(model):
    assert model.encode([ROW], "--template=qwen3") == model.encode([ROW])
    assert "'--template' is 'vicuna'" in model.refusal([ROW], "--template=vicuna")
    assert "needs <|im_start|>, <|im_end|>" in model.refusal([ROW], "--template=chatml")

    assert "no chat template" in model.use(None).refusal([ROW])
    ((ids, _),) = model.encode([{"instruction": "Who?", "output": "Zoë"}], "--template=default")
    assert model.tokenizer.decode(ids) == "Human: Who?</s>\nAssistant:Zoë</s>"


@pytest.mark.parametrize(
    ("template", "row", "cause"),
    [
        ("{{ raise_exception('No system role') }}", ROW, "No system role"),
        ("{{ messages.pop() }}", ROW, "unsafe"),
        (TURNS, ROW, "ignores add_generation_prompt"),
        (PLAIN.replace("<|close|>", "<|im_end|>"), ROW, "<|im_end|>, which is no token"),
        (
            PLAIN.replace("in messages", "in messages if m.role != 'system'"),
            ROW,
            "leaves out a system message",
        ),
        (LATE_SYSTEM, {"messages": [*CHAT[1:3], CHAT[0], *CHAT[3:]]}, "leaves out a system message"),
        (
            PLAIN.replace("in messages", "in messages if m.role != 'tool'"),
            {"messages": CALLING},
            "a tool message",
        ),
        (
            PLAIN.replace("| trim", "| truncate(4, true, '', 0)"),
            {"messages": [user("?"), CHAT[2]]},
            "changes an answer",
        ),
        (OPENS_THOUGHT, {"messages": CALLING}, "this call to 'add'"),
        (OPENS_THOUGHT, ROW | {"tools": TOOLS}, "no place for tools"),
        (PLAIN, ROW | {"documents": [{"text": "a"}]}, "no place for 'documents'"),
        (
            TURNS.replace("c.function | tojson", "c.function.name") + ASK,
            {"messages": CALLING},
            "argument 'to'",
        ),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)
def test_what_a_template_would_lose_is_refused(model, template, row, cause):
    words = model.use(template).refusal([row])
    assert "rows.jsonl:1" in words and cause in words


# Cutting


@pytest.mark.parametrize(("prompt", "answer", "kept"), [(30, 3, (16, 4)), (4, 29, (4, 16)), (30, 9, (15, 5))])
def test_a_long_example_keeps_some_of_its_answer(model, capsys, prompt, answer, kept):
    row = {"instruction": "p" * prompt, "output": "q" * answer}
    ((before, said),) = model.lessons([row], "--template=empty", "--cutoff_len=20")
    assert model.tokenizer.decode(before) == "p" * kept[0]
    assert said == "".join([*"q" * answer, "</s>"][: kept[1]])
    assert "rows.jsonl:1: 1 of 1 rows" in capsys.readouterr().err


def test_mask_history_cuts_the_first_turns(model):
    row = {"history": [["aa", "bb"]], "instruction": "cc", "output": "dd"}
    for flags, text in [([], "aabb</s>"), (["--mask_history"], "ccdd</s>")]:
        ((ids, _),) = model.encode([row], "--template=empty", "--cutoff_len=5", *flags)
        assert model.tokenizer.decode(ids) == text


@pytest.mark.parametrize("seed", range(5))
def test_a_rewritten_conversation_is_cut_at_one_turn(model, capsys, seed):
    generator = random.Random(seed)
    chat = [said for n in range(40) for said in (user("q" * generator.randint(1, 9)), assistant(f"A{n}"))]
    whole = model.use(LAST_THOUGHT).lessons([{"messages": chat}])

    limit = generator.randint(60, 200)
    cut = model.lessons([{"messages": chat}], f"--cutoff_len={limit}")
    fitting = [lesson for lesson in whole if len(lesson[0] + model.tokenizer.encode(lesson[1])) <= limit]
    assert cut[: len(fitting)] == fitting and len(cut) <= len(fitting) + 2
    assert max(len(ids) for ids, _ in model.written.documents) <= limit
    assert "1 of 1 rows" in capsys.readouterr().err


def test_a_qwen2_model_splits_words_as_transformers_makes_it(model):
    (model.folder / "config.json").write_text('{"model_type": "qwen2"}')
    chat = [user("Zoe\u0308 12"), assistant("Yes")]
    lessons = model.lessons([{"messages": chat}])
    model.tokenizer = transformers.AutoTokenizer.from_pretrained(model.folder)
    assert lessons == model.asked(chat, ["Yes<|close|>"])

    # An adapter's folder has no config.json.
    (model.folder / "config.json").unlink()
    (model.folder / "tokenizer_config.json").write_text(
        json.dumps(model.written.description["tokenizer_config"])
    )
    model.tokenizer = transformers.AutoTokenizer.from_pretrained(model.folder)
    assert lessons == model.lessons([{"messages": chat}]) == model.asked(chat, ["Yes<|close|>"])


@pytest.mark.long
def test_a_real_tokenizer_and_its_template(model):
    real = hub.fetch("HuggingFaceTB/SmolLM2-135M-Instruct")
    model.tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(real)
    for chat in (CHAT, CHAT[1:]):
        assert model.lessons([{"messages": chat}], f"--tokenizer={real}") == model.asked(
            chat, ["Zoë 東京<|im_end|>", "Yes.<|im_end|>"]
        )
