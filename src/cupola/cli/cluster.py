"""`cupola cluster` runs an sccache-dist cluster on this machine."""

from argparse import Namespace
from typing import NoReturn

from cupola.remote.local_cluster import run_cluster


def main(arguments: Namespace, environ: dict[str, str]) -> NoReturn:
    run_cluster(arguments.servers, environ)
