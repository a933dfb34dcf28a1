"""Turns what the user named into a wheel in a temporary folder."""

import json
import shutil
import signal
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from cupola.installer.pip import run_pip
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
                fetch = partial(_fetch, session)
                built = WheelBuilder(session, source.folder, work, config_settings, fetch).build()
            yield built, source.extras
        except CupolaError as error:
            shown = session.error or error
            keep = bool(shown.log and shown.log.is_relative_to(work))
            raise shown from None
        finally:
            tempfile.tempdir = former
            if not keep:
                shutil.rmtree(work, ignore_errors=True)


def _fetch(session: Session, requirements: Sequence[str], folder: Path) -> list[str]:
    # Installing into a folder would ignore what is here already, and fetch a second torch.
    folder.mkdir(parents=True, exist_ok=True)
    report = folder / "requirements.json"
    run_pip(["install", "--dry-run", f"--report={report}", *requirements], session.environ)
    chosen = {
        canonicalize_name(each["metadata"]["name"]): _pinned(each)
        for each in json.loads(report.read_bytes())["install"]
        if canonicalize_name(each["metadata"]["name"]) != "torch"
    }
    run_pip(["install", "--no-deps", f"--target={folder}", *chosen.values()], session.environ)
    return list(chosen)


def _pinned(item: Mapping[str, Any]) -> str:
    """Returns a requirement for exactly this item of pip's report."""
    name, info = item["metadata"]["name"], item["download_info"]
    if not item["is_direct"]:
        return f"{name}=={item['metadata']['version']}"
    url = info["url"]
    if vcs := info.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if inside := info.get("subdirectory"):
        url += f"#subdirectory={inside}"
    return f"{name} @ {url}"
