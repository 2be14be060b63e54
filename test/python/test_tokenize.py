"""zerocc-tokenize on files of text and of tokens, on dataset_info.json, and with its cache."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet
import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from tokenizing_support import TokenFile, read_token_file, refusal, save_rows, tokenize
from zerocc_tools import cli, files, pieces

PACKAGES = Path(cli.__file__).parents[1]
VOCABULARY = {"<s>": 0, "</s>": 1, "<unk>": 2, "one": 3, "two": 4, "Zoë": 5}
DOCUMENTS = ["one two one", "Zoë"]
TOKENS = [[0, 3, 4, 3, 1], [0, 5, 1]]
ROWS = [{"id": 1, "text": text} for text in DOCUMENTS]
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]


@pytest.fixture
def model(tmp_path, monkeypatch):
    """Its tokenizer adds a start token. It would also truncate and pad, which is not wanted."""
    tokenizer = Tokenizer(models.WordLevel(VOCABULARY, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "removed")
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    tokenizer.enable_truncation(2)
    tokenizer.enable_padding(length=8)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text('{"eos_token": "</s>"}')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ZEROCC_CACHE", str(tmp_path / "cache"))
    return tmp_path


def saved(name, contents):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(contents)
    return name


def ids(model, *words):
    return [tokens for tokens, _ in tokenize(model, *words)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\n \t\r\n"])
def test_text_as_people_save_it(model, encoding, newline):
    forms = {"a.txt": DOCUMENTS, "a.JSONL": LINES, "lines.json": LINES,
             "list.json": json.dumps(ROWS, indent=1, ensure_ascii=False).splitlines(),
             "list.jsonl": [json.dumps(ROWS)],
             "commas.csv": ["Id, Text", '"1,5", one two one', '2, "Zoë"'],
             "semicolons.csv": ["id;text", "1,5;one two one", "2;Zoë", ";"],
             "a.tsv": ["text\tid", "one two one\t1", "Zoë\t"],
             "trailing_comma.json": ["[", *(f"{line}," for line in LINES), "]"]}
    for name, lines in forms.items():
        text = "\ufeff" * encoding.endswith("be") + newline.join(lines) + newline
        assert ids(model, saved(name, text.encode(encoding))) == TOKENS, name


def test_a_row_may_end_anywhere_in_the_window(model, monkeypatch):
    rows = [row | {"other": [True, None, -1.5e3, "\\\"\U0001f600"]} for row in ROWS]
    name = saved("a.json", json.dumps(rows, indent=1).encode())
    for size in range(1, 150):
        monkeypatch.setattr(files, "READ_CHARACTERS", size)
        assert list(files.read_rows(Path(name))) == [("a.json:2", rows[0]), ("a.json:12", rows[1])]


def test_a_folder_of_parquet_files_is_read_in_order(model):
    Path("shards").mkdir()
    for index, row in enumerate(ROWS):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row] * 700), f"shards/{index}.parquet")
    assert ids(model, "shards") == [TOKENS[0]] * 700 + [TOKENS[1]] * 700


def test_rows_of_tokens_need_no_tokenizer(model):
    (model / "tokenizer.json").unlink()
    rows = [{"input_ids": [7, 8], "labels": [-100, 8]}, {"input_ids": [9], "labels": None}]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), "a.parquet")
    assert tokenize(model, "a.parquet") == [([7, 8], [-100, 8]), ([9], [9])]
    assert "a.parquet: row 2: token 9 in 'input_ids'" in refusal(model, "a.parquet", "--vocab-size=9")


@pytest.mark.parametrize(("columns", "expected"), [
    ({"attention_mask": [1, 1, 0, 0]}, ([6, 7], [6, 7])),
    ({"attention_mask": [0, 1, 1, 1], "position_ids": [0, 0, 1, 2]}, ([7, 8, 9], [7, 8, 9])),
    ({"assistant_masks": [0, 0, 1, 1], "labels": [6, 7, 8, -100]}, ([6, 7, 8, 9], [-100, -100, 8, -100])),
    ({"completion_mask": [False, True, True, True], "attention_mask": [1, 1, 1, 0]},
     ([6, 7, 8], [-100, 7, 8])),
    ({"attention_mask": [1, 0, 1, 1]}, "'attention_mask' has zeros between"),
    ({"attention_mask": [1, 1, 2, 2]}, "'attention_mask' holds 2"),
    ({"loss_mask": [1]}, "1 'loss_mask' for 4"),
    ({"position_ids": [0, 1, 0, 1]}, "'position_ids' shows several"),
    ({"weight": 0.5}, "'weight' is not read"),
    ({"seq_lengths": [2, 2]}, "'seq_lengths' shows several"),
    ({"label": [6, 7, 8, 9]}, "'label' is not read"),
], ids=lambda value: str(value)[:30])
def test_masks_beside_tokens_are_followed_or_refused(model, columns, expected):
    name = save_rows(Path("a.json"), [{"input_ids": [6, 7, 8, 9]} | columns])
    if isinstance(expected, str):
        assert expected in refusal(model, name)
    else:
        assert tokenize(model, name) == [expected]


def test_a_document_starts_and_ends_once(model):
    (model / "tokenizer_config.json").write_text('{"bos_token": "<s>", "eos_token": "</s>"}')
    assert ids(model, saved("a.txt", b"<s>one</s>\none</s></s> \n</s>\none")) == [[0, 3, 1]] * 3


def test_rows_of_text_that_are_marked_are_left_out(model, capsys):
    rows = [ROWS[0] | {"label": 0}, {"text": "two", "train": False}, ROWS[1] | {"weight": 1.0}]
    assert ids(model, save_rows(Path("a.jsonl"), rows)) == TOKENS
    assert "1 of 3 rows are marked" in capsys.readouterr().err


@pytest.mark.parametrize("splits_words", [True, False], ids=["words", "sentencepiece"])
def test_a_long_text_has_the_tokens_that_it_would_have_in_one_piece(monkeypatch, splits_words):
    generator = random.Random(0)
    words = ["one", "two", " ", "  ", "\n", "é", "東", "a" * 7, "a" * 900, " " * 300, "</s>"]
    weights = [30, 30, 40, 5, 5, 5, 5, 5, 0.1, 0.1, 1]
    texts = ["".join(generator.choices(words, weights, k=4000)) for _ in range(8)]

    tokenizer = Tokenizer(models.BPE())
    if splits_words:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel()
    else:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("_"), normalizers.Replace(" ", "_")])
    trainer = trainers.BpeTrainer(vocab_size=150, special_tokens=["</s>"], show_progress=False)
    tokenizer.train_from_iterator(texts[:2], trainer)

    for name, size in [("BATCH_CHARACTERS", 1000), ("WINDOW_CHARACTERS", 512), ("OVERLAP_CHARACTERS", 256)]:
        monkeypatch.setattr(pieces, name, size)
    expected = [tokenizer.encode(text).ids for text in texts]
    assert list(map(list, pieces.encode_all(tokenizer, texts))) == expected


@pytest.mark.parametrize(("name", "settings"), [
    ("special_tokens_map.json", {"eos_token": {"content": "<unk>"}}),
    ("config.json", {"eos_token_id": [2, 1]}),
])
def test_end_token_from_other_files(model, name, settings):
    (model / "tokenizer_config.json").write_text("{}")
    assert "no end token" in refusal(model, saved("a.txt", b"one"))
    (model / name).write_text(json.dumps(settings))
    assert ids(model, "a.txt") == [[0, 3, 2]]


@pytest.mark.parametrize(("name", "contents", "message"), [
    ("a.txt", "one\nZoë".encode("latin-1"), "a.txt:2: not valid Unicode"),
    ("a.txt", "東京 one".encode("utf-16-le"), "a.txt:1: holds zero bytes"),
    ("a.txt", "one".encode("utf-16")[:-1], "a.txt: holds a broken character"),
    ("a.txt", b"\n\n", "a.txt: holds no rows"),
    ("a.jsonl", b'{"text": "one"}\n\n{"text": ', "a.jsonl:3: not valid JSON"),
    ("a.jsonl", b'{"text": "one"}\n{"text": 3}', "a.jsonl:2: 'text' holds 3"),
    ("a.jsonl", b'{"text": "one"}\n{"txt": "one"}', "a.jsonl:2: the row has no string 'text'"),
    ("a.jsonl", b'{"text": "\\ud800"}', "a.jsonl:1: not valid Unicode"),
    ("a.jsonl", b'{"text": "one"}\n["two"]', "a.jsonl:2: not a JSON object"),
    ("a.jsonl", b'{"body": "one"}', "a.jsonl:1: the row has ['body']"),
    ("a.jsonl", b'{"text": ' + b"[" * 100_000, "a.jsonl:1: nested more than 64"),
    ("a.json", b'[\n{"text": "one", "a": ' + b"[" * 64 + b"]" * 64 + b"}]", "a.json:2: nested more than 64"),
    ("a.json", b'[{"text": "one"},\n{"text":\n"a" "b"}]', "a.json:3: not valid JSON"),
    ("a.json", b'[{"text": "one"}\n{"text": "two"}]', "a.json:2: not valid JSON"),
    ("a.json", b'[{"text": "one"},\n', "a.json:2: a row should start"),
    ("a.parquet", b"version https://git-lfs.github.com/spec/v1", "a.parquet: cannot read it as Parquet"),
    ("a.xlsx", b"text\none", "a.xlsx: is not a .txt"),
    ("a.csv", b'text\n"one\ntwo"\none, two', "a.csv:4: the row has 2 cells for 1 columns"),
    ("a.csv", b'text\none\n"two\none', "a.csv:3: not valid CSV"),
    ("a.csv", b"text,text\none,two", "a.csv:1: two columns are named 'text'"),
    ("a.csv", "text\nZoë".encode("cp1252"), "a.csv:2: not valid Unicode"),
    ("a.jsonl", b'{"text": "one", "label": false}', "a.jsonl:1: 'label' is False"),
], ids=lambda value: str(value)[:30])
def test_bad_data_is_named_and_loses_nothing(model, name, contents, message):
    assert message in refusal(model, saved(name, contents))


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.json"])
def test_a_row_past_the_limit_is_refused(model, name, monkeypatch):
    monkeypatch.setattr(files, "MAX_ROW_CHARACTERS", 1 << 20)
    contents = b'{"text": "one"}\n{"text": "' + b"a" * (3 << 20)
    assert f"{name}:2: the row is longer than the limit of 1 MiB" in refusal(model, saved(name, contents))


def describe(**entries):
    saved("data/dataset_info.json", json.dumps(entries).encode("utf-8-sig"))


def test_data_sets_are_joined_and_sampled(model):
    saved("data/a.txt", "\n".join(DOCUMENTS).encode())
    save_rows(Path("data/b.jsonl"), [{"body": "two"}] * 3)
    text = {"file_name": "a.txt", "columns": {"prompt": "text"}}
    describe(a=text, b={"file_name": "b.jsonl", "columns": {"prompt": "body"}},
             more=text | {"num_samples": 5})
    assert ids(model, "--dataset=b, a", "--stage=pt", "--max_samples=2") == [[0, 4, 1], [0, 4, 1], *TOKENS]
    assert sorted(map(ids(model, "--dataset=more").count, TOKENS)) == [2, 3]
    assert "'--stage' is sft" in refusal(model, "--dataset=a", "--stage=sft")
    assert "no data set 'mor'; add it, or write 'more'" in refusal(model, "--dataset=mor")
    assert "'--dataset_dir'" in refusal(model, "--dataset=a", "--dataset_dir=.")


def test_a_data_set_that_would_lose_its_text_is_refused(model):
    save_rows(Path(saved("data/a.jsonl", b"")), ROWS)
    saved("data/empty.json", b"[]")
    describe(a={"file_name": "a.jsonl", "columns": {"prompt": "text", "query": "inptu"}},
             empty={"file_name": "empty.json", "columns": {"prompt": "text"}})
    assert "a: no row has 'inptu'" in refusal(model, "--dataset=a")
    assert "empty: holds no rows" in refusal(model, "--dataset=empty")


def test_rows_that_repeat_share_their_origin(model):
    saved("data/a.txt", "\n".join(DOCUMENTS).encode())
    text = {"file_name": "a.txt", "columns": {"prompt": "text"}}
    describe(a=text, same=text, more=text | {"num_samples": 4},
             other=text | {"file_name": saved("data/b.txt", b"one")[5:]})
    expected = {"a,other": [], "more,other": [0, 0, 1, 1, 2], "a,other,same": [0, 1, 2, 0, 1]}
    for names, origins in expected.items():
        ids(model, f"--dataset={names}")
        assert TokenFile(model / "out").origins == origins


@pytest.mark.parametrize(("keys", "message"), [
    ({"ms_hub_url": "org/name"}, "'ms_hub_url' of 'a' is not supported"),
    ({"ranking": True}, "'ranking' of 'a' shows pairs"),
    ({"columns": {"images": "images"}}, "'images' of 'a' is not supported"),
    ({"columns": {"promt": "text"}}, "'promt' of 'a' is not one of its 'columns'"),
    ({"formatting": "chatml"}, "'formatting' of 'a'"),
    ({"num_samples": "3"}, "'num_samples' of 'a'"),
    ({"file_name": "absent.json"}, "absent.json: no such file"),
], ids=str)
def test_what_we_lack_is_refused_by_name(model, keys, message):
    saved("data/a.json", b"[]")
    describe(a={"file_name": "a.json"} | keys)
    assert message in refusal(model, "--dataset=a")


def start(*words, python_flags=()):
    line = [sys.executable, *python_flags, "-c", "from zerocc_tools import cli; cli.tokenize()", *words]
    return subprocess.Popen(line, env=os.environ | {"PYTHONPATH": str(PACKAGES)}, stdout=subprocess.PIPE,
                            stderr=subprocess.PIPE, text=True)


def test_ranks_and_runs_share_a_token_file_until_an_input_changes(model):
    def cached(*flags, python_flags=()):
        return start("a.txt", "--tokenizer=.", *flags, python_flags=python_flags)

    saved("a.txt", b"one\n" * 20_000)
    (first,) = {rank.communicate()[0].strip() for rank in [cached() for _ in range(3)]}
    assert len(read_token_file(Path(first))) == 20_000
    assert sorted(path.suffix for path in Path("cache/tokens").iterdir()) == [".tokens", ".warnings"]
    # A Python with no packages could not have written it again.
    assert cached("--cutoff_len=9", python_flags=["-S"]).communicate()[0].strip() == first

    os.utime(Path(first).with_suffix(".warnings"), (0, 0))
    saved("a.txt", b"two\n" * 20_000)
    assert "ZEROCC_PYTHON" in cached(python_flags=["-S"]).communicate()[1]
    assert read_token_file(Path(cached().communicate()[0].strip()))[0][0] == [0, 4, 1]
    assert not Path(first).exists()


def test_a_cache_entry_is_private_and_is_made_again_if_damaged(model):
    def entry():
        return Path(start(saved_once, "--tokenizer=.").communicate()[0].strip())

    saved_once = saved("a.txt", "\n".join(DOCUMENTS).encode())
    whole = entry().read_bytes()
    assert [path.stat().st_mode & 0o077 for path in (entry().parent, *entry().parent.iterdir())] == [0] * 3
    for damaged in (b"", whole[:-9], whole[:36] + b"\4" + whole[37:]):
        entry().write_bytes(damaged)
        assert entry().read_bytes() == whole


def test_run_by_hand_the_tool_takes_the_python_that_zerocc_would(model):
    def errors(**variables):
        line = [sys.executable, "-S", "bin/zerocc-tokenize", saved("a.txt", b"one"), "--tokenizer=.", "-oout"]
        return subprocess.run(line, env=variables, capture_output=True).stderr

    saved("bin/zerocc-tokenize", (PACKAGES / "launcher").read_bytes())
    Path("lib/zerocc").mkdir(parents=True)
    Path("lib/zerocc/python").symlink_to(PACKAGES)
    assert b"set ZEROCC_PYTHON" in errors()
    assert not errors(ZEROCC_PYTHON=sys.executable)
    assert b"'absent' does not run" in errors(ZEROCC_PYTHON="absent")
    Path("venv").symlink_to(sys.prefix)
    assert not errors()
    os.chmod(saved("bin/python3", b"#!/bin/sh\necho beside >&2"), 0o755)
    assert errors() == b"beside\n"


def test_a_missing_tokenizer_is_named(model):
    (model / "tokenizer.json").unlink()
    assert "tokenizer.json: cannot load it" in refusal(model, saved("a.txt", b"one"))


def test_the_input_is_never_overwritten(model):
    assert "also an input" in refusal(model, saved("a.txt", b"one"), "-o", "a.txt")
    for name in ("data/dataset_info.json", "model.safetensors"):
        assert "holds data or a model" in refusal(model, "a.txt", "-o", saved(name, b"{}"))
    for _ in range(2):
        cli.tokenize(["a.txt", "--tokenizer=.", "-o", "tokens.bin"])
