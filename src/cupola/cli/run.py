"""`cupola run` runs a command with `torch.utils.cpp_extension` served by Cupola."""

import os
import re
import shlex
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from cupola.installer.session import Session
from cupola.jit.prebuilt import WRITING_VARIABLE
from cupola.model.report import Report


def main(arguments: Namespace, environ: dict[str, str]) -> int:
    command = [arguments.program, *arguments.arguments]
    if arguments.prebuild:
        folder = Path(os.path.expanduser(arguments.prebuild)).absolute()
        environ = {**environ, WRITING_VARIABLE: str(folder)}
    with Session(environ) as session:
        status = session.run(command)
    if status and session.error:
        session.terminal.say(f"error: {session.error}")
    elif session.report != Report():
        session.terminal.say(str(session.report))
    else:
        session.terminal.say(_nothing_built(command))
    return status if status >= 0 else 128 - status


def _nothing_built(command: Sequence[str]) -> str:
    text = shlex.join(command)
    pip_builds = re.search(r"\bpip[\d.]*\b.* (?:install|wheel)\b", text)
    if pip_builds and "--no-build-isolation" not in text:
        return (
            "note: Cupola built nothing. An isolated build hides both Cupola and your torch;\n"
            "use `cupola install` with the same project, or\n"
            f"  cupola run -- {text} --no-build-isolation"
        )
    return "note: Cupola built nothing: the command did not use BuildExtension or load"
