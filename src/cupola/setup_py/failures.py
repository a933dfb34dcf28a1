"""Shows a script's failure to import a module as an error with a fix."""

import sys
from traceback import walk_tb
from types import TracebackType

from cupola.engine.console import reported
from cupola.installer.missing_modules import missing_module
from cupola.model.errors import CupolaError
from cupola.setup_py.script import Script


def install(script: Script) -> None:
    usual = sys.excepthook

    def show(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        own = [each for each in walk_tb(trace) if script.is_in_project(each[0])]
        # Without torch, the cause may be an isolated build, which only the command can tell.
        if own and isinstance(error, ModuleNotFoundError) and error.name not in (None, "torch"):
            frame, line = own[-1]
            place = f"{script.name_of(frame)}:{line}"
            error = missing_module(str(error.name), [f"{place}: {error}"])
        if isinstance(error, CupolaError):
            print(f"error: {reported(error)}", file=sys.stderr)
        else:
            usual(kind, error, trace)

    sys.excepthook = show
