"""The operating systems that outputs are made for, and what each calls its files."""

from __future__ import annotations

import enum
import shlex
import sys


class System(enum.Enum):
    LINUX = "linux"
    MACOS = "macos"
    WINDOWS = "windows"

    @classmethod
    def of(cls, platform: str) -> System:
        """Parses a platform as `sysconfig.get_platform` spells it."""
        if platform.startswith(("win", "mingw")):
            return cls.WINDOWS
        return cls.MACOS if platform.startswith("macosx") else cls.LINUX

    @property
    def plugin_suffix(self) -> str:
        return ".dll" if self is System.WINDOWS else ".so"

    @property
    def module_suffix(self) -> str:
        return ".pyd" if self is System.WINDOWS else ".so"

    @property
    def shared_suffix(self) -> str:
        return ".dylib" if self is System.MACOS else self.plugin_suffix

    def program(self, stem: str) -> str:
        return f"{stem}.exe" if self is System.WINDOWS else stem

    def shared_library(self, stem: str) -> str:
        return f"{stem}.dll" if self is System.WINDOWS else f"lib{stem}{self.shared_suffix}"

    def static_library(self, stem: str) -> str:
        """Returns, on Windows, the name that both MSVC's and MinGW's linkers find by its stem."""
        return f"{stem}.lib" if self is System.WINDOWS else f"lib{stem}.a"


def as_text(data: bytes) -> str:
    """Decodes as `os.fsdecode` does, except that on Windows that refuses what is not UTF-8."""
    return data.decode(sys.getfilesystemencoding(), "surrogateescape")


def split_words(text: str) -> list[str]:
    """Splits as a shell would. On Windows, backslashes and apostrophes are parts of paths."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":
        words.escape, words.quotes = "", '"'
    return list(words)
