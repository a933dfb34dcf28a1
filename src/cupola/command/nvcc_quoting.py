"""Keeps users' text away from the shell, into whose commands nvcc pastes its arguments.

Text that the shell would act on goes through a file or a link in the step's scratch folder.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from cupola.command.flags import PASSES_ON, response_file
from cupola.model.errors import CupolaError
from cupola.model.steps import PLAIN_PATHS, SCRATCH
from cupola.model.toolchain import Cuda

PLAIN_PATH = re.compile(r"[\w/.+=@:%~# -]*")
SHELL_SYNTAX = re.compile(r"[`$;&|<>()\n]")
_ACTIVE_IN_QUOTES = re.compile(r'[`$"\\]')
_FOR_HOST_COMPILER = ("-Xcompiler", "--compiler-options")
# Neither a compile nor a device link runs these tools.
_FOR_UNUSED_TOOLS = ("-Xlinker", "--linker-options", "-Xarchive", "--archive-options")
_TAKES_A_PATH = re.compile(
    r"-ccbin|-L|-optf|-[lo]dir|--(?:libdevice|output)-directory|-arbin|--archiver-binary"
    r"|--?keep-dir|--?time|--?fdevice-time-trace"
)
_FORWARDED = re.compile(r"-[fWmiB].*|--(?:sysroot|param)=.*", re.DOTALL)
# nvcc parts a value at each comma that is neither escaped nor inside double quotes.
_LIST_ITEM = re.compile(r'(?:\\.|"[^"]*"|[^,])+', re.DOTALL)


class Quoting:
    """Collects the scratch files and links of one command."""

    def __init__(self, root: Path, files: dict[str, str]) -> None:
        self.files = files
        self.links: dict[str, Path] = {}
        self._root = root

    def nvcc(self, cuda: Cuda) -> list[str]:
        """nvcc names its toolkit's folders by the path that it was started with."""
        if not _ACTIVE_IN_QUOTES.search(str(cuda.root)):
            return list(cuda.wrapper or [str(cuda.nvcc)])
        if cuda.wrapper:
            raise CupolaError(
                f"{cuda.wrapper[0]} runs the nvcc in {cuda.root}, which would give that path to "
                "the shell as code",
                fix="move the toolkit to a path without quotes, backslashes or dollar signs",
            )
        return [f"{self._link(cuda.root, 'cuda')}/{cuda.nvcc.relative_to(cuda.root)}"]

    def flags(self, flags: Sequence[str]) -> list[str]:
        """The same flags, of which macros and `-I` have been taken out already."""
        safe: list[str] = []
        words = iter(flags)
        for flag in words:
            option, equals, value = flag.partition("=")
            if flag.startswith("-L") and flag != "-L":
                safe += ["-L" + self._path(flag[2:])]
            elif _takes_a_value(option):
                value = value if equals else next(words, "")
                safe += self._option(option, value, [flag] if equals else [flag, value])
            elif _FORWARDED.fullmatch(flag) and (SHELL_SYNTAX.search(flag) or " " in flag):
                safe += self._for_host([flag])
            elif SHELL_SYNTAX.search(flag):
                raise refusal(flag)
            else:
                safe.append(flag)
        return safe

    def _option(self, option: str, value: str, as_written: list[str]) -> Iterator[str]:
        is_plain = bool(PLAIN_PATH.fullmatch(value.replace(SCRATCH, "")))
        if option == "-ccbin" and " " in Path(value).name:
            is_plain = False
        if is_plain or (PASSES_ON.fullmatch(option) and not SHELL_SYNTAX.search(value)):
            yield from as_written
        elif option in _FOR_HOST_COMPILER:
            yield from self._for_host(_host_words(value))
        elif option == "-isystem":
            yield from self._for_host([option, value])
        elif option == "-include":
            yield from (option, self._forced_header(value))
        elif option == "-ccbin":
            yield from (option, self._compiler(self._root / value))
        elif _TAKES_A_PATH.fullmatch(option):
            yield from (option, self._path(value))
        elif option not in _FOR_UNUSED_TOOLS:
            raise refusal(f"{option} {value}")

    def _for_host(self, words: Sequence[str]) -> list[str]:
        name = f"host{len(self.files)}.rsp"
        self.files[name] = response_file(words)
        return ["-Xcompiler", f"@{SCRATCH}/{name}"]

    def _forced_header(self, path: str) -> str:
        """As for `-include`, the project's folder is searched before the include path."""
        here = str(self._root / path)
        if re.search(r'["\n]', here):
            raise refusal(f"-include {here}")
        name = f"forced{len(self.files)}.h"
        self.files[name] = (
            f'#if __has_include("{here}")\n#include "{here}"\n#else\n#include "{path}"\n#endif\n'
        )
        return f"{SCRATCH}/{name}"

    def _compiler(self, path: Path) -> str:
        # A compiler goes by its name, and may look for its parts beside itself.
        if re.fullmatch(r"[\w.+-]+", path.name):
            return f"{self._link(path.parent, 'bin')}/{path.name}"
        return self._link(path, "g++")

    def _path(self, path: str) -> str:
        return path if PLAIN_PATH.fullmatch(path) else self._link(self._root / path, "link")

    def _link(self, path: Path, name: str) -> str:
        place = f"{PLAIN_PATHS}/{len(self.links)}/{name}"
        self.links[place] = path
        return f"{SCRATCH}/{place}"


def refusal(text: str) -> CupolaError:
    return CupolaError(
        f"nvcc would give {text!r} to the shell as code",
        fix="write it without any of the characters ` $ ; & | < > ( )",
    )


def _takes_a_value(option: str) -> bool:
    is_header = option in ("-include", "-isystem")
    return is_header or bool(PASSES_ON.fullmatch(option) or _TAKES_A_PATH.fullmatch(option))


def _host_words(value: str) -> list[str]:
    """What is left of `-Xcompiler`'s value once nvcc and the shell have taken their quoting off."""
    items = (re.sub(r"(?s)\\(.)", r"\1", each) for each in _LIST_ITEM.findall(value))
    try:
        return shlex.split(" ".join(items))
    except ValueError as error:
        raise CupolaError(
            f"-Xcompiler {value} ends inside a quotation", fix="close its quotes"
        ) from error
