"""Runs every step of a plan, side by side, within one budget of jobs and memory."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import replace
from graphlib import TopologicalSorter
from heapq import heappop, heappush
from pathlib import Path

from cupola.cache.objects import Cache
from cupola.cache.store import Store
from cupola.compat.c_fallback import CFallback
from cupola.engine.console import Console
from cupola.engine.diagnosis import own_warnings
from cupola.engine.forecast import Forecast
from cupola.engine.timeline import Timeline
from cupola.engine.worker import Done, Worker
from cupola.freshness.files import Files
from cupola.freshness.records import Freshness
from cupola.lean.trimmers import Trimmers
from cupola.model.errors import CupolaError, writing
from cupola.model.project import Kind
from cupola.model.report import Report
from cupola.model.settings import Settings
from cupola.model.steps import Action, Plan, Step
from cupola.probe.resources import available_memory, cores
from cupola.process.budget import Budget
from cupola.process.locks import lock
from cupola.process.processes import Processes
from cupola.remote.ccache import Ccache
from cupola.remote.cluster import Cluster
from cupola.remote.distcc import Distcc
from cupola.remote.launchers import find_launcher
from cupola.remote.sccache import Sccache

_STATUS_SECONDS = 0.5
_CLUSTERS: dict[str, type[Sccache | Distcc]] = {"sccache": Sccache, "distcc": Distcc}


def run_plan(
    plan: Plan,
    settings: Settings,
    console: Console,
    environ: Mapping[str, str],
    files: Files | None = None,
) -> Report:
    started = time.monotonic()
    for note in plan.notes:
        console.say(f"note: {note}")
    with writing(), lock(plan.build_folder / "lock", console.say):
        make_links(plan.links)
        done = _Schedule(plan, settings, console, environ, files or Files()).run()
    compiles = [each for step, each in done.items() if step.action is Action.COMPILE]
    compiled = [each for each in compiles if not (each.fresh or each.cached)]
    return Report(
        modules=sum(step.makes is Kind.EXTENSION for step in done),
        others=sum(step.makes not in (None, Kind.EXTENSION) for step in done),
        compiled=len(compiled),
        lean=sum(each.lean for each in compiled),
        fell_back=sum(bool(each.fallback) for each in compiled),
        cached=sum(each.cached for each in compiles),
        remote=sum(each.remote for each in compiled),
        launcher=settings.launcher.name if settings.launcher else "",
        fresh=sum(each.fresh for each in compiles),
        seconds=time.monotonic() - started,
    )


def make_links(links: Iterable[tuple[Path, Path]]) -> None:
    for link, target in links:
        if os.path.realpath(link) != os.path.realpath(target):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(target)


class _Schedule:
    def __init__(
        self,
        plan: Plan,
        settings: Settings,
        console: Console,
        environ: Mapping[str, str],
        files: Files,
    ) -> None:
        self._plan = plan
        self._settings = settings
        self._jobs = settings.jobs or cores()
        self._launcher = settings.launcher and find_launcher(settings.launcher, environ)
        self._cluster: Cluster | None = None
        self._budget = Budget(self._jobs, settings.memory or available_memory(), available_memory)
        self._freshness = Freshness(plan.root, plan.build_folder, environ, files)
        self._c_files = CFallback(plan.steps, console.say)
        self._forecast = Forecast([*plan.steps, *self._c_files.compiles], self._freshness.last_cost)
        self._timeline = Timeline(plan, settings, self._budget)
        self._status_due = 0.0
        self._console = console
        self._environ = environ
        self._done: dict[Step, Done] = {}
        self._needs_full: dict[Step, str] = {}
        self._abandoned: set[str] = set()
        makers = {path: step for step in plan.steps for path in (step.output, *step.products)}
        self._needs = {
            step: {makers[each] for each in (*step.inputs, *step.after) if each in makers}
            for step in plan.steps
        }
        self._places = {step: place for place, step in enumerate(plan.steps)}

    def run(self) -> dict[Step, Done]:
        plan, freshness = self._plan, self._freshness
        say = self._console.say
        processes = Processes(self._budget, plan.root, self._environ, say, plan.encoding)
        trimmers = Trimmers(self._jobs, processes, self._settings)
        store = Store(self._settings, say)
        # The pool starts a thread only when it has none that is idle.
        with closing(store), closing(trimmers), ThreadPoolExecutor(len(plan.steps) + 1) as pool:
            try:
                stores = [store] * self._settings.cache + self._set_up_launcher(processes)
                caches = [Cache(each, plan.root, freshness) for each in stores]
                worker = Worker(
                    plan, processes, trimmers, freshness, self._forecast, caches, self._cluster
                )
                self._c_files.recall(freshness)
                while left := [step for step in plan.steps if self._is_left(step)]:
                    self._run_round(left, worker, pool)
                    for step in self._c_files.switch():
                        self._done.pop(step, None)
                # Waiting for them here keeps their time in this process's accounts.
                trimmers.close()
            finally:
                processes.stop()
                if self._cluster:
                    self._cluster.close()
                self._console.status("")
        self._timeline.save(self._needs)
        return self._done

    def _set_up_launcher(self, processes: Processes) -> list[Store]:
        """Returns it if it is a store."""
        launcher, say = self._launcher, self._console.say
        if launcher and launcher.objection:
            say(f"note: {launcher.objection}")
        elif launcher and launcher.name in _CLUSTERS:
            self._cluster = _CLUSTERS[launcher.name](launcher, processes, say)
        elif launcher:
            return [Ccache(launcher, processes, self._settings, say)]
        return []

    @property
    def _width(self) -> int:
        """How many steps may be under way. The budget still admits their processes here."""
        return self._jobs + (self._cluster.slots if self._cluster else 0)

    def _is_left(self, step: Step) -> bool:
        return step not in self._done and step.target not in self._abandoned

    def _run_round(self, steps: list[Step], worker: Worker, pool: ThreadPoolExecutor) -> None:
        """One pass over the graph. A second is needed if a target fails as lean or as C++."""
        graph = TopologicalSorter(
            {step: filter(self._is_left, self._needs[step]) for step in steps}
        )
        graph.prepare()
        ready: list[tuple[tuple[bool, float], int]] = []
        running: dict[Future[Done], tuple[Step, float]] = {}
        while True:
            for step in graph.get_ready():
                # Links first, to find faults early; then the compiles that take longest.
                patience = step.action is Action.COMPILE, -self._forecast.seconds(step)
                heappush(ready, (patience, self._places[step]))
            while ready and len(running) < self._width:
                if self._is_left(step := self._plan.steps[heappop(ready)[1]]):
                    reason = self._needs_full.get(step, "")
                    chosen = self._c_files.chosen(step)
                    future = pool.submit(worker.run, chosen, full_because=reason)
                    running[future] = step, time.monotonic()
            if not running:
                return
            self._show_status(dict(running.values()))
            for future in wait(running, timeout=_STATUS_SECONDS, return_when=FIRST_COMPLETED).done:
                step, since = running.pop(future)
                try:
                    self._finish(step, future.result(), since)
                except CupolaError as error:
                    self._recover(step, error, worker)
                else:
                    graph.done(step)

    def _position(self) -> str:
        return f"[{len(self._done)}/{len(self._plan.steps)}]"

    def _show_status(self, running: Mapping[Step, float]) -> None:
        """Not after every step, since the estimate goes through all that are left."""
        if (now := time.monotonic()) < self._status_due:
            return
        self._status_due = now + _STATUS_SECONDS
        steps = filter(self._is_left, self._plan.steps)
        ages = {step: now - running.get(step, now) for step in steps}
        names = ", ".join(f"{step.label} {now - since:.0f} s" for step, since in running.items())
        left = self._forecast.time_left(ages, self._width)
        estimate = (
            f"about {left / 60:.0f} min" if left and left > 90 else f"about {left or 0:.0f} s"
        )
        self._console.status(f"{self._position()} {f'{estimate} left: ' * bool(left)}{names}")

    def _finish(self, step: Step, done: Done, since: float) -> None:
        self._done[step] = replace(done, text={})
        self._timeline.add(step, done, since)
        if done.fresh or not step.output.exists():
            return
        if done.cached:
            lines = [f"{self._position()} took {step.label} from the cache"]
        else:
            how = (
                f"{'lean, ' * done.lean}{'remote, ' * done.remote}{time.monotonic() - since:.1f} s"
            )
            lines = [f"{self._position()} {step.action.value} {step.label} ({how})"]
        if done.fallback:
            lines.append(f"note: {step.label} used full headers: {done.fallback}")
        if done.restored:
            why = f"since it needs the body of {done.restored}"
            lines.append(f"note: {step.label} was compiled twice, {why}")
        lines += [f"  {line}" for line in own_warnings(done.output, self._plan.root)]
        self._console.say("\n".join(lines))

    def _recover(self, step: Step, error: CupolaError, worker: Worker) -> None:
        """A symbol may be missing because a header that defines it inline lost that definition."""
        if self._c_files.takes(step, error):
            return
        archived = {each.target for each in self._needs[step] if each.action is Action.ARCHIVE}
        own = [each for each in self._plan.steps if each.target in {step.target, *archived}]
        links = [each for each in own if each.action is not Action.COMPILE]
        suspects = list(filter(worker.may_be_lean, own))
        if suspects and step in links and "undefined" in str(error).lower():
            for each in (*suspects, *links):
                self._done.pop(each, None)
            self._needs_full.update(dict.fromkeys(suspects, f"{step.target} did not link"))
            return
        # Full headers were no help, so the next build has no reason to use them.
        for each in self._needs_full.keys() & own:
            worker.forget(each)
        if not step.optional:
            raise error
        self._abandoned.add(step.target)
        for each in links:
            each.output.unlink(missing_ok=True)
        self._console.say(f"note: going on without the optional {step.target}: {error}")
