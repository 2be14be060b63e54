"""Turns the exchanges of a conversation into rows of tokens, and cuts them as LLaMA-Factory does."""

from __future__ import annotations

from array import array
from typing import TYPE_CHECKING, NamedTuple

from zerocc_tools.errors import InputError
from zerocc_tools.model import ModelFolder
from zerocc_tools.options import Options
from zerocc_tools.pieces import encode_all
from zerocc_tools.token_rows import IGNORED_LABEL, Tokens

if TYPE_CHECKING:
    from zerocc_tools.chat.writer import Exchange

IGNORED = array("i", [IGNORED_LABEL])


class TokenTurn(NamedTuple):
    prompt: array[int]
    answer: array[int]
    learns_prompt: bool = False
    learns_answer: bool = False

    @property
    def length(self) -> int:
        return len(self.prompt) + len(self.answer)

    def fitted(self, room: int) -> TokenTurn:
        """As in LLaMA-Factory, a part that takes under half the room stays whole, or else both shrink."""
        if self.length <= room:
            return self
        prompt, answer = len(self.prompt), len(self.answer)
        if 2 * answer >= room:
            answer = min(answer, room - prompt if 2 * prompt < room else room * answer // (prompt + answer))
        return self._replace(prompt=self.prompt[: room - answer], answer=self.answer[:answer])


def fit_turns(turns: list[TokenTurn], room: int, from_last: bool) -> list[TokenTurn]:
    order, kept = -1 if from_last else 1, []
    for turn in turns[::order]:
        if room > 0:
            kept.append(turn.fitted(room))
            room -= kept[-1].length
    return kept[::order]


def join_turns(turns: list[TokenTurn]) -> Tokens:
    tokens = Tokens(array("i"), array("i"))
    for turn in turns:
        for part, learnt in ((turn.prompt, turn.learns_prompt), (turn.answer, turn.learns_answer)):
            tokens.ids.extend(part)
            tokens.labels.extend(part if learnt else IGNORED * len(part))
    return tokens


def split_history(ids: array[int], stop: int, count: int) -> tuple[list[TokenTurn], array[int]]:
    """The stretches that end with the first `count` stop tokens, and the rest."""
    history, start = [], 0
    for _ in range(min(count, ids.count(stop))):
        end = ids.index(stop, start) + 1
        history.append(TokenTurn(ids[start:end], array("i")))
        start = end
    return history, ids[start:]


class RowBuilder:
    """The rows of one conversation. A row goes on for as long as the next prompt starts with its tokens."""

    def __init__(self, place: str, origin: int, model: ModelFolder, options: Options) -> None:
        self.place, self.origin, self.model, self.options = place, origin, model, options
        self.turns: list[TokenTurn] = []
        self.stop = -1
        self.is_cut = self.is_full = False

        # The last turn as later prompts have it, if its tokens then differ.
        self.as_history: TokenTurn | None = None

    def add(self, exchange: Exchange, prompt: array[int], both: array[int]) -> Tokens | None:
        """Takes the tokens of the prompt alone and with its answer. Returns a row if one is finished."""
        finished = None
        if exchange.history is not None:
            finished = self.finish()
            self.turns, rest = split_history(prompt, self.stop, exchange.history)
            prompt, both = rest, both[len(prompt) - len(rest) :]
        elif self.as_history:
            history = [TokenTurn(turn.prompt, turn.answer) for turn in self.turns[:-1]] + [self.as_history]
            finished, self.turns = self.finish(), history

        # Later answers lie past the row's end, unless only the last is kept.
        if exchange.history is not None or self.as_history:
            length = sum(turn.length for turn in self.turns) + len(prompt)
            self.is_full = length >= (self.options.cutoff_len or length + 1) and not self.options.mask_history
            self.is_cut |= self.is_full

        self.append_turn(exchange, prompt, both)
        return finished

    def append_turn(self, exchange: Exchange, prompt: array[int], both: array[int]) -> None:
        self.stop = self.model.special_ids[exchange.turn.stop]
        if both[-1] != self.stop:
            raise InputError(
                f"{self.place}: the tokenizer does not keep {exchange.turn.stop} whole after this answer; "
                "check its entry in tokenizer.json"
            )

        written = TokenTurn(
            both[: len(prompt)], both[len(prompt) :], self.options.train_on_prompt, exchange.learnt
        )
        if (written.prompt == prompt and written.answer) or not exchange.learnt:
            self.turns.append(written)
            self.as_history = None
        else:
            # A token straddles the end of the prompt, which the model cannot take back.
            self.turns.append(
                written._replace(prompt=prompt, answer=self.answer_alone(exchange, prompt, both))
            )
            self.as_history = TokenTurn(written.prompt, written.answer)

    def answer_alone(self, exchange: Exchange, prompt: array[int], both: array[int]) -> array[int]:
        """Many tokenizers put a space before a text, so the answer is tokenised after something else."""
        tokenizer = self.model.tokenizer
        for before in (exchange.turn.stop, "\n", "0"):
            lead, led = encode_all(tokenizer, [before, before + exchange.turn.answer])
            answer = led[len(lead) :]
            if tokenizer.decode(list(prompt + answer), False) == tokenizer.decode(list(both), False):
                return answer
        raise InputError(
            f"{self.place}: the tokenizer cannot start this answer where its prompt ends; give a "
            "'--template' whose prompt ends with a special token"
        )

    def finish(self) -> Tokens | None:
        """The row so far, unless nothing in it is learnt."""
        turns, room = self.turns, self.options.cutoff_len
        if not any(turn.learns_prompt or turn.learns_answer for turn in turns):
            return None

        if room and sum(turn.length for turn in turns) > room:
            self.is_cut = True
            turns = fit_turns(turns, room, self.options.mask_history)

        tokens = join_turns(turns)
        return tokens if tokens.labels.count(IGNORED_LABEL) < len(tokens.labels) else None
