"""Turns the rows of sources into documents, and says what a model that learns them is saved with."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from zerocc_tools.errors import InputError
from zerocc_tools.files import Json, Row
from zerocc_tools.layouts import AlpacaLayout, TokenLayout
from zerocc_tools.marks import is_marked_to_learn
from zerocc_tools.model import ModelFolder
from zerocc_tools.options import Options
from zerocc_tools.pieces import batches, encode_all
from zerocc_tools.sources import Source
from zerocc_tools.token_file import Document
from zerocc_tools.token_rows import read_token_row

if TYPE_CHECKING:
    from zerocc_tools.chat.encoder import ChatEncoder


class Encoder:
    def __init__(self, model: ModelFolder | None, options: Options) -> None:
        self.given_model, self.options = model, options
        self.warnings: list[str] = []

        # Rows are numbered through all files. A file that is read again keeps its numbers.
        self.first_origins: dict[tuple[Path, ...], int] = {}
        self.next_origin = 0

        self.has_text = self.has_chat = False
        self.special_ids: set[int] = set()
        self.learnt_ids: set[int] = set()

    @property
    def model(self) -> ModelFolder:
        if self.given_model is None:
            raise InputError(
                "text needs a tokenizer, and the model came with no folder; name one that has tokenizer.json "
                "in '--model_name_or_path' (for zerocc-tokenize, --tokenizer), or give rows of 'input_ids'"
            )
        return self.given_model

    @cached_property
    def chat(self) -> ChatEncoder:
        from zerocc_tools.chat.encoder import ChatEncoder

        return ChatEncoder(self.model, self.options, self.warnings)

    def rows(self, source: Source) -> Iterator[tuple[int, Row]]:
        """Those to learn, each with its origin."""
        files = tuple(file.resolve() for file in source.files)
        first = self.first_origins.setdefault(files, self.next_origin)
        absent, count, kept = set(source.named_columns), 0, 0
        for number, row in source.rows(self.options.max_samples):
            count += 1
            self.next_origin = max(self.next_origin, first + number + 1)
            absent.difference_update(row.columns)
            if isinstance(source.layout, TokenLayout) or is_marked_to_learn(
                row.columns, row.place, source.is_text
            ):
                kept += 1
                yield first + number, row

        if count == 0:
            raise InputError(f"{source.name}: holds no rows; check its 'file_name'")
        if absent and count != self.options.max_samples:
            names = ", ".join(map(repr, sorted(absent)))
            raise InputError(f"{source.name}: no row has {names}; check 'columns' in dataset_info.json")
        if kept < count:
            self.warnings.append(
                f"{source.name}: {count - kept} of {count} rows are marked as not for training"
            )

    def encode(self, source: Source) -> Iterator[Document]:
        layout, rows = source.layout, self.rows(source)
        if isinstance(layout, TokenLayout):
            for origin, row in rows:
                yield Document(*read_token_row(row, self.options.vocab_size), origin)
        elif isinstance(layout, AlpacaLayout) and source.is_text:
            self.has_text = True
            yield from self.encode_text((origin, layout.text(row)) for origin, row in rows)
        else:
            self.has_chat, special = True, frozenset(self.model.special_ids.values())
            for document in self.chat.encode(rows, layout):
                self.special_ids |= special.intersection(document.ids)
                self.learnt_ids |= special.intersection(document.labels[1:])
                yield document

    def encode_text(self, texts: Iterable[tuple[int, str]]) -> Iterator[Document]:
        """A document that has its start or end token already does not get it twice."""
        start, end = array("i", self.model.start_tokens), self.model.end_token(self.options.template)
        end_text = self.model.token_text(end)
        bare = ((origin, without_end(text, end_text)) for origin, text in texts)

        for batch in batches((item for item in bare if item[1].strip()), lambda item: len(item[1])):
            encoded = encode_all(self.model.tokenizer, [text for _, text in batch])
            for (origin, _), ids in zip(batch, encoded, strict=True):
                if ids[: len(start)] != start:
                    ids[:0] = start
                ids.append(end)
                yield Document(ids, ids, origin)

    def description(self) -> Json:
        """For the token file; docs/reference/formats.md says what each key means."""
        if not self.has_text and not self.has_chat:
            return {}

        model = self.model
        if self.has_chat:
            stops = [model.special_ids[stop] for stop in self.chat.stop_tokens()]
        else:
            stops = [model.end_token(self.options.template)]

        description: Json = {
            "tokenizer": model.fingerprint(),
            "tokenizer_config": model.pinned_settings(),
            "stop_tokens": stops,
            "learnt_tokens": sorted({*self.learnt_ids, *stops}),
            "special_tokens": {str(n): model.token_text(n) for n in sorted({*self.special_ids, *stops})},
        }
        if self.has_chat and stops:
            description["tokenizer_config"]["eos_token"] = model.token_text(stops[0])
            description["chat_templates"] = self.chat.saved_templates()
        return description


def without_end(text: str, end: str) -> str:
    while end in text and text.rstrip().endswith(end):
        text = text.rstrip().removesuffix(end)
    return text
