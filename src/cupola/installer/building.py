"""Turns what the user named into a wheel in a temporary folder."""

import shutil
import signal
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from cupola.installer.session import Session
from cupola.installer.sources import obtain
from cupola.installer.wheel import WheelBuilder
from cupola.model.errors import CupolaError
from cupola.process.watchdog import removed_if_killed


@contextmanager
def built_wheel(
    spec: str, config_settings: Mapping[str, Sequence[str]], session: Session
) -> Iterator[tuple[Path, Collection[str]]]:
    """Yields the wheel and the spec's extras. The folder is kept if a failure's log is in it."""
    # Python's own way of ending would leave the backend running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    keep = False
    with removed_if_killed(Path(tempfile.mkdtemp(prefix="cupola-"))) as work:
        # The `build` package makes temporary folders too, which a kill would leave behind.
        former, tempfile.tempdir = tempfile.tempdir, str(work)
        try:
            with session:
                source = obtain(spec, work, session.environ)
                session.terminal.say(f"building {spec}")
                built = WheelBuilder(session, source.folder, work).build(config_settings)
            yield built, source.extras
        except CupolaError as error:
            shown = session.error or error
            keep = bool(shown.log and shown.log.is_relative_to(work))
            raise shown from None
        finally:
            tempfile.tempdir = former
            if not keep:
                shutil.rmtree(work, ignore_errors=True)
