"""Finds the files to read and their layouts: from a path, or from LLaMA-Factory's dataset_info.json."""

import difflib
import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from zerocc_tools.chat.conversation import MessageForm
from zerocc_tools.errors import InputError, warn
from zerocc_tools.files import Json, Row, find_files, read_object, read_rows
from zerocc_tools.hub_data import HubData, fetch_info, open_hub_data
from zerocc_tools.layouts import (
    MEDIA_COLUMNS,
    SYSTEM_COLUMNS,
    TOOL_COLUMNS,
    AlpacaLayout,
    ChatLayout,
    Layout,
    TokenLayout,
)
from zerocc_tools.preference_layouts import (
    FeedbackLayout,
    PairLayout,
    PreferenceLayout,
    TokenExamplesLayout,
    detect_for_stage,
)
from zerocc_tools.stages import FEEDBACK, PAIRS, examples_of, wrong_stage

REMOTE_KEYS = ("ms_hub_url", "om_hub_url", "script_url", "cloud_file_name")
PREFERENCE_COLUMNS = ("chosen", "rejected", "kto_tag")
ALPACA_COLUMNS = ("prompt", "query", "response", "system", "history", "tools")
CHAT_COLUMNS = ("messages", "system", "tools")
SHAREGPT_TAGS = {"role_tag": "from", "content_tag": "value", "user_tag": "human", "assistant_tag": "gpt",
                 "system_tag": "system", "observation_tag": "observation",
                 "function_tag": "function_call"}  # fmt: skip
OPENAI_TAGS = SHAREGPT_TAGS | {"role_tag": "role", "content_tag": "content", "user_tag": "user",
                               "assistant_tag": "assistant", "observation_tag": "tool"}  # fmt: skip
ROLE_OF_TAG = {"system_tag": "system", "user_tag": "user", "assistant_tag": "assistant",
               "function_tag": "call", "observation_tag": "tool"}  # fmt: skip
MAX_SAMPLES = 10**9


@dataclass(frozen=True)
class Source:
    name: str
    files: list[Path]
    layout: Layout | PreferenceLayout
    random_samples: int | None = None
    named_columns: tuple[str, ...] = ()
    hub_data: HubData | None = None

    @property
    def is_text(self) -> bool:
        return isinstance(self.layout, AlpacaLayout) and self.layout.response is None

    @property
    def is_chat(self) -> bool:
        return not self.is_text and not isinstance(self.layout, TokenLayout | TokenExamplesLayout)

    def all_rows(self) -> Iterator[Row]:
        if self.hub_data:
            return iter(self.hub_data)
        return itertools.chain.from_iterable(map(read_rows, self.files))

    def rows(self, most: int | None) -> Iterator[tuple[int, Row]]:
        """Each with its number in the files."""
        if self.random_samples is None:
            return enumerate(itertools.islice(self.all_rows(), most))
        return self.sample(min(self.random_samples, most or MAX_SAMPLES))

    def sample(self, count: int) -> Iterator[tuple[int, Row]]:
        """Repeats every row as often as fits in `count`, and draws the rest: the same ones in every run."""
        unseen = sum(1 for _ in self.all_rows())
        repeats, undrawn = divmod(count, max(unseen, 1))
        generator = random.Random(0)
        for row in enumerate(self.all_rows()):
            drawn = generator.random() * unseen < undrawn
            unseen, undrawn = unseen - 1, undrawn - drawn
            yield from itertools.repeat(row, repeats + drawn)

    def for_stage(self, stage: str | None) -> "Source":
        if stage == "sft" and self.is_text:
            raise InputError(f"{self.name}: is text with no answers, but '--stage' is sft; give --stage pt")
        if stage == "pt" and self.is_chat and isinstance(self.layout, AlpacaLayout):
            warn(f"{self.name}: '--stage' is pt, which learns only the prompts; for the answers, give sft")
            return replace(self, layout=replace(self.layout, response=None))
        if stage == "pt" and self.is_chat:
            raise InputError(f"{self.name}: has conversations, but '--stage' is pt; give --stage sft")
        return self


def open_path(path: Path, stage: str | None) -> Source:
    source = Source(str(path), find_files(path), TokenLayout())
    for row in source.all_rows():
        return replace(source, layout=detect_for_stage(row, stage)).for_stage(stage)
    raise InputError(f"{path}: holds no rows; add some, or name another file")


class Entry:
    """One data set of dataset_info.json."""

    def __init__(self, info: Path, name: str, keys: object) -> None:
        self.info, self.name = info, name
        if not isinstance(keys, dict):
            raise InputError(f"{info}: '{name}' is not an object; give it one with a 'file_name'")
        self.keys: Json = keys

    def refuse(self, key: str, cause: str) -> InputError:
        return InputError(f"{self.info}: '{key}' of '{self.name}' {cause}")

    def text(self, key: str) -> str | None:
        value = self.keys.get(key)
        if not isinstance(value, str | None):
            raise self.refuse(key, f"is {value!r}; make it a string")
        return value

    def names(self, key: str, known: tuple[str, ...]) -> dict[str, str]:
        table = self.keys.get(key) or {}
        if not isinstance(table, dict) or not all(isinstance(name, str | None) for name in table.values()):
            raise self.refuse(key, "must be an object that holds strings; correct it")
        given = {meaning: name for meaning, name in table.items() if name}
        for meaning in given:
            if meaning in MEDIA_COLUMNS:
                raise self.refuse(meaning, "is not supported; only text is")
            if meaning not in known:
                raise self.refuse(meaning, f"is not one of its '{key}'; use {', '.join(known)}")
        return given

    def examples(self, columns: dict[str, str], stage: str | None) -> str | None:
        """The kind that the entry declares, which must be the stage's."""
        ranking = self.keys.get("ranking")
        if ranking not in (None, True, False):
            raise self.refuse("ranking", f"is {ranking!r}; give true or false")
        if ranking and "kto_tag" in columns:
            raise self.refuse("kto_tag", "cannot go with 'ranking'; keep one of them")
        for side in ("chosen", "rejected"):
            if side in columns and not ranking:
                raise self.refuse(side, 'needs "ranking": true; add that, and give --stage dpo or rm')

        declared, wanted = (
            PAIRS if ranking else FEEDBACK if "kto_tag" in columns else None,
            examples_of(stage),
        )
        if declared and declared != wanted:
            key = "ranking" if ranking else "kto_tag"
            raise wrong_stage(str(self.info), declared, stage, f"'{key}' of '{self.name}'")
        if wanted and not declared:
            key, form = ("ranking", "as true") if wanted == PAIRS else ("kto_tag", "to its 'columns'")
            raise self.refuse(key, f"is needed for --stage {stage}; add it {form}, or give --stage sft or pt")
        return declared

    def layout(self, stage: str | None) -> Layout | PreferenceLayout:
        columns = self.names(
            "columns", tuple(dict.fromkeys(ALPACA_COLUMNS + CHAT_COLUMNS + PREFERENCE_COLUMNS))
        )
        examples = self.examples(columns, stage)
        layout = self.conversation_layout(columns, examples is not None)
        if examples == PAIRS:
            return PairLayout(layout, columns.get("chosen", "chosen"), columns.get("rejected", "rejected"))
        return FeedbackLayout(layout, (columns["kto_tag"],)) if examples else layout

    def conversation_layout(self, columns: dict[str, str], has_answers: bool) -> AlpacaLayout | ChatLayout:
        formatting = self.keys.get("formatting", "alpaca")
        if formatting not in ("alpaca", "sharegpt", "openai"):
            raise self.refuse("formatting", f"is {formatting!r}; use alpaca, sharegpt or openai")
        system, tools = self.columns("system", SYSTEM_COLUMNS), self.columns("tools", TOOL_COLUMNS)
        if formatting == "alpaca":
            if "messages" in columns:
                raise self.refuse("messages", 'needs "formatting": "sharegpt"; add that')
            prompt = columns.get("prompt", "instruction")
            response = columns.get("response", None if "prompt" in columns and not has_answers else "output")
            query = self.columns("query", ("input",) if response and prompt == "instruction" else ())
            history = self.columns("history", ("history",))
            return AlpacaLayout(
                prompt,
                next(iter(query), None),
                response,
                next(iter(history), None),
                system=system,
                tools=tools,
            )

        tags = OPENAI_TAGS if formatting == "openai" else SHAREGPT_TAGS
        tags = tags | self.names("tags", tuple(tags))
        roles = {tags[tag]: role for tag, role in ROLE_OF_TAG.items()}
        return ChatLayout(
            columns.get("messages", "messages" if formatting == "openai" else "conversations"),
            system=system,
            tools=tools,
            form=MessageForm((tags["role_tag"],), (tags["content_tag"],), roles),
        )

    def columns(self, meaning: str, usual: tuple[str, ...]) -> tuple[str, ...]:
        """A column with the usual name counts, unless it is listed as another or this entry is null."""
        listed = self.keys.get("columns") or {}
        if meaning in listed:
            return (listed[meaning],) if listed[meaning] else ()
        return tuple(name for name in usual if name not in listed.values())

    def source(self, stage: str | None) -> Source:
        hub_name = self.text("hf_hub_url")
        for key in REMOTE_KEYS:
            if key in self.keys and not hub_name:
                raise self.refuse(key, "is not supported; download the files, and name them in 'file_name'")
        file, samples = self.keys.get("file_name"), self.keys.get("num_samples")
        if not isinstance(file, str) and not hub_name:
            raise self.refuse("file_name", "is missing; name a file or a folder")
        if samples is not None and not (type(samples) is int and 0 < samples <= MAX_SAMPLES):
            raise self.refuse("num_samples", f"is {samples!r}; give a whole number from 1 to {MAX_SAMPLES}")
        layout = self.layout(stage)
        named = tuple(filter(None, (self.keys.get("columns") or {}).values()))
        if not hub_name:
            return Source(self.name, find_files(self.info.parent / str(file)), layout, samples, named)

        split = self.text("split") or "train"
        data = open_hub_data(hub_name, self.text("subset"), self.text("folder"), split)
        return Source(self.name, data.files, layout, samples, named, data)


def read_entries(folder: Path, names: list[str]) -> tuple[Path, Json]:
    """As in LLaMA-Factory, the folder may be ONLINE, for names on the hub, or REMOTE: and such a name."""
    if str(folder) == "ONLINE":
        return folder, {name: {"hf_hub_url": name} for name in names}

    kind, _, repository = str(folder).partition(":")
    info = fetch_info(repository) if kind == "REMOTE" else folder / "dataset_info.json"
    if not info.is_file():
        raise InputError(f"{info}: no such file; set '--dataset_dir' to its folder, or give a file as --data")
    return info, read_object(info)


def open_datasets(names: str, folder: Path, stage: str | None) -> list[Source]:
    listed = list(filter(None, map(str.strip, names.split(","))))
    info, entries = read_entries(folder, listed)
    sources = []
    for name in listed:
        if name not in entries:
            nearest = "".join(f", or write '{n}'" for n in difflib.get_close_matches(name, entries, 1))
            raise InputError(f"{info}: has no data set '{name}'; add it{nearest}")
        sources.append(Entry(info, name, entries[name]).source(stage).for_stage(stage))
    if not sources:
        raise InputError(f"'--dataset' is '{names}'; give the names of data sets in {info}")
    for source in sources:
        if source.is_text != sources[0].is_text:
            raise InputError(f"only one of '{sources[0].name}' and '{source.name}' is text; leave one out")
    return sources
