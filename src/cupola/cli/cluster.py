"""`cupola cluster` runs an sccache-dist cluster on this machine."""

from argparse import Namespace
from collections.abc import Mapping
from typing import NoReturn

from cupola.remote.local_cluster import run_cluster


def main(arguments: Namespace, environ: Mapping[str, str]) -> NoReturn:
    run_cluster(arguments.servers, environ)
