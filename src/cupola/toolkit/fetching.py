"""Puts a tool into its folder, whole or not at all."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from cupola.model.errors import CupolaError, writing
from cupola.model.redaction import redacted
from cupola.model.report import size
from cupola.probe.fetched import fetched_folder
from cupola.probe.places import can_write
from cupola.process.locks import lock
from cupola.toolkit.tools import Tool


@writing()
def fetch(
    tool: Tool, location: str, environ: Mapping[str, str], say: Callable[[str], None]
) -> Path:
    """Returns the tool's folder. `location` names the channel."""
    # py-rattler is optional, and only a command that fetches needs it.
    from cupola.toolkit.channel import Channel

    home = fetched_folder(environ)
    if home is None or not can_write(home):
        raise CupolaError(
            f"{tool.title} can't be kept in {home or 'a home folder, since there is none'}",
            fix="set CUPOLA_TOOLKIT_DIR to a folder that you may write to, also for later builds",
        )
    waiting = "note: waiting for another `cupola toolkit`"
    with lock(home / "lock", lambda _: say(waiting)), _scratch(home / "partial") as scratch:
        channel = Channel(location, scratch / "downloads")
        packages = channel.solve(tool.title, tool.specs())
        packages = [each for each in packages if tool.needs(each.name.normalized)]
        prefix = home / tool.folder_name({it.name.normalized: str(it.version) for it in packages})
        if tool.works(prefix, environ):
            return prefix
        download = size(sum(each.size or 0 for each in packages))
        say(redacted(f"fetching {prefix.name} from {channel.title}: {download}"))
        unpacked = scratch / "unpacked"
        channel.install(packages, unpacked, moved_to=prefix)
        # These records hold each package's URL, with any password in it.
        shutil.rmtree(unpacked / "conda-meta")
        tool.adapt(unpacked, prefix)
        if not tool.works(unpacked, environ):
            raise CupolaError(
                f"{tool.title} was fetched, but does not run in {home}",
                fix="set CUPOLA_TOOLKIT_DIR to a folder on a disk that allows running programs",
            )
        if prefix.exists():
            prefix.rename(scratch / "damaged")
        unpacked.rename(prefix)
    return prefix


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """Makes a private folder, in place of any that a killed fetch has left."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
