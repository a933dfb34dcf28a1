"""`cupola test` builds and runs the tests of the project in this folder."""

from argparse import Namespace

from cupola.engine.console import open_console
from cupola.model.project import Destination
from cupola.pyproject.building import built
from cupola.pyproject.selection import chosen_tests, default_targets, open_workspace
from cupola.pyproject.testing import run_tests


def main(arguments: Namespace, environ: dict[str, str]) -> int:
    console = open_console()
    with open_workspace(arguments.config_settings, environ) as workspace:
        wanted = tests = chosen_tests(arguments.targets, workspace)
        # A command may import or run anything that was built, whatever it says that it uses.
        if not arguments.targets or any(workspace.graph.targets[name].command for name in tests):
            wanted = [*tests, *default_targets(workspace)]
        with built(workspace, Destination.IN_PLACE, console, wanted) as resolved:
            pass
        run_tests(resolved, tests, console)
    return 0
