"""`cupola profile`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from cupola.cache.last_build import last_build_file
from cupola.explain import profile_analysis
from cupola.explain.findings import printable
from cupola.explain.profile_page import page
from cupola.model.errors import CupolaError
from cupola.model.history import FILE, History
from cupola.model.settings import Settings
from cupola.probe.places import is_private, write_private
from cupola.pyproject.shortcut import build_dir_of, project_root

_MOST_SHOWN = 5


def profile(output: Path | None, environ: Mapping[str, str]) -> int:
    record = _last_record(environ)
    try:
        history = History.from_json(record.read_bytes())
    except (OSError, ValueError) as error:
        raise CupolaError(f"can't read {record}: {error}", fix="build again") from None
    try:
        if output:
            output.write_text(page(history), "utf-8", "replace")
        else:
            write_private(output := record.with_suffix(".html"), page(history))
    except OSError as error:
        message = f"can't write {output}: {error.strerror}"
        raise CupolaError(message, fix="name a file in an existing folder with -o") from None
    for line in (*_summary(history), "", f"wrote {output}"):
        print(printable(line))
    return 0


def _last_record(environ: Mapping[str, str]) -> Path:
    """That of the project in this folder, or else that of the last build anywhere."""
    root = Path.cwd() if Path("setup.py").is_file() else project_root()
    build = build_dir_of(root, environ)
    own = [*build.glob(f"*/{FILE}"), *build.glob(f"*/cupola/{FILE}")]
    anywhere = last_build_file(Settings.from_variables(environ))
    if not (own or (is_private(anywhere.parent) and anywhere.is_file())):
        raise CupolaError(
            "there is no record of a build",
            evidence=[f"looked in {build.absolute()} and {anywhere.parent}"],
            fix="build something first, and run this in the project's folder",
        )
    return max(own, key=os.path.getmtime, default=anywhere)


def _summary(history: History) -> Iterator[str]:
    yield f"the last build of {history.root}"
    yield from (f"  {name:17}{value}" for name, value in profile_analysis.overview(history).items())
    yield from ("", "longest steps")
    for job in sorted(history.jobs, key=lambda job: -job.seconds)[:_MOST_SHOWN]:
        how = f"{job.how}{', remote' * job.remote}; " * (job.action == "compiled")
        yield f"  {job.seconds:6.1f} s  {job.action} {job.label} ({how}{job.why})"
    if advice := profile_analysis.advice(history):
        yield from ("", "what to change", *(f"  {each}" for each in advice))
