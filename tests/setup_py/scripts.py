"""Runs a `setup.py` as `cupola run` does, without paying for that command's own start."""

import re

from projects import ROOT

HOOK = ROOT / "src/cupola/installer/hook"


def repairs(result):
    """Returns the place and the text of each repair's note, in order."""
    return re.findall(r"note: repaired (.+?:\d+): (.*)", result.output)


def printed(result):
    """Returns the lines that the script began with `>`."""
    return re.findall(r"(?m)^> (.*)", result.output)


def run_script(project, *arguments, packages=(), **variables):
    path = ":".join(map(str, [HOOK, *packages]))
    return project.python(*(arguments or ["setup.py"]), PYTHONPATH=path, **variables)
