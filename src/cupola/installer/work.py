"""Provides the temporary folder in which a command fetches and builds."""

import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cupola.model.errors import CupolaError
from cupola.process.reaper import remove
from cupola.process.watchdog import removed_if_killed


@contextmanager
def work_folder() -> Iterator[Path]:
    """The folder is kept if a failure's log is in it."""
    # Python's own way of ending would leave the backend running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    keep = False
    # pip resolves the links in the paths that it gives back.
    with removed_if_killed(Path(tempfile.mkdtemp(prefix="cupola-")).resolve()) as work:
        # The `build` package makes temporary folders too, which a kill would leave behind.
        former, tempfile.tempdir = tempfile.tempdir, str(work)
        try:
            yield work
        except CupolaError as error:
            keep = bool(error.log and error.log.is_relative_to(work))
            raise
        finally:
            tempfile.tempdir = former
            if not keep:
                remove(work)


def new_folder(work: Path) -> Path:
    return Path(tempfile.mkdtemp(prefix="part-", dir=work))
