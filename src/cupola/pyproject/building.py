"""Builds some of a checkout's targets, and keeps other builds out while they are used."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cupola.build import build
from cupola.config.dependencies import TORCHES
from cupola.config.resolved import ResolvedProject
from cupola.config.workspace import Workspace
from cupola.engine.console import Console
from cupola.files.writing import write_file
from cupola.freshness.files import Files
from cupola.freshness.stamps import probed_places, write_stamp
from cupola.model.errors import CupolaError, writing
from cupola.model.project import Destination
from cupola.model.redaction import holds_secret
from cupola.model.report import Report
from cupola.model.steps import Plan
from cupola.probe.build_dirs import CLAIM_LOCK, claim_build_dir
from cupola.process.locks import lock
from cupola.pyproject import copies, in_place
from cupola.pyproject.shortcut import STAMP

BUILDING_VARIABLE = "_CUPOLA_BUILDING"
"""Tells an editable install, imported by one of the build's own commands, not to build again."""


class Stamp(NamedTuple):
    """Asks a build to leave what `shortcut` needs."""

    key: str
    since: int
    """A moment before the project was read."""


@contextmanager
def built(
    checkout: Workspace,
    destination: Destination,
    console: Console,
    names: Iterable[str] | None = None,
    stamp: Stamp | None = None,
) -> Iterator[ResolvedProject]:
    """The summary is shown once the caller is done with the outputs."""
    description = ResolvedProject(checkout, destination, names)
    description.shipping.files()
    facts = checkout.facts
    for note in dict.fromkeys([*checkout.notes, *facts.notes]):
        console.say(f"note: {note}")
    with writing():
        if all(each.name.startswith(".cupola-") for each in checkout.build_dir.glob("*")):
            write_file(checkout.build_dir / ".gitignore", b"*\n")
        _claim(checkout)
        with lock(checkout.build_dir / "lock", console.say):
            is_linked = destination is Destination.IN_PLACE and sys.platform != "win32"
            links = in_place.link(description, console.say) if is_linked else []
            if destination is Destination.IN_PLACE:
                in_place.note_options(checkout, console.say)
            report, files = Report(), Files()
            if description.project.targets:
                report = build(
                    description.project,
                    None if TORCHES.isdisjoint(description.used) else facts.torch,
                    facts.cuda_if_asked_for,
                    console,
                    {**facts.environ, BUILDING_VARIABLE: str(checkout.root)},
                    partial(_write_compile_commands, checkout.build_dir, destination),
                    files,
                )
            if is_linked:
                in_place.write_loaders(description)
                if any(each.products for each in description.project.targets):
                    # A library that a command made has only now shown what it is called and needs.
                    links = in_place.link(description, console.say)
            elif destination is Destination.IN_PLACE:
                copies.copy(description)
            report = replace(report, without_gpu=facts.without_gpu)
            if stamp:
                _write_stamp(description, stamp, files, links, report)
            yield description
    console.finished(report)


def _claim(checkout: Workspace) -> None:
    with lock(checkout.build_dir / CLAIM_LOCK):
        if not claim_build_dir(checkout.root, checkout.build_dir):
            raise CupolaError(
                f"another checkout has just begun to build in {checkout.build_dir}",
                fix="build again, and this one will get a folder of its own",
            )


def _write_stamp(
    description: ResolvedProject, stamp: Stamp, files: Files, links: Iterable[Path], report: Report
) -> None:
    checkout, build_dir = description.checkout, description.checkout.build_dir
    looked_at = checkout.looked_at()
    always = any(each.always for each in description.project.targets)
    if looked_at is None or always or files.saw_volatile:
        return
    paths = {*files.seen, *looked_at, *probed_places()} - {str(build_dir)}
    made = {each for each in paths if each.startswith(f"{build_dir}/")}
    made.update(map(str, (*description.stage.rglob("*"), *build_dir.glob("bin/*"))))
    # A build in another folder may take a link over, in a folder that is no package.
    made.update(set(map(str, links)) - paths)
    made.add(str(build_dir / "compile_commands.json"))
    fresh = report.compiled + report.cached + report.fresh
    idle = Report(report.modules, report.others, fresh=fresh, without_gpu=report.without_gpu)
    value = {"key": stamp.key, "line": str(idle), "configure": checkout.configure_replay}
    write_stamp(
        build_dir / STAMP,
        value,
        watched=paths - made,
        present=files.present,
        made=made,
        since=stamp.since,
    )


def _write_compile_commands(build_dir: Path, destination: Destination, plan: Plan) -> None:
    """Files that this build leaves out keep their entries."""
    if destination is Destination.WHEEL:
        return
    path = build_dir / "compile_commands.json"
    entries = [
        {"directory": str(plan.root), "file": str(step.inputs[0]), "arguments": step.for_editors}
        for step in plan.steps
        if step.for_editors
    ]
    files = {each["file"] for each in entries}
    with suppress(OSError, ValueError, TypeError, KeyError):
        former = json.loads(path.read_bytes())
        entries += [
            each
            for each in former
            if each["file"] not in files and each["directory"] == str(plan.root)
            if os.path.exists(each["file"])
        ]
    lines = ",\n".join(json.dumps(each, ensure_ascii=False) for each in entries)
    text = f"[\n{lines}\n]\n"
    # An editor needs the real commands, and may run as another user, outside a container.
    words = {word for each in entries for word in each.get("arguments", ())}
    write_file(path, os.fsencode(text), private=holds_secret(words))
