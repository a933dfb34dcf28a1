"""`cupola inspect` shows what a module holds and needs, and ends with 1 if it finds a problem."""

import os
from argparse import Namespace
from pathlib import Path

from cupola.explain.inspection import inspect


def main(arguments: Namespace, environ: dict[str, str]) -> int:
    found = list(inspect(Path(os.path.expanduser(arguments.file)), environ))
    print(*found, sep="\n\n")
    return 1 if any(each.problems for each in found) else 0
