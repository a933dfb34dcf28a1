"""Finds what stands between a command's first word and the program that does the work."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from string import Template
from typing import NamedTuple

from cupola.model.settings import LAUNCHERS
from cupola.model.system import as_text
from cupola.probe.programs import first_bytes

_LONGEST_SCRIPT = 1 << 20
# No assembler, linker or archiver is as small as this, so such a program calls another.
_LARGEST_BINARY_WRAPPER = 32 << 10
_FORWARDING_SCRIPT = re.compile(
    r"""
    \#! [ ]* /(?:usr/)?bin/(?:env[ ]+)?(?:ba|da)?sh \n    # #!/bin/sh
    (?: [ \t]* (?:\#.*)? \n )*
    [ \t]* (?:exec[ ]+)? "?([\w/.+-]+)"? [ ]+ "\$@" \s*   # exec /opt/cuda/bin/nvcc "$@"
    """,
    re.VERBOSE,
)
_OUTPUT_REDIRECTION = re.compile(r">\s*\S+")
_WORD = re.compile(r"[\w/.+-]+")


class References(NamedTuple):
    """What the text of a wrapper, and of the scripts that it calls, refers to."""

    scripts: list[str]
    files: list[str]
    words: set[str]


def chain(command: Sequence[str], path: str | None, root: Path) -> list[str]:
    """Returns the programs that forward the arguments, and last the one that receives them.

    Those that hand on are ccache and its like, and scripts such as `exec /opt/bin/gcc "$@"`.
    """
    found: list[str] = []
    word, *arguments = command
    while (program := locate(word, path, root)) and program not in found:
        found.append(program)
        if forwarding := _FORWARDING_SCRIPT.fullmatch(_script_text(program)):
            word = forwarding[1]
        elif not is_launcher(program):
            break
        elif os.path.basename(program) in LAUNCHERS and arguments:
            word, *arguments = arguments
        else:
            # Under a compiler's name, a launcher runs the next program of that name on PATH.
            folders = (path or "").split(os.pathsep)
            others = (shutil.which(os.path.basename(program), path=each) for each in folders)
            word = next((each for each in others if each and not is_launcher(each)), program)
    return found


def locate(word: str, path: str | None, root: Path) -> str | None:
    """Returns the file that runs when a command in the folder `root` starts with this word."""
    found = shutil.which(os.path.join(root, word) if os.path.dirname(word) else word, path=path)
    return os.path.join(root, found) if found else None


def is_launcher(program: str) -> bool:
    return os.path.basename(os.path.realpath(program)) in LAUNCHERS and not is_script(program)


def is_script(program: str) -> bool:
    with suppress(OSError), open(program, "rb") as file:
        return file.read(2) == b"#!" or program.lower().endswith((".bat", ".cmd"))
    return False


def is_shell_script(path: str) -> bool:
    first_line = _script_text(path).partition("\n")[0]
    return path.endswith((".sh", ".bash")) or bool(re.search(r"\b(?:ba|da|k|z)?sh\b", first_line))


def is_wrapper(program: str) -> bool:
    """Returns whether the file is a script, or too small to be the tool that it is named for."""
    return is_script(program) or os.path.getsize(program) < _LARGEST_BINARY_WRAPPER


def named_by(wrapper: str, environ: Mapping[str, str], root: Path) -> References:
    """Reads the wrapper and, in turn, each script that it names."""
    named = References([wrapper], [], set())
    for script in named.scripts:
        text = _text(script)
        if text.startswith("#!"):
            text = text.partition("\n")[2]
        named.words.update(re.findall(r"\w+", text))
        for file in _files_in(text, os.path.dirname(script), environ, root):
            is_code = is_script(file) or is_shell_script(file)
            known = named.scripts if is_code else named.files
            if file not in known:
                known.append(file)
    return named


def _files_in(text: str, folder: str, environ: Mapping[str, str], root: Path) -> Iterator[str]:
    # A log that the wrapper writes is no input.
    text = Template(_OUTPUT_REDIRECTION.sub("", text)).safe_substitute(environ)
    for word in sorted(set(_WORD.findall(text))):
        # In `$(dirname "$0")/flags`, the word is `/flags`.
        places = [os.path.join(root, word), os.path.join(folder, word.lstrip("/"))]
        if "/" not in word and (program := shutil.which(word, path=environ.get("PATH"))):
            places.append(program)
        for place in filter(os.path.isfile, places):
            if not place.startswith(("/proc/", "/sys/", "/dev/")):
                yield os.path.realpath(place)


def _script_text(program: str) -> str:
    return _text(program) if is_script(program) else ""


def _text(path: str) -> str:
    return as_text(first_bytes(path, _LONGEST_SCRIPT))
