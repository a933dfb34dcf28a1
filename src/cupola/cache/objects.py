"""Finds the object of a compile that was done before, in any checkout or environment."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cupola.cache.normalized_command import NormalizedCommand
from cupola.cache.store import Store
from cupola.freshness.files import CLOCK_MACRO, digest
from cupola.freshness.records import DependencyManifest, Freshness, Snapshot
from cupola.model.steps import Action, Step

# An entry is held in memory while it is stored or restored.
_LARGEST_OBJECT = 512 << 20


class Result(NamedTuple):
    """What a compile gave, besides its object."""

    output: str
    lean: bool
    level: str
    fallback: str


class Cache:
    def __init__(self, store: Store, root: Path, freshness: Freshness) -> None:
        self._store = store
        self._root = root
        self._freshness = freshness

    def slot(self, step: Step, before: Snapshot, *, lean: bool) -> CacheManifest | None:
        """None if the step's result is not one to keep."""
        if step.action is not Action.COMPILE:
            return None
        freshness = self._freshness
        portable = NormalizedCommand(step, self._root, freshness.tools.of(step).words)
        if not portable.is_cacheable or CLOCK_MACRO.search(os.fsencode(" ".join(portable.words))):
            return None
        parts = [
            portable.words,
            sorted((portable.path(path), summary) for path, summary in before.inputs.items()),
            freshness.tools.summary(step),
            freshness.environment_fingerprint(step),
            step.lean and lean and step.lean.cut_bodies,
            lean,
        ]
        return CacheManifest(self._store, digest(parts), step, portable, freshness, self._root)


class CacheManifest:
    """The entries of one command and source. They differ in the headers that were read."""

    def __init__(
        self,
        store: Store,
        key: str,
        step: Step,
        portable: NormalizedCommand,
        freshness: Freshness,
        root: Path,
    ) -> None:
        self._store = store
        self._key = key
        self._step = step
        self._portable = portable
        self._files, self._rivals = freshness.files, freshness.rivals
        self._variables = str(freshness.environment_fingerprint(step))
        self._root = root

    def find(self) -> tuple[bytes, list[str], Result] | None:
        """The object, and the files that went into it."""
        for entry in self._store.entries(self._key):
            # An entry of another shape is a damaged one.
            with suppress(LookupError, TypeError, ValueError, AttributeError):
                if read := self._read_if_equal(entry.facts):
                    result = Result(**entry.facts["result"])
                    local = self._portable.local
                    texts = {"output": local(result.output), "fallback": local(result.fallback)}
                    self._store.count_hit(entry)
                    return entry.data, read, result._replace(**texts)  # type: ignore[arg-type]
        self._store.count_miss()
        return None

    def keep(self, reading: DependencyManifest, result: Result) -> None:
        if any(self._files.of(path).reads_clock for path in reading.inputs):
            return
        if self._step.output.stat().st_size > _LARGEST_OBJECT:
            return
        portable, data = self._portable, self._step.output.read_bytes()
        shown = result._replace(
            output=portable.text(result.output), fallback=portable.text(result.fallback)
        )
        conditions = {
            "inputs": {portable.path(path): summary for path, summary in reading.inputs.items()},
            "rivals": self._summary(reading.rivals),
            "pinned": sorted(set(self._pinned(reading, data))),
        }
        facts = {**conditions, "result": shown._asdict()}
        self._store.add(self._key, digest(conditions), facts, data)

    def _read_if_equal(self, facts: Any) -> list[str]:
        portable, read = self._portable, []
        if any(portable.folders[number] != folder for number, folder in facts["pinned"]):
            return []
        for spelt, summary in facts["inputs"].items():
            path = portable.local(spelt)
            if portable.path(path) != spelt or self._files.of(path).digest != summary:
                return []
            read.append(path)
        rivals = self._rivals(self._step, set(read))
        return read if self._summary(rivals) == facts["rivals"] else []

    def _summary(self, rivals: dict[str, str]) -> str:
        return digest(sorted((self._portable.path(path), role) for path, role in rivals.items()))

    def _pinned(self, reading: DependencyManifest, data: bytes) -> Iterator[tuple[int, str]]:
        """The folders that the object depends on by name, though they were mapped out."""
        portable, files = self._portable, {path: self._files.of(path) for path in reading.inputs}
        named = [self._variables, *portable.words]
        named += [each for file in files.values() for each in file.paths]
        text = os.fsencode("\n".join(named))
        # GPU code is compressed, so a path in it can't be seen.
        is_asked = self._step.for_gpu and any(
            file.asks_its_name and portable.path(path).startswith(portable.words[0] + "/")
            for path, file in files.items()
        )
        for number, folder in enumerate(portable.folders):
            spelt = os.fsencode(folder)
            if spelt in text or spelt in data or (is_asked and folder == str(self._root)):
                yield number, folder
