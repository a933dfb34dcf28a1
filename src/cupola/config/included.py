"""Finds the files that some sources include, under any condition, by reading their text."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

_INCLUDED_NAME = re.compile(
    r"""(?xm)
      ^ [ \t]* \# [ \t]* (?: include(?:_next)? | import | embed ) [ \t]* [<"] ([^>"\n]+) [>"]
    | \.incbin \s* \\" ([^\\"\n]+)                                 # .incbin \"weights.bin\"
    | ^ [ \t]* \# [ \t]* define [ \t]+ \w+ [ \t]+                  # #define IMPL "avx.h"
      [<"] ( [\w./+-]+ \. (?: h | hh | hpp | cuh | inc | inl | c | cpp | cu ) ) [>"]
    """
)
_HAS_INCLUDE = re.compile(r'__has_include\s*\(\s*[<"]([^>"\n]+)')


def included_files(root: Path, sources: Iterable[str], folders: Sequence[str]) -> set[str]:
    """Returns what they include, however indirectly, from beside them or from `folders`.

    A file that is tested for with `__has_include` is not needed, and does not count.
    """
    is_file = cache(lambda path: os.path.isfile(root / path))
    found: set[str] = set()
    queue = list(dict.fromkeys(sources))
    read = set(queue)
    for source in queue:
        text = (root / source).read_text("utf-8-sig", "replace")
        names = set(map("".join, _INCLUDED_NAME.findall(text))) - set(_HAS_INCLUDE.findall(text))
        places = (posixpath.dirname(source), *folders)
        paths = {posixpath.normpath(posixpath.join(at, name)) for name in names for at in places}
        present = {each for each in paths if not os.path.isabs(each) and is_file(each)}
        found |= present
        queue += present - read
        read |= present
    return found
