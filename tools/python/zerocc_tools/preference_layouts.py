"""Says which columns hold a pair or a tagged answer, and turns such rows into conversations."""

import itertools
import re
from dataclasses import dataclass

from zerocc_tools.chat.conversation import Conversation, Message, UnusableRowError
from zerocc_tools.columns import SWITCH_WORDS, as_tag, string
from zerocc_tools.errors import InputError
from zerocc_tools.files import Row
from zerocc_tools.layouts import (
    MESSAGES_IN_A_CELL,
    AlpacaLayout,
    ChatLayout,
    Layout,
    TokenLayout,
    detect_layout,
    has_preference,
    refuse_media,
    thought_columns,
    usual_layouts,
)
from zerocc_tools.stages import FEEDBACK, PAIRS, examples_of, wrong_stage

TAG_COLUMNS = ("kto_tag", "label")
TOKEN_COLUMNS = {
    "chosen_input_ids": PAIRS,
    "rejected_input_ids": PAIRS,
    "kl_input_ids": FEEDBACK,
    "kto_tags": FEEDBACK,
}
# An answer may itself be JSON, so only an answer's role makes a cell a message.
ANSWER_IN_A_CELL = re.compile(
    r"""(?s)\{(?=\s*["'](role|content|from|value)["'])"""
    r""".*?["'](role|from)["']\s*:\s*["'](assistant|gpt|function_call)["']"""
)


@dataclass(frozen=True)
class TokenExamplesLayout:
    examples: str


@dataclass(frozen=True)
class PairLayout:
    """`asking` has the prompt, unless each side is a whole conversation, and the columns beside it."""

    asking: AlpacaLayout | ChatLayout
    chosen: str = "chosen"
    rejected: str = "rejected"
    examples = PAIRS

    def conversations(self, row: Row) -> list[Conversation]:
        refuse_media(row)
        for column in thought_columns(row):
            raise InputError(
                f"{row.place}: '{column}' may be either answer's reasoning, or a judge's; move it into its "
                "answer, or remove the column"
            )

        sides = [self.read_side(row, column) for column in (self.chosen, self.rejected)]
        chosen, rejected = (self.with_prompt(row, side) for side in sides)
        shared = shared_messages(chosen[:-1], rejected[:-1])
        if not shared or {chosen[shared].role, rejected[shared].role} != {"assistant"}:
            raise UnusableRowError(f"'{self.chosen}' and '{self.rejected}' do not answer the same prompt")
        return [self.asking.complete(row, messages) for messages in (chosen, rejected)]

    def read_side(self, row: Row, column: str) -> list[Message]:
        value = row.columns.get(column)
        if value is None:
            raise InputError(f"{row.place}: the row has no '{column}'; give every pair both sides")
        # A table cannot tell an empty answer from a missing one.
        if value in ([], {}) or (isinstance(value, str) and not value.strip()):
            raise InputError(
                f"{row.place}: '{column}' is empty; remove the row, or write an answer that is meant to be "
                "empty as a message"
            )
        if not holds_messages(value):
            return [Message.of("assistant", string(row, column))]

        try:
            messages = self.asking.form.read_all(value, row.place, column)
        except UnusableRowError as cause:
            raise InputError(f"{row.place}: in '{column}', {cause}; correct or remove the row") from None
        if messages[-1].role != "assistant":
            raise InputError(
                f"{row.place}: '{column}' does not end with an answer; add it, or remove the row"
            )
        return messages

    def with_prompt(self, row: Row, side: list[Message]) -> list[Message]:
        column = self.asking.prompt_column
        given = row.columns.get(column)
        is_whole = any(message.role == "user" for message in side)
        if is_whole and not holds_messages(given):
            return side
        if given is None:
            raise InputError(
                f"{row.place}: the row has no '{column}' for its answers; give it one, or make each side a "
                "list of all its messages"
            )

        prompt = self.asking.read_prompt(row)
        ending, starts_with_answer = prompt[-1].role if prompt else None, side[0].role == "assistant"
        # Many data sets repeat the start of the conversations, or all of the chosen one, in a column.
        if is_whole and not starts_with_answer and opening(side) == opening(prompt):
            lacks_system = prompt[0].role == "system" and side[0].role != "system"
            return prompt[:1] + side if lacks_system else side
        if is_whole and not starts_with_answer and ending == "user":
            raise InputError(f"{row.place}: '{column}' is not how the sides start; keep only one prompt")
        if starts_with_answer and ending == "assistant":
            raise InputError(f"{row.place}: '{column}' ends with an answer; end it with the sides' prompt")
        return prompt + side


@dataclass(frozen=True)
class FeedbackLayout:
    """The first of `tags` says whether the answer is desirable. Any other must agree with it."""

    answered: AlpacaLayout | ChatLayout
    tags: tuple[str, ...]
    examples = FEEDBACK

    def conversations(self, row: Row) -> list[Conversation]:
        return [self.answered.conversation(row)]

    def is_desirable(self, row: Row) -> bool:
        tag, *others = self.tags
        desirable = as_tag(row.columns.get(tag), row.place, tag)
        for other in others:
            if SWITCH_WORDS.get(str(row.columns.get(other)).strip().lower(), desirable) != desirable:
                raise InputError(
                    f"{row.place}: '{tag}' and '{other}' disagree; keep only the one that is meant"
                )
        return desirable


PreferenceLayout = TokenExamplesLayout | PairLayout | FeedbackLayout


def holds_messages(value: object) -> bool:
    if isinstance(value, str):
        return bool(MESSAGES_IN_A_CELL.match(value) or ANSWER_IN_A_CELL.match(value))
    return isinstance(value, list | dict)


def said(message: Message) -> list[object]:
    """Without the keys in which data sets keep notes of their own."""
    return [message.fields.get(key) for key in ("role", "content", "tool_calls")]


def opening(messages: list[Message]) -> list[object] | None:
    return next((said(message) for message in messages if message.role == "user"), None)


def shared_messages(first: list[Message], second: list[Message]) -> int:
    pairs = zip(first, second, strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: said(pair[0]) == said(pair[1]), pairs))


def find_examples(row: Row, stage: str | None) -> tuple[str, PreferenceLayout] | None:
    """The column that shows the row to be a preference, and its layout."""
    columns, wanted, layouts = row.columns, examples_of(stage), usual_layouts(row)
    for column in filter(columns.__contains__, TOKEN_COLUMNS):
        return column, TokenExamplesLayout(TOKEN_COLUMNS[column])

    if stage == "pt" and "text" in columns:
        return None
    chats = {name: layout for name, layout in layouts.items() if not isinstance(layout, TokenLayout)}
    found = next((layout for name, layout in chats.items() if name in columns and name != "text"), None)
    if has_preference(row) or (wanted == PAIRS and not columns.keys().isdisjoint(("chosen", "rejected"))):
        return "chosen", PairLayout(found or chats["completion"])

    tags = tuple(filter(columns.__contains__, TAG_COLUMNS))
    if not found or not tags:
        return None
    # Fine-tuning takes a tag as a mark on the row, except in the form that TRL has for KTO alone.
    is_trl = found is chats["completion"] and str(columns.get("label")).lower() in ("true", "false")
    return (tags[0], FeedbackLayout(found, tags)) if wanted or is_trl else None


def detect_for_stage(row: Row, stage: str | None) -> Layout | PreferenceLayout:
    wanted = examples_of(stage)
    if found := find_examples(row, stage):
        column, layout = found
        if layout.examples != wanted:
            raise wrong_stage(row.place, layout.examples, stage, f"'{column}'")
        return layout
    if not wanted:
        return detect_layout(row, stage)

    needed = "'chosen' and 'rejected'" if wanted == PAIRS else "a prompt, an answer and 'label' or 'kto_tag'"
    tokens = "'chosen_input_ids'" if wanted == PAIRS else "'kl_input_ids' and 'kto_tags'"
    raise InputError(
        f"{row.place}: the row has {list(row.columns)!s:.200}, but --stage {stage} needs {needed}, or "
        f"{tokens} with tokens; name the columns so, or give --stage sft for answers and pt for text"
    )
