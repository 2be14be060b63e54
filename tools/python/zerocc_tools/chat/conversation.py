"""A conversation in the form that chat templates take, and the forms in which data sets write messages."""

import json
from dataclasses import dataclass, field
from typing import NamedTuple

from zerocc_tools.chat.thoughts import THOUGHT_KEYS, split_inline
from zerocc_tools.chat.tool_calls import read_calls
from zerocc_tools.columns import as_objects, as_string, as_switch
from zerocc_tools.errors import InputError
from zerocc_tools.files import Json
from zerocc_tools.marks import MARK_KEYS, TRAIN_KEYS, is_marked_to_learn

MAX_MESSAGES = 2000
ROLES = {"system": "system", "developer": "system", "user": "user", "human": "user", "assistant": "assistant",
         "gpt": "assistant", "function_call": "call", "tool": "tool", "observation": "tool",
         "function": "tool", "ipython": "tool"}  # fmt: skip

TEXT_PARTS = ("text", "input_text", "output_text")
THOUGHT_PARTS = ("thinking", "reasoning")
PART_KEYS = ("text", "value", "content", *THOUGHT_PARTS)


class UnusableRowError(Exception):
    """A row that is left out with a warning, as LLaMA-Factory leaves it out."""


class Message(NamedTuple):
    """What the template is given, and whether it is an answer to learn."""

    fields: Json
    learnt: bool = False

    @classmethod
    def of(cls, role: str, content: str) -> "Message":
        return cls({"role": role, "content": content}, role == "assistant")

    @property
    def role(self) -> str:
        return str(self.fields["role"])


class Conversation(NamedTuple):
    """`variables` are for the template: `tools`, `documents` and the row's `chat_template_kwargs`."""

    place: str
    messages: list[Message]
    variables: Json

    @property
    def alternates(self) -> bool:
        """Whether each answer follows a prompt, as many templates demand."""
        roles = [message.role for message in self.messages]
        pairs = zip(["system", *roles], roles, strict=False)
        return all(before in ("user", "tool") for before, role in pairs if role == "assistant")


def add_thought(message: Json, thought: str, place: str) -> None:
    """Some data sets have it in the text as well."""
    inline, rest = split_inline(message["content"])
    for other in filter(None, [inline, *(message.get(key) for key in THOUGHT_KEYS)]):
        if other.strip() not in thought:
            raise InputError(
                f"{place}: an answer has two different thoughts; keep one, as '{THOUGHT_KEYS[0]}'"
            )
    message.update(dict.fromkeys(THOUGHT_KEYS, thought), content=rest)


def are_typed_parts(content: object) -> bool:
    """A tool's result may be any other list too."""
    kinds = (*TEXT_PARTS, "image", "image_url", "audio", "video")
    parts = content if isinstance(content, list) else []
    return bool(parts) and all(isinstance(part, dict) and part.get("type") in kinds for part in parts)


def read_parts(parts: list[object], place: str) -> tuple[str, str]:
    """The thought and the text of a message whose content is a list."""
    thought, text = "", ""
    for given in parts:
        (part,) = as_objects([{"text": given} if isinstance(given, str) else given], place, "content")
        kind, key = part.get("type", "text"), next((key for key in PART_KEYS if key in part), None)
        if kind not in TEXT_PARTS + THOUGHT_PARTS:
            raise InputError(f"{place}: a message holds '{kind}', but only text is supported; remove it")
        if key is None:
            raise InputError(f"{place}: a part of a message has no 'text'; give it one, or remove the part")
        if not is_marked_to_learn(part, place):
            mark = min(MARK_KEYS.intersection(part))
            raise InputError(f"{place}: '{mark}' is on a part of a message; mark only whole answers")

        if kind in THOUGHT_PARTS:
            thought += as_string(part[key], place, key)
        else:
            text += as_string(part[key], place, key)
    return thought, text


@dataclass(frozen=True)
class MessageForm:
    """OpenAI's and ShareGPT's forms, which differ only in their names."""

    role_keys: tuple[str, ...] = ("role", "from")
    content_keys: tuple[str, ...] = ("content", "value")
    roles: dict[str, str] = field(default_factory=lambda: ROLES)

    def read_all(self, value: object, place: str, column: str) -> list[Message]:
        return [self.read(item, place) for item in as_objects(value, place, column)]

    def read(self, item: Json, place: str) -> Message:
        tag = next((item.pop(key) for key in self.role_keys if key in item), None)
        role = self.roles.get(str(tag)) or self.roles.get(str(tag).strip().lower())
        if role is None:
            raise UnusableRowError(f"a message's role is {tag!r:.40}, not one of {', '.join(self.roles)}")

        content = next((item.pop(key) for key in self.content_keys if key in item), None)
        calls = item.pop("tool_calls", None) or item.pop("function_call", None)
        if content is None and not calls:
            raise UnusableRowError(f"a message has no '{self.content_keys[0]}'")

        thought = next((as_string(item[key], place, key) for key in THOUGHT_KEYS if item.get(key)), "")
        if role == "call":
            role, (content, calls) = "assistant", split_call(content or calls)
        elif role == "tool" and not isinstance(content, str | None) and not are_typed_parts(content):
            content = json.dumps(content, ensure_ascii=False, default=str)
        elif isinstance(content, list):
            in_parts, content = read_parts(content, place)
            thought += in_parts

        item |= {"role": role, "content": as_string(content, place, self.content_keys[0])}
        if calls:
            item["tool_calls"] = read_calls(calls, place)
        if thought:
            add_thought(item, thought, place)

        if role != "assistant":
            refuse_answers_keys(item, place)
        return Message(item, role == "assistant" and is_marked_to_learn(item, place))


def split_call(value: object) -> tuple[str, object]:
    """ShareGPT writes a call as JSON in a string, after the thought that led to it."""
    if not isinstance(value, str) or value.lstrip().startswith(("{", "[")):
        return "", value
    _, call = split_inline(value)
    bare = call.strip().removeprefix("<tool_call>").removesuffix("</tool_call>")
    return value.removesuffix(call).rstrip(), bare


def refuse_answers_keys(item: Json, place: str) -> None:
    for key in TRAIN_KEYS:
        if key in item and as_switch(item[key], place, key):
            raise InputError(
                f"{place}: '{key}' asks to learn a {item['role']} message; remove it, and give "
                "--train_on_prompt to learn all prompts"
            )
    for key in ("tool_calls", THOUGHT_KEYS[0]):
        if item.get(key):
            raise InputError(f"{place}: a {item['role']} message has '{key}'; move it to an answer")


def join_calls(messages: list[Message]) -> list[Message]:
    """Calls that follow an answer belong to its turn: the model would stop before it made them."""
    joined: list[Message] = []
    for message in messages:
        earlier = joined[-1] if joined else message
        is_alike = joined and earlier.role == "assistant" and earlier.learnt == message.learnt
        if not is_alike or "tool_calls" not in message.fields:
            joined.append(message)
            continue

        both = (earlier.fields, message.fields)
        fields = message.fields | {"tool_calls": [call for m in both for call in m.get("tool_calls", [])]}
        for key in ("content", *THOUGHT_KEYS):
            if texts := [m[key] for m in both if m.get(key)]:
                fields[key] = "\n\n".join(texts)
        joined[-1] = Message(fields, message.learnt)
    return joined


def make_conversation(place: str, messages: list[Message], variables: Json) -> Conversation:
    if len(messages) > MAX_MESSAGES:
        raise InputError(f"{place}: has more than the limit of {MAX_MESSAGES} messages; split it")

    # What follows the last answer is a prompt for nothing.
    messages = join_calls(messages)
    while messages and messages[-1].role != "assistant":
        messages.pop()
    if len(messages) < 2:
        raise UnusableRowError("the conversation has no answer to a prompt")

    # Nothing asks for a greeting that opens the conversation.
    messages[0] = Message(messages[0].fields)
    return Conversation(place, messages, variables)
