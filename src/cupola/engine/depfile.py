"""The files that a compiler or linker says it read."""

from __future__ import annotations

import re

_WORD = re.compile(r"(?:\\[ \t#]|\S)+")
_ESCAPE = re.compile(r"\\([ \t#])|\$(\$)")
_ARCHIVE_MEMBER = re.compile(r"\(([^()]+\.a)\).+|(.+\.a)\(.+\)|-l\S+ \((.+)\)")


def parse_depfile(text: str) -> list[str]:
    """The prerequisites of a rule whose target has no colon in its name."""
    _, _, prerequisites = text.replace("\\\n", " ").partition(":")
    words = _WORD.findall(prerequisites.partition("\n")[0])
    return [_ESCAPE.sub(lambda match: match[1] or match[2], word) for word in words]


def traced_file(line: str) -> str:
    """The file that a line of a linker's trace would name."""
    match = _ARCHIVE_MEMBER.fullmatch(line)
    return next(filter(None, match.groups())) if match else line
