"""Runs a cell's commands, and keeps all that they print."""

import os
import shlex
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from cupola.model.redaction import redacted
from cupola.model.system import as_text
from cupola.process.watchdog import started


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"")

    def write(self, text: str) -> None:
        with self.path.open("ab") as file:
            file.write(os.fsencode(f"{redacted(text)}\n"))

    def run(
        self,
        command: Sequence[str | Path],
        environ: Mapping[str, str],
        show: Callable[[str], None] = lambda _: None,
    ) -> tuple[bool, list[str]]:
        """Returns whether the command succeeded, and the lines that it printed."""
        self.write(f"$ {shlex.join(map(str, command))}")
        lines = []
        with started(
            command,
            env=environ,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process:
            assert process.stdout
            for line in process.stdout:
                lines.append(as_text(line).rstrip())
                self.write(lines[-1])
                show(lines[-1])
            process.wait()
        if process.returncode < 0:
            lines.append(f"ended by signal {-process.returncode}")
        if process.returncode:
            self.write(f"exit status {process.returncode}")
        return process.returncode == 0, lines
