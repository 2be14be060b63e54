"""Says which columns of a row hold what, and turns rows into documents and conversations."""

import re
from dataclasses import dataclass, field

from zerocc_tools.chat.conversation import (
    Conversation,
    Message,
    MessageForm,
    UnusableRowError,
    add_thought,
    make_conversation,
)
from zerocc_tools.chat.thoughts import THOUGHT_KEYS
from zerocc_tools.chat.tool_calls import read_tools
from zerocc_tools.columns import as_objects, as_string, as_switch, from_json, string
from zerocc_tools.errors import InputError
from zerocc_tools.files import Json, Row

MEDIA_COLUMNS = ("images", "videos", "audios", "image", "video", "audio")
SYSTEM_COLUMNS = ("system", "system_prompt")
TOOL_COLUMNS = ("tools", "functions")
ANSWER_COLUMNS = ("completion", "output", "response")
MESSAGES_IN_A_CELL = re.compile(r"""\[\s*\{\s*["'](role|content|from|value)["']\s*:""")
# What a template gets from the conversation itself, or from zerocc.
RESERVED_VARIABLES = ("messages", "add_generation_prompt", "continue_final_message", "chat_template")


@dataclass(frozen=True)
class TokenLayout:
    pass


@dataclass(frozen=True, kw_only=True)
class ConversationLayout:
    """The columns that may stand beside the messages, in any layout."""

    system: tuple[str, ...] = SYSTEM_COLUMNS
    tools: tuple[str, ...] = TOOL_COLUMNS
    form: MessageForm = field(default_factory=MessageForm)

    def read_messages(self, row: Row) -> list[Message]:
        raise NotImplementedError

    def conversation(self, row: Row) -> Conversation:
        refuse_media(row)
        if has_preference(row):
            raise InputError(
                f"{row.place}: the row has 'chosen', which only pairs have; give --stage dpo or rm for "
                "those, or make it the last answer and remove the column"
            )
        return self.complete(row, self.read_messages(row))

    def complete(self, row: Row, messages: list[Message]) -> Conversation:
        """Adds what the row has beside its messages."""
        for column in self.system:
            if system := string(row, column):
                messages = with_system(messages, system, row.place, column)

        conversation = make_conversation(row.place, messages, self.read_variables(row, messages))
        for column in thought_columns(row):
            add_thought(conversation.messages[-1].fields, string(row, column), row.place)
        return conversation

    def read_variables(self, row: Row, messages: list[Message]) -> Json:
        variables: Json = {}
        if (
            thinking := as_switch(row.columns.get("enable_thinking"), row.place, "enable_thinking")
        ) is not None:
            variables["enable_thinking"] = thinking
        if documents := row.columns.get("documents"):
            variables["documents"] = documents

        given = row.columns.get("chat_template_kwargs") or []
        for settings in as_objects(given, row.place, "chat_template_kwargs"):
            variables |= settings
        for name in filter(variables.__contains__, RESERVED_VARIABLES):
            raise InputError(f"{row.place}: 'chat_template_kwargs' may not set '{name}'; remove it")

        # The tools may also stand among those settings, or on the system message.
        for holder in (*(message.fields for message in messages[:1]), variables, row.columns):
            for column in filter(holder.get, self.tools):
                variables["tools"] = read_tools(holder[column], row.place, column) or None
        return variables


@dataclass(frozen=True)
class AlpacaLayout(ConversationLayout):
    """With no `response`, the rows are text. In TRL's rows, the prompt and the response may be messages."""

    prompt: str = "instruction"
    query: str | None = None
    response: str | None = None
    history: str | None = None

    def text(self, row: Row) -> str:
        return "\n".join(filter(None, [string(row, self.prompt, required=True), string(row, self.query)]))

    @property
    def prompt_column(self) -> str:
        return self.prompt

    def read_prompt(self, row: Row) -> list[Message]:
        prompt = row.columns.get(self.prompt)
        if self.holds_messages(prompt):
            asking = [Message(m.fields) for m in self.form.read_all(prompt, row.place, self.prompt)]
        else:
            asking = [Message.of("user", self.text(row))]
        return self.read_history(row) + asking

    def read_messages(self, row: Row) -> list[Message]:
        asking, response = self.read_prompt(row), row.columns.get(self.response or "")
        if response is None:
            raise UnusableRowError(f"the row has no '{self.response}'")
        if self.holds_messages(response):
            answering = self.form.read_all(response, row.place, self.response or "")
        else:
            answering = [Message.of("assistant", string(row, self.response))]
        if asking and asking[-1].role == "assistant":
            raise InputError(
                f"{row.place}: '{self.prompt}' ends with the start of an answer; move that into "
                f"'{self.response}'"
            )
        return asking + answering

    def holds_messages(self, value: object) -> bool:
        if isinstance(value, str):
            return self.response == "completion" and bool(MESSAGES_IN_A_CELL.match(value))
        return isinstance(value, list)

    def read_history(self, row: Row) -> list[Message]:
        history = from_json(row.columns.get(self.history or "") or [], row.place, self.history)
        if not isinstance(history, list) or not all(isinstance(p, list) and len(p) == 2 for p in history):
            raise InputError(f"{row.place}: '{self.history}' must be a list of [prompt, answer]; correct it")
        return [
            Message.of(role, as_string(content, row.place, self.history))
            for pair in history
            for role, content in zip(("user", "assistant"), pair, strict=True)
        ]


@dataclass(frozen=True)
class ChatLayout(ConversationLayout):
    messages: str = "conversations"

    @property
    def prompt_column(self) -> str:
        return self.messages

    def read_prompt(self, row: Row) -> list[Message]:
        if row.columns.get(self.messages) is None:
            raise InputError(f"{row.place}: the row has no list '{self.messages}'; give every row one")
        return self.form.read_all(row.columns[self.messages], row.place, self.messages)

    def read_messages(self, row: Row) -> list[Message]:
        messages = self.read_prompt(row)

        # The answer to a closing prompt may have a column of its own.
        column = next(filter(row.columns.get, ANSWER_COLUMNS), None)
        if column is None or not messages or messages[-1].role == "assistant":
            return messages
        if isinstance(row.columns[column], list | dict):
            return messages + self.form.read_all(row.columns[column], row.place, column)
        return [*messages, Message.of("assistant", string(row, column))]


Layout = TokenLayout | AlpacaLayout | ChatLayout


def with_system(messages: list[Message], system: str, place: str, column: str) -> list[Message]:
    if not messages or messages[0].role != "system":
        return [Message.of("system", system), *messages]
    if messages[0].fields["content"].strip() not in ("", system.strip()):
        raise InputError(f"{place}: '{column}' differs from the row's system message; keep only one of them")
    return [Message.of("system", messages[0].fields["content"] or system), *messages[1:]]


def thought_columns(row: Row) -> list[str]:
    """In some data sets, such a column only says whether the answer has a thought."""
    switches = ("none", "", "on", "off", "true", "false")
    return [column for column in THOUGHT_KEYS if str(row.columns.get(column)).lower() not in switches]


def refuse_media(row: Row) -> None:
    for column in filter(row.columns.get, MEDIA_COLUMNS):
        raise InputError(f"{row.place}: the row has '{column}', but only text is supported; remove them")


def has_preference(row: Row) -> bool:
    """Some sets of preferences repeat the better conversation, for fine-tuning."""
    chosen = row.columns.get("chosen")
    return bool(chosen) and chosen != row.columns.get("messages")


def usual_layouts(row: Row) -> dict[str, Layout]:
    """Each under the column that shows it."""
    query = "context" if "context" in row.columns and "input" not in row.columns else "input"
    return {
        "input_ids": TokenLayout(),
        "messages": ChatLayout("messages"),
        "conversations": ChatLayout("conversations"),
        "instruction": AlpacaLayout("instruction", query, "output", "history"),
        "completion": AlpacaLayout("prompt", query, "completion", "history"),
        "text": AlpacaLayout("text"),
    }


def detect_layout(row: Row, stage: str | None) -> Layout:
    layouts = usual_layouts(row)
    # Some sets of examples also have each one written out as text.
    for column in ["input_ids", "text", *layouts] if stage == "pt" else layouts:
        if column in row.columns:
            return layouts[column]
    raise InputError(
        f"{row.place}: the row has {list(row.columns)!s:.200}, but none of {list(layouts)}; rename a column, "
        "or describe the file in dataset_info.json"
    )
