"""The commands that work on the `pyproject.toml` project of the current folder."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from cupola.config.document import Document
from cupola.config.request import ConfigSettings
from cupola.config.workspace import Workspace
from cupola.engine.console import open_console
from cupola.freshness.stamps import file_time
from cupola.model.errors import CupolaError, nearest
from cupola.model.project import Destination, Kind, Sanitizer
from cupola.pyproject.building import Stamp, built
from cupola.pyproject.shortcut import build_dir_of, project_root, request_key


def build(
    names: Sequence[str], prefix: Path | None, settings: ConfigSettings, environ: Mapping[str, str]
) -> int:
    console, root, stamp = open_console(), project_root(), None
    build_dir = build_dir_of(root, environ)
    # The first build makes this folder, which is itself a change of the project's.
    if any(build_dir.glob(".cupola-*")):
        with suppress(OSError):
            stamp = Stamp(request_key(root, [names, dict(settings)], environ), file_time(build_dir))
    with _checkout(settings, environ) as checkout:
        _check_named(names, checkout)
        if prefix:
            from cupola.wheels.tree import install_tree

            with built(checkout, Destination.TREE, console, names or None) as description:
                count = install_tree(description, Path(os.path.expanduser(prefix)))
                console.say(f"installed {count} files in {prefix}")
            return 0
        wanted = names or _usual(checkout)
        with built(checkout, Destination.IN_PLACE, console, wanted, stamp) as description:
            modules = [x for x in description.names if checkout.graph.kind(x) is Kind.EXTENSION]
            if set(description.sanitizers(modules)) - {Sanitizer.UNDEFINED}:
                console.say(
                    "note: to import a module with this sanitizer, Python needs its library in "
                    "LD_PRELOAD, which `cupola test` sets for a test's command"
                )
    return 0


def test(names: Sequence[str], settings: ConfigSettings, environ: Mapping[str, str]) -> int:
    from cupola.cli.testing import run_tests

    console = open_console()
    with _checkout(settings, environ) as checkout:
        graph = checkout.graph
        _check_named(names, checkout)
        usual = (name for name, target in graph.targets.items() if target.default is not False)
        tests = [
            name
            for name in (graph.needed(names) if names else usual)
            if graph.kind(name) is Kind.TEST
        ]
        if not tests:
            declared = checkout.config.targets.items()
            _check_named([name for name, each in declared if each.kind is Kind.TEST], checkout)
            raise CupolaError(
                f"there is no test {'among ' + ', '.join(names) if names else 'in this project'}",
                fix='give a target kind = "test"',
            )
        # A command may import or run anything that was built, whatever it says that it uses.
        runs_anything = any(graph.targets[name].command for name in tests)
        wanted = [*tests, *_usual(checkout) * (runs_anything or not names)]
        with built(checkout, Destination.IN_PLACE, console, wanted) as description:
            pass
        return run_tests(description, tests, console)


def _usual(checkout: Workspace) -> list[str]:
    graph = checkout.graph
    return [
        name
        for name, target in graph.targets.items()
        if (graph.kind(name) is not Kind.TEST if target.default is None else target.default)
    ]


@contextmanager
def _checkout(settings: ConfigSettings, environ: Mapping[str, str]) -> Iterator[Workspace]:
    document = Document(project_root())
    if not document.table:
        raise CupolaError(
            f"{document.path} has no [tool.cupola] table",
            fix="add one; for a project with a setup.py, use `cupola install .` or `cupola run`",
        )
    with document.faults_placed():
        yield Workspace(document, settings, environ)


def _check_named(names: Sequence[str], checkout: Workspace) -> None:
    present = [name for name in checkout.graph.targets if name != "nanobind"]
    for name in names:
        if name in checkout.config.targets and name not in present:
            why = checkout.facts.without_gpu
            raise CupolaError(
                f"the target {name} does not exist here, since its `if` does not hold",
                evidence=[f"there is no GPU support: {why}"] * bool(why),
                fix="set the option, or install the tool, that its `if` asks for",
            )
        if name not in present:
            raise CupolaError(f"this project has no target {name!r}", fix=nearest(name, present))
