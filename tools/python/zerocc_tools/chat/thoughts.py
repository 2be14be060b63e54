"""The reasoning that comes before an answer, which data sets keep in the text or in a key of its own."""

from zerocc_tools.files import Json

OPEN, CLOSE = "<think>", "</think>"
# Templates differ in the key that they read, so a thought is given under each.
THOUGHT_KEYS = ("reasoning_content", "reasoning", "thinking")


def split_inline(text: str) -> tuple[str, str]:
    """The thought and the rest. The opening tag may be missing, since some prompts end with it."""
    thought, closed, rest = text.partition(CLOSE)
    if thought.endswith((" ", "`", '"', "'")) and not thought.lstrip().startswith(OPEN):
        return "", text  # it only speaks of the tag
    return (thought.strip().removeprefix(OPEN).strip(), rest.lstrip()) if closed else ("", text)


def split_thought(message: Json) -> tuple[str, str]:
    if thought := message.get(THOUGHT_KEYS[0]):
        return thought.strip(), message["content"] or ""
    return split_inline(message["content"] or "")


def without_leading_thought(text: str) -> str:
    return split_inline(text)[1] if text.lstrip().startswith((OPEN, CLOSE)) else text


def with_thought_in_keys(message: Json) -> Json:
    thought, rest = split_inline(message["content"])
    return message | dict.fromkeys(THOUGHT_KEYS, thought) | {"content": rest}


def without_thought(message: Json) -> Json:
    kept = {key: value for key, value in message.items() if key not in THOUGHT_KEYS}
    return kept | {"content": split_inline(message["content"])[1]}
