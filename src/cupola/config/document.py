"""Reads a project's `pyproject.toml`, and finds the line that a config error is about."""

from __future__ import annotations

import difflib
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from packaging.version import Version

from cupola.config.keys import Config
from cupola.config.parsing import MAX_DEPTH, ConfigError, KeyPath, parse
from cupola.model.errors import CupolaError
from cupola.model.text import shorten

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

TABLE = ("tool", "cupola")
MAX_BYTES = 4 << 20
# The TOML parser takes quadratic time over a key of very many parts.
_OVERLONG_KEY = re.compile(
    r"""(?x) (?: \. [ \t]*  # .a."b".'c' and so on, 64 times
    (?: [\w-]{1,99} | "[^"\n]{0,99}" | '[^'\n]{0,99}' ) [ \t]* ){64}"""
)
_MARK = "__at_line_"


class Document:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.path = root / "pyproject.toml"
        self._text = self._read()
        self.values = self._decode()
        tool = self.values.get("tool")
        self.table = tool.get("cupola", {}) if isinstance(tool, dict) else {}
        with self.locating_errors():
            if isinstance(tool, dict) and not self.table:
                for name in (each for each in tool if each != "cupola"):
                    if difflib.get_close_matches(name[:20].lower(), ["cupola"], cutoff=0.8):
                        fix = "write tool.cupola"
                        raise ConfigError(("tool", name), "is not Cupola's table", fix)
            self._check_minimum_version()
            self.config = parse(Config, self.table, TABLE)

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            number = self._line_number(error.place)
            raise CupolaError(
                f"{_dotted(error.place)} {error.problem}",
                evidence=[f"{self.path}:{number}: {self._line(number)}"] if number else [],
                fix=error.fix,
            ) from None

    def _line(self, number: int) -> str:
        return shorten(self._text.split("\n")[number - 1].strip(), 200)

    def _read(self) -> str:
        try:
            if self.path.stat().st_size > MAX_BYTES:
                raise CupolaError(
                    f"{self.path} is larger than the limit of {MAX_BYTES >> 20} MiB",
                    fix="name the sources with globs, or compute them in a `configure` function",
                )
            return self.path.read_text("utf-8-sig")
        except OSError as error:
            raise CupolaError(
                f"can't read {self.path}: {error.strerror}",
                fix="run this in the project's folder; `cupola init` makes a new project, "
                "and `cupola install .` builds one that has a setup.py",
            ) from None
        except UnicodeDecodeError as error:
            message = f"{self.path} is not UTF-8: {error}"
            raise CupolaError(message, fix="save it as UTF-8") from None

    def _decode(self) -> dict[str, Any]:
        try:
            if not _OVERLONG_KEY.search(self._text):
                return tomllib.loads(self._text)
        except RecursionError:
            pass
        except ValueError as error:
            found = re.search(r"at line (\d+)", str(error))
            line = self._line(int(found[1])) if found else ""
            fix = "correct it; TOML has true and false, and quotes text"
            if "\\" in line:
                fix = "write paths with /, or in 'single quotes'"
            message = f"{self.path} is not valid TOML: {error}"
            raise CupolaError(message, evidence=filter(None, [line]), fix=fix) from None
        message = f"{self.path} is nested more than {MAX_DEPTH} levels deep"
        raise CupolaError(message, fix="flatten it")

    def _check_minimum_version(self) -> None:
        """Runs before parsing, since a project for a newer Cupola may use unknown keys."""
        if not isinstance(self.table, dict) or "minimum-version" not in self.table:
            return
        from importlib.metadata import version

        alone = {"minimum-version": self.table["minimum-version"]}
        wanted = parse(Config, alone, TABLE).minimum_version
        if Version(wanted) > Version(version("cupola")):
            raise ConfigError(
                (*TABLE, "minimum-version"),
                f"asks for Cupola {wanted}, but this is {version('cupola')}",
                f'pip install "cupola>={wanted}"',
            )

    def _line_number(self, place: KeyPath) -> int:
        """Tags each use of the last key with its line's number, and sees where the tags end up."""
        while place and isinstance(place[-1], int):
            place = place[:-1]
        if not place:
            return 0
        word = re.compile(rf"(?<![\w-]){re.escape(str(place[-1]))}(?=[\"']?[ \t]*[=.\]])")
        lines = [
            word.sub(rf"\g<0>{_MARK}{number}", line)
            for number, line in enumerate(self._text.split("\n"), 1)
        ]
        with suppress(ValueError):
            return min(_tagged_lines(tomllib.loads("\n".join(lines)), place), default=0)
        return 0


def target_key(name: str) -> tuple[str, ...]:
    return (*TABLE, "targets", name)


class LoadArguments(Document):
    """Stands for a project of one target, whose keys are the arguments of a `load` call."""

    TARGET = "module"

    def __init__(self, root: Path, keys: Mapping[str, Any]) -> None:
        self.root = self.path = root
        self.table = {"packages": [], "targets": {self.TARGET: keys}}
        self.values = {"project": {"name": self.TARGET, "version": "0"}}
        with self.locating_errors():
            self.config = parse(Config, self.table, TABLE)

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            argument = _dotted(error.place[len(TABLE) + 2 :]) or "it"
            raise CupolaError(f"{argument} {error.problem}", fix=error.fix) from None


def _tagged_lines(value: object, place: KeyPath) -> Iterator[int]:
    first, *rest = place
    if isinstance(value, list) and isinstance(first, int) and first < len(value):
        yield from _tagged_lines(value[first], tuple(rest))
    for name, item in value.items() if isinstance(value, dict) else ():
        plain, _, line = name.partition(_MARK)
        if plain == first and rest:
            yield from _tagged_lines(item, tuple(rest))
        elif plain == first and line.isdigit():
            yield int(line)


def _dotted(place: KeyPath) -> str:
    parts = (f"[{each}]" if isinstance(each, int) else f".{shorten(each, 100)}" for each in place)
    return "".join(parts).removeprefix(".")
