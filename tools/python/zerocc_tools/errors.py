"""What the tools tell the user."""

import sys
from dataclasses import dataclass


class InputError(Exception):
    """Bad input, worded for the user: the place, the cause and the remedy."""


class Console:
    # Under a launcher, all ranks but one are.
    quiet = False


def warn(message: str) -> None:
    if not Console.quiet:
        print(f"warning: {message}", file=sys.stderr)


@dataclass
class Tally:
    """Rows that deserve one warning between them."""

    rows: int = 0
    first: str = ""

    def add(self, description: str) -> None:
        self.rows += 1
        self.first = self.first or description
