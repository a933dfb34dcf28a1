"""Adds the options that people give pip, and collects those that go on to it."""

import argparse
from collections.abc import Mapping
from typing import Any

# Each has the name of its value, or none if it is a switch.
_FOR_DOWNLOADING = {
    "-i --index-url": "URL",
    "--extra-index-url": "URL",
    "--no-index": "",
    "-f --find-links": "URL",
    "--pre": "",
    "--trusted-host": "HOST",
    "--proxy": "URL",
    "--cert": "FILE",
    "--client-cert": "FILE",
    "--keyring-provider": "KIND",
    "--timeout --default-timeout": "SECONDS",
    "--retries": "N",
    "--no-cache-dir": "",
}
_FOR_INSTALLING = {
    "--no-deps --no-dependencies": "",
    "-U --upgrade": "",
    "--upgrade-strategy": "KIND",
    "--no-binary": "NAMES",
    "--only-binary": "NAMES",
    "--prefer-binary": "",
    "--require-hashes": "",
    "--ignore-requires-python": "",
    "--src": "DIR",
    "--exists-action": "ACTION",
    "--user": "",
    "--break-system-packages": "",
    "--no-compile": "",
    "--root-user-action": "ACTION",
}
# Cupola always works as these ask.
_WITHOUT_EFFECT = ("--no-build-isolation", "--use-pep517", "-q", "--quiet")


class _PassOn(argparse.Action):
    def __call__(self, _: object, namespace: argparse.Namespace, values: Any, *__: Any) -> None:
        name = self.option_strings[-1]
        option = name if self.nargs == 0 else f"{name}={values}"
        setattr(namespace, self.dest, [*getattr(namespace, self.dest), option])


def add_for_downloading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="show pip's and the build script's own output"
    )
    _add(parser, "pip's options for downloading", _FOR_DOWNLOADING, "download_options")


def add_for_installing(parser: argparse.ArgumentParser) -> None:
    lists: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument("-r", "--requirement", metavar="FILE", help="a requirements file", **lists)
    parser.add_argument("-c", "--constraint", metavar="FILE", help="a constraints file", **lists)
    parser.add_argument(
        "-e", "--editable", metavar="SPEC", help="a folder or git URL, to use in place", **lists
    )
    parser.add_argument(
        "--force-reinstall", action="store_true", help="redo all that is listed, except torch"
    )
    parser.add_argument(*_WITHOUT_EFFECT, action="store_true", help=argparse.SUPPRESS)
    _add(parser, "pip's options for installing", _FOR_INSTALLING, "install_options")


def _add(parser: argparse.ArgumentParser, title: str, table: Mapping[str, str], dest: str) -> None:
    group = parser.add_argument_group(title)
    for flags, value in table.items():
        nargs = None if value else 0
        group.add_argument(
            *flags.split(),
            action=_PassOn,
            nargs=nargs,
            dest=dest,
            default=[],
            metavar=value or None,
        )
