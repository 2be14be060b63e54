"""Turns the rows of sources into documents, and says what a model that learns them is saved with."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from zerocc_tools.columns import as_tag
from zerocc_tools.errors import InputError
from zerocc_tools.examples import Example, usable, warn_of_early_differences, with_mismatched
from zerocc_tools.files import Json, Row
from zerocc_tools.layouts import AlpacaLayout, TokenLayout
from zerocc_tools.marks import is_marked_to_learn
from zerocc_tools.model import ModelFolder
from zerocc_tools.options import Options
from zerocc_tools.pieces import batches, encode_all
from zerocc_tools.preference_layouts import (
    TAG_COLUMNS,
    FeedbackLayout,
    PairLayout,
    PreferenceLayout,
    TokenExamplesLayout,
)
from zerocc_tools.sources import Source
from zerocc_tools.stages import PAIRS, examples_of
from zerocc_tools.token_file import Document
from zerocc_tools.token_rows import Tokens, read_side, read_token_row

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

        options = self.options
        if examples_of(options.stage):
            # Only the last answer is scored, and an example's sides are cut together.
            options = replace(options, mask_history=True, cutoff_len=None)
        return ChatEncoder(self.model, options, self.warnings)

    def rows(self, source: Source) -> Iterator[tuple[int, Row]]:
        """Those to learn, each with its origin."""
        files = tuple(file.resolve() for file in source.files)
        first = self.first_origins.setdefault(files, self.next_origin)
        absent, count, kept = set(source.named_columns), 0, 0
        for number, row in source.rows(self.options.max_samples):
            count += 1
            self.next_origin = max(self.next_origin, first + number + 1)
            absent.difference_update(row.columns)
            if is_for_training(row, source):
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
        elif isinstance(layout, PreferenceLayout):
            for example in usable(self.read_examples(rows, layout), self.options, self.warnings):
                if source.is_chat:
                    scored = {"dpo": 2, "kto": 1}.get(self.options.stage or "", 0)
                    for index, side in enumerate(example.sides):
                        self.note_special(side, is_learnt=index < scored)
                yield from example.documents()
        elif isinstance(layout, AlpacaLayout) and source.is_text:
            self.has_text = True
            yield from self.encode_text((origin, layout.text(row)) for origin, row in rows)
        else:
            self.has_chat = True
            for document in self.chat.encode(rows, layout):
                self.note_special(document, is_learnt=True)
                yield document

    @cached_property
    def all_special_ids(self) -> frozenset[int]:
        return frozenset(self.model.special_ids.values())

    def note_special(self, tokens: Document | Tokens, is_learnt: bool) -> None:
        self.special_ids |= self.all_special_ids.intersection(tokens.ids)
        if is_learnt:
            self.learnt_ids |= self.all_special_ids.intersection(tokens.labels[1:])

    def read_examples(self, rows: Iterable[tuple[int, Row]], layout: PreferenceLayout) -> Iterator[Example]:
        if isinstance(layout, TokenExamplesLayout):
            return (self.read_token_example(origin, row, layout.examples) for origin, row in rows)

        self.has_chat = True
        encoded = self.chat.encode_sides(rows, layout.conversations)
        if isinstance(layout, PairLayout):
            pairs = (Example(row.place, origin, sides) for origin, row, sides in encoded)
            return warn_of_early_differences(pairs, self.warnings)
        tagged = (
            Example(row.place, origin, sides, layout.is_desirable(row)) for origin, row, sides in encoded
        )
        return with_mismatched(tagged, self.options.preprocessing_batch_size)

    def read_token_example(self, origin: int, row: Row, examples: str) -> Example:
        prefixes = ("chosen_", "rejected_") if examples == PAIRS else ("", "kl_")
        vocabulary, needs_labels = self.options.vocab_size, self.options.stage != "rm"
        sides = [read_side(row, prefix, vocabulary, needs_labels) for prefix in prefixes]
        tag = None if examples == PAIRS else as_tag(row.columns.get("kto_tags"), row.place, "kto_tags")
        return Example(row.place, origin, sides, tag)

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
        examples = examples_of(self.options.stage)
        description: Json = {"examples": examples} if examples else {}
        if not self.has_text and not self.has_chat:
            return description

        model = self.model
        if self.has_chat:
            stops = [model.special_ids[stop] for stop in self.chat.stop_tokens()]
        else:
            stops = [model.end_token(self.options.template)]

        description |= {
            "tokenizer": model.fingerprint(),
            "tokenizer_config": model.pinned_settings(),
            "stop_tokens": stops,
            # A reward model has no head that could learn a token.
            "learnt_tokens": [] if self.options.stage == "rm" else sorted({*self.learnt_ids, *stops}),
            "special_tokens": {str(n): model.token_text(n) for n in sorted({*self.special_ids, *stops})},
        }
        if self.has_chat and examples == PAIRS:
            description["stage"] = self.options.stage
        if self.has_chat and stops:
            description["tokenizer_config"]["eos_token"] = model.token_text(stops[0])
            description["chat_templates"] = self.chat.saved_templates()
        return description


def is_for_training(row: Row, source: Source) -> bool:
    layout, marks = source.layout, row.columns
    if isinstance(layout, TokenLayout | TokenExamplesLayout):
        return True
    if isinstance(layout, FeedbackLayout):
        # KTO learns from undesirable answers too.
        marks = {key: value for key, value in marks.items() if key not in TAG_COLUMNS + layout.tags}
    return is_marked_to_learn(marks, row.place, source.is_text)


def without_end(text: str, end: str) -> str:
    while end in text and text.rstrip().endswith(end):
        text = text.rstrip().removesuffix(end)
    return text
