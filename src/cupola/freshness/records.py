"""Decides whether a step's output is still what running it would give."""

from __future__ import annotations

import json
import os
import platform
import re
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cupola.command.path_arguments import paths_in, words_of
from cupola.freshness.files import MISSING, Files, digest, last_change
from cupola.freshness.renames import Renames
from cupola.freshness.routes import folders_to, rerouted
from cupola.freshness.tools import Tools
from cupola.lean import trimmer
from cupola.model.settings import COMPILERS_VARIABLES
from cupola.model.steps import Action, Cost, Step
from cupola.probe.programs import changed_at
from cupola.process.processes import Processes


class Snapshot(NamedTuple):
    """The state of a step's known inputs just before it runs."""

    time: int
    inputs: dict[str, str]
    changes: dict[str, int | None]
    """When its inputs, and what it waited for, last changed. They may be as new as `time`."""
    folders: dict[str, int]
    watched_since: int


class DependencyManifest(NamedTuple):
    """All that a step's output depends on, but for its command."""

    inputs: dict[str, str]
    rivals: dict[str, str]


class Freshness:
    """Keeps a record beside each output. A record that can't be read is simply not fresh."""

    tools: Tools

    def __init__(
        self, root: Path, build_folder: Path, environ: Mapping[str, str], files: Files
    ) -> None:
        self.files = files
        self._root = root
        self._own_folder = os.path.realpath(build_folder)
        self._renames = Renames()
        self._folder = build_folder / "records"
        self._variables = [environ.get(name) for name in COMPILERS_VARIABLES]
        self._programs = environ.get("PATH")
        libraries = environ["LIBRARY_PATH"].split(os.pathsep) if "LIBRARY_PATH" in environ else []
        self._libraries = [each or str(root) for each in libraries]

    def ask_tools_through(self, processes: Processes) -> None:
        """Comes before any question about a step but its cost."""
        self.tools = Tools(self._root, processes, self.files)

    def why_stale(self, step: Step) -> str:
        """Nothing, if it is fresh."""
        record = self._load(step)
        inputs = record.get("inputs")
        if step.always and step.action is Action.LINK:
            return "linkers for Windows don't say what they read"
        if step.always:
            return "it does not list both its sources and its outputs"
        if not record:
            return "it was not built here before"
        if record.get("command") != self._command(step):
            return "its command, tools or variables changed"
        if not isinstance(inputs, dict):
            return (
                "an input changed while it was last built, or it has a file or a tool "
                "that can't be tracked"
            )
        for path, summary in inputs.items():
            if (now := self.files.of(path).digest) != summary:
                return f"{self._shown(path)} {'is gone' if now == MISSING else 'changed'}"
        if record.get("output") != self._outputs(step):
            return "its output changed or is gone"
        if record.get("rivals") != digest(sorted(self.rivals(step, inputs).items())):
            return "a file came or went that could take the place of one that it reads"
        return ""

    def remembered(self, step: Step) -> str:
        """What `record` was told about this same command, even if its inputs have changed since."""
        record = self._load(step)
        return str(record.get("remember", "")) * (record.get("command") == self._command(step))

    def last_cost(self, step: Step) -> Cost | None:
        with suppress(OSError, ValueError):
            seconds, memory = map(float, self._path(step, "cost").read_text().split())
            return Cost(seconds, memory)
        return None

    def note_cost(self, step: Step, cost: Cost) -> None:
        self._path(step, "cost").write_text(f"{cost.seconds} {cost.memory}")

    def forget(self, step: Step) -> None:
        self._path(step).unlink(missing_ok=True)

    def before(self, step: Step) -> Snapshot:
        self._folder.mkdir(parents=True, exist_ok=True)
        # The file system's clock is the one that dates an edit.
        stamp = self._path(step)
        stamp.write_text("{}")
        known = [*map(str, step.inputs), *self._named_in_flags(step)]
        changes = {path: last_change(path) for path in (*known, *map(str, step.after))}
        inputs = {path: self.files.of(path).digest for path in known}
        folders = folders_to([*changes, *map(str, step.search), *self.mentioned(step)])
        watched_since = self._renames.watch(folders)
        return Snapshot(changed_at(stamp.stat()), inputs, changes, folders, watched_since)

    def record(
        self, step: Step, before: Snapshot, read: Iterable[str], remember: str
    ) -> DependencyManifest | None:
        """Nothing is fresh whose input changed while it ran. For such a step, returns None."""
        read = (*read, *self.tools.also_read(step, Path(self._own_folder)))
        found = {os.path.join(self._root, path) for path in read} - before.inputs.keys()
        files = {path: self.files.of(path) for path in (*before.inputs, *sorted(found))}
        inputs = {path: file.digest for path, file in files.items()}
        rivals = self.rivals(step, inputs)
        # The tool read it under another name: clang writes a backslash as a slash.
        self.files.saw_volatile |= any(inputs[path] == MISSING for path in found)

        def stood_still(path: str) -> bool:
            changed = last_change(path)
            if path in before.changes:
                return changed == before.changes[path]
            return changed is not None and changed < before.time

        def stayed(folder: str) -> bool:
            # The build holds the lock on its own folders, and writes in them all the time.
            is_own = Path(folder).is_relative_to(self._own_folder)
            return is_own or self._renames.stayed(folder, before.watched_since)

        record: dict[str, object] = {"command": self._command(step), "remember": remember}
        is_sound = (
            before.inputs.items() <= inputs.items()
            and all(map(stood_still, (*inputs, *rivals)))
            and not rerouted(
                (*inputs, *rivals, *map(str, step.search)), before.time, before.folders, stayed
            )
            and not any(file.volatile for file in files.values())
            and not self.files.header_tests(step, inputs, self._words(step)).has_unknown
            and self.tools.held_still(step)
        )
        if is_sound:
            others, output = digest(sorted(rivals.items())), self._outputs(step)
            record |= {"inputs": inputs, "rivals": others, "output": output}
        self._path(step).write_text(json.dumps(record))
        return DependencyManifest(inputs, rivals) if is_sound else None

    def rivals(self, step: Step, inputs: Collection[str]) -> dict[str, str]:
        return self.files.rivals(step, inputs, self.mentioned(step), self._words(step))

    def mentioned(self, step: Step) -> set[str]:
        """What a compiler's or a linker's flags may name, besides its output."""
        if step.action in (Action.ARCHIVE, Action.COMMAND):
            return set()
        words = [*words_of(step), *self._libraries * (step.action is Action.LINK)]
        paths = paths_in(words[1:], self._root) | self.tools.of(step).paths
        return paths.difference(map(str, step.products))

    def environment_fingerprint(self, step: Step) -> list[object]:
        """What has a say in its output, besides its words, its tools and its files."""
        return [
            self._variables,
            _trimmer() if step.lean else None,
            _processor() if any("=native" in word for word in step.argv) else None,
        ]

    def _outputs(self, step: Step) -> list[str]:
        is_folder = step.action is Action.COMMAND and step.products
        paths = (*step.products, *[step.output] * (not is_folder))
        return [self.files.of(str(path), by_content=True).digest for path in paths]

    def _path(self, step: Step, suffix: str = "json") -> Path:
        return self._folder / f"{digest(str(step.output))[:24]}.{suffix}"

    def _load(self, step: Step) -> dict[str, object]:
        with suppress(OSError, ValueError):
            if isinstance(record := json.loads(self._path(step).read_bytes()), dict):
                return record
        return {}

    def _command(self, step: Step) -> str:
        texts = [step.argv, step.scratch_files, step.tools, list(map(str, step.inputs))]
        links = [str(path) for _, path in step.scratch_links]
        behind = self.tools.of(step).fingerprint
        return digest([str(self._root), *texts, links, behind, *self.environment_fingerprint(step)])

    def _words(self, step: Step) -> list[str]:
        return [*words_of(step), *self.tools.of(step).words]

    def _shown(self, path: str) -> str:
        return path.removeprefix(os.path.join(self._root, ""))

    def _named_in_flags(self, step: Step) -> Iterator[str]:
        """Response files, linker scripts, plugins and the like, and a program with no identity."""
        paths = self.mentioned(step)
        if step.action in (Action.ARCHIVE, Action.COMMAND):
            yield from filter(None, [shutil.which(step.argv[0], path=self._programs)])
        if step.action is Action.COMMAND:
            # Its words are not split at spaces, since a script may name what it writes.
            parts = {part for word in step.argv for part in (word, *re.split("[=,@]", word))}
            own = {step.written, *map(str, step.products)}
            paths = {os.path.join(self._root, each) for each in parts - own}
        yield from filter(os.path.isfile, sorted(paths))


@cache
def _trimmer() -> str:
    return digest(
        [path.read_text("utf-8") for path in sorted(Path(trimmer.__file__).parent.glob("*.py"))]
    )


@cache
def _processor() -> list[str]:
    if sys.platform != "linux":
        return [platform.node(), platform.processor()]
    features = re.findall(
        r"(?m)^(?:model name|flags|Features|CPU part)\b.*", Path("/proc/cpuinfo").read_text()
    )
    return sorted(set(features))
