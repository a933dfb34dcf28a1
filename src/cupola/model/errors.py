"""The one error that users see: what is wrong, the evidence, and the way out."""

from __future__ import annotations

from collections.abc import Iterable


class CupolaError(Exception):
    """A fault in the input or the machine. The doors show it without a traceback."""

    def __init__(self, message: str, *, evidence: Iterable[str] = (), fix: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.evidence = tuple(evidence)
        self.fix = fix

    def __str__(self) -> str:
        lines = [self.message, *(f"  {line}" for line in self.evidence)]
        if self.fix:
            lines.append(f"fix: {self.fix}")
        return "\n".join(lines)
