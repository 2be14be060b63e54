"""Interleaved data sets, and those that come through the `datasets` package."""

import json
import sys

import datasets
import pytest
import tokenizers
from tokenizing_support import TokenFile, refusal, save_rows, tokenize
from zerocc_tools.mixing import Mix

STOPPING = {"interleave_under": "first_exhausted", "interleave_over": "all_exhausted",
            "interleave_once": "all_exhausted_without_replacement"}
SIZES = {"a": 40, "b": 7, "c": 15}
TEXT = {"columns": {"prompt": "text"}}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A tokenizer with a token for each row of three data sets."""
    monkeypatch.setenv("ZEROCC_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "arrow")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    words = ["</s>", *(f"{name}{row}" for name, size in SIZES.items() for row in range(size))]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({w: n for n, w in enumerate(words)}, "</s>"))
    tokenizer.add_special_tokens(["</s>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text('{"eos_token": "</s>"}')

    for name, size in SIZES.items():
        save_rows(tmp_path / f"{name}.jsonl", [{"text": f"{name}{row}"} for row in range(size)])
    describe(tmp_path, **{name: {"file_name": f"{name}.jsonl"} for name in SIZES})
    return tmp_path


def describe(folder, **entries):
    info = {name: TEXT | keys for name, keys in entries.items()}
    (folder / "dataset_info.json").write_text(json.dumps(info))


def rows(folder, names, *words):
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    documents = tokenize(folder, f"--dataset={names}", f"--dataset_dir={folder}", *words)
    return [tokenizer.id_to_token(ids[0]) for ids, _ in documents]


@pytest.mark.parametrize("strategy", STOPPING)
def test_sets_take_turns_as_in_the_datasets_package(folder, strategy):
    sets = [datasets.Dataset.from_dict({"text": [f"{name}{n}" for n in range(size)]})
            for name, size in SIZES.items()]
    expected = datasets.interleave_datasets(sets, stopping_strategy=STOPPING[strategy])["text"]
    assert rows(folder, "a,b,c", f"--mix_strategy={strategy}") == list(expected)


def test_the_repeats_of_a_row_take_a_turn_each(folder):
    info = json.loads((folder / "dataset_info.json").read_text())
    describe(folder, a=info["a"] | {"num_samples": 3 * SIZES["a"]}, b=info["b"])
    names = [word[0] for word in rows(folder, "a,b", "--mix_strategy=interleave_over")]
    assert names == ["a", "b"] * max(3 * SIZES["a"], SIZES["b"])


@pytest.mark.parametrize("seed", range(5))
def test_shares_are_kept_until_each_strategy_stops(seed):
    sizes, shares = (4000, 700), (0.75, 0.25)
    under, over, once = (list(Mix(strategy, shares, seed).order(sizes)) for strategy in STOPPING)
    assert under.count(1) == 700 and under[-1] == 1 and under.count(0) == pytest.approx(2100, rel=0.15)
    assert over.count(0) == 4000 and over[-1] == 0 and over.count(1) == pytest.approx(1333, rel=0.15)
    assert (once.count(0), once.count(1)) == sizes and once[:len(under)] == under


def test_the_seed_decides_and_a_repeated_row_keeps_its_origin(folder):
    words = ["--mix_strategy=interleave_over", "--interleave_probs=0.5, 0.5"]
    other, first, again = (rows(folder, "a,b", *words, f"--seed={seed}") for seed in (1, 2, 2))
    assert first == again != other
    assert len(set(zip(first, TokenFile(folder / "out").origins, strict=True))) == 47 < len(first)


@pytest.mark.parametrize(("shares", "mention"), [
    ("0.5", "each of the 2"), ("0.5,0.6", "add up to 1"), ("1,0", "above 0"), ("nan,1", "above 0"),
    ("0.5;0.5", "with commas"), ("1e-12,1", "raise the smallest")])
def test_bad_shares_are_refused(folder, shares, mention):
    words = ["--dataset=a,b", f"--dataset_dir={folder}", "--mix_strategy=interleave_over"]
    assert mention in refusal(folder, *words, f"--interleave_probs={shares}")


def test_a_folder_laid_out_as_on_the_hub_gives_its_splits(folder):
    hub = folder / "birds"
    (hub / "small").mkdir(parents=True)
    (folder / "a.jsonl").rename(hub / "small/train.jsonl")
    (folder / "b.jsonl").rename(hub / "small/test.jsonl")
    entry = {"hf_hub_url": str(hub), "ms_hub_url": "elsewhere/birds", "folder": "small"}
    describe(folder, whole=entry, part=entry | {"split": "test[:2]"}, wrong=entry | {"split": "dev"})

    assert rows(folder, "part,whole", "--max_samples=3") == ["b0", "b1", "a0", "a1", "a2"]
    assert "'split'" in refusal(folder, "--dataset=wrong", f"--dataset_dir={folder}")


def test_without_the_package_its_extra_is_named(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "datasets", None)
    assert "zerocc[datasets]" in refusal(folder, "--dataset=owner/birds", "--dataset_dir=ONLINE")
