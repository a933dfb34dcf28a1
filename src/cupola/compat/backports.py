"""Lets a module from a newer g++ load with the older libstdc++ of this Python.

It is linked again, against that library, with its own copy of the few functions that ordinary code
gets from newer headers. They hold no state, so the process still has one libstdc++. A static one
would be a second, whose streams and locales crash when they are passed to torch.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from cupola.binary.versions import requirements, unmet_by
from cupola.compat.repair import SHIMS
from cupola.model.steps import Step

_FOLDER = SHIMS / "libstdcxx"
# A mangled name belongs to the first source whose pattern matches its start. One that has none may
# still be found: as an earlier version in the older library, or in the compiler's libgcc.a.
_SOURCES = {
    "call_terminate.cpp": r"__cxa_call_terminate",
    "stream_init.cpp": r"_ZSt21ios_base_library_init",
    "string_replace.cpp": r"_ZNSt7__cxx1112basic_stringI\w+15_M_replace_cold",
    "string_construct.cpp": r"_ZNSt7__cxx1112basic_stringI\w+12_M_constructILb",
    "string.cpp": r"_ZNK?St7__cxx1112basic_stringI",
    "string_old_abi.cpp": r"_ZNK?Ss",
    "string_streams.cpp": r"_ZN[KRO]*St7__cxx11\d+basic_[io]?string(?:buf|stream)",
    "string_streams_old_abi.cpp": r"_ZN[KRO]*St\d+basic_[io]?string(?:buf|stream)",
    "facets.cpp": r"_ZSt15__try_use_facetI(?!St7collate|St8numpunct)",
    "facets_old_abi.cpp": r"_ZSt15__try_use_facetI",
    "bad_array_length.cpp": r"_ZSt28__throw_bad_array_new_length",
    "assert_fail.cpp": r"_ZSt21__glibcxx_assert_fail",
    "moved_errors.cpp": r"_ZNSt\d+(?:logic|runtime)_errorC\dEOS_",
    "exception_ptr.cpp": r"_ZNSt15__exception_ptr13exception_ptr\d+_M_(?:addref|release)",
}


class Backporter:
    """Follows the attempts at one link."""

    def __init__(self, step: Step) -> None:
        self.step = self._original = step
        """Is the link with the backports so far."""
        self.read: set[str] = set()
        """Holds the sources of the backports."""
        self._too_old: list[Path] = []
        self._lacking: set[str] = set()

    @property
    def notes(self) -> dict[str, str]:
        if self.step is self._original:
            return {}
        what = "what it needs of a newer C++ runtime is linked in, since this Python loads"
        return {f"{what} {self._too_old[0]}": f"the link of {self.step.label}"}

    def takes(self, output: Path | None) -> bool:
        """Changes `step` if it should run again, and tells whether it did.

        `output` is what the last attempt made, if it succeeded.
        """
        if self.step is not self._original:
            return self._revises(output)
        if self._too_old or not (output and self.step.repairs_digest):
            return False
        for runtime in self.step.runtimes:
            if unmet := unmet_by(runtime, output):
                self._too_old.append(runtime)
                self._lacking.update(each.symbol for each in unmet)
        if self._too_old:
            self._link_with(_sources_for(self._lacking))
        return bool(self._too_old)

    def _revises(self, output: Path | None) -> bool:
        """Adds what the backports themselves need, or goes back to the plain link if they fail."""
        unbound = (
            {each.symbol for each in requirements(output) if not each.version} if output else ()
        )
        if more := _sources_for(unbound) - self.read:
            self._link_with(more)
        elif output is None or self._lacking.intersection(unbound):
            self.step = self._original
        else:
            return False
        return True

    def _link_with(self, sources: set[str]) -> None:
        self.read |= sources
        added = [
            *sorted(self.read),
            *("-std=c++2a", "-fPIC", "-w"),
            # The linker passes over a later library of the same name, such as the compiler's own.
            *map(str, self._too_old),
            *("-lgcc", "-Wl,--push-state,--as-needed", "-ldl", "-Wl,--pop-state"),
        ]
        argv = list(self._original.argv)
        at = next(index for index, word in enumerate(argv) if word in ("-lstdc++", "-o"))
        argv[at:at] = added
        # A level of the project's own comes later, and wins.
        argv.insert(argv.index("-shared"), "-O3")
        self.step = replace(self._original, argv=tuple(argv))


def _sources_for(symbols: Iterable[str]) -> set[str]:
    matches = ([name for name, start in _SOURCES.items() if re.match(start, it)] for it in symbols)
    return {str(_FOLDER / names[0]) for names in matches if names}
