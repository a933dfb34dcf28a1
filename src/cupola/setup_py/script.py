"""Says where the running `setup.py` is in its work, and tells the user of repairs."""

from __future__ import annotations

import os
import re
import sys
from itertools import dropwhile
from pathlib import Path
from traceback import walk_stack
from types import FrameType

from cupola.engine.console import open_console
from cupola.model.report import repair_note
from cupola.model.system import as_text


def file_of(frame: FrameType) -> Path:
    """A backend runs the script as a string, so that only its globals name the file."""
    return Path(frame.f_globals.get("__file__") or "<string>")


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


class Script:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.folder = path.parent
        self.text = as_text(path.read_bytes())
        self.repairs: set[str] = set()

    def frames(self) -> list[FrameType]:
        """Returns the stack from the repair's caller out to the script, or nothing outside it."""
        stack = [frame for frame, _ in walk_stack(sys._getframe())]
        while stack and not self._is_own(stack[-1]):
            stack.pop()
        return list(dropwhile(lambda each: module_of(each).startswith(f"{__package__}."), stack))

    def is_in_project(self, frame: FrameType) -> bool:
        if self._is_own(frame):
            return True
        file, folder = file_of(frame).resolve(), self.folder.resolve()
        # A virtual environment may lie inside the project.
        is_inside = file.is_relative_to(folder) and file.is_file()
        return is_inside and "site-packages" not in file.relative_to(folder).parts

    def name_of(self, frame: FrameType) -> str:
        return os.path.relpath(file_of(frame).resolve(), self.folder.resolve())

    def place(self) -> str:
        """Returns the line of the project that is running now."""
        frame = next(filter(self.is_in_project, self.frames()))
        return f"{self.name_of(frame)}:{frame.f_lineno}"

    def place_of(self, text: str) -> str:
        """Returns the script's first line with this text, or else the line that is running."""
        whole = re.compile(rf"(?<!\w){re.escape(text)}")
        lines = (n for n, line in enumerate(self.text.split("\n"), 1) if whole.search(line))
        return next((f"{self.path.name}:{n}" for n in lines), "") or self.place()

    def note(self, what: str, place: str = "") -> None:
        """Tells of a repair at the first line that needs it."""
        if what not in self.repairs:
            self.repairs.add(what)
            open_console().say(f"note: {repair_note(place or self.place(), what)}")

    def _is_own(self, frame: FrameType) -> bool:
        return module_of(frame) == "__main__" and file_of(frame).name == self.path.name
