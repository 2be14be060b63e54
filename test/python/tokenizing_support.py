"""Runs zerocc-tokenize in this process, and reads what it wrote."""

import json
import struct
import zlib
from pathlib import Path

import pytest
from zerocc_tools import cli


def save_rows(path: Path, rows: list[dict]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


class TokenFile:
    """Read as docs/reference/formats.md lays it out. A document is its tokens and its labels."""

    def __init__(self, path: Path) -> None:
        written = path.read_bytes()
        magic, version, tokens, documents, labels = struct.unpack_from("<4sIQQQ", written)
        assert (magic, version) == (b"ZCCT", 3)
        assert written[-4:] == struct.pack("<I", zlib.crc32(written[:-4]))

        words = list(struct.unpack_from(f"<{tokens + labels}i", written, 32))
        at = 32 + (4 * len(words) + 7) // 8 * 8
        *ends, origins, size = struct.unpack_from(f"<{documents + 2}Q", written, at)
        self.documents = [(words[start:end], words[labels + start:labels + end])
                          for start, end in zip((0, *ends), ends, strict=False)]

        at += 8 * (documents + 2)
        self.origins = list(struct.unpack_from(f"<{origins}Q", written, at))
        assert len(written) == at + 8 * origins + size + 4
        self.description = json.loads(written[-4 - size:-4])


def read_token_file(path: Path) -> list[tuple[list[int], list[int]]]:
    return TokenFile(path).documents


def tokenize(model: Path, *words: object) -> list[tuple[list[int], list[int]]]:
    cli.tokenize([f"--tokenizer={model}", f"--output={model / 'out'}", *map(str, words)])
    return read_token_file(model / "out")


def refusal(model: Path, *words: object) -> str:
    """The message of a run that must fail, and leave an earlier output as it was."""
    (model / "out").write_text("earlier")
    with pytest.raises(SystemExit) as stop:
        tokenize(model, *words)
    assert [path.read_text() for path in model.glob("out*")] == ["earlier"]
    return stop.value.code
