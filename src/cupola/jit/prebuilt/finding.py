"""Finds the module that was built ahead of time for a call, unless a build here would differ."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from cupola.files.digests import file_digest
from cupola.jit.prebuilt import FORMAT, MANIFEST
from cupola.jit.prebuilt.archs import asked_archs, has_archs, runs_on_a_gpu_here
from cupola.jit.prebuilt.folders import Folder, changed_file
from cupola.jit.prebuilt.key import bases_of, key_of
from cupola.jit.prebuilt.settings import (
    FLAG_VARIABLES,
    Choices,
    differing,
    digests,
    processor_features,
)
from cupola.jit.request import LoadRequest
from cupola.model.report import Note
from cupola.model.settings import Gpu, Settings
from cupola.process.forks import forks_delayed

_DAMAGED = (OSError, ValueError, LookupError, TypeError, AttributeError)


def find(request: LoadRequest, settings: Settings, homes: list[Path], say: Note) -> Path | None:
    reason = "its sources, arguments, Python or torch differ"
    with forks_delayed():
        here = _Comparison(request, settings)
        for path, manifest in (each for home in homes for each in _manifests(home)):
            with suppress(*_DAMAGED):
                if manifest["key"] == here.key:
                    module = path.with_name(manifest["file"])
                    if not (reason := here.difference(manifest, module)):
                        return module
    say(
        f"note: {homes[0]} was built from other sources, or for another machine or setting, "
        f"and is not used: {reason}"
    )
    return None


def _manifests(home: Path) -> list[tuple[Path, Any]]:
    """Returns the manifests, the latest format first, and then those with the fewest variables.

    A module serves a process that sets only some of its variables, so that puts the closest first.
    """
    found = []
    for path in sorted(home.glob(f"*/{MANIFEST}")):
        with suppress(*_DAMAGED):
            manifest = json.loads(path.read_bytes())
            if manifest["format"] == FORMAT:
                variables = [*manifest["choices"]["flags"], *manifest["choices"]["tools"]]
                found.append(((0, len(variables)), path, manifest))
            elif manifest["format"] == 1:
                found.append(((1, len(manifest["variables"])), path, manifest))
    return [(path, manifest) for _, path, manifest in sorted(found, key=lambda each: each[0])]


class _Comparison:
    """Compares manifests with this machine. Each method returns what differs, or nothing."""

    def __init__(self, request: LoadRequest, settings: Settings) -> None:
        self.key = key_of(request)
        self._request = request
        self._bases = bases_of(request)
        self._choices = Choices.of()
        self._settings, self._gpu = settings, settings.gpu

    def difference(self, manifest: Any, module: Path) -> str:
        if manifest["format"] == FORMAT:
            found = self._in_settings(manifest) or self._in_files(manifest)
            found = found or self._in_outcome(manifest)
        else:
            found = self._in_format_1(manifest)
        if not found and file_digest(module) != manifest["digest"]:
            return f"{module} is missing or damaged"
        return found

    def _in_settings(self, manifest: Any) -> str:
        built, gpu, archs = Choices(**manifest["choices"]), manifest["gpu"], manifest["archs"]
        here = self._choices
        if name := here.differing_mode(built) or differing(here.flags, built.flags):
            return f"{name} differs"
        has_conditions = not self._request.is_watchable
        if self._gpu.value not in ("auto", gpu) and (gpu != "none" or has_conditions):
            return f"CUPOLA_GPU is {self._gpu.value}, and it was built with {gpu}"
        asked = asked_archs(self._settings, for_amd=gpu == "hip")
        is_as_built = asked == manifest["asked_archs"] and "native" not in asked
        if asked and not is_as_built and gpu != "none":
            is_met = has_archs(archs, asked) if archs else not has_conditions
            if not is_met:
                return f"it was not built for the archs {asked}"
        if archs and not asked and not runs_on_a_gpu_here(archs):
            return f"it has only {' '.join(archs)}, which no GPU here can run"
        needed = set(manifest["processor"])
        if needed and (lacking := needed - set(processor_features())):
            return f"it was built for a processor with {min(lacking)}"
        if (name := differing(here.tools, built.tools)) and _can_build(manifest):
            return f"{name} differs"
        return ""

    def _in_files(self, manifest: Any) -> str:
        folders = [Folder(**each) for each in manifest["folders"]]
        path = changed_file(folders, manifest["names"], self._bases, lambda: _can_build(manifest))
        return f"{path} differs" if path else ""

    def _in_outcome(self, manifest: Any) -> str:
        """On a machine that could not build the module, conditions count as they did for it."""
        has_conditions = not self._request.is_watchable
        if not ((has_conditions or manifest["wrappers"]) and _can_build(manifest)):
            return ""
        from cupola.jit.prebuilt.outcome import outcome_here, wrappers

        if manifest["wrappers"] and (language := differing(wrappers(), manifest["wrappers"])):
            return f"the script that wraps the {language.upper()} compiler now runs another command"
        if has_conditions and outcome_here(self._request) not in ("", manifest["outcome"]):
            return "its conditions or dependencies come out differently here"
        return ""

    def _in_format_1(self, manifest: Any) -> str:
        """Compares a manifest of format 1, which recorded few settings. Others must be unset."""
        archs = manifest["archs"]
        gpu = "hip" if any(each.startswith("gfx") for each in archs) else "cuda" if archs else ""
        unrecorded = [*self._choices.modes]
        if self._gpu is not Gpu.AUTO and self._gpu.value != gpu:
            unrecorded.append("CUPOLA_GPU")
        if self._choices.tools and _can_build({"gpu": gpu, "languages": []}):
            unrecorded += self._choices.tools
        if unrecorded:
            return f"{unrecorded[0]} is set, which the Cupola that built it did not record"
        if name := differing(self._choices.flags, digests(manifest["variables"], FLAG_VARIABLES)):
            return f"{name} differs"
        asked = asked_archs(self._settings, for_amd=gpu == "hip")
        if archs and not has_archs(archs, asked):
            return f"it was not built for the archs {asked}"
        for number, name, known in manifest["headers"]:
            if file_digest(self._bases[number] / name) != known:
                return f"{self._bases[number] / name} differs"
        for path, known in manifest["others"]:
            if file_digest(Path(path)) not in (known, ""):
                return f"{path} differs"
        return ""


def _can_build(manifest: Any) -> bool:
    from cupola.jit.prebuilt.outcome import can_build

    return can_build(manifest["gpu"], manifest["languages"])
