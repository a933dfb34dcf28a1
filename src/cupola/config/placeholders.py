"""Replaces `{root}` and its like in macros, flags and commands. Other braces stay as they are."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from cupola.config.keys import OptionValue
from cupola.config.parsing import ConfigError, KeyPath
from cupola.model.errors import nearest

_PLACEHOLDER = re.compile(r"\{(root|python|version|output|(?:options|targets)\.[\w.+-]+)\}")
_STRING_LITERAL = re.compile(r'("(?:\\.|[^"\\])*")')


class Placeholders:
    def __init__(
        self,
        place: KeyPath,
        root: Path,
        version: Callable[[], str],
        options: Mapping[str, OptionValue],
        paths: Mapping[str, Path],
    ) -> None:
        """`paths` has `output` for a command, and `targets.NAME` for what the target uses."""
        self._place = place
        self._root = root
        self._version = version
        self._values: dict[str, object] = {"root": root, "python": sys.executable, **paths}
        self._values |= {
            f"options.{name}": int(value) if isinstance(value, bool) else value
            for name, value in options.items()
        }

    def fill(self, text: str) -> str:
        return _PLACEHOLDER.sub(lambda match: self._value(match[1]), text)

    def fill_macro(self, text: str) -> str:
        """Fills a macro's value, with C escapes where a placeholder is inside a string literal."""

        def escaped(match: re.Match[str]) -> str:
            value = self._value(match[1])
            return re.sub(r'["\\?\x00-\x1f]', lambda each: f"\\{ord(each[0]):03o}", value)

        # The parts at odd indexes are the string literals.
        parts = _STRING_LITERAL.split(text)
        return "".join(
            _PLACEHOLDER.sub(escaped, part) if index % 2 else self.fill(part)
            for index, part in enumerate(parts)
        )

    def fill_command(self, words: Iterable[str], sources: Iterable[Path]) -> tuple[str, ...]:
        paths = [str(self._root / each) for each in sources]
        return tuple(
            each for word in words for each in (paths if word == "{sources}" else [self.fill(word)])
        )

    def _value(self, name: str) -> str:
        if name == "version":
            return self._version()
        if name not in self._values:
            fix = nearest(name, self._values)
            if not name.startswith("options."):
                fix = "{output} is for a command, and {targets.NAME} for a target that is in `uses`"
            raise ConfigError(self._place, f"holds {{{name}}}, which has no value there", fix)
        return str(self._values[name])
