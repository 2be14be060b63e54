"""Reads the rows of a data file one at a time, each with its place."""

import csv
import itertools
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from zerocc_tools.errors import InputError

Json = dict[str, Any]

MAX_ROW_CHARACTERS = 64 << 20
MAX_DEPTH = 64
READ_CHARACTERS = 1 << 18
PARQUET_BATCH_ROWS = 128
BYTE_ORDER_MARK = "\ufeff"
BLANK = re.compile(rf"[\s{BYTE_ORDER_MARK}]*")
# Spreadsheets and editors leave tabs and line breaks in strings.
DECODER = json.JSONDecoder(strict=False)


class Row(NamedTuple):
    place: str
    columns: Json


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Bytes that are not Unicode pass as surrogates, so that `check_unicode` can name their row."""
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    try:
        with path.open(encoding=encoding, errors="surrogateescape") as text:
            yield text
    except UnicodeDecodeError:
        raise InputError(f"{path}: holds a broken character; save the file as UTF-8") from None


def check_unicode(text: str, place: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(f"{place}: not valid Unicode; save the file as UTF-8") from None
    return text


def too_long(place: str) -> InputError:
    return InputError(
        f"{place}: the row is longer than the limit of {MAX_ROW_CHARACTERS >> 20} MiB; split it"
    )


def too_deep(place: str) -> InputError:
    return InputError(f"{place}: nested more than {MAX_DEPTH} levels deep; flatten it")


def not_json(place: str, cause: object) -> InputError:
    return InputError(f"{place}: not valid JSON ({cause}); check the commas, quotes and brackets here")


def check_object(value: object, text: str, place: str) -> Json:
    if not isinstance(value, dict):
        raise InputError(f"{place}: not a JSON object; it must start with '{{'")
    if text.count("{") + text.count("[") > MAX_DEPTH:
        level: list[Any] = [value]
        for _ in range(MAX_DEPTH):
            members = (item.values() if isinstance(item, dict) else item for item in level)
            level = [item for item in itertools.chain(*members) if isinstance(item, dict | list)]
        if level:
            raise too_deep(place)
    return value


def parse_object(text: str, path: Path, line: int = 1) -> Json:
    try:
        value = DECODER.decode(text)
    except RecursionError:
        raise too_deep(f"{path}:{line}") from None
    except ValueError as error:
        line += getattr(error, "lineno", 1) - 1
        raise not_json(f"{path}:{line}", getattr(error, "msg", error)) from None
    return check_object(value, text, f"{path}:{line}")


def read_whole(path: Path) -> str:
    with open_text(path) as file:
        text = file.read(MAX_ROW_CHARACTERS + 1)
    if len(text) > MAX_ROW_CHARACTERS:
        raise InputError(
            f"{path}: is larger than the limit of {MAX_ROW_CHARACTERS >> 20} MiB; check the path"
        )
    return text


def read_object(path: Path) -> Json:
    return parse_object(read_whole(path), path)


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    with open_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_ROW_CHARACTERS:
                raise too_long(f"{path}:{number}")
            if "\0" in line:
                raise InputError(f"{path}:{number}: holds zero bytes, as UTF-16 does; save the file as UTF-8")
            # Files that were joined have a mark each.
            line = line.removesuffix("\n").lstrip(BYTE_ORDER_MARK)
            if line.strip():
                yield number, line


def read_text(path: Path) -> Iterator[Row]:
    for number, line in read_lines(path):
        yield Row(f"{path}:{number}", {"text": line})


def read_json_lines(path: Path) -> Iterator[Row]:
    for index, (number, line) in enumerate(read_lines(path)):
        if index == 0 and (line.strip() == "{" or line.lstrip().startswith("[")):
            yield from read_json(path)
            return
        yield Row(f"{path}:{number}", parse_object(line, path, number))


class JsonStream:
    """A window on a JSON file that may be larger than memory."""

    def __init__(self, file: TextIO, path: Path) -> None:
        self.file, self.path = file, path
        self.text, self.position, self.line = "", 0, 1

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}"

    def advance(self, position: int) -> None:
        self.line += self.text.count("\n", self.position, position)
        self.position = position

    def read_more(self) -> bool:
        rest = self.text[self.position :]
        more = self.file.read(max(READ_CHARACTERS, len(rest)))
        self.text, self.position = rest + more, 0
        return bool(more)

    def peek(self) -> str:
        """The next character that is not blank, or nothing at the end."""
        while True:
            blank = BLANK.match(self.text, self.position)
            assert blank
            self.advance(blank.end())
            if self.position < len(self.text) or not self.read_more():
                return self.text[self.position : self.position + 1]

    def take(self, character: str) -> bool:
        found = self.peek() == character
        self.position += found
        return found

    def row(self) -> Row:
        if self.peek() != "{":
            raise InputError(
                f"{self.place}: a row should start here with '{{'; check the commas and brackets"
            )
        while True:
            try:
                value, end = DECODER.raw_decode(self.text, self.position)
            except RecursionError:
                raise too_deep(self.place) from None
            except ValueError as error:
                # The fault may be only that the window ends within the row.
                fault = getattr(error, "pos", self.position)
                line = self.line + self.text.count("\n", self.position, fault)
                cause = getattr(error, "msg", str(error))
                at_edge = len(self.text) - fault < 16 or cause.startswith("Unterminated string")
                if at_edge and len(self.text) - self.position > MAX_ROW_CHARACTERS:
                    raise too_long(self.place) from None
                if at_edge and self.read_more():
                    continue
                raise not_json(f"{self.path}:{line}", cause) from None
            if end - self.position > MAX_ROW_CHARACTERS:
                raise too_long(self.place)
            row = Row(self.place, check_object(value, self.text[self.position : end], self.place))
            self.advance(end)
            return row


def read_json(path: Path) -> Iterator[Row]:
    """A list of rows, or rows one after another, as the datasets package writes them."""
    with open_text(path) as file:
        stream = JsonStream(file, path)
        while stream.peek():
            if not stream.take("["):
                yield stream.row()
                continue
            while not stream.take("]"):
                yield stream.row()
                if not stream.take(",") and stream.peek() != "]":
                    raise not_json(stream.place, "Expecting ',' or ']' after a row")


def read_table(path: Path) -> Iterator[Row]:
    """The first line names the columns. Spreadsheets part them with semicolons in many languages."""
    csv.field_size_limit(MAX_ROW_CHARACTERS)
    with open_text(path) as file:
        lines = (line.lstrip(BYTE_ORDER_MARK) for line in iter(lambda: file.readline(MAX_ROW_CHARACTERS), ""))
        blank, first = next(((n, line) for n, line in enumerate(lines) if line.strip()), (0, ""))
        delimiter = max(",;\t", key=first.count) if path.suffix.lower() == ".csv" else "\t"
        is_spaced = 0 < first.count(delimiter) == first.count(f"{delimiter} ")
        reader = csv.reader(
            itertools.chain([first], lines), delimiter=delimiter, skipinitialspace=is_spaced, strict=True
        )

        place = f"{path}:{blank + 1}"
        try:
            names = [name.strip() for name in next(reader, [])]
            for name in filter(None, names):
                if names.count(name) > 1:
                    raise InputError(f"{place}: two columns are named '{name}'; rename one")

            place = f"{path}:{blank + reader.line_num + 1}"
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield table_row(place, names, cells)
                place = f"{path}:{blank + reader.line_num + 1}"
        except csv.Error as error:
            raise InputError(f"{place}: not valid CSV ({error}); check the quotes of this row") from None


def table_row(place: str, names: list[str], cells: list[str]) -> Row:
    if len(cells) != len(names):
        raise InputError(
            f"{place}: the row has {len(cells)} cells for {len(names)} columns; put a cell that holds a "
            "separator in double quotes"
        )

    # People give headings capitals, and dataset_info.json may name one either way.
    columns = dict(zip(names, cells, strict=True))
    return Row(place, {name.lower(): cell for name, cell in columns.items()} | columns)


def without_nulls(value: Any) -> Any:
    """Parquet gives each object every key that any has, as null."""
    if isinstance(value, dict):
        return {key: without_nulls(member) for key, member in value.items() if member is not None}
    if isinstance(value, list) and value and isinstance(value[0], dict | list):
        return list(map(without_nulls, value))
    return value


def read_parquet(path: Path) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        # Without a buffer, a whole row group would be read at once.
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            batches = file.iter_batches(PARQUET_BATCH_ROWS, use_threads=False)
            rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="strict"))
            for number, row in enumerate(rows, 1):
                yield Row(
                    f"{path}: row {number}", {name: without_nulls(value) for name, value in row.items()}
                )
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError, KeyError) as error:
        raise InputError(f"{path}: cannot read it as Parquet ({error}); download or copy it again") from None


READERS = {
    ".txt": read_text,
    ".json": read_json,
    ".jsonl": read_json_lines,
    ".csv": read_table,
    ".tsv": read_table,
    ".parquet": read_parquet,
}


def read_rows(path: Path) -> Iterator[Row]:
    return READERS[path.suffix.lower()](path)


def find_files(path: Path) -> list[Path]:
    """A data file, or those in a folder, in the order of their names."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder; check the path")
    files = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
    for file in files:
        if file.suffix.lower() not in READERS or not file.is_file():
            raise InputError(f"{file}: is not a {', '.join(READERS)} file; convert, rename or move it")
    return files
