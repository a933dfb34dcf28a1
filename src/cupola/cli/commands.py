"""What each subcommand does."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import signal
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cupola.files.writing import replacing
from cupola.installer.install import install_wheel
from cupola.installer.session import Session
from cupola.installer.sources import obtain
from cupola.installer.wheel import WheelBuilder, make_output_folder
from cupola.jit.prebuilt import WRITING_VARIABLE
from cupola.model.errors import CupolaError, writing
from cupola.model.report import Report, count
from cupola.process.watchdog import removed_if_killed, started
from cupola.verify.verification import VERIFY_VARIABLE

Environ = Mapping[str, str]
Settings = Mapping[str, Sequence[str]]


def wheel(spec: str, output: Path, settings: Settings, environ: Environ) -> int:
    make_output_folder(output)
    with (
        _built_wheel(spec, settings, environ) as (session, built, _),
        writing(),
        replacing(output / built.name) as partial,
        removed_if_killed(partial),
    ):
        shutil.copy(built, partial)
    session.terminal.say(f"wrote {output / built.name}\n{_last_line(session.report)}")
    return 0


def install(spec: str, settings: Settings, environ: Environ) -> int:
    with _built_wheel(spec, settings, environ) as (session, built, extras):
        install_wheel(built, extras, environ, session.terminal.say)
    name, version, *_ = built.name.split("-")
    session.terminal.say(f"installed {name} {version}\n{_last_line(session.report)}")
    return 0


def verify(spec: str, settings: Settings, environ: Environ) -> int:
    with _built_wheel(spec, settings, {**environ, VERIFY_VARIABLE: "1"}) as (session, _, _):
        report = session.report
    if not (report.modules or report.others):
        raise CupolaError(
            f"Cupola built nothing of {spec}, so there is nothing to compare",
            fix="use it on a project that builds with BuildExtension, or with cupola.backend",
        )
    compared = (
        f"{count(report.kernels, 'GPU function')}, {count(report.functions, 'host function')} and "
        f"{count(report.initializers, 'initializer')} in {count(report.compared, 'file')}"
    )
    if report.differences:
        raise CupolaError(
            f"{count(report.differences, 'difference')} between the plain and lean builds",
            evidence=[f"compared {compared}"],
            fix="build this project with CUPOLA_LEAN=0, and please report the lines above",
        )
    session.terminal.say(f"cupola: no difference: compared {compared}")
    return 0


def run(command: Sequence[str], prebuild: Path | None, environ: Environ) -> int:
    if prebuild:
        environ = {**environ, WRITING_VARIABLE: str(Path(os.path.expanduser(prebuild)).absolute())}
    with Session(environ) as session:
        status = _wait_for(command, session.environ)
    if status and session.error:
        session.terminal.say(f"error: {session.error}")
    elif session.report != Report():
        session.terminal.say(str(session.report))
    else:
        session.terminal.say(_nothing_built(command))
    return status if status >= 0 else 128 - status


@contextmanager
def _built_wheel(
    spec: str, settings: Settings, environ: Environ
) -> Iterator[tuple[Session, Path, Collection[str]]]:
    """The work folder stays after a failure that names a log in it."""
    # Python's own way of ending would leave the backend running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    session = Session(environ)
    keep = False
    with removed_if_killed(Path(tempfile.mkdtemp(prefix="cupola-"))) as work:
        try:
            with session, _as_temporary_folder(work):
                source = obtain(spec, work, session.environ)
                session.terminal.say(f"building {spec}")
                built = WheelBuilder(session, source.folder, work).build(settings)
            yield session, built, source.extras
        except CupolaError as error:
            shown = CupolaError(session.error) if session.error else error
            keep = f"full log: {work}" in str(shown)
            raise shown from None
        finally:
            if not keep:
                shutil.rmtree(work, ignore_errors=True)


@contextmanager
def _as_temporary_folder(folder: Path) -> Iterator[None]:
    """`build` makes temporary folders of its own, which a kill would leave behind."""
    former, tempfile.tempdir = tempfile.tempdir, str(folder)
    try:
        yield
    finally:
        tempfile.tempdir = former


def _wait_for(command: Sequence[str], environ: Environ) -> int:
    with ExitStack() as stack:
        try:
            process = stack.enter_context(started(command, env=environ))
        except OSError as error:
            raise CupolaError(
                f"can't run {command[0]}: {error.strerror}",
                fix="check its name, and that it is on PATH",
            ) from error
        # The terminal sends Ctrl-C to the command as well, and it decides what that means.
        signal.signal(signal.SIGINT, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        return process.wait()


def _last_line(report: Report) -> str:
    if report == Report():
        return "note: Cupola built nothing: the project built no extension with BuildExtension"
    return str(report)


def _nothing_built(command: Sequence[str]) -> str:
    text = shlex.join(command)
    if (
        re.search(r"\bpip[\d.]*\b.* (?:install|wheel)\b", text)
        and "--no-build-isolation" not in text
    ):
        return (
            "note: Cupola built nothing. An isolated build hides both Cupola and your torch;\n"
            "use `cupola install` with the same project, or\n"
            f"  cupola run -- {text} --no-build-isolation"
        )
    return "note: Cupola built nothing: the command did not use BuildExtension or load"
