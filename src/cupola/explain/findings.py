"""Facts and problems, as text that is fit to paste into a bug report."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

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
            f"{name * (number == 0):{width}}{line}"
            for name, values in self.facts.items()
            for number, line in enumerate(values)
        ]
        lines += (f"note: {each}" for each in dict.fromkeys(self.notes))
        lines += (f"\nproblem: {each}" for each in self.problems)
        return "\n".join(map(printable, _private(redacted("\n".join(lines))).split("\n")))

    def to_json(self) -> str:
        problems = [
            {
                "message": redacted(each.message),
                "evidence": list(map(redacted, each.evidence)),
                "fix": redacted(each.fix),
            }
            for each in self.problems
        ]
        whole = {
            "facts": {name: list(map(redacted, lines)) for name, lines in self.facts.items()},
            "notes": list(map(redacted, dict.fromkeys(self.notes))),
            "problems": problems,
        }
        return _private(json.dumps(whole, indent=2), as_json=True)


def printable(line: str) -> str:
    """A name from a stranger's file must not steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\udc80-\udcff]", "?", line)


def _private(text: str, *, as_json: bool = False) -> str:
    home = os.path.expanduser("~").rstrip("/")
    home = json.dumps(home)[1:-1] if as_json else home
    return re.sub(rf"(?<![\w/]){re.escape(home)}(?![\w.-])", "~", text) if home else text
