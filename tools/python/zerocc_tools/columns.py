"""Reads a value of a row as the type that its column must have. A CSV file holds each as a string."""

import json
from typing import Any

from zerocc_tools.errors import InputError
from zerocc_tools.files import Json, Row, check_unicode

SWITCH_WORDS = {"true": True, "false": False, "1": True, "0": False, "1.0": True, "0.0": False}


def string(row: Row, column: str | None, required: bool = False) -> str:
    if required and column not in row.columns:
        raise InputError(f"{row.place}: the row has no string '{column}'; give every row one")
    return as_string(row.columns.get(column or ""), row.place, column)


def as_string(value: object, place: str, column: str | None) -> str:
    if isinstance(value, str):
        return check_unicode(value, place)
    if value is not None:
        raise InputError(f"{place}: '{column}' holds {value!r:.40}, which is not a string; put it in quotes")
    return ""


def as_switch(value: object, place: str, column: str) -> bool | None:
    if value is None or value == "":
        return None
    switch = SWITCH_WORDS.get(str(value).strip().lower())
    if switch is None:
        raise InputError(
            f"{place}: '{column}' is {value!r:.40}, but an answer is learnt in full or not at all; give true "
            "or false, or rename the key if it means something else"
        )
    return switch


def as_tag(value: object, place: str, column: str) -> bool:
    """Whether an answer is desirable."""
    tag = SWITCH_WORDS.get(str(value).strip().lower())
    if tag is None:
        found = f"the row has no '{column}'" if value in (None, "") else f"'{column}' is {value!r:.40}"
        raise InputError(
            f"{place}: {found}; give true or 1 for a desirable answer, and false or 0 for another"
        )
    return tag


def as_objects(value: object, place: str, column: str | None) -> list[Json]:
    """A list of objects, which may be written as JSON within a string. A null key counts as absent."""
    value = from_json(value, place, column)
    items = value if isinstance(value, list) else [value]
    items = [
        from_json(item, place, column) if isinstance(item, str) and item[:1] == "{" else item
        for item in items
    ]
    if not all(isinstance(item, dict) for item in items):
        raise InputError(
            f"{place}: '{column}' is not a list of objects; correct the row or the column's name"
        )
    return [{key: member for key, member in item.items() if member is not None} for item in items]


def from_json(value: object, place: str, column: str | None) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise InputError(f"{place}: '{column}' holds a string that is not valid JSON; correct it") from None
