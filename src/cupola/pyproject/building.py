"""Builds some of a workspace's targets, and keeps other builds out while they are used."""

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
from cupola.freshness.stamps import stamp_build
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
    """Is a moment before the project was read."""


@contextmanager
def built(
    workspace: Workspace,
    destination: Destination,
    console: Console,
    names: Iterable[str] | None = None,
    stamp: Stamp | None = None,
) -> Iterator[ResolvedProject]:
    """Builds and holds the lock. The summary is shown once the caller is done with the outputs."""
    resolved = ResolvedProject(workspace, destination, names)
    resolved.shipping.files()
    facts = workspace.facts
    for note in dict.fromkeys([*workspace.notes, *facts.notes]):
        console.say(f"note: {note}")
    with writing():
        if all(each.name.startswith(".cupola-") for each in workspace.build_dir.glob("*")):
            write_file(workspace.build_dir / ".gitignore", b"*\n")
        _claim(workspace)
        with lock(workspace.build_dir / "lock", console.say):
            is_linked = destination is Destination.IN_PLACE and sys.platform != "win32"
            links = in_place.link(resolved, console.say) if is_linked else []
            if destination is Destination.IN_PLACE:
                in_place.note_options(workspace, console.say)
            report, files = Report(), Files()
            if resolved.project.targets:
                report = build(
                    resolved.project,
                    None if TORCHES.isdisjoint(resolved.used) else facts.torch,
                    facts.cuda_if_asked_for,
                    console,
                    {**facts.environ, BUILDING_VARIABLE: str(workspace.root)},
                    partial(_write_compile_commands, workspace.build_dir, destination),
                    files,
                    settings=facts.settings,
                )
            if is_linked:
                in_place.write_loaders(resolved)
                if any(each.products for each in resolved.project.targets):
                    # A library that a command made has only now shown what it is called and needs.
                    links = in_place.link(resolved, console.say)
            elif destination is Destination.IN_PLACE:
                copies.copy(resolved)
            report = replace(report, without_gpu=facts.without_gpu)
            if stamp:
                _write_stamp(resolved, stamp, files, links, report)
            yield resolved
    console.finished(report)


def _claim(workspace: Workspace) -> None:
    with lock(workspace.build_dir / CLAIM_LOCK):
        if not claim_build_dir(workspace.root, workspace.build_dir):
            raise CupolaError(
                f"another checkout has just begun to build in {workspace.build_dir}",
                fix="build again, and this one will get a folder of its own",
            )


def _write_stamp(
    resolved: ResolvedProject, stamp: Stamp, files: Files, links: Iterable[Path], report: Report
) -> None:
    workspace, build_dir = resolved.workspace, resolved.workspace.build_dir
    looked_at = workspace.looked_at()
    if looked_at is None or any(each.always_runs for each in resolved.project.targets):
        return
    # A build in another folder may take a link over, in a folder that is no package.
    outputs = [*links, *resolved.stage.rglob("*"), *build_dir.glob("bin/*")]
    fresh = report.compiled + report.cached + report.fresh
    idle = Report(report.modules, report.others, fresh=fresh, without_gpu=report.without_gpu)
    stamp_build(
        build_dir / STAMP,
        {"key": stamp.key, "line": str(idle), "configure": workspace.configure_replay},
        files,
        since=stamp.since,
        build_dir=build_dir,
        outputs=map(str, [*outputs, build_dir / "compile_commands.json"]),
        more_inputs=looked_at,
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
