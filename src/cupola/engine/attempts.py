"""One try at a step, plain or lean, in a scratch folder of its own."""

from __future__ import annotations

import filecmp
import os
import re
import shlex
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import reduce
from itertools import count
from pathlib import Path

from cupola.binary.coff import export_list
from cupola.binary.elf import Elf, reading
from cupola.command.depfile import listed_files, traced_file
from cupola.command.long_commands import within_limit
from cupola.command.nvcc_stages import both_sides_at_once, dry_run, parse_dry_run, tool_name
from cupola.lean.stub_headers import Written
from cupola.lean.trimmer import ABSENT
from cupola.lean.trimmers import Trimmers
from cupola.model.steps import EXPORTS, PREPROCESSED, SCRATCH, STUB_HEADERS, Action, Lean, Step
from cupola.process.processes import Outcome, Processes
from cupola.process.scratch import lay_out
from cupola.remote.execution import RemoteExecution, is_for_nvcc

_LINE_MARKER = re.compile(rb'\n# \d+ "([^"\n]*)"[ \d]*')


class Attempt:
    def __init__(
        self,
        step: Step,
        root: Path,
        processes: Processes,
        trimmers: Trimmers,
        need: float,
        handoff: RemoteExecution | None = None,
    ) -> None:
        """`need` is the memory that each of its processes is expected to take."""
        self._need = need
        self._handoff = handoff
        self.places = handoff.places if handoff else []
        self.handed = handoff.log if handoff else []
        self._step = step
        self._root = root
        self._processes = processes
        self._trimmers = trimmers
        self._scratch = Path(tempfile.mkdtemp(dir=processes.scratch))
        self._stand_ins = Written(str(self._scratch / "empty"), {})
        self._written = Path(self._placed(step.written))
        self._traced: list[str] = []
        self._lean_text: Path | None = None
        self.outcome = Outcome(0, "")
        self.commands: list[str] = []
        self.parts: list[tuple[str, float]] = []
        self.trimmed = False
        lay_out(step, self._scratch)
        if step.exported:
            Path(self._placed(EXPORTS)).write_bytes(export_list(step.exported).encode())
        if step.action is Action.COMMAND:
            # What an earlier run wrote must not pass for this one's.
            shutil.rmtree(step.output, ignore_errors=True)
            step.output.mkdir(parents=True)
        for path in (step.output, *step.products):
            path.parent.mkdir(parents=True, exist_ok=True)
        for path in step.products:
            path.unlink(missing_ok=True)

    def __enter__(self) -> Attempt:
        return self

    def __exit__(self, *_: object) -> None:
        if self._written != self._step.output:
            self._written.unlink(missing_ok=True)
        shutil.rmtree(self._scratch, ignore_errors=True)

    @property
    def succeeded(self) -> bool:
        return self.outcome.status == 0

    @property
    def written(self) -> Path:
        return self._written

    def run_plain(self) -> None:
        if self._handoff and is_for_nvcc(self._step):
            self._replay_nvcc(Lean(libraries=()), cut_bodies=False)
            return
        self._run([self._step.argv], anywhere=True)
        if self._step.action is Action.LINK:
            self._separate_trace()

    def run_lean(self, lean: Lean, stand_ins: Written | None, *, cut_bodies: bool) -> None:
        os.mkdir(self._stand_ins.folder)
        self._stand_ins = stand_ins or self._stand_ins
        if lean.halves is None:
            self._replay_nvcc(lean, cut_bodies=cut_bodies)
            return
        preprocess, resume = lean.halves
        self._run([preprocess])
        self._trim([PREPROCESSED], lean, cut_bodies=cut_bodies)
        if self.trimmed or not lean.libraries:
            self._run([resume], anywhere=True)
        elif self.succeeded and not lean.or_nothing:
            self.outcome = self.outcome._replace(output="")
            self.run_plain()

    def absent_functions(self) -> list[str]:
        """The symbols by which the object shows that it needed a function that was emptied."""
        if not (self.succeeded and self.trimmed):
            return []
        with reading(self._written):
            symbols = Elf.open(self._written).symbols
        return [symbol.name for symbol in symbols if ABSENT in symbol.name]

    def keep_output(self) -> list[str]:
        """Moves the output into place, and returns the files that went into it."""
        output = self._step.output
        # Windows does not let a file be replaced while a program has it loaded.
        is_same = self._step.always and output.is_file() and _same_bytes(self._written, output)
        if self._written != output and not is_same:
            beside = output.with_name(f"{output.name}.part")
            shutil.move(self._written, beside)
            beside.replace(output)
        behind, listed = self._stand_ins.behind, listed_files(self._scratch)
        read = (*self._traced, *(real for path in listed for real in behind.get(path, [path])))
        if not read and self._step.action is Action.COMPILE:
            # What names a file that does not exist is never fresh.
            return [f"{output}.unlisted"]
        own = os.path.normcase(self._processes.scratch)
        return [path for path in read if not os.path.normcase(path).startswith(own)]

    def text_by_file(self, read: Iterable[str]) -> dict[str, int]:
        """How many bytes of each file one pass of the compiler had to parse."""
        sizes: Counter[str] = Counter()
        if self._lean_text:
            parts = _LINE_MARKER.split(self._lean_text.read_bytes())
            for name, text in zip(parts[1::2], parts[2::2], strict=True):
                sizes[os.fsdecode(name)] += len(text)
        else:
            with suppress(OSError):
                sizes.update(
                    {path: os.path.getsize(os.path.join(self._root, path)) for path in read}
                )
        return sizes

    def _replay_nvcc(self, lean: Lean, *, cut_bodies: bool) -> None:
        self._run([dry_run(self._step.argv, SCRATCH)])
        if not self.succeeded:
            return
        replay = parse_dry_run(self.outcome.output)
        self.outcome = self.outcome._replace(output=replay.messages)
        if not replay.preprocess:
            self._run([self._step.argv])
            return

        def run(commands: Sequence[str], *, anywhere: bool = False) -> None:
            shells = [("/bin/sh", "-c", command) for command in commands]
            self._run(shells, replay.variables, anywhere=anywhere)

        first = f" -E -I{STUB_HEADERS} " if lean.libraries else " -E "
        run(
            [
                f"{command.replace(' -E ', first, 1)} -MD -MT object -MF {shlex.quote(file)}.d"
                for file, command in replay.preprocess.items()
            ]
        )
        self._trim(list(replay.preprocess), lean, cut_bodies=cut_bodies)
        stages = replay.stages if self.trimmed or not lean.or_nothing else []
        if not self._handoff and (together := both_sides_at_once(stages)):
            said = self.outcome.output
            run(list(together.values()))
            if self.succeeded and len({Path(each).read_bytes() for each in together}) > 1:
                self.outcome = self.outcome._replace(output=said)
            else:
                stages = stages[2:]
        for stage in stages:
            run(stage, anywhere=True)

    def _trim(self, files: Sequence[str], lean: Lean, *, cut_bodies: bool) -> None:
        if self.succeeded and lean.libraries:
            placed, started = list(map(self._placed, files)), time.monotonic()
            folder, behind = self._stand_ins
            said = self.outcome.output.replace(folder, str(lean.libraries[0]))
            self.outcome = self.outcome._replace(output=said)
            # Where none was read, the text is whole, and need not be trimmed.
            if behind.keys().isdisjoint(listed_files(self._scratch)):
                folder = ""
            self.trimmed, error = self._trimmers.trim(
                placed, lean.libraries, folder, cut_bodies=cut_bodies, split=bool(lean.halves)
            )
            self.outcome = Outcome(1, error, self.outcome.cpu) if error else self.outcome
            self.parts.append(("trimmer", time.monotonic() - started))
            self._lean_text = Path(placed[0]) if self.trimmed else None

    def _run(
        self,
        commands: Sequence[Sequence[str]],
        variables: Mapping[str, str] | None = None,
        *,
        anywhere: bool = False,
    ) -> None:
        """Runs the commands side by side, unless an earlier one has failed."""
        if not self.succeeded:
            return
        placed = [list(map(self._placed, argv)) for argv in commands]
        self.commands += map(shlex.join, placed)
        files = (self._scratch / f"arguments{index}.rsp" for index in count())
        # A project's own command may not be one that can run twice.
        name = self._step.label * (self._step.action is not Action.COMMAND)

        def run(argv: Sequence[str], file: Path) -> Outcome:
            def here(words: Sequence[str]) -> Outcome:
                short = within_limit(words, self._step.dialect, file)
                own = {**dict(self._step.variables), **(variables or {})}
                return self._processes.run(short, own, self._need, retry_as=name)

            if anywhere and self._handoff:
                return self._handoff.run(argv, variables or {}, self._scratch, self._need, here)
            return here(argv)

        with ThreadPoolExecutor(len(placed)) as pool:
            outcomes = list(pool.map(run, placed, files))
        self.parts += zip(map(tool_name, placed), (each.cpu for each in outcomes), strict=True)
        self.outcome = reduce(Outcome.then, outcomes, self.outcome)

    def _separate_trace(self) -> None:
        messages = []
        for line in self.outcome.output.splitlines():
            if os.path.isfile(self._root / traced_file(line)):
                self._traced.append(traced_file(line))
            else:
                messages.append(f"{line}\n")
        self.outcome = self.outcome._replace(output="".join(messages))

    def _placed(self, word: str) -> str:
        return word.replace(STUB_HEADERS, self._stand_ins.folder).replace(
            SCRATCH, str(self._scratch)
        )


def _same_bytes(one: Path, other: Path) -> bool:
    return filecmp.cmp(one, other, shallow=False)
