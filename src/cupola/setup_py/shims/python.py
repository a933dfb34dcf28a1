"""Functions and classes that the standard library has lost."""

from __future__ import annotations

import configparser
import importlib.util
import inspect
import platform
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple


def readfp(
    parser: configparser.RawConfigParser, fp: Iterable[str], filename: str | None = None
) -> None:
    parser.read_file(fp, filename)


class SafeConfigParser(configparser.ConfigParser):
    readfp = readfp


def find_loader(name: str) -> object:
    spec = importlib.util.find_spec(name)
    return spec and spec.loader


class ArgSpec(NamedTuple):
    args: list[str]
    varargs: str | None
    keywords: str | None
    defaults: tuple[Any, ...] | None


def getargspec(function: Callable[..., object]) -> ArgSpec:
    return ArgSpec(*inspect.getfullargspec(function)[:4])


def linux_distribution(*_: object, **__: object) -> tuple[str, ...]:
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        release = {}
    return tuple(release.get(each, "") for each in ("NAME", "VERSION_ID", "VERSION_CODENAME"))
