"""The commands that nvcc would run, so that they can be run with a pause after preprocessing."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from cupola.model.settings import LAUNCHERS

_PREFIX = "#$ "
_ASSIGNMENT = re.compile(r"(\w+)=(.*)")
_PREPROCESS = re.compile(r'.* -E .* -o "([^"]+\.ii)" *')
_TOOL = re.compile(r'"?(?:[^" ]*/)?(cicc|ptxas)"? ')
_MAKES_ID = "--gen_module_id_file"
_ID_FILE = re.compile(r'--module_id_file_name "([^"]+)"')
_THREADS = re.compile(r"(?:-t=?|--threads=)\d+")
_REDIRECTION = re.compile(r" > \S+_stdout 2>\S+_stderr *$")
_PASSES_ON = re.compile(r"-X[a-z]+|--\w+-options")


@dataclass(frozen=True)
class Replay:
    variables: dict[str, str]
    preprocess: dict[str, str]
    """Shell commands, by the file that each writes."""
    stages: list[list[str]]
    """Shell commands. Those of one stage don't depend on one another."""
    messages: str
    has_threads: bool
    """Whether a wrapper gave nvcc threads, with which it lists its commands in any order."""


def dry_run(argv: Sequence[str], folder: str) -> list[str]:
    """The command that makes nvcc list its commands, with their files in `folder`.

    With threads, it would list them in any order and with their output sent away, or fail.
    """
    kept: list[str] = []
    # A launcher would try to cache what is only a listing.
    words = iter(argv[1:] if os.path.basename(argv[0]) in LAUNCHERS else argv)
    for word in words:
        if _PASSES_ON.fullmatch(word):
            kept += [word, next(words, "")]
        elif word in ("-t", "--threads"):
            next(words, "")
        elif not _THREADS.fullmatch(word):
            kept.append(word)
    return [*kept, "--dryrun", "--keep", "--keep-dir", folder]


def parse_dry_run(output: str) -> Replay:
    variables, preprocess, commands, messages = {}, {}, [], []
    lines = [_REDIRECTION.sub("", line) for line in output.splitlines()]
    for line in lines:
        command = line.removeprefix(_PREFIX)
        if command == line:
            messages.append(f"{line}\n")
        elif assignment := _ASSIGNMENT.fullmatch(command):
            variables[assignment[1]] = assignment[2]
        elif match := _PREPROCESS.fullmatch(command):
            preprocess[match[1]] = command
        elif not command.startswith(("-- Filter Dependencies", "rm ")):
            commands.append(command)
    stages: list[list[str]] = []
    for per_arch, group in groupby(commands, key=_is_per_arch):
        run = list(group)
        if per_arch:
            stages += [[each for each in run if _tool(each) == tool] for tool in ("cicc", "ptxas")]
        else:
            stages += [[each] for each in run]
    stages = [stage for stage in stages if stage]
    return Replay(variables, preprocess, stages, "".join(messages), lines != output.splitlines())


def both_sides_at_once(stages: Sequence[Sequence[str]]) -> dict[str, str]:
    """The first two stages as one, by the file in which each command leaves the module's id.

    cicc waits for cudafe++ only to read that id. With a seed, it nearly always comes to the same
    one by itself, and then its output is the same. Empty if the stages have another shape.
    """
    if len(stages) < 2 or _MAKES_ID not in (host := stages[0][0]) or "--frandom-seed" not in host:
        return {}
    file = _ID_FILE.search(host)
    if not file or _tool(host) or any(_tool(it) != "cicc" or file[0] not in it for it in stages[1]):
        return {}
    commands = {file[1]: host}
    for number, device in enumerate(stages[1]):
        own = f"{file[1]}{number}"
        commands[own] = device.replace(file[0], f'{_MAKES_ID} --module_id_file_name "{own}"')
    return commands


def tool_name(argv: Sequence[str]) -> str:
    """Of a command, or of the shell command that it runs."""
    words = argv[2].replace('"', "").split() if argv[0] == "/bin/sh" and len(argv) == 3 else argv
    return "preprocessor" if "-E" in words else os.path.basename("".join(words[:1]))


def _tool(command: str) -> str:
    match = _TOOL.match(command)
    return match[1] if match else ""


def _is_per_arch(command: str) -> bool:
    # Whichever tool writes the module's id must finish before the others read it.
    return bool(_tool(command)) and _MAKES_ID not in command
