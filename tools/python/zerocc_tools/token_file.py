"""Writes the token files that runtime/formats/TokenFile.cpp reads; see docs/reference/formats.md."""

from __future__ import annotations

import json
import os
import secrets
import shutil
import struct
import tempfile
import zlib
from array import array
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from zerocc_tools.errors import InputError
from zerocc_tools.files import Json

HEADER = struct.Struct("<4sIQQQ")
COUNT = struct.Struct("<Q")
CHECKSUM = struct.Struct("<I")
MAGIC, VERSION = b"ZCCT", 3
READ_BYTES = 1 << 20


class Document(NamedTuple):
    """`origin` numbers the row of the data that it came from."""

    ids: array[int]
    labels: array[int]
    origin: int


def checksum(file: BinaryIO, size: int) -> bytes:
    file.seek(0)
    total = 0
    for start in range(0, size, READ_BYTES):
        total = zlib.crc32(file.read(min(READ_BYTES, size - start)), total)
    return CHECKSUM.pack(total)


def is_intact(path: Path) -> bool:
    size = path.stat().st_size - CHECKSUM.size
    with path.open("rb") as file:
        return size >= HEADER.size and checksum(file, size) == file.read()


def may_replace(path: Path) -> bool:
    """Whether it is empty, or a token file."""
    with path.open("rb") as file:
        return file.read(len(MAGIC)) in (b"", MAGIC)


def write_parts(
    file: BinaryIO, folder: Path, documents: Iterable[Document], is_text: bool, describe: Callable[[], Json]
) -> None:
    def append(part: BinaryIO) -> None:
        part.seek(0)
        shutil.copyfileobj(part, file)
        file.write(bytes(-file.tell() % COUNT.size))

    with (
        tempfile.TemporaryFile(dir=folder) as labels,
        tempfile.TemporaryFile(dir=folder) as ends,
        tempfile.TemporaryFile(dir=folder) as origins,
    ):
        file.seek(HEADER.size)
        tokens, count, last_origin, shares_origins = 0, 0, -1, False
        for document in documents:
            file.write(document.ids)
            if not is_text:
                labels.write(document.labels)
            tokens, count = tokens + len(document.ids), count + 1
            ends.write(COUNT.pack(tokens))

            origins.write(COUNT.pack(document.origin))
            shares_origins, last_origin = shares_origins or document.origin <= last_origin, document.origin

        append(labels)
        append(ends)

        description = json.dumps(describe(), separators=(",", ":")).encode()
        file.write(COUNT.pack(count if shares_origins else 0) + COUNT.pack(len(description)))
        if shares_origins:
            append(origins)
        file.write(description)

    size = file.tell()
    file.seek(0)
    file.write(HEADER.pack(MAGIC, VERSION, tokens, count, 0 if is_text else tokens))
    file.write(checksum(file, size))


def write_token_file(
    path: Path, documents: Iterable[Document], is_text: bool, describe: Callable[[], Json], mode: int
) -> None:
    """`path` is replaced in one step, once all is on the disk. Text is its own labels."""
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"{path}: cannot write it; name a file in a folder that exists")

    partial = Path(f"{path}.partial-{secrets.token_hex(8)}")
    try:
        partial.touch(mode, exist_ok=False)
        with partial.open("r+b") as file:
            write_parts(file, path.parent, documents, is_text, describe)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)
