"""Carries out `setup.py develop` in the script's own process.

From release 80, setuptools hands it to pip, which runs the script again without its arguments, in
an isolated environment that has neither torch nor Cupola.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cupola.setup_py.script import Script


def run(script: Script, original: Callable[[Any], None], command: Any) -> None:
    distribution = command.distribution
    needs_environment = distribution.ext_modules or "torch" in sys.modules or script.repairs
    if hasattr(command, "install_for_development") or not needs_environment:
        original(command)
        return
    script.note("ran develop in this environment, since setuptools 80 and later would isolate it")
    options = {"target": command.install_dir, "prefix": command.prefix}
    places = [f"--{name}={value}" for name, value in options.items() if value]
    pip = [sys.executable, "-m", "pip", "install", *places, *(["--user"] if command.user else [])]
    with TemporaryDirectory() as folder:
        builder = command.reinitialize_command("editable_wheel", dist_dir=folder)
        builder.ensure_finalized()
        builder.run()
        if not command.no_deps and (dependencies := _dependencies(distribution.install_requires)):
            index = [f"--index-url={command.index_url}"] if command.index_url else []
            command.spawn([*pip, *index, *dependencies])
        [wheel] = Path(folder).glob("*.whl")
        command.spawn([*pip, "--no-deps", "--force-reinstall", str(wheel)])
        _mark_as_editable(distribution.get_name(), wheel)


def _dependencies(declared: list[str]) -> list[str]:
    """Keeps the torch that the modules were built against, as `cupola install` does."""
    from packaging.requirements import Requirement

    from cupola.installer.pins import Pins

    pins, requirements = Pins(), list(map(Requirement, declared))
    loose = pins.loosened(requirements, listed=False)
    wanted = list(filter(None, (loose.get(each, str(each)) for each in requirements)))
    return [*wanted, *pins.constraints()] if wanted else []


def _mark_as_editable(name: str, wheel: Path) -> None:
    """pip has recorded the temporary wheel as the project's origin, for `pip freeze` to show."""
    origin = {"url": Path.cwd().as_uri(), "dir_info": {"editable": True}}
    for installed in metadata.distributions(name=name):
        for file in installed.files or ():
            if file.name == "direct_url.json" and wheel.parent.name in file.read_text():
                Path(file.locate()).write_text(json.dumps(origin))
