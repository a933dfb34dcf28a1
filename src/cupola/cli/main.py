"""Parses the command line. This is the one place where errors become exit codes."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from cupola.cli import commands
from cupola.model.errors import CupolaError

_SPEC = "a folder, an sdist, or a requirement or URL as pip takes it"
_SETTINGS = {
    "archs": ("LIST", 'GPU archs to build for, such as "8.0 9.0+PTX" or native'),
    "gpu": ("KIND", "auto, cuda (a missing toolkit is an error) or none"),
    "jobs": ("N", "how many compilers run at once"),
    "lean": ("0|1", "0 compiles with torch's full headers"),
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    given = {name: getattr(arguments, name) for name in _SETTINGS if hasattr(arguments, name)}
    environ = {**os.environ, **{f"CUPOLA_{name.upper()}": value for name, value in given.items()}}
    try:
        if arguments.command == "run":
            return commands.run([arguments.program, *arguments.arguments], environ)
        if arguments.command == "wheel":
            return commands.wheel(arguments.spec, arguments.output, environ)
        if arguments.command == "install":
            return commands.install(arguments.spec, environ)
        return commands.verify(arguments.spec, environ)
    except CupolaError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130


def _parser() -> argparse.ArgumentParser:
    settings = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    for name, (metavar, text) in _SETTINGS.items():
        flags = ["-j"] * (name == "jobs") + [f"--{name}"]
        settings.add_argument(*flags, metavar=metavar, help=f"{text} (CUPOLA_{name.upper()})")
    parser = argparse.ArgumentParser(
        prog="cupola",
        description="Builds Python packages that hold C++ or CUDA code.",
        allow_abbrev=False,
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, text: str) -> argparse.ArgumentParser:
        return subparsers.add_parser(
            name, help=text, description=text, parents=[settings], allow_abbrev=False
        )

    add("install", "build a project against this environment's torch, and install it").add_argument(
        "spec", help=_SPEC
    )
    wheel = add("wheel", "build a project's wheel against this environment's torch")
    wheel.add_argument("spec", help=_SPEC)
    wheel.add_argument(
        "-o", "--output", type=Path, default=Path("dist"), metavar="DIR", help="default: dist"
    )
    run = add("run", "run a command with torch.utils.cpp_extension served by Cupola")
    run.add_argument("program")
    run.add_argument("arguments", nargs=argparse.REMAINDER)
    verify = add("verify", "build with and without lean headers, and compare the code")
    verify.add_argument("spec", nargs="?", default=".", help=f"{_SPEC}; default: this folder")
    return parser
