"""Writes a conversation out as it will be asked: each answer after the prompt that inference gives for it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from zerocc_tools.chat import thoughts
from zerocc_tools.chat.conversation import Conversation, UnusableRowError
from zerocc_tools.chat.endings import Ending, find_ending
from zerocc_tools.chat.formats import Choice
from zerocc_tools.chat.templates import RejectedError, Template
from zerocc_tools.chat.tool_calls import forms_to_try
from zerocc_tools.chat.turns import Turn, TurnWriter
from zerocc_tools.errors import InputError
from zerocc_tools.files import Json, check_unicode
from zerocc_tools.model import ModelFolder

# A template writes every earlier message for each prompt. So that the time does not grow with the square of
# a conversation's length, it is shown this many answers at a time.
BLOCK_ANSWERS = 8
MAX_ENDINGS = 256


class Exchange(NamedTuple):
    """A turn, whose prompt goes on from the end of the answer before it.

    In the first, and where the template has rewritten that text, the prompt is whole instead. `history` then
    says how many of its stop tokens belong to earlier turns.
    """

    turn: Turn
    learnt: bool
    history: int | None = None


def continue_each_other(exchanges: list[Exchange]) -> bool:
    return all(exchange.history is None for exchange in exchanges[1:])


class ConversationWriter:
    def __init__(
        self, writer: TurnWriter, messages: list[Json], learnt: list[bool], tools: list[Json]
    ) -> None:
        self.writer, self.messages, self.learnt, self.tools = writer, messages, learnt, tools
        self.answers = [i for i, message in enumerate(messages) if i and message["role"] == "assistant"]

    def turn(self, index: int) -> Turn:
        return self.writer.write(self.messages[:index], self.messages[index], self.learnt[index])

    def try_out(self) -> None:
        """Meets what a template rejects in calls and in the order of roles, before any turn is given out."""
        calling = [index for index in self.answers if "tool_calls" in self.messages[index]]
        for index in {*calling[:1], self.answers[-1]}:
            self.turn(index)

    def exactly(self, count: int | None = None) -> Iterator[Exchange]:
        """Gives the template the whole history of each answer."""
        answers = self.answers[:count]
        text, stop, checked, was_rewritten = "", "", 0, False
        for index, following in zip(answers, [*answers[1:], answers[-1]], strict=True):
            if was_rewritten and not self.learnt[index] and not self.learnt[following]:
                continue

            turn, learnt, to_check = self.turn(index), self.learnt[index], list(range(checked, index))
            if text and turn.prompt.startswith(text):
                exchange = Exchange(turn._replace(prompt=turn.prompt[len(text) :]), learnt)
            else:
                exchange, was_rewritten = Exchange(turn, learnt, text.count(stop) if text else 0), bool(text)
                to_check += [i for i in range(checked) if self.messages[i]["role"] == "system"]
                self.check_tools(turn.prompt)

            self.writer.check_prompt(exchange.turn.prompt, self.messages[:index], to_check)
            text, stop, checked = turn.prompt + turn.answer, turn.stop, index
            yield exchange

    def check_tools(self, prompt: str) -> None:
        for tool in self.tools:
            if str(tool.get("function", tool).get("name", "")) not in prompt:
                raise RejectedError("it has no place for tools")

    def in_blocks(self) -> list[Exchange] | None:
        """The same exchanges in linear time, or None unless the template only ever adds to its text."""
        exchanges = list(self.exactly(BLOCK_ANSWERS))
        if not continue_each_other(exchanges):
            return None

        for first in range(BLOCK_ANSWERS, len(self.answers), BLOCK_ANSWERS):
            block = list(self.block_from(first).exactly())
            if not continue_each_other(block):
                return None
            exchanges += block[1:]

        # The blocks lacked most of their history, so their sum is held against the true last turn.
        last = self.turn(self.answers[-1])
        text = "".join(exchange.turn.prompt + exchange.turn.answer for exchange in exchanges)
        is_same = len(exchanges) == len(self.answers) and text == last.prompt + last.answer
        return exchanges if is_same else None

    def block_from(self, first: int) -> ConversationWriter:
        """A short conversation: the system message, the last question and answer, and the next answers."""
        start, end = self.answers[first - 1], self.answers[: first + BLOCK_ANSWERS][-1]
        opening = [0] if self.messages[0]["role"] == "system" else []
        question = next(([i] for i in reversed(range(start)) if self.messages[i]["role"] == "user"), [])

        kept = [*opening, *question, *range(start, end + 1)]
        messages, learnt = [self.messages[i] for i in kept], [self.learnt[i] for i in kept]
        return ConversationWriter(self.writer, messages, learnt, self.tools)


class ChatWriter:
    def __init__(self, choice: Choice, model: ModelFolder, thinking: bool | None) -> None:
        self.origin, self.model = choice.origin, model
        self.templates = {name: Template(source, self.origin) for name, source in choice.templates.items()}
        self.endings: dict[str, Ending] = {}

        self.variables: Json = {"tools": None, "documents": None} | model.special_tokens
        if thinking is not None:
            self.variables["enable_thinking"] = thinking

    def exchanges(self, conversation: Conversation) -> Iterator[Exchange]:
        try:
            for exchange in self.write(conversation):
                check_unicode(exchange.turn.prompt + exchange.turn.answer, conversation.place)
                yield exchange
        except RejectedError as cause:
            raise InputError(
                f"{conversation.place}: {self.origin} cannot take the row ({cause}); change the row, or give "
                "another '--template'"
            ) from None

    def write(self, conversation: Conversation) -> Iterator[Exchange]:
        variables = self.variables | conversation.variables
        name = "tool_use" if variables["tools"] and "tool_use" in self.templates else "default"
        writer = self.accepted_form(conversation, self.turn_writer(name, conversation, variables), variables)

        # A template that counts further than a block reaches may treat a later turn in a way of its own.
        if len(writer.answers) > BLOCK_ANSWERS and self.templates[name].largest_number < 2 * BLOCK_ANSWERS:
            with suppress(RejectedError):
                if exchanges := writer.in_blocks():
                    return iter(exchanges)
        return writer.exactly()

    def turn_writer(self, name: str, conversation: Conversation, variables: Json) -> TurnWriter:
        template, first = self.templates[name], conversation.messages[0]

        def render(messages: list[Json], add_generation_prompt: bool) -> str:
            return template.render(messages, add_generation_prompt, variables)

        if variables["documents"]:
            asking = [message.fields for message in conversation.messages[:-1]]
            if render(asking, True) == template.render(asking, True, variables | {"documents": None}):
                raise RejectedError("it has no place for 'documents'")

        opening = [{"role": "system", "content": "."}] if first.role == "system" else []
        settings = [item for item in conversation.variables.items() if item[0] not in ("tools", "documents")]
        key = repr([name, opening, settings])
        if key not in self.endings:
            if len(self.endings) == MAX_ENDINGS:
                self.endings.clear()
            self.endings[key] = find_ending(lambda probe, asks: render(opening + probe, asks), self.model)
        return TurnWriter(render, self.endings[key], self.model)

    def accepted_form(
        self, conversation: Conversation, turns: TurnWriter, variables: Json
    ) -> ConversationWriter:
        messages = [message.fields for message in conversation.messages]
        learnt = [message.learnt for message in conversation.messages]
        if variables.get("enable_thinking") is False:
            messages = [thoughts.without_thought(m) if m["role"] == "assistant" else m for m in messages]

        is_ordinary = conversation.alternates and not any("tool_calls" in message for message in messages)
        rejections = []
        for form in forms_to_try(messages):
            writer = ConversationWriter(turns, form, learnt, variables["tools"] or [])
            try:
                if not is_ordinary:
                    writer.try_out()
                return writer
            except RejectedError as cause:
                rejections.append(str(cause))

        if not conversation.alternates:
            raise UnusableRowError(f"an answer follows no prompt, which {self.origin} cannot take")
        raise RejectedError("; or ".join(dict.fromkeys(rejections)))
