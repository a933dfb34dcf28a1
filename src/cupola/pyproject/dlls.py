"""Finds the DLL folders of a module or a program, since Windows binaries have no run paths."""

from __future__ import annotations

import posixpath

from cupola.config.dependencies import TORCHES
from cupola.config.resolved import ResolvedProject
from cupola.model.system import System
from cupola.plan.run_paths import ORIGIN, run_folders
from cupola.probe.machine import find_python


def dll_folders(resolved: ResolvedProject, name: str) -> list[str]:
    """Returns the folders, each either absolute or relative to site-packages."""
    facts, places = resolved.workspace.facts, resolved.layout.places
    if facts.system is not System.WINDOWS:
        return []
    loaded = {name, *resolved.graph.loaded(name)}
    torch = None if TORCHES.isdisjoint(loaded) else facts.torch
    project, python = resolved.project, find_python()
    folders = (
        posixpath.normpath(folder.replace(ORIGIN, str(places[target.name].parent), 1))
        for target in project.targets
        if target.name in loaded and target.name in places
        for folder in run_folders(project, target, python, torch, facts.cuda_if_asked_for)
    )
    return list(dict.fromkeys(folders))
