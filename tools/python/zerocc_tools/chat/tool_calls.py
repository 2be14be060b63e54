"""Tools and the calls to them, and the forms of a call that templates demand."""

import hashlib
import json
from collections import deque
from collections.abc import Iterator

from zerocc_tools.columns import as_objects, from_json
from zerocc_tools.errors import InputError
from zerocc_tools.files import Json

# Mistral's templates take no other.
ID_LENGTH = 9
# As OpenAI, Llama 3, Gemini and Anthropic call them.
ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
CALL_KEYS = ("name", "type", "id", "call_id", "index")


def as_function(item: Json) -> Json:
    return item if isinstance(item.get("function"), dict) else {"type": "function", "function": item}


def read_tools(value: object, place: str, column: str | None) -> list[Json]:
    return [as_function(tool) for tool in as_objects(value, place, column)]


def read_calls(value: object, place: str) -> list[Json]:
    """Templates take a call's arguments as an object, where OpenAI's form has them in a string."""
    calls = []
    for call in map(as_function, as_objects(value, place, "tool_calls")):
        function = call["function"]
        if not isinstance(function.get("name"), str):
            raise InputError(f"{place}: a call has no 'name'; give it that of the tool")

        key = next(filter(function.get, ARGUMENT_KEYS), None)
        for unknown in (
            [] if key else filter(function.get, sorted(function.keys() - {*ARGUMENT_KEYS, *CALL_KEYS}))
        ):
            raise InputError(f"{place}: a call has '{unknown}' and no 'arguments'; put them under that key")

        arguments = function[key] if key else {}
        arguments = from_json(arguments, place, "arguments")
        if not isinstance(arguments, dict):
            raise InputError(f"{place}: a call's 'arguments' are not an object; give each its name")
        others = {name: value for name, value in function.items() if name not in ARGUMENT_KEYS}
        calls.append(call | {"function": others | {"arguments": arguments}})
    return calls


def with_ids(messages: list[Json]) -> list[Json]:
    """Gives each call an id, and each result the id and the name of its call: by its old id, or in order."""
    result, unanswered = [], deque[tuple[object, Json]]()
    for index, message in enumerate(messages):
        if "tool_calls" in message:
            calls = [
                call | {"id": hashlib.sha256(ascii([index, number, call]).encode()).hexdigest()[:ID_LENGTH]}
                for number, call in enumerate(message["tool_calls"])
            ]
            unanswered = deque(zip((call.get("id") for call in message["tool_calls"]), calls, strict=True))
            message = message | {"tool_calls": calls}
        elif message["role"] == "tool" and unanswered:
            pair = next((p for p in unanswered if p[0] == message.get("tool_call_id")), unanswered[0])
            unanswered.remove(pair)
            message = message | {"tool_call_id": pair[1]["id"], "name": pair[1]["function"]["name"]}
        result.append(message)
    return result


def as_openai_sends(message: Json) -> Json:
    """With arguments in a string, and null for no content."""
    if "tool_calls" not in message:
        return message

    calls = []
    for call in message["tool_calls"]:
        arguments = json.dumps(call["function"]["arguments"], ensure_ascii=False, default=str)
        calls.append(call | {"function": call["function"] | {"arguments": arguments}})
    return message | {"tool_calls": calls, "content": message["content"] or None}


def forms_to_try(messages: list[Json]) -> Iterator[list[Json]]:
    """The messages as they are, and then as templates that reject them may want them."""
    yield messages
    if any("tool_calls" in message for message in messages):
        identified = with_ids(messages)
        yield identified
        yield list(map(as_openai_sends, identified))
