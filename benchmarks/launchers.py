"""Times what each launcher adds to one file, and estimates a template-bound build on a cluster.

The servers are on loopback, so no network is in the figures. sccache's cluster needs root.
"""

import heapq
import shutil
import sys
from collections import deque
from contextlib import ExitStack
from itertools import count, groupby
from pathlib import Path

from against_torch import SETUP
from measuring import CUPOLA, Bench, name_of, parser_for, table, timed

from cupola.model.history import FILE, History

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import servers

SOURCES = {
    "a.cpp": "#include <map>\n#include <string>\nint f(std::map<std::string, int>& m) "
    '{ return m["a"] + NUMBER; }\n',
    "a.cu": "__global__ void kernel(float* x) { *x = sinf(*x) + NUMBER; }\n",
}
PROJECT = """
[project]
name = "one"
version = "1"
[tool.cupola.targets]
one = {{ kind = "static", sources = ["{source}"] }}
"""
ESTIMATED = "causal-conv1d"
MACHINES = (4, 16, 64)
PER_ARCH = ("cicc", "ptxas")
STAYS_LOCAL = ("nvcc", "preprocessor", "trimmer", "fatbinary")


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--repeats", type=int, default=7, help="the fastest counts; 0 skips them")
    parser.add_argument("--record", type=Path, help=f"a {FILE} of one arch, in place of a build")
    parser.add_argument("--archs", type=int, default=9, help="for the estimate; default: its own")
    parser.add_argument("--cores", type=int, default=2, help="of each machine in the estimate")
    arguments = parser.parse_args()
    bench = Bench(arguments)
    if arguments.repeats:
        show_costs(bench, arguments.repeats)
    history = History.from_json((arguments.record or record(bench)).read_bytes())
    show_estimate(history, arguments.archs, arguments.cores)


def show_costs(bench, repeats):
    work = bench.work / "launchers"
    shutil.rmtree(work, ignore_errors=True)
    (work / "one").mkdir(parents=True)
    common = bench.environment({}, for_peer=False) | {"CUPOLA_CACHE": "0"}
    del common["CCACHE_DISABLE"]
    with ExitStack() as running:
        cluster = running.enter_context(servers.cluster(1))
        redis = running.enter_context(servers.redis(work))
        distccd = running.enter_context(servers.distccd())
        launchers = {
            "none": {},
            "sccache-dist": servers.sccache_variables(work / "sccache", cluster.config),
            "ccache and Redis": servers.ccache_variables(work / "ccache", redis)
            | {"CCACHE_REMOTE_ONLY": 1},
            "distcc": servers.distcc_variables(work, distccd),
        }
        times = {}
        for source, text in SOURCES.items():
            (work / "one/pyproject.toml").write_text(PROJECT.format(source=source))
            # The launchers take turns, so that a busy moment is not one launcher's alone.
            for number in range(repeats):
                (work / "one" / source).write_text(text.replace("NUMBER", str(number)))
                for name, variables in launchers.items():
                    environ = common | {key: str(value) for key, value in variables.items()}
                    for case in ("miss", "hit") if "cache" in name else ("miss",):
                        if name != "distcc" or source == "a.cpp":
                            seconds = compile_seconds(work / "one", environ, case)
                            times.setdefault((name, source, case), []).append(seconds)

    def cell(name, source, case):
        if (name, source, case) not in times:
            return ""
        seconds, plain = min(times[name, source, case]), min(times["none", source, "miss"])
        if name != "none" and case == "miss":
            return f"{seconds:.2f} ({seconds - plain:+.2f})"
        return f"{seconds:.2f}"

    columns = [(source, case) for source in SOURCES for case in ("miss", "hit")]
    table(
        ["launcher", *(f"`{Path(source).suffix}` {case}, s" for source, case in columns)],
        [[name, *(cell(name, *each) for each in columns)] for name in launchers],
    )


def compile_seconds(folder, environ, case):
    shutil.rmtree(folder / "build", ignore_errors=True)
    output = timed([*CUPOLA, "build"], folder, environ).output
    [found] = folder.glob(f"build/*/{FILE}")
    job = History.from_json(found.read_bytes()).jobs[0]
    is_remote = case == "miss" and environ.get("CUPOLA_LAUNCHER") in ("sccache", "distcc")
    if (job.how == "cache", job.remote) != (case == "hit", is_remote):
        sys.exit(f"error: this was not the {case} that it should have been:\n{output}")
    return job.seconds


def record(bench):
    [project] = (each for each in bench.projects if name_of(each) == ESTIMATED)
    source = bench.unpacked(project, "record", edited=False)
    environ = bench.environment(project, for_peer=False) | {"CUPOLA_JOBS": "1"}
    timed([*CUPOLA, "run", "--", *SETUP], source, environ)
    return next(source.glob(f"build/*/cupola/{FILE}"))


def show_estimate(history, archs, cores):
    compiles = [job for job in history.jobs if job.action == "compiled"]
    if any(job.archs > 1 or not job.parts for job in compiles):
        sys.exit("error: the record must be of a cold build for one arch")
    files = [list(stages(job, archs)) for job in sorted(compiles, key=lambda job: -job.seconds)]
    links = sum(job.seconds for job in history.jobs if job.action != "compiled")
    alone = simulated(files, cores, 0) + links
    rows = [["none", f"{alone:.0f}", "1.0×"]]
    for machines in MACHINES:
        seconds = simulated(files, cores, machines * cores) + links
        rows.append([str(machines), f"{seconds:.0f}", f"{alone / seconds:.1f}×"])
    print(f"\nAn estimate, not a measurement: {archs} archs, and {cores} cores in each machine.")
    table(["build servers", "estimated time, s", "speed-up"], rows)


def stages(job, archs):
    """Yields, for each stage in turn, whether it stays local and its processes' seconds."""
    for tool, parts in groupby(job.parts, key=lambda part: part[0]):
        times = [seconds for _, seconds in parts]
        if job.archs and tool in PER_ARCH:
            times *= archs
        elif job.archs and tool == "preprocessor":
            times += times[:1] * (archs - 1)
        elif job.archs and tool in ("trimmer", "fatbinary"):
            times = [sum(times) * archs]
        yield tool in STAYS_LOCAL, times


def simulated(files, local_cores, remote_cores):
    """Each process starts when a core is free, in the order in which they became ready."""
    free = {True: local_cores, False: remote_cores}
    waiting = {True: deque(), False: deque()}
    left, unfinished = [deque(each) for each in files], [0] * len(files)
    running, order, now = [], count(), 0.0

    def advance(file):
        if left[file] and not unfinished[file]:
            is_local, times = left[file].popleft()
            unfinished[file] = len(times)
            waiting[is_local or not remote_cores] += ((file, each) for each in times)

    for file in range(len(files)):
        advance(file)
    while True:
        for place, queue in waiting.items():
            while queue and free[place]:
                file, seconds = queue.popleft()
                free[place] -= 1
                heapq.heappush(running, (now + seconds, next(order), file, place))
        if not running:
            return now
        now, _, file, place = heapq.heappop(running)
        free[place] += 1
        unfinished[file] -= 1
        advance(file)


if __name__ == "__main__":
    main()
