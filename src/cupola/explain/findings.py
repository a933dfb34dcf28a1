"""Shows facts and problems as text that is fit to paste into a bug report."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from cupola.engine.console import error_fields
from cupola.model.errors import CupolaError
from cupola.model.redaction import redacted


@dataclass
class Findings:
    facts: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    problems: list[CupolaError] = field(default_factory=list)

    def add(self, name: str, *lines: str) -> None:
        self.facts.setdefault(name, []).extend(lines)

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except CupolaError as error:
            if error.message not in (each.message for each in self.problems):
                self.problems.append(error)

    def __str__(self) -> str:
        width = max(map(len, self.facts), default=0) + 2
        lines = [
            f"{'' if number else name:{width}}{line}"
            for name, values in self.facts.items()
            for number, line in enumerate(values)
        ]
        lines += (f"note: {each}" for each in dict.fromkeys(self.notes))
        lines += (f"\nproblem: {each}" for each in self.problems)
        return "\n".join(map(printable, _without_home(redacted("\n".join(lines))).split("\n")))

    def to_json(self) -> str:
        whole = {
            "facts": {name: list(map(redacted, lines)) for name, lines in self.facts.items()},
            "notes": list(map(redacted, dict.fromkeys(self.notes))),
            "problems": list(map(error_fields, self.problems)),
        }
        return _without_home(json.dumps(whole, indent=2), as_json=True)


def printable(line: str) -> str:
    """Replaces control characters, so that a name in a stranger's file can't steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\udc80-\udcff]", "?", line)


def _without_home(text: str, *, as_json: bool = False) -> str:
    home = os.path.expanduser("~").rstrip("/")
    home = json.dumps(home)[1:-1] if as_json else home
    return re.sub(rf"(?<![\w/]){re.escape(home)}(?![\w.-])", "~", text) if home else text
