"""What scripts took from pip's internals, mostly to read a `requirements.txt`."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from typing import Any


def _installable(parsed: object) -> Any:
    """Returns an `InstallRequirement`, which is what pip once yielded for each line."""
    constructors = importlib.import_module("pip._internal.req.constructors")
    return constructors.install_req_from_parsed_requirement(parsed)


req = property(lambda parsed: _installable(parsed).req)
name = property(lambda parsed: _installable(parsed).name)


def parse_requirements(filename: str, *_: object, **__: object) -> Iterator[Any]:
    session = importlib.import_module("pip._internal.network.session").PipSession()
    parse = importlib.import_module("pip._internal.req").parse_requirements
    return map(_installable, parse(filename, session))


def get_installed_distributions(*_: object, **__: object) -> list[Any]:
    return list(importlib.import_module("pip._vendor.pkg_resources").working_set)
