"""The tokenizer in a model's folder, read without transformers, which takes seconds to import."""

from __future__ import annotations

import json
import re
import zlib
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from zerocc_tools.errors import InputError
from zerocc_tools.files import Json, read_object, read_whole

if TYPE_CHECKING:
    from tokenizers import Tokenizer

# What transformers keeps beside a model's weights.
DESCRIPTION_FILES = ("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json",
                     "tokenizer.model", "special_tokens_map.json", "added_tokens.json", "vocab.json",
                     "vocab.txt", "merges.txt", "chat_template.jinja", "chat_template.json")  # fmt: skip
TEMPLATE_FOLDER = "additional_chat_templates"
ADDED_TOKEN_KEYS = ("single_word", "lstrip", "rstrip", "normalized", "special")
QWEN_CLASS = "Qwen2Tokenizer"
# How Qwen splits a text before it merges bytes.
QWEN_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|"
    r"\s+(?!\S)|\s+"
)


def split_as_qwen(tokenizer: Tokenizer) -> None:
    """Qwen's class in transformers does this, whatever tokenizer.json says."""
    from tokenizers import Regex, models, normalizers, pre_tokenizers

    if isinstance(tokenizer.model, models.BPE):
        words = pre_tokenizers.Split(Regex(QWEN_WORDS), "isolated")
        as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.normalizer = normalizers.NFC()
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([words, as_bytes])


def token_texts(listed: object) -> list[str]:
    tokens = listed.values() if isinstance(listed, dict) else listed if isinstance(listed, list) else []
    texts = (token.get("content") if isinstance(token, dict) else token for token in tokens)
    return [text for text in texts if isinstance(text, str)]


class ModelFolder:
    def __init__(self, path: Path, added_tokens: dict[str, bool] | None = None) -> None:
        """`added_tokens` are not in the folder yet, and say whether each is special."""
        self.path, self.added_tokens = path, added_tokens or {}

    def files(self) -> list[Path]:
        named = [self.path / name for name in DESCRIPTION_FILES if (self.path / name).exists()]
        return named + sorted(self.path.glob(f"{TEMPLATE_FOLDER}/*.jinja"))

    def settings(self, name: str) -> Json:
        return read_object(self.path / name) if (self.path / name).exists() else {}

    @property
    def is_qwen(self) -> bool:
        """Whether transformers takes Qwen's class, which for a `qwen2` model no file can prevent."""
        named = str(self.settings("tokenizer_config.json").get("tokenizer_class"))
        return named.startswith(QWEN_CLASS) or self.settings("config.json").get("model_type") == "qwen2"

    @cached_property
    def saved_tokenizer(self) -> Tokenizer:
        from tokenizers import Tokenizer

        file = self.path / "tokenizer.json"
        try:
            tokenizer: Tokenizer = Tokenizer.from_str(file.read_text(encoding="utf-8-sig"))
        except Exception as error:  # tokenizers raises nothing narrower
            raise InputError(
                f"{file}: cannot load it ({error}); save the model's tokenizer there with save_pretrained"
            ) from error
        # The file may remember settings from its last use.
        tokenizer.no_truncation()
        tokenizer.no_padding()
        if self.is_qwen:
            split_as_qwen(tokenizer)
        return tokenizer

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """As in transformers, the tokens that only the other files name are never split either."""
        from tokenizers import AddedToken

        tokenizer = self.saved_tokenizer
        whole = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
        listed = self.settings("tokenizer_config.json").get("added_tokens_decoder") or {}
        try:
            added = [
                AddedToken(token["content"], **{key: token[key] for key in ADDED_TOKEN_KEYS if key in token})
                for _, token in sorted(listed.items(), key=lambda item: int(item[0]))
            ]
        except (AttributeError, KeyError, TypeError, ValueError):
            raise InputError(f"{self.path}: 'added_tokens_decoder' is damaged; save it again") from None
        tokenizer.add_tokens([token for token in added if token.content not in whole])
        named = set(self.special_tokens.values()) - whole - {token.content for token in added}
        for name in ("special_tokens_map.json", "tokenizer_config.json"):
            for key in ("additional_special_tokens", "extra_special_tokens"):
                named |= {text for text in token_texts(self.settings(name).get(key)) if text not in whole}
        tokenizer.add_special_tokens(
            [text for text in sorted(named) if tokenizer.token_to_id(text) is not None]
        )

        # runtime/formats/AddedTokens.cpp saves them with the same numbers.
        for text, special in self.added_tokens.items():
            if text not in whole:
                tokenizer.add_tokens([AddedToken(text, normalized=not special, special=special)])
        return tokenizer

    @cached_property
    def special_ids(self) -> dict[str, int]:
        """The tokens that are never split or merged, by their text. Runs of white space are not special."""
        added = self.tokenizer.get_added_tokens_decoder()
        return {token.content: number for number, token in added.items() if token.content.strip()}

    @cached_property
    def special_pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, sorted(self.special_ids, key=len, reverse=True))) or "(?!)")

    def special_tokens_in(self, text: str) -> list[str]:
        return self.special_pattern.findall(text)

    def token_text(self, number: int) -> str:
        return self.tokenizer.id_to_token(number) or ""

    @cached_property
    def start_tokens(self) -> list[int]:
        """What the tokenizer puts before a text."""
        encoding = self.tokenizer.encode(self.end_text)
        return list(encoding.ids[: encoding.sequence_ids.index(0)])

    @cached_property
    def stop_tokens(self) -> list[str]:
        """Those at which the model is said to stop already."""
        numbers = self.settings("generation_config.json").get("eos_token_id")
        listed = [n for n in (numbers if isinstance(numbers, list) else [numbers]) if isinstance(n, int)]
        texts = [text for text, number in self.special_ids.items() if number in listed]
        return texts + [text for text in [self.special_tokens.get("eos_token")] if text]

    @cached_property
    def special_tokens(self) -> dict[str, str]:
        """Such as `eos_token`, as text."""
        tokens = {}
        for name in ("special_tokens_map.json", "tokenizer_config.json"):
            for key, token in self.settings(name).items():
                text = token.get("content") if isinstance(token, dict) else token
                if key.endswith("_token") and isinstance(text, str):
                    tokens[key] = text
        if "eos_token" not in tokens:
            numbers = self.settings("config.json").get("eos_token_id")
            first = numbers[0] if isinstance(numbers, list) and numbers else numbers
            if isinstance(first, int) and 0 <= first < self.saved_tokenizer.get_vocab_size():
                tokens["eos_token"] = self.saved_tokenizer.id_to_token(first) or ""
        return tokens

    @property
    def end_text(self) -> str:
        text = self.special_tokens.get("eos_token")
        if not text:
            raise InputError(f"{self.path}: names no end token; set 'eos_token' in tokenizer_config.json")
        if text not in self.special_ids:
            raise InputError(f"{self.path}: 'eos_token' is {text!r}, which tokenizer.json lacks")
        return text

    def end_token(self, template: str | None) -> int:
        """What follows each document of text. Llama 3's `eos_token` may be what ends a turn instead."""
        if template == "llama3" and "<|end_of_text|>" in self.special_ids:
            return self.special_ids["<|end_of_text|>"]
        return self.special_ids[self.end_text]

    def fingerprint(self) -> Json:
        """What decides the tokens of a text. runtime/formats/TokenDescription.cpp computes the same."""
        file = json.loads((self.path / "tokenizer.json").read_text(encoding="utf-8-sig"))
        vocabulary = file["model"]["vocab"]
        if isinstance(vocabulary, list):
            vocabulary = {entry[0]: number for number, entry in enumerate(vocabulary)}
        vocabulary |= {token["content"]: token["id"] for token in file.get("added_tokens") or []}
        vocabulary |= {text: self.tokenizer.token_to_id(text) for text in self.added_tokens}

        total = sum(zlib.crc32(text.encode(), number) for text, number in vocabulary.items())
        return {"vocabulary": total % 2**32} | {key: file.get(key) for key in ("normalizer", "pre_tokenizer")}

    def pinned_settings(self) -> Json:
        """For the saved tokenizer_config.json. A model's own class may rebuild parts of tokenizer.json."""
        return self.special_tokens | {
            "tokenizer_class": QWEN_CLASS if self.is_qwen else "PreTrainedTokenizerFast",
            "model_input_names": ["input_ids", "attention_mask"],
        }

    @cached_property
    def chat_templates(self) -> dict[str, str]:
        """By name: `default`, and for some models `tool_use`."""
        if (file := self.path / "chat_template.jinja").exists():
            others = sorted(self.path.glob(f"{TEMPLATE_FOLDER}/*.jinja"))
            return {other.stem: read_whole(other) for other in others} | {"default": read_whole(file)}
        for name in ("tokenizer_config.json", "chat_template.json"):
            found = self.settings(name).get("chat_template")
            if found and isinstance(found, str):
                return {"default": found}
            if isinstance(found, list):
                return {t.get("name", ""): str(t.get("template")) for t in found if isinstance(t, dict)}
        return {}
