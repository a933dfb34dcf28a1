"""Decides whether a step's output is still what running it would give."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cupola import headers
from cupola.model.steps import Action, Step

_VARIABLES = """CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH LIBRARY_PATH LD_RUN_PATH COMPILER_PATH
    GCC_EXEC_PREFIX SOURCE_DATE_EPOCH CUDAFE_FLAGS PTXAS_FLAGS INCLUDES SYSTEM_INCLUDES LIBRARIES
    CCC_OVERRIDE_OPTIONS""".split()  # noqa: SIM905
_PROBED_HEADER = re.compile(rb'(?i)has_include\w*\s*\(\s*[<"]([^>"\n]+)')
_SHARED_LIBRARY = re.compile(r".*\.so(?:\.\d+)*")
_MISSING = "missing"


class _File(NamedTuple):
    digest: str
    probes: tuple[str, ...] = ()
    """Headers whose mere presence it tests."""
    volatile: bool = False
    """It pulls in data that no compiler reports."""


class Snapshot(NamedTuple):
    """The state of a step's known inputs just before it runs."""

    time: int
    inputs: dict[str, str]
    generated: dict[str, str]
    """What it waited for. These may be as new as the clock can tell."""


class Freshness:
    """Keeps a record beside each output. A record that can't be read is simply not fresh."""

    def __init__(self, root: Path, build_folder: Path, environ: Mapping[str, str]) -> None:
        self._root = root
        self._folder = build_folder / "records"
        self._variables = [environ.get(name) for name in _VARIABLES]
        self._programs = environ.get("PATH")
        self._contents = cache(_read)
        self._entries = cache(_list)

    def is_fresh(self, step: Step) -> bool:
        record = self._load(step)
        inputs = record.get("inputs")
        return (
            isinstance(inputs, dict)
            and not step.always
            and record.get("output") == self._outputs(step)
            and all(self._file(path).digest == digest for path, digest in inputs.items())
            and record.get("rivals") == self._rivals(step, inputs)
        )

    def remembered(self, step: Step) -> str:
        """What `record` was told about this same command, even if its inputs have changed since."""
        return str(self._load(step).get("remember", ""))

    def forget(self, step: Step) -> None:
        self._path(step).unlink(missing_ok=True)

    def before(self, step: Step) -> Snapshot:
        self._folder.mkdir(parents=True, exist_ok=True)
        # The file system's clock is the one that dates an edit.
        stamp = self._path(step)
        stamp.write_text("{}")
        known = [*map(str, step.inputs), *self._named_in_flags(step)]
        return Snapshot(
            stamp.stat().st_ctime_ns,
            {path: self._file(path).digest for path in known},
            {path: self._file(path).digest for path in map(str, step.after)},
        )

    def record(self, step: Step, before: Snapshot, read: Iterable[str], remember: str) -> None:
        """Nothing is fresh whose input changed while it ran."""
        found = {os.path.join(self._root, path) for path in read} - before.inputs.keys()
        inputs = {path: self._file(path).digest for path in (*before.inputs, *sorted(found))}
        record: dict[str, object] = {"command": self._command(step), "remember": remember}
        if (
            before.inputs.items() <= inputs.items()
            and all(
                inputs[path] == before.generated.get(path)
                or (inputs[path] != _MISSING and os.stat(path).st_ctime_ns < before.time)
                for path in found
            )
            and not any(self._file(path).volatile for path in inputs)
        ):
            output = self._outputs(step)
            record |= {"inputs": inputs, "rivals": self._rivals(step, inputs), "output": output}
        self._path(step).write_text(json.dumps(record))

    def _outputs(self, step: Step) -> list[str]:
        paths = step.products or (step.output,)
        return [self._file(str(path), by_content=True).digest for path in paths]

    def _path(self, step: Step) -> Path:
        return self._folder / f"{_digest(str(step.output))[:24]}.json"

    def _load(self, step: Step) -> dict[str, object]:
        with suppress(OSError, ValueError):
            record = json.loads(self._path(step).read_bytes())
            if isinstance(record, dict) and record.get("command") == self._command(step):
                return record
        return {}

    def _command(self, step: Step) -> str:
        return _digest(
            [
                str(self._root),
                step.argv,
                step.scratch_files,
                step.tools,
                self._variables,
                list(map(str, step.inputs)),
                _trimmer() if step.lean else None,
                _processor() if any("=native" in word for word in step.argv) else None,
            ]
        )

    def _named_in_flags(self, step: Step) -> Iterator[str]:
        """Response files, linker scripts, plugins and the like, and a program with no identity."""
        if step.action in (Action.ARCHIVE, Action.COMMAND):
            yield from filter(None, [shutil.which(step.argv[0], path=self._programs)])
        own = {step.written, *map(str, step.products)}
        for word in step.argv if step.action is Action.COMMAND else step.argv[1:]:
            for part in {word, *re.split(r"[=,@]", word)} - own:
                path = os.path.join(self._root, part)
                if "\0" not in part and not word.startswith("-D") and os.path.isfile(path):
                    yield path

    def _file(self, path: str, *, by_content: bool = False) -> _File:
        try:
            stat = os.stat(path)
            state = (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            # torch's libraries are gigabytes, and none of their code enters the module.
            if not by_content and _SHARED_LIBRARY.fullmatch(path):
                return _File(str(state))
            return self._contents(path, state)
        except OSError:
            return _File(_MISSING)

    def _rivals(self, step: Step, inputs: Iterable[str]) -> str:
        """A digest of every file that a lookup of the inputs' names could have found."""
        folders = [os.path.join(folder, "") for folder in step.search]
        names: set[str] = set()
        for path in inputs:
            if step.action is Action.COMPILE:
                names.update(path[len(folder) :] for folder in folders if path.startswith(folder))
                names.update(self._file(path).probes)
            else:
                stem = re.sub(r"\.(?:a|so)$", "", os.path.basename(path))
                names.update((f"{stem}.a", f"{stem}.so"))
        if step.action is Action.COMPILE:
            # A name in quotes is looked for beside the including file first.
            folders += {os.path.join(os.path.dirname(path), "") for path in inputs}
        by_first_part = defaultdict(list)
        for name in names:
            by_first_part[name.partition("/")[0]].append(name)
        candidates = {
            folder + name
            for folder in folders
            for first in by_first_part.keys() & self._listing(folder)
            for name in by_first_part[first]
        }
        return _digest(
            sorted(filter(os.path.isfile, candidates.difference(inputs, [str(step.output)])))
        )

    def _listing(self, folder: str) -> frozenset[str]:
        try:
            return self._entries(folder, os.stat(folder).st_ctime_ns)
        except OSError:
            return frozenset()


def _read(path: str, _state: object) -> _File:
    data = Path(path).read_bytes()
    probes = _PROBED_HEADER.findall(data) if b"_include" in data or b"_INCLUDE" in data else ()
    text = b"\0" not in data[:64] and not data.startswith(b"!<arch>")
    return _File(
        hashlib.sha256(data).hexdigest()[:32],
        tuple(map(os.fsdecode, probes)),
        text and b".incbin" in data,
    )


def _list(folder: str, _changed: int) -> frozenset[str]:
    return frozenset([*os.listdir(folder), "..", "."])


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


@cache
def _trimmer() -> str:
    return _digest(
        [path.read_text("utf-8") for path in sorted(Path(headers.__file__).parent.glob("*.py"))]
    )


@cache
def _processor() -> list[str]:
    features = re.findall(
        r"(?m)^(?:model name|flags|Features|CPU part)\b.*", Path("/proc/cpuinfo").read_text()
    )
    return sorted(set(features))
