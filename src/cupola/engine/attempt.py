"""Runs one try at a step, plain or lean, in a scratch folder of its own."""

from __future__ import annotations

import filecmp
import os
import re
import shlex
import shutil
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

from cupola.binary.coff import export_list
from cupola.command.depfile import listed_files, traced_file
from cupola.command.long_commands import within_limit
from cupola.command.nvcc_stages import Stage, dry_run, host_and_device_at_once, parse_dry_run
from cupola.engine.context import Context
from cupola.files.writing import replacing
from cupola.lean.policy import LeanLevel
from cupola.lean.stub_headers import StubFolder
from cupola.model.steps import EXPORTS, PREPROCESSED, SCRATCH, STUB_HEADERS, Action, Step
from cupola.process.processes import Outcome
from cupola.remote.execution import is_for_nvcc, remote_execution

_LINE_MARKER = re.compile(rb'\n# \d+ "([^"\n]*)"[ \d]*')


class Attempt:
    def __init__(self, step: Step, level: LeanLevel, context: Context, *, local: bool) -> None:
        self._level = level
        self._lean = None if level is LeanLevel.PLAIN else step.lean
        self._need = context.forecast.memory(step, lean=bool(self._lean))
        self._context = context
        cluster = None if local else context.cluster
        self._remote = remote = remote_execution(cluster, step, context.root, context.freshness)
        self.places = remote.places if remote else []
        self.remote_log = remote.log if remote else []
        stubs = context.stub_headers.for_step(step) if self._lean else None
        self._step = context.freshness.tools.as_run(step)
        self._scratch = context.processes.folder_for(step)
        self._stubs = stubs or StubFolder(str(self._scratch / "empty"), {})
        self.written = Path(self._placed(step.written))
        self._traced: list[str] = []
        self._lean_text: Path | None = None
        self.outcome = Outcome(0, "")
        self.commands: list[str] = []
        self.seconds_by_tool: list[tuple[str, float]] = []
        self.trimmed = False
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
        if self.written != self._step.output:
            self.written.unlink(missing_ok=True)
        shutil.rmtree(self._scratch, ignore_errors=True)

    @property
    def succeeded(self) -> bool:
        return self.outcome.status == 0

    def run(self) -> None:
        if self._lean:
            Path(self._stubs.folder).mkdir(exist_ok=True)
        if self._lean and self._lean.halves:
            preprocess, resume = self._lean.halves
            self._run([Stage(preprocess)])
            self._trim([PREPROCESSED])
            if self.trimmed:
                self._run([Stage(resume)], anywhere=True)
            elif self.succeeded and not self._lean.skip_unless_lean:
                self.outcome = self.outcome._replace(output="")
                self._run([Stage(self._step.argv)], anywhere=True)
        elif self._level is not LeanLevel.PLAIN or (self._remote and is_for_nvcc(self._step)):
            self._run_nvcc_stages()
        else:
            self._run([Stage(self._step.argv)], anywhere=True)
        if self._step.action is Action.LINK:
            self._separate_trace()

    def keep_output(self) -> list[str]:
        """Moves the output into place, and returns the files that went into it."""
        output = self._step.output
        # Windows does not let a file be replaced while a program has it loaded.
        may_be_same = self._step.always_runs and output.is_file()
        is_same = may_be_same and filecmp.cmp(self.written, output, shallow=False)
        if self.written != output and not is_same:
            with replacing(output) as partial:
                shutil.move(self.written, partial)
        replaced, listed = self._stubs.replaced, listed_files(self._scratch)
        read = (*self._traced, *(real for path in listed for real in replaced.get(path, [path])))
        if not read and self._step.action is Action.COMPILE:
            # A path that does not exist keeps the step from ever being fresh.
            return [f"{output}.unlisted"]
        own = os.path.normcase(self._context.processes.scratch)
        return [path for path in read if not os.path.normcase(path).startswith(own)]

    def text_by_file(self, read: Iterable[str]) -> dict[str, int]:
        """Returns how many bytes of each file one pass of the compiler had to parse."""
        sizes: Counter[str] = Counter()
        if self._lean_text:
            parts = _LINE_MARKER.split(self._lean_text.read_bytes())
            for name, text in zip(parts[1::2], parts[2::2], strict=True):
                sizes[os.fsdecode(name)] += len(text)
        else:
            with suppress(OSError):
                sizes.update({path: os.path.getsize(self._context.root / path) for path in read})
        return sizes

    def _run_nvcc_stages(self) -> None:
        self._run([Stage(tuple(dry_run(self._step.argv, SCRATCH)))])
        if not self.succeeded:
            return
        listed = parse_dry_run(self.outcome.output)
        self.outcome = self.outcome._replace(output=listed.messages)
        if listed.needs_shell or not listed.preprocess:
            self._run([Stage(self._step.argv)])
            return
        search_first = [STUB_HEADERS] if self._lean else []
        self._run([each.with_depfile(search_first) for each in listed.preprocess], listed.variables)
        self._trim([each.outputs[0] for each in listed.preprocess])
        if self._lean and self._lean.skip_unless_lean and not self.trimmed:
            return
        groups = listed.groups
        if not self._remote and (merged := host_and_device_at_once(groups)):
            said = self.outcome.output
            self._run(list(merged.values()), listed.variables)
            if self.succeeded and len({Path(module_id).read_bytes() for module_id in merged}) > 1:
                self.outcome = self.outcome._replace(output=said)
            else:
                groups = groups[2:]
        for group in groups:
            self._run(group, listed.variables, anywhere=True)

    def _trim(self, files: Sequence[str]) -> None:
        if not (self.succeeded and (lean := self._lean)):
            return
        placed, started = list(map(self._placed, files)), time.monotonic()
        said = self.outcome.output.replace(self._stubs.folder, str(lean.header_folders[0]))
        # Where no stub was read, the text is whole, and need not be trimmed.
        read_a_stub = any(path in self._stubs.replaced for path in listed_files(self._scratch))
        self.trimmed, error = self._context.trimmers.trim(
            placed,
            lean.header_folders,
            self._stubs.folder if read_a_stub else "",
            cut_bodies=self._level is LeanLevel.CUT_BODIES,
            split=bool(lean.halves),
        )
        self.outcome = self.outcome._replace(status=1 if error else 0, output=error or said)
        self.seconds_by_tool.append(("trimmer", time.monotonic() - started))
        self._lean_text = Path(placed[0]) if self.trimmed else None

    def _run(
        self,
        stages: Sequence[Stage],
        variables: Mapping[str, str] | None = None,
        *,
        anywhere: bool = False,
    ) -> None:
        """Runs the stages side by side, unless an earlier one has failed.

        As under nvcc, the first one to fail in their order has the last word. So the errors, and
        the repairs that follow from them, don't depend on how many ran at once.
        """
        if not self.succeeded:
            return
        placed = [each._replace(argv=tuple(map(self._placed, each.argv))) for each in stages]
        self.commands += (shlex.join(each.argv) for each in placed)
        # A project's own command may not be one that can run twice.
        name = "" if self._step.action is Action.COMMAND else self._step.label
        own = {**dict(self._step.variables), **(variables or {})}
        failed = [False] * len(placed)

        def run(index: int, stage: Stage) -> Outcome:
            def is_wanted() -> bool:
                return not any(failed[:index])

            def here(argv: Sequence[str]) -> Outcome:
                file = self._scratch / f"arguments{index}.rsp"
                short = within_limit(argv, self._step.dialect, file)
                return self._context.processes.run(short, own, self._need, name, is_wanted)

            if anywhere and self._remote:
                outcome = self._remote.run(stage, variables or {}, self._scratch, self._need, here)
            else:
                outcome = here(stage.argv)
            failed[index] = outcome.status != 0
            return outcome

        with ThreadPoolExecutor(len(placed)) as pool:
            outcomes = list(pool.map(run, count(), placed))
        for stage, outcome in zip(placed, outcomes, strict=True):
            self.seconds_by_tool.append((stage.tool, outcome.cpu))
            heard = outcome if self.succeeded else outcome._replace(output="")
            self.outcome = self.outcome.then(heard)

    def _separate_trace(self) -> None:
        messages = []
        for line in self.outcome.output.splitlines():
            if os.path.isfile(self._context.root / traced_file(line)):
                self._traced.append(traced_file(line))
            else:
                messages.append(f"{line}\n")
        self.outcome = self.outcome._replace(output="".join(messages))

    def _placed(self, word: str) -> str:
        """Puts this attempt's folders in place of the placeholders in a planned argument."""
        return word.replace(STUB_HEADERS, self._stubs.folder).replace(SCRATCH, str(self._scratch))
