"""Keeps token files, so that the ranks of a host and later runs tokenise the same data only once."""

import contextlib
import fcntl
import hashlib
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from zerocc_tools.errors import InputError
from zerocc_tools.token_file import is_intact

KEPT_SECONDS = 30 * 24 * 3600
NAME_LENGTH = 32
# Tokens can be decoded, so they are as private as the data may be.
PRIVATE_FOLDER, PRIVATE_FILE = 0o700, 0o600


def default_folder() -> Path:
    if named := os.environ.get("ZEROCC_CACHE"):
        return Path(os.path.expanduser(named), "tokens")
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "zerocc/tokens")


def entry_name(settings: object, files: Iterable[Path]) -> str:
    """Hashing the contents would have every rank read all the data. Any edit moves the change time."""
    states = [
        (str(file.resolve()), (s := file.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for file in files
    ]
    return hashlib.sha256(ascii([os.getuid(), settings, states]).encode()).hexdigest()[:NAME_LENGTH]


def get(folder: Path, name: str, make: Callable[[Path], list[str]]) -> tuple[Path, list[str]]:
    """The entry's token file, and the warnings that `make` gave when it wrote it."""
    tokens, notes = folder / f"{name}.tokens", folder / f"{name}.warnings"
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
            lock = stack.enter_context(
                open(notes, "a+", encoding="utf-8", errors="surrogateescape", opener=open_private)
            )
            fcntl.flock(lock, fcntl.LOCK_SH)
        except OSError as error:
            raise InputError(
                f"{folder}: cannot keep token files there: {error.strerror}; set '--tokenized_path' to a "
                "folder that you can write"
            ) from None

        # Ranks check a good entry side by side. Of those that find none, the first makes it.
        if not is_usable(tokens):
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not is_usable(tokens):
                for abandoned in folder.glob(f"{tokens.name}.partial-*"):
                    abandoned.unlink()
                lock.truncate(0)
                lock.writelines(f"{warning}\n" for warning in make(tokens))

        # A run that is reading the tokens would take a new time on them for a change.
        os.utime(notes)
        lock.seek(0)
        return tokens.absolute(), lock.read().splitlines()


def open_private(path: str, flags: int) -> int:
    return os.open(path, flags, PRIVATE_FILE)


def is_usable(tokens: Path) -> bool:
    """Another user's entry could hold anything."""
    return tokens.exists() and tokens.stat().st_uid == os.getuid() and is_intact(tokens)


def tidy(folder: Path) -> None:
    """Closes the user's own cache to others, and removes the entries that were not used for long."""
    folder.chmod(PRIVATE_FOLDER)
    for notes in folder.glob("[0-9a-f]" * NAME_LENGTH + ".warnings"):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - notes.stat().st_mtime > KEPT_SECONDS:
                for file in sorted(folder.glob(f"{notes.stem}.*")):
                    file.unlink()
