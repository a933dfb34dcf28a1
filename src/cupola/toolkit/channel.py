"""Asks a conda channel for packages, and installs them, through py-rattler."""

from __future__ import annotations

import asyncio
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from cupola.model.errors import CupolaError
from cupola.model.redaction import MASK

try:
    import rattler
    from rattler import exceptions
except ImportError as error:
    raise CupolaError(
        "`cupola toolkit` fetches with py-rattler, which is not installed",
        fix='pip install "cupola[toolkit]"',
    ) from error

Package = rattler.RepoDataRecord
_ERRORS = (
    exceptions.GatewayError,
    exceptions.InstallerError,
    exceptions.InvalidChannelError,
    exceptions.InvalidUrlError,
    exceptions.IoError,
)
_LINES_SHOWN = 6
# conda's channels take a token as part of the path.
_TOKEN = re.compile(r"(?<=/t/)[^/\s]+")


class Channel:
    def __init__(self, location: str, downloads: Path) -> None:
        """`location` is a channel's name, its URL or its folder."""
        self.title = _TOKEN.sub(MASK, location)
        folder = Path(os.path.expanduser(location))
        is_folder = os.path.isdir(folder / "noarch")
        self._location = folder.absolute().as_uri() if is_folder else location
        self._downloads = downloads

    def solve(self, what: str, specs: Sequence[str]) -> list[Package]:
        """Returns the packages that the specs need. `what` names them in an error."""
        # A build needs no driver, so this machine's must not rule out a toolkit.
        system = [each.into_generic() for each in rattler.VirtualPackage.detect()]
        system = [each for each in system if each.name.normalized != "__cuda"]
        try:
            with self._explaining_errors():
                gateway = rattler.Gateway(cache_dir=self._downloads / "index")
                solving = rattler.solve([self._location], specs, gateway, virtual_packages=system)
                return asyncio.run(solving)
        except exceptions.SolverError as error:
            raise CupolaError(
                f"{self.title} has no {what} for {rattler.Subdir.current()}",
                evidence=_lines(error),
                fix="name another version with --cuda, or a fuller mirror with --channel",
            ) from None

    def install(self, packages: Sequence[Package], folder: Path, *, moved_to: Path) -> None:
        """Unpacks them for use in `moved_to`, and runs none of their scripts."""
        installing = rattler.install(
            list(packages),
            folder,
            cache_dir=self._downloads / "packages",
            alternative_target_prefix=moved_to,
            execute_link_scripts=False,
            show_progress=sys.stderr.isatty(),
        )
        with self._explaining_errors():
            asyncio.run(installing)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except _ERRORS as error:
            raise CupolaError(
                f"could not fetch from {self.title}",
                evidence=_lines(error),
                fix="check the network and the free disk space, or name a mirror with --channel",
            ) from None


def _lines(error: Exception) -> list[str]:
    return list(filter(str.strip, _TOKEN.sub(MASK, str(error)).splitlines()))[:_LINES_SHOWN]
