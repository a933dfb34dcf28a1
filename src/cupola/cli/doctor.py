"""`cupola doctor` shows what a build would use, and ends with 1 if it finds a problem."""

from argparse import Namespace

from cupola.explain.doctor import examine


def main(arguments: Namespace, environ: dict[str, str]) -> int:
    found = examine(environ)
    verdict = "" if found.problems else "\n\nno problem found"
    print(found.to_json() if arguments.json else f"{found}{verdict}")
    return 1 if found.problems else 0
