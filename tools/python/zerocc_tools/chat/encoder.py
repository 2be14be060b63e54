"""Turns conversations into documents, a batch of turns at a time."""

from __future__ import annotations

import itertools
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from zerocc_tools.chat.conversation import Conversation, Message, UnusableRowError
from zerocc_tools.chat.formats import choose_template
from zerocc_tools.chat.rows import RowBuilder
from zerocc_tools.chat.writer import ChatWriter, Exchange
from zerocc_tools.errors import InputError, Tally
from zerocc_tools.files import Row
from zerocc_tools.layouts import ConversationLayout
from zerocc_tools.model import ModelFolder
from zerocc_tools.options import Options
from zerocc_tools.pieces import batches, encode_all
from zerocc_tools.token_file import Document
from zerocc_tools.token_rows import Tokens


class Pending(NamedTuple):
    """An exchange to tokenise. `context` is the token before it, on which its first tokens may depend."""

    builder: RowBuilder
    exchange: Exchange
    context: str

    @property
    def size(self) -> int:
        return 2 * len(self.exchange.turn.prompt) + len(self.exchange.turn.answer)

    @property
    def texts(self) -> tuple[str, str]:
        prompt = self.context + self.exchange.turn.prompt
        return prompt, prompt + self.exchange.turn.answer

    def to_the_end(self) -> Pending:
        """A learnt answer goes on to the conversation's end, and has one stop token after that."""
        if not self.exchange.learnt:
            return self
        turn = self.exchange.turn
        whole = turn._replace(answer=turn.as_last + turn.stop)
        return self._replace(exchange=self.exchange._replace(turn=whole))


class ChatEncoder:
    def __init__(self, model: ModelFolder, options: Options, warnings: list[str]) -> None:
        self.model, self.options, self.warnings = model, options, warnings
        self.writer = ChatWriter(
            choose_template(options.template, model, options.default_system), model, options.thinking
        )
        self.stops: set[str] = set()

    def saved_templates(self) -> dict[str, str]:
        # The saved tokenizer's `eos_token` ends a turn, so a template that writes the old one must keep it.
        end = self.model.special_tokens.get("eos_token")
        old_end = None if end == self.stop_tokens()[0] else end
        return {
            name: template.with_defaults(self.options.default_system, self.options.thinking, old_end)
            for name, template in self.writer.templates.items()
        }

    def stop_tokens(self) -> list[str]:
        """The one that ends an ordinary answer comes first."""
        ordinary = [ending.stop for ending in self.writer.endings.values()][:1]
        return list(dict.fromkeys(ordinary + sorted(self.stops)))

    def encode(self, rows: Iterable[tuple[int, Row]], layout: ConversationLayout) -> Iterator[Document]:
        def write(origin: int, row: Row) -> Iterator[Pending]:
            return self.write_conversation(layout.conversation(row), origin)

        return self.build(self.write_out(rows, write))

    def encode_sides(
        self, rows: Iterable[tuple[int, Row]], read: Callable[[Row], list[Conversation]]
    ) -> Iterator[tuple[int, Row, list[Tokens]]]:
        """Each row with a document for each of its conversations. A row is left out whole or not at all."""
        assert self.options.mask_history and not self.options.cutoff_len
        waiting = deque[tuple[int, Row, int]]()
        # A reward is read at the conversation's last token, wherever generation would stop.
        is_reward = self.options.stage == "rm"

        def write(origin: int, row: Row) -> list[Pending]:
            sides = read(row)
            if not all(side.messages[-1].learnt for side in sides):
                raise UnusableRowError("the last answer is marked as not for training")
            turns = [turn for side in sides for turn in self.write_conversation(side, origin)]
            waiting.append((origin, row, len(sides)))
            return [turn.to_the_end() for turn in turns] if is_reward else turns

        built = (Tokens(ids, labels) for ids, labels, _ in self.build(self.write_out(rows, write)))
        if is_reward:
            built = (Tokens(side.ids[:-1], side.labels[:-1]) for side in built)
        for first in built:
            origin, row, count = waiting.popleft()
            yield origin, row, [first, *itertools.islice(built, count - 1)]

    def build(self, turns: Iterable[Pending]) -> Iterator[Document]:
        cut, count = Tally(), 0
        for builder, of_conversation in itertools.groupby(self.tokenize(turns), lambda turn: turn[0].builder):
            for pending, prompt, both in of_conversation:
                if not builder.is_full and (row := builder.add(pending.exchange, prompt, both)):
                    yield Document(row.ids, row.labels, builder.origin)
            if row := builder.finish():
                yield Document(row.ids, row.labels, builder.origin)

            count += 1
            if builder.is_cut:
                cut.add(builder.place)

        if cut.rows:
            self.warnings.append(
                f"{cut.first}: {cut.rows} of {count} rows, from this one on, are cut to "
                f"{self.options.cutoff_len} tokens; to keep them whole, compile with a larger --cutoff_len"
            )

    def tokenize(self, turns: Iterable[Pending]) -> Iterator[tuple[Pending, array[int], array[int]]]:
        """With the tokens of each prompt, alone and with its answer."""
        for batch in batches(turns, lambda pending: pending.size):
            encoded = encode_all(self.model.tokenizer, [text for pending in batch for text in pending.texts])
            for pending, prompt, both in zip(batch, encoded[::2], encoded[1::2], strict=True):
                yield (pending, prompt[1:], both[1:]) if pending.context else (pending, prompt, both)

    def write_out(
        self, rows: Iterable[tuple[int, Row]], write: Callable[[int, Row], Iterable[Pending]]
    ) -> Iterator[Pending]:
        unusable, count = Tally(), 0
        for origin, row in rows:
            count += 1
            try:
                yield from write(origin, row)
            except UnusableRowError as cause:
                unusable.add(f"{row.place}: {cause}")

        if unusable.rows == count > 0:
            raise InputError(
                f"{unusable.first}, and no other row is usable; check the columns and their tags"
            )
        if unusable.rows:
            self.warnings.append(f"{unusable.first}; {unusable.rows} of {count} rows are left out")

    def write_conversation(self, conversation: Conversation, origin: int) -> Iterator[Pending]:
        messages = conversation.messages
        if self.options.default_system and messages[0].role != "system":
            messages.insert(0, Message.of("system", self.options.default_system))
        if self.options.mask_history:
            messages[:-1] = [Message(message.fields) for message in messages[:-1]]

        builder, stop = RowBuilder(conversation.place, origin, self.model, self.options), ""
        for exchange in self.writer.exchanges(conversation):
            yield Pending(builder, exchange, stop if exchange.history is None else "")

            stop = exchange.turn.stop
            self.stops.add(stop)
            # This is known a batch late, which bounds the work that is wasted.
            if builder.is_full:
                return
