"""Draws conclusions from a build's record."""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterator

from cupola.model.history import History, Job
from cupola.model.report import count, size

_DEBUG_FLAG = re.compile(r"[ ,=](-g[1-3]?|-G|--device-debug)(?= |,|$)")
_MOST_SHOWN = 5
_MANY_ARCHS = 3
_LARGE_SHARE = 0.5
_NOTICEABLE_SHARE = 0.1


def critical_path(history: History) -> list[int]:
    """Returns the indexes of the chain of jobs that no number of cores would shorten."""
    lengths: list[float] = []
    for job in history.jobs:
        lengths.append(job.seconds + max((lengths[each] for each in job.needs), default=0))
    path = [max(range(len(lengths)), key=lengths.__getitem__)]
    while needs := history.jobs[path[-1]].needs:
        path.append(max(needs, key=lengths.__getitem__))
    return path[::-1]


def lanes(history: History) -> dict[int, int]:
    """Maps each job's index to a row in which it overlaps no other."""
    free: list[tuple[float, int]] = []
    found = {}
    for index, job in sorted(enumerate(history.jobs), key=lambda each: each[1].start):
        lane = heapq.heappop(free)[1] if free and free[0][0] <= job.start else len(free)
        heapq.heappush(free, (job.start + job.seconds, lane))
        found[index] = lane
    return found


def memory_steps(history: History) -> list[tuple[float, float]]:
    """Returns each moment at which memory use changed, with the running jobs' summed peaks."""
    changes = [(job.start, job.memory) for job in history.jobs]
    changes += [(job.start + job.seconds, -job.memory) for job in history.jobs]
    steps = [(0.0, 0.0)]
    for moment, change in sorted(changes):
        steps.append((moment, max(steps[-1][1] + change, 0)))
    return steps


def overview(history: History) -> dict[str, str]:
    jobs = history.jobs
    cached = len([job for job in jobs if job.how == "cache"])
    path = sum(jobs[each].seconds for each in critical_path(history))
    largest = max(job.memory for job in jobs)
    return {
        "time": f"{history.seconds:.1f} s, with {count(history.jobs_limit, 'job')} at once",
        "critical path": f"{path:.1f} s",
        "compilers' CPU": f"{sum(job.cpu for job in jobs):.1f} s",
        "largest process": size(largest) if largest else "none ran",
        "steps": f"{len(jobs) - cached} ran, {cached} from the cache, {history.fresh} up to date",
    }


def summary(history: History) -> Iterator[str]:
    """Yields the lines that `cupola profile` prints."""
    yield f"the last build of {history.root}"
    yield from (f"  {name:17}{value}" for name, value in overview(history).items())
    yield from ("", "longest steps")
    for job in sorted(history.jobs, key=lambda job: -job.seconds)[:_MOST_SHOWN]:
        how = f"{job.how}, remote" if job.remote else job.how
        detail = f"{how}; {job.why}" if job.action == "compiled" else job.why
        yield f"  {job.seconds:6.1f} s  {job.action} {job.label} ({detail})"
    if changes := list(advice(history)):
        yield from ("", "what to change", *(f"  {each}" for each in changes))


def advice(history: History) -> Iterator[str]:
    compiles = [job for job in history.jobs if job.action == "compiled" and job.how != "cache"]
    if not history.lean and any(job.reads_torch for job in compiles):
        yield "Lean headers are off. Unset CUPOLA_LEAN to compile less."
    if fell := [job for job in compiles if job.fallback]:
        yield f"{_named(fell)} fell back to full headers. discarded.log has the lean attempts."
    if (archs := max((job.archs for job in compiles), default=0)) >= _MANY_ARCHS:
        yield f"GPU code was compiled for {archs} archs. While developing, set CUPOLA_ARCHS=native."
    if debug := [job for job in compiles if _DEBUG_FLAG.search(job.command)]:
        yield (
            f"{_named(debug)} had debug information, which takes time, and keeps "
            "other checkouts from sharing the result through the cache."
        )
    if history.waited_for_memory > history.seconds * _NOTICEABLE_SHARE:
        yield (
            f"Jobs waited {history.waited_for_memory:.0f} s for memory, of which "
            f"{size(history.memory_limit)} was theirs. Free some, or raise CUPOLA_MEMORY."
        )
    longest = max(compiles, key=lambda job: job.seconds, default=None)
    busy = sum(job.seconds for job in history.jobs) / history.jobs_limit
    if longest and history.jobs_limit > 1 and busy < longest.seconds * (1 - _NOTICEABLE_SHARE):
        share = longest.seconds / history.seconds
        if share > _LARGE_SHARE and longest.seconds > 1:
            yield f"{longest.label} took {share:.0%} of the time. Split it to use the idle cores."
    if not history.cache and compiles:
        yield "The cache is off. Unset CUPOLA_CACHE to never compile the same thing twice."


def _named(jobs: list[Job]) -> str:
    return f"{jobs[0].label} and {len(jobs) - 1} more" if len(jobs) > 1 else jobs[0].label
