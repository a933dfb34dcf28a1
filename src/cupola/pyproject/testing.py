"""Runs a project's test targets, one after another, from the project's folder."""

import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from cupola.config.resolved import ResolvedProject
from cupola.engine.console import Console
from cupola.model.errors import CupolaError
from cupola.model.project import Sanitizer
from cupola.model.system import System, as_text
from cupola.probe.programs import ask
from cupola.process import watchdog
from cupola.pyproject.dlls import dll_folders
from cupola.pyproject.in_place import import_folders

_SKIPPED = 77
_DEFAULT_SECONDS = 1500
_RUNTIMES = {Sanitizer.ADDRESS: "asan", Sanitizer.THREAD: "tsan", Sanitizer.LEAK: "lsan"}


def run_tests(resolved: ResolvedProject, names: Sequence[str], console: Console) -> None:
    outcomes = {}
    for name in names:
        started = time.monotonic()
        console.status(f"testing {name}")
        outcomes[name], why, output = _run(resolved, name)
        if outcomes[name] != "passed" and output.strip():
            console.say(output.rstrip())
        console.say(f"{outcomes[name]} {name} ({why}{time.monotonic() - started:.1f} s)")
    counts = ", ".join(f"{number} {word}" for word, number in Counter(outcomes.values()).items())
    if failed := [name for name, outcome in outcomes.items() if outcome == "failed"]:
        raise CupolaError(f"{', '.join(failed)} failed", evidence=[f"tests: {counts}"])
    console.say(f"cupola: tests: {counts}")


def _run(resolved: ResolvedProject, name: str) -> tuple[str, str, str]:
    """Returns the outcome, the reason for a failure, and the test's output."""
    target, root = resolved.graph.targets[name], resolved.workspace.root
    program = [] if target.command else [str(resolved.outputs[name])]
    sources = map(Path, resolved.workspace.finder.inputs(name, target))
    placeholders = resolved.usages.placeholders(name)
    argv = [*program, *placeholders.fill_command((*target.command, *target.args), sources)]
    sanitizers = set(resolved.sanitizers(resolved.graph.needed([name])))
    if sanitizers & _RUNTIMES.keys():
        argv = [*_without_randomization(), *argv]
    on_linux = resolved.workspace.facts.system is System.LINUX
    environ = _environment(resolved, name, sanitizers if target.command and on_linux else set())
    seconds = target.timeout or _DEFAULT_SECONDS
    with tempfile.TemporaryFile() as log, ExitStack() as stack:
        try:
            process = stack.enter_context(
                watchdog.started(
                    argv,
                    cwd=root,
                    env=environ,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            )
        except OSError as error:
            return "failed", "", f"can't run {argv[0]}: {error.strerror}"
        try:
            status = process.wait(seconds)
            why = f"{signal.strsignal(-status)}, " if status < 0 else f"status {status}, "
        except subprocess.TimeoutExpired:
            status, why = 1, "timed out, "
        finally:
            with suppress(ProcessLookupError):
                if sys.platform != "win32":
                    os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.wait()
        log.seek(0)
        outcome = {0: "passed", _SKIPPED: "skipped"}.get(status, "failed")
        return outcome, why if outcome == "failed" else "", as_text(log.read())


def _without_randomization() -> list[str]:
    """The sanitizers of gcc 13, clang 17 and older crash under newer kernels' address ranges."""
    command = ["setarch", platform.machine(), "-R"]
    return command if shutil.which("setarch") and ask([*command, "true"], os.environ)[0] else []


def _environment(
    resolved: ResolvedProject, test: str, to_preload: set[Sanitizer]
) -> dict[str, str]:
    workspace = resolved.workspace
    environ = dict(workspace.request.environ)

    def prepend(name: str, *values: object) -> None:
        environ[name] = os.pathsep.join(filter(None, [*map(str, values), environ.get(name)]))

    prepend("PYTHONPATH", *import_folders(workspace))
    prepend("PATH", *filter(os.path.isabs, dll_folders(resolved, test)))
    prepend("PATH", workspace.build_dir / "bin", os.path.dirname(sys.executable))
    if runtime := next((name for each, name in _RUNTIMES.items() if each in to_preload), None):
        compiler = workspace.facts.compiler
        file = f"lib{runtime}"
        if compiler.family == "clang":
            file = f"libclang_rt.{runtime}-{platform.machine()}"
        # The runtime looks for C++'s way of throwing as it starts, before a module would load it.
        commands = ([*compiler.command, f"-print-file-name={it}.so"] for it in (file, "libstdc++"))
        prepend("LD_PRELOAD", *(ask(each, environ)[1].strip() for each in commands))
        # Python does not free all its memory at exit.
        prepend("ASAN_OPTIONS", "detect_leaks=0")
        prepend("LSAN_OPTIONS", "detect_leaks=0")
    return environ
