"""Keeps users' text away from the shell, into whose commands nvcc pastes its arguments.

Text that the shell would act on goes through a file or a link in the step's scratch folder.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from cupola.command.arguments import Argument, parse
from cupola.command.flags import response_file
from cupola.command.options import Phase, Value
from cupola.model.errors import CupolaError
from cupola.model.steps import SCRATCH, SHELL_SAFE_LINKS, Dialect
from cupola.model.toolchain import Cuda

SHELL_SAFE_PATH = re.compile(r"[\w/.+=@:%~# -]*")
SHELL_SYNTAX = re.compile(r"[`$;&|<>()\n]")
_ACTIVE_IN_QUOTES = re.compile(r'[`$"\\]')
_FORWARDED = re.compile(r"-[fWmiB].*|--(?:sysroot|param)=.*", re.DOTALL)
# nvcc splits a value at each comma that is neither escaped nor inside double quotes.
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
        """Returns safe flags of the same meaning. Macros and `-I` must be taken out first."""
        safe: list[str] = []
        for argument in parse(flags, Dialect.NVCC):
            option = argument.option
            is_nvccs = option.is_list or option.nvcc_only or option.value is Value.FLAGS
            if is_nvccs and option.value is not Value.TEXT:
                safe += self._option(argument)
            else:
                safe += (each for word in argument.words for each in self._word(word))
        return safe

    def _word(self, word: str) -> list[str]:
        if _FORWARDED.fullmatch(word) and (SHELL_SYNTAX.search(word) or " " in word):
            return self._for_host([word])
        if SHELL_SYNTAX.search(word):
            raise refusal(word)
        return [word]

    def _option(self, argument: Argument) -> Iterator[str]:
        """Quotes an option whose value is a path, or flags for another tool."""
        words, option, value = argument
        is_plain = bool(SHELL_SAFE_PATH.fullmatch(value.replace(SCRATCH, "")))
        if option.name == "-ccbin" and " " in Path(value).name:
            is_plain = False
        if is_plain or (option.value is Value.FLAGS and not SHELL_SYNTAX.search(value)):
            yield from words
        elif option.name == "-Xcompiler":
            yield from self._for_host(_host_words(value))
        elif option.value is Value.INCLUDE_FOLDER:
            yield from self._for_host([option.name, value])
        elif option.value is Value.HEADER:
            yield from (option.name, self._forced_header(value))
        elif option.name == "-ccbin":
            yield from (option.name, self._compiler(self._root / value))
        elif option.value is Value.LIBRARY_FOLDER:
            yield from argument.with_value(self._link(self._root / value, "link")).words
        elif option.value is not Value.FLAGS:
            yield from (argument.spelling, self._link(self._root / value, "link"))
        # Neither a compile nor a device link runs the linker or archiver, so their flags can go.
        elif option.phase is not Phase.LINKER:
            raise refusal(f"{argument.spelling} {value}")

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

    def _link(self, path: Path, name: str) -> str:
        place = f"{SHELL_SAFE_LINKS}/{len(self.links)}/{name}"
        self.links[place] = path
        return f"{SCRATCH}/{place}"


def refusal(text: str) -> CupolaError:
    return CupolaError(
        f"nvcc would give {text!r} to the shell as code",
        fix="write it without any of the characters ` $ ; & | < > ( )",
    )


def _host_words(value: str) -> list[str]:
    """Returns the words of `-Xcompiler`'s value, unquoted as by nvcc and then by the shell."""
    items = (re.sub(r"(?s)\\(.)", r"\1", each) for each in _LIST_ITEM.findall(value))
    try:
        return shlex.split(" ".join(items))
    except ValueError as error:
        raise CupolaError(
            f"-Xcompiler {value} ends inside a quotation", fix="close its quotes"
        ) from error
