"""Finds the token with which a template ends an answer, which is where generation must stop."""

import os
import re
from collections.abc import Callable
from typing import NamedTuple

from zerocc_tools.chat import thoughts
from zerocc_tools.chat.templates import RejectedError
from zerocc_tools.files import Json
from zerocc_tools.model import ModelFolder

# A noncharacter, which Unicode sets aside for a program's own use.
MARK = "\ufdd0"
# What a special token looks like, such as <|im_end|>, <end_of_turn> or </s>.
MARKER = re.compile(r"<[|\uff5c][^<>\s]+>|<\w*(?:end_of|eos|eot)\w*>|</s>")

PROMPT = {"role": "user", "content": "?"}
ANSWER = {"role": "assistant", "content": MARK}
CALL = {"type": "function", "id": "0" * 9, "function": {"name": "f", "arguments": {}}}
RESULT = {"role": "tool", "content": MARK, "tool_call_id": CALL["id"], "name": "f"}

Render = Callable[[list[Json], bool], str]


class Ending(NamedTuple):
    """What the template writes after an answer's text, and how much of that the model is to write."""

    written: str
    learnt: str
    stop: str
    # For a template that ends no turn: the token that follows a call.
    stop_after_call: str | None = None

    def close(self, text: str, has_calls: bool, model: ModelFolder) -> tuple[str, str]:
        """An answer as the template wrote it, up to and with the token that ends it; and that token."""
        if self.stop_after_call:
            stop = self.stop_after_call if has_calls else self.stop
            return text.removesuffix(self.written) + self.written.rstrip() + stop, stop

        if text.endswith(self.written):
            text = text.removesuffix(self.written)
            # Some data sets end their answers themselves.
            return (text if text.endswith(self.learnt) else text + self.learnt), self.stop

        if self.stop in text:
            return text[: text.rindex(self.stop)] + self.stop, self.stop

        # A call may have an end token of its own.
        tokens = model.special_tokens_in(text)
        if tokens and text.rstrip().endswith(tokens[-1]):
            return text.rstrip(), tokens[-1]
        return text + self.stop, self.stop


def refuse_learnt_header(render: Render, header: str) -> None:
    asked = render([PROMPT], True)
    if asked == render([PROMPT], False) and header.startswith(asked):
        unasked = thoughts.without_leading_thought(header.removeprefix(asked))
        if unasked.strip():
            raise RejectedError(
                f"it ignores add_generation_prompt, so {unasked!r:.60} would be learnt as part of each answer"
            )


def stop_in(text: str, model: ModelFolder) -> str | None:
    """Of several special tokens, the model's own stop token counts before the first."""
    tokens = model.special_tokens_in(text)
    return next((token for token in tokens if token in model.stop_tokens), tokens[0] if tokens else None)


def opening_stop(following: str, model: ModelFolder) -> str:
    """For GLM, the token that opens the next message is also the one that ends an answer."""
    opens = following.lstrip().startswith
    return next(filter(opens, model.stop_tokens), None) or model.end_text


def after_call(render: Render) -> str:
    calling: list[Json] = [PROMPT, {"role": "assistant", "content": "", "tool_calls": [CALL]}]
    try:
        return render([*calling, RESULT], False).removeprefix(render(calling, False))
    except RejectedError:
        return ""


def find_ending(render: Render, model: ModelFolder) -> Ending:
    """Asks the template to write a small conversation, and sees what follows the answer."""
    header, found, written = render([PROMPT, ANSWER], False).partition(MARK)
    if not found:
        raise RejectedError("it does not write the answer")
    refuse_learnt_header(render, header)

    for marker in MARKER.findall(written)[:1]:
        if marker not in model.special_ids:
            raise RejectedError(f"it ends an answer with {marker}, which is no token of the model")

    # What also follows an earlier answer ends the turn; the rest ends the whole text.
    earlier = render([PROMPT, ANSWER, PROMPT], True).partition(MARK)[2]
    of_turn = os.path.commonprefix([written, earlier])
    if stop := stop_in(of_turn, model) or stop_in(written, model):
        return Ending(written, written[: written.index(stop)] + stop, stop)

    stop = opening_stop(earlier, model)
    return Ending(written, stop, stop, opening_stop(after_call(render), model))
