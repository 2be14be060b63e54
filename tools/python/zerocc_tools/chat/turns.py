"""The text of one turn: the prompt that inference would give, and the answer that is to follow it.

A template may leave things out, so each message is sought in what it wrote.
"""

import json
from collections import Counter
from typing import NamedTuple

from zerocc_tools.chat import thoughts
from zerocc_tools.chat.endings import ANSWER, MARK, Ending, Render
from zerocc_tools.chat.templates import RejectedError
from zerocc_tools.files import Json
from zerocc_tools.model import ModelFolder


class Turn(NamedTuple):
    prompt: str
    answer: str
    stop: str
    # The answer with whatever the template ends a conversation with, which need not be `stop`.
    as_last: str


def marked(messages: list[Json], index: int) -> list[Json]:
    """The mark goes within any white space, which many templates trim."""
    content = messages[index]["content"] or ""
    core = content.rstrip()
    message = messages[index] | {"content": core + MARK + content[len(core) :]}
    return [*messages[:index], message, *messages[index + 1 :]]


def holds(text: str, part: str) -> bool:
    """White space aside."""
    return part.strip() in text or "".join(part.split()) in "".join(text.split())


class TurnWriter:
    def __init__(self, render: Render, ending: Ending, model: ModelFolder) -> None:
        self.render, self.ending, self.model = render, ending, model

    def write(self, history: list[Json], message: Json, learnt: bool) -> Turn:
        prompt, whole = self.render(history, True), self.render([*history, message], False)
        written = whole[len(prompt) :] if whole.startswith(prompt) else self.find_answer(history, message)
        if learnt and thoughts.CLOSE in (message["content"] or "") and is_thought_misplaced(written, message):
            return self.write(history, thoughts.with_thought_in_keys(message), learnt)
        if learnt:
            written = self.with_thought(prompt, written, message)
            check_answer(written, message)
        return Turn(prompt, *self.ending.close(written, "tool_calls" in message, self.model), as_last=written)

    def find_answer(self, history: list[Json], message: Json) -> str:
        """For a template that writes the prompt in another way once the answer is there."""
        history = marked(history, len(history) - 1)

        def after_history(messages: list[Json], add_generation_prompt: bool) -> str:
            parts = self.render(history + messages, add_generation_prompt).split(MARK, 1)
            if len(parts) == 1:
                raise RejectedError(f"it leaves out a {history[-1]['role']} message")
            return parts[1]

        asked, written = after_history([], True), after_history([message], False)
        if written.startswith(asked):
            return written[len(asked) :]

        # The prompt goes on where the written turn does not, most often into a thought.
        header, opens, thought_so_far = asked.rpartition(thoughts.OPEN)
        if not opens:
            header = after_history([ANSWER], False).partition(MARK)[0]
        if not written.startswith(header.rstrip()):
            raise RejectedError("its generation prompt is not how it starts this answer")

        answer = written[len(header.rstrip()) :].lstrip()
        if not opens:
            return answer
        answer = thoughts.without_leading_thought(answer)
        if thoughts.CLOSE in thought_so_far:
            return answer

        thought, _ = thoughts.split_thought(message)
        if not answer.startswith(thought) or thoughts.CLOSE not in answer:
            answer = f"{thought}\n{thoughts.CLOSE}\n\n{answer}"
        return answer

    def with_thought(self, prompt: str, answer: str, message: Json) -> str:
        """Templates drop thoughts from the history, and some cannot tell the last answer from history."""
        thought, _ = thoughts.split_thought(message)
        if thought and prompt.rstrip().endswith(thoughts.CLOSE):
            raise RejectedError(
                "the answer has reasoning, and the prompt says that none follows; set '--enable_thinking' to "
                "false to leave it out, or turn thinking on: with that flag if the template reads it, or "
                "else in 'chat_template_kwargs'"
            )
        if not thought or (holds(answer, thought) and not is_only_in_reply(thought, answer, message)):
            return answer

        opening = "" if prompt.rstrip().endswith(thoughts.OPEN) else f"{thoughts.OPEN}\n"
        return f"{opening}{thought}\n{thoughts.CLOSE}\n\n{thoughts.without_leading_thought(answer).lstrip()}"

    def check_prompt(self, prompt: str, history: list[Json], indices: list[int]) -> None:
        """A template may change a message, for example into JSON, so the last word is a marked one's."""
        for index in indices:
            message = history[index]
            if message["role"] == "assistant" or holds(prompt, message["content"]):
                continue
            if MARK not in self.render(marked(history, index), True):
                raise RejectedError(f"it leaves out a {message['role']} message")


def is_thought_misplaced(answer: str, message: Json) -> bool:
    """A template that seeks the thought only in a key writes an empty one, and then that of the text."""
    content = message["content"].strip()
    is_inline = content.startswith(thoughts.OPEN) and not message.get(thoughts.THOUGHT_KEYS[0])
    return is_inline and content in answer and thoughts.CLOSE in answer.partition(content)[0]


def is_only_in_reply(thought: str, answer: str, message: Json) -> bool:
    """A short thought may be a part of the reply too, and be found there."""
    return 0 < answer.count(thought) <= thoughts.split_thought(message)[1].count(thought)


def check_answer(answer: str, message: Json) -> None:
    calls = [call["function"] for call in message.get("tool_calls", [])]
    for name, count in Counter(call["name"] for call in calls).items():
        if answer.count(name) < count:
            raise RejectedError(f"it has no place for tools, or for this call to '{name}'")
    for call in calls:
        arguments = json.loads(call["arguments"]) if isinstance(call["arguments"], str) else call["arguments"]
        for argument in arguments:
            if argument.isidentifier() and argument not in answer:
                raise RejectedError(f"it leaves out the argument '{argument}' of a call")

    if not holds(answer, thoughts.split_thought(message)[1]):
        raise RejectedError("it leaves out the text beside a call" if calls else "it changes an answer")
