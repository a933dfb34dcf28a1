"""Finds the module that was built ahead of time for a call, unless a build here would differ."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from cupola.jit.prebuilt import FOLDER_NAME, FORMAT, MANIFEST
from cupola.jit.prebuilt.archs import asked_archs, has_archs, runs_on_a_gpu_here
from cupola.jit.prebuilt.folders import Folder, changed_file
from cupola.jit.prebuilt.key import bases_of, file_digest, key_of
from cupola.jit.prebuilt.settings import (
    FLAG_VARIABLES,
    Choices,
    differing,
    digests,
    processor_features,
)
from cupola.jit.request import Request
from cupola.model.settings import Gpu, Settings, variable
from cupola.process.forks import forks_delayed

_DAMAGED = (OSError, ValueError, LookupError, TypeError, AttributeError)


def find(request: Request, say: Callable[[str], None]) -> Path | None:
    homes = list(filter(os.path.isdir, (each / request.name for each in _folders())))
    if not homes:
        return None
    reason = "its sources, arguments, Python or torch differ"
    with forks_delayed():
        here = _Comparison(request)
        for manifest, facts in (each for home in homes for each in _manifests(home)):
            with suppress(*_DAMAGED):
                if facts["key"] == here.key:
                    module = manifest.with_name(facts["file"])
                    if not (reason := here.difference(facts, module)):
                        return module
    say(
        f"note: {homes[0]} was built from other sources, or for another machine or setting, "
        f"and is not used: {reason}"
    )
    return None


def _manifests(home: Path) -> list[tuple[Path, Any]]:
    """Those of the latest format come first, and among them those with the fewest variables.

    A module serves a process that sets only some of its variables, so that puts the closest first.
    """
    found = []
    for manifest in sorted(home.glob(f"*/{MANIFEST}")):
        with suppress(*_DAMAGED):
            facts = json.loads(manifest.read_bytes())
            if facts["format"] == FORMAT:
                variables = [*facts["choices"]["flags"], *facts["choices"]["tools"]]
                found.append(((0, len(variables)), manifest, facts))
            elif facts["format"] == 1:
                found.append(((1, len(facts["variables"])), manifest, facts))
    return [(manifest, facts) for _, manifest, facts in sorted(found, key=lambda each: each[0])]


class _Comparison:
    """Each of its methods that returns text says what differs, or nothing if all agrees."""

    def __init__(self, request: Request) -> None:
        self.key = key_of(request)
        self._request = request
        self._bases = bases_of(request)
        self._choices = Choices.of()
        self._gpu = Settings.from_variables(os.environ).gpu

    def difference(self, facts: Any, module: Path) -> str:
        if facts["format"] == FORMAT:
            found = self._in_settings(facts) or self._in_files(facts) or self._in_outcome(facts)
        else:
            found = self._in_first_format(facts)
        if not found and file_digest(module) != facts["digest"]:
            return f"{module} is missing or damaged"
        return found

    def _in_settings(self, facts: Any) -> str:
        built, gpu = Choices(**facts["choices"]), facts["gpu"]
        if name := self._choices.differing_mode(built):
            return f"{name} differs"
        if name := differing(self._choices.flags, built.flags):
            return f"{name} differs"
        has_conditions = not self._request.is_watchable
        if self._gpu.value not in ("auto", gpu) and (gpu != "none" or has_conditions):
            return f"CUPOLA_GPU is {self._gpu.value}, and it was built with {gpu}"
        asked = asked_archs(for_amd=gpu == "hip")
        is_as_built = asked == facts["asked_archs"] and "native" not in asked
        if asked and not is_as_built and gpu != "none":
            is_met = has_archs(facts["archs"], asked) if facts["archs"] else not has_conditions
            if not is_met:
                return f"it was not built for the archs {asked}"
        if facts["archs"] and not asked and not runs_on_a_gpu_here(facts["archs"]):
            return f"it has only {' '.join(facts['archs'])}, which no GPU here can run"
        if lacking := facts["processor"] and set(facts["processor"]) - set(processor_features()):
            return f"it was built for a processor with {min(lacking)}"
        if (name := differing(self._choices.tools, built.tools)) and _can_build(facts):
            return f"{name} differs"
        return ""

    def _in_files(self, facts: Any) -> str:
        folders = [Folder(**each) for each in facts["folders"]]
        path = changed_file(folders, facts["names"], self._bases, lambda: _can_build(facts))
        return f"{path} differs" if path else ""

    def _in_outcome(self, facts: Any) -> str:
        """On a machine that could not build the module, conditions count as they did for it."""
        has_conditions = not self._request.is_watchable
        if not ((has_conditions or facts["wrappers"]) and _can_build(facts)):
            return ""
        from cupola.jit.prebuilt.outcome import outcome_here, wrappers

        if facts["wrappers"] and (language := differing(wrappers(), facts["wrappers"])):
            return f"the script that wraps the {language.upper()} compiler now runs another command"
        if has_conditions and outcome_here(self._request) not in ("", facts["outcome"]):
            return "its conditions or dependencies come out differently here"
        return ""

    def _in_first_format(self, facts: Any) -> str:
        """That format recorded few settings, so any other must be left unset."""
        archs = facts["archs"]
        gpu = "hip" if any(each.startswith("gfx") for each in archs) else "cuda" if archs else ""
        unrecorded = [*self._choices.modes]
        if self._gpu is not Gpu.AUTO and self._gpu.value != gpu:
            unrecorded.append("CUPOLA_GPU")
        if self._choices.tools and _can_build({"gpu": gpu, "languages": []}):
            unrecorded += self._choices.tools
        if unrecorded:
            return f"{unrecorded[0]} is set, which the Cupola that built it did not record"
        if name := differing(self._choices.flags, digests(facts["variables"], FLAG_VARIABLES)):
            return f"{name} differs"
        asked = asked_archs(for_amd=gpu == "hip")
        if archs and not has_archs(archs, asked):
            return f"it was not built for the archs {asked}"
        for number, name, known in facts["headers"]:
            if file_digest(self._bases[number] / name) != known:
                return f"{self._bases[number] / name} differs"
        for path, known in facts["others"]:
            if file_digest(Path(path)) not in (known, ""):
                return f"{path} differs"
        return ""


def _can_build(facts: Any) -> bool:
    from cupola.jit.prebuilt.outcome import can_build

    return can_build(facts["gpu"], facts["languages"])


def _folders() -> Iterator[Path]:
    """Those that the variable names, then any in the packages whose code is calling."""
    if given := variable(os.environ, "CUPOLA_PREBUILT"):
        named = filter(None, map(str.strip, given.value.split(os.pathsep)))
        yield from (Path(os.path.expanduser(each)).absolute() for each in named)
    frame, callers = inspect.currentframe(), {}
    while frame := frame and frame.f_back:
        if isinstance(file := frame.f_globals.get("__file__"), str):
            callers[file] = str(frame.f_globals.get("__package__") or "").count(".")
    ups = (up for file, n in callers.items() for up in Path(file).absolute().parents[: n + 1])
    yield from (each / FOLDER_NAME for each in dict.fromkeys(ups))
