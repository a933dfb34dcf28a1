"""`cupola profile` shows where the last build's time went, and writes that as a page."""

import os
from argparse import Namespace
from pathlib import Path

from cupola.cache.last_build import last_build_file
from cupola.explain.findings import printable
from cupola.explain.profile_analysis import summary
from cupola.explain.profile_page import page
from cupola.files.writing import write_private
from cupola.model.errors import CupolaError
from cupola.model.history import FILE, History
from cupola.model.settings import Settings
from cupola.probe.places import is_private
from cupola.pyproject.shortcut import build_dir_of, project_root


def main(arguments: Namespace, environ: dict[str, str]) -> int:
    output, record = arguments.output, _last_record(Settings.from_variables(environ), environ)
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
    for line in (*summary(history), "", f"wrote {output}"):
        print(printable(line))
    return 0


def _last_record(settings: Settings, environ: dict[str, str]) -> Path:
    """Returns the record of this folder's project, or else that of the last build anywhere."""
    root = Path.cwd() if Path("setup.py").is_file() else project_root()
    build = build_dir_of(root, environ)
    own = [*build.glob(f"*/{FILE}"), *build.glob(f"*/cupola/{FILE}")]
    anywhere = last_build_file(settings)
    if not (own or (is_private(anywhere.parent) and anywhere.is_file())):
        raise CupolaError(
            "there is no record of a build",
            evidence=[f"looked in {build.absolute()} and {anywhere.parent}"],
            fix="build something first, and run this in the project's folder",
        )
    return max(own, key=os.path.getmtime, default=anywhere)
