"""Reads what gcc and clang print for `-###`: the commands that they would run."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

_QUOTED_WORD = re.compile(r'"((?:\\.|[^"\\])*)"|(\S+)', re.DOTALL)
_COMMAND = re.compile(
    r"""
    ^[ ] (?!\(in-process\))
    ( (?: "(?:\\.|[^"\\])*" | [^"\n] )+ )    # /usr/lib/gcc/cc1 -quiet -D "TEXT=\"a\"" a.c
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
_GCC_OPTIONS = re.compile(r"(?m)^COLLECT_GCC_OPTIONS=((?:'[^']*'|\\'| )*)")
_CONFIGURATION = re.compile(r"(?m)^(?:Reading specs from|Configuration file:) (.+)")
_FOLDERS = re.compile(
    r"(?m)^(?:COMPILER_PATH=|InstalledDir: |(?:System|User) configuration file directory: )(.+)"
)


@dataclass(frozen=True)
class DriverOutput:
    is_gcc: bool
    commands: list[list[str]]
    options: list[str]
    """Holds what the driver itself received. clang tells that only with -frecord-command-line."""
    configuration: list[str]
    """Lists the specs and config files that the driver read."""
    folders: list[str]
    """Lists where the driver looks for its programs and its configuration."""


def parse_driver_output(text: str) -> DriverOutput:
    is_gcc = "\nCOLLECT_GCC=" in f"\n{text}"
    gcc_options = _GCC_OPTIONS.search(text)
    lines = _COMMAND.findall(_GCC_OPTIONS.sub("", text))
    commands = [words for line in lines if (words := list(_words(line)))]
    recorded = (
        value
        for command in commands
        for option, value in pairwise(command)
        if option == "-record-command-line"
    )
    if gcc_options:
        options = shlex.split(gcc_options[1])
    else:
        options = re.split(r"(?<!\\) ", next(recorded, ""))[1:]
        options = [re.sub(r"\\([ \\])", r"\1", each) for each in options]
    folders = [each for line in _FOLDERS.findall(text) for each in line.split(os.pathsep)]
    return DriverOutput(
        is_gcc, commands, options, _CONFIGURATION.findall(text), list(dict.fromkeys(folders))
    )


def _words(line: str) -> Iterator[str]:
    for quoted, bare in _QUOTED_WORD.findall(line):
        yield bare or re.sub(r"(?s)\\(.)", r"\1", quoted)
