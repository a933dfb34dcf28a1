"""Lists the files that a project's own Python command reads. It runs as its `sitecustomize`.

Any Python may run it, so it imports nothing of Cupola's, and nothing that Python has not loaded.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def _note(log: int, event: str, arguments: "tuple[object, ...]") -> None:
    """Writes `r` or `w` and the path. A listed folder's path ends in a separator."""
    if event not in ("open", "cupola.stat", "os.listdir", "os.scandir"):
        return
    given = os.curdir if arguments[0] is None else arguments[0]
    if not isinstance(given, (str, bytes, os.PathLike)):
        return
    path, kind = os.path.join(os.getcwd(), os.fsdecode(given)), "r"
    if path.startswith(_STANDARD_LIBRARY) and "-packages" not in path:
        return
    if event.startswith("os."):
        hook = sys._getframe(1)
        caller = hook.f_back
        if caller and "importlib" in caller.f_code.co_filename:
            return
        path = os.path.join(path, "")
    elif isinstance(arguments[2], int) and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        kind = "w"
    os.write(log, os.fsencode(f"{kind}{path}\0"))


class _Stat:
    """Takes the place of `os.stat`, which tests whether files exist and has no audit event."""

    def __init__(self) -> None:
        self._real = os.stat
        for functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            if self._real in functions:
                functions.add(self)

    def __call__(self, path: "int | str", **options: "Any") -> os.stat_result:
        if options.get("dir_fd") is None:
            sys.audit("cupola.stat", path, None, None)
        return self._real(path, **options)


def _start() -> None:
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
    log = os.open(os.path.join(_HERE, "opened"), flags)

    def hook(event: str, arguments: "tuple[object, ...]") -> None:
        try:  # noqa: SIM105
            _note(log, event, arguments)
        except OSError:
            # The program may have closed the log, or removed its current folder.
            pass

    sys.addaudithook(hook)
    os.stat = _Stat()  # type: ignore[assignment]
    # The environment's own sitecustomize runs too.
    sys.path[:] = [each for each in sys.path if each != _HERE]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError:
        sys.modules[__name__] = this


if __name__ == "sitecustomize":
    _start()
