"""Opens the project of the current folder, and chooses the targets that a command works on."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from cupola.config.document import Document
from cupola.config.request import ConfigSettings
from cupola.config.workspace import Workspace
from cupola.model.errors import CupolaError, nearest
from cupola.model.project import Kind
from cupola.pyproject.shortcut import project_root


def chosen_tests(names: Sequence[str], workspace: Workspace) -> list[str]:
    """Returns the tests that the named targets lead to, or the default tests if none is named."""
    graph = workspace.graph
    check_targets(names, workspace)
    default = (name for name, target in graph.targets.items() if target.default is not False)
    candidates = graph.needed(names) if names else default
    if tests := [name for name in candidates if graph.kind(name) is Kind.TEST]:
        return tests
    declared = workspace.config.targets.items()
    check_targets([name for name, each in declared if each.kind is Kind.TEST], workspace)
    raise CupolaError(
        f"there is no test {'among ' + ', '.join(names) if names else 'in this project'}",
        fix='give a target kind = "test"',
    )


def default_targets(workspace: Workspace) -> list[str]:
    graph = workspace.graph
    return [
        name
        for name, target in graph.targets.items()
        if (graph.kind(name) is not Kind.TEST if target.default is None else target.default)
    ]


@contextmanager
def open_workspace(settings: ConfigSettings, environ: Mapping[str, str]) -> Iterator[Workspace]:
    document = Document(project_root())
    if not document.table:
        raise CupolaError(
            f"{document.path} has no [tool.cupola] table",
            fix="add one; for a project with a setup.py, use `cupola install .` or `cupola run`",
        )
    with document.locating_errors():
        yield Workspace(document, settings, environ)


def check_targets(names: Sequence[str], workspace: Workspace) -> None:
    present = [name for name in workspace.graph.targets if name != "nanobind"]
    for name in names:
        if name in workspace.config.targets and name not in present:
            why = workspace.facts.without_gpu
            raise CupolaError(
                f"the target {name} does not exist here, since its `if` does not hold",
                evidence=[f"there is no GPU support: {why}"] if why else [],
                fix="set the option, or install the tool, that its `if` asks for",
            )
        if name not in present:
            raise CupolaError(f"this project has no target {name!r}", fix=nearest(name, present))
