"""NumPy's `setup`, which takes a `Configuration` and knows where NumPy's headers are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import setuptools
from setuptools import Command as Command
from setuptools import Distribution as Distribution
from setuptools import Extension as Extension

from cupola.setup_py.shims.numpy_distutils.misc_util import Configuration, get_numpy_include_dirs


def setup(configuration: Callable[[], Configuration] | None = None, **attrs: Any) -> object:
    for key, value in (configuration().todict() if configuration else {}).items():
        if isinstance(value, list):
            attrs[key] = [*attrs.get(key, ()), *value]
        elif isinstance(value, dict):
            attrs[key] = value | attrs.get(key, {})
        else:
            attrs.setdefault(key, value)
    attrs["include_dirs"] = [*attrs.get("include_dirs", ()), *get_numpy_include_dirs()]
    return setuptools.setup(**attrs)
