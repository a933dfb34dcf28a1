"""A build keeps within memory, starts slow jobs first, shows progress and survives a full disk."""

import json
import os
import pty
import resource
import subprocess
import sys
from contextlib import suppress

import pytest
from described import UNCOMPRESSED, Described, archs_in, printing
from projects import clean_environment, meddler

from cupola.engine.forecast import Forecast
from cupola.model.errors import CupolaError
from cupola.model.settings import Settings
from cupola.model.steps import Action, Cost, Step
from cupola.probe.resources import available_memory, cores

TABLE = 'targets.a = { kind = "executable", sources = ["*.c"] }'
FILES = {"a.c": printing("%d", "b + c", "extern int b, c;"), "b.c": "int b=1;", "c.c": "int c=2;"}


def compiler(folder, before):
    """Returns a gcc that runs a line of shell before each compile."""
    return meddler(folder / "cc", "gcc", f'case "$*" in *" -c "*) {before};; esac; exec gcc "$@"')


def test_jobs_that_would_not_fit_the_memory_run_one_by_one(described, tmp_path):
    busy = tmp_path / "busy"
    alone = compiler(tmp_path, f"mkdir {busy} || exit; sleep .3; rmdir {busy}")
    described.describe(TABLE, FILES)
    assert "failed" in described.failure(CC=alone, CUPOLA_JOBS=3, CUPOLA_MEMORY="64 GB")
    with suppress(FileNotFoundError):
        busy.rmdir()
    described.build("--build-dir=other", CC=alone, CUPOLA_JOBS=3, CUPOLA_MEMORY="0.5g")
    assert "for memory" in described.cupola("profile", CUPOLA_BUILD_DIR="other").output


def test_a_compile_that_is_killed_is_tried_again_alone(described, tmp_path):
    company = f'[ "$(ls {tmp_path}/running.* | wc -l)" = 1 ]'
    mine = f"{tmp_path}/running.$$"
    killer = compiler(
        tmp_path,
        f'touch {mine}; sleep .5; case "$*" in *" b.c "*) {company} ||'
        f" {{ rm {mine}; kill -9 $$; }};; *) sleep .5;; esac; rm {mine}",
    )
    result = described.describe(TABLE, FILES).build(CC=killer, CUPOLA_JOBS=3)
    assert "note: b.c ran out of memory, and is tried again alone" in result.output
    assert described.output("a") == "3"


def test_a_compile_that_cannot_fit_says_so_and_is_no_fallback(small_torch, tmp_path):
    tight = meddler(
        tmp_path / "cxx", "g++", 'case "$*" in *" -c "*) ulimit -v 200000;; esac; exec g++ "$@"'
    )
    large = "#include <ATen/ATen.h>\n#include <array>\nstd::array<long, 40000000> a{1};\n"
    large += "constexpr auto f() { std::array<long, 9000000> b{}; b[1] = 1; return b; }\n"
    large += "template <int N> struct S : S<N - 1>, S<-N> { S<N - 1> a; };\n#include <regex>\n"
    large += 'std::regex r("a"); std::wregex w(L"a");'
    small_torch.extension({"a.cpp": large}, kind="CppExtension")
    error = small_torch.failure(CXX=tight)
    assert "compiling a.cpp ran out of memory, even with nothing else running" in error
    assert not list(small_torch.folder.glob("build/*/cupola/discarded.log"))


def test_the_job_that_took_longest_last_time_starts_first(described, tmp_path):
    slow = compiler(tmp_path, 'case "$*" in *" c.c "*) sleep 2;; esac')
    described.describe(TABLE, FILES)
    for flags, first in (("-O1", "a.c"), ("-O2", "c.c")):
        output = described.build(CC=slow, CFLAGS=flags, CUPOLA_JOBS=1).output
        assert output.startswith(f"[1/4] compiled {first}")


def test_archs_are_compiled_side_by_side_into_the_same_code(described):
    table = 'targets.k = { kind = "shared", sources = ["k.cu"], flags.link = ["-s"] }'
    described.describe(table, {"k.cu": "__global__ void k(int* x) { *x = __CUDA_ARCH_LIST__; }"})
    libraries = []
    for lean in (0, 1):
        described.build(CUPOLA_ARCHS="8.0 9.0", CUPOLA_LEAN=lean, **UNCOMPRESSED)
        [library] = described.folder.glob("build/*/in-place/tiny/lib/*.so")
        log = next(described.folder.glob("build/*/build.log")).read_text()
        assert (log.count("/cicc "), archs_in(library)) == (2 * lean, ["sm_80", "sm_90"])
        libraries.append(library.read_bytes())
    assert libraries[0] == libraries[1]


def test_progress_reaches_the_terminal_around_pip(described, tmp_path):
    slow = compiler(tmp_path, "sleep 1.2")
    described.describe(TABLE, FILES)
    pid, terminal = pty.fork()
    if pid == 0:
        os.chdir(described.folder)
        pip = [sys.executable, "-m", "pip", "wheel", "--no-build-isolation", "."]
        os.execve(pip[0], pip, clean_environment(CC=slow, CUPOLA_JOBS=1, TERM="xterm"))
    seen = b""
    with suppress(OSError):
        while more := os.read(terminal, 4096):
            seen += more
    assert os.waitpid(pid, 0)[1] == 0
    assert b"[1/4] about " in seen
    assert b" s left: b.c " in seen


def test_no_time_is_promised_once_a_step_is_far_overdue(tmp_path):
    slow, link = (
        Step(action, "t", "label", (), tmp_path / "out", "", "", inputs=(tmp_path / "in",))
        for action in (Action.COMPILE, Action.LINK)
    )
    forecast = Forecast({slow: Cost(40, 0), link: Cost(1, 0)}.get)
    assert [forecast.time_left({slow: age, link: 0}, 2) for age in (10, 400)] == [30, None]


@pytest.mark.parametrize("limit", [0, 600, 3000, 12000])
def test_after_a_full_disk_the_next_build_is_right(described, tmp_path, limit):
    """A limit on the size of files makes writes fail half way, as a full disk does."""
    described.variables = {"CUPOLA_CACHE": 1, "CUPOLA_CACHE_DIR": tmp_path / "cache"}
    described.describe(TABLE, FILES).build()
    described.write({"b.c": "#include <stdlib.h>\nint b=5;"})
    failed = subprocess.run(
        [sys.executable, "-m", "cupola", "build"],
        cwd=described.folder,
        env=clean_environment(**described.variables),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert (failed.returncode, "Traceback" in failed.stderr) == (1, False), failed.stderr
    described.build()
    assert described.output("a") == "7"
    assert json.loads((described.folder / "build/compile_commands.json").read_text())


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/pod/box\n",
            "sys/fs/cgroup/pod/box/memory.max": "max\n",
            "sys/fs/cgroup/pod/box/cpu.max": "max 100000\n",
            "sys/fs/cgroup/pod/memory.max": "5000\n",
            "sys/fs/cgroup/pod/memory.current": "3000\n",
            "sys/fs/cgroup/pod/memory.stat": "inactive_file 100\nactive_file 400\n",
            "sys/fs/cgroup/pod/cpu.max": "50000 100000\n",
        },
        {
            "proc/self/cgroup": "4:memory:/docker/hidden\n2:cpu,cpuacct:/docker/hidden\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "5000\n",
            "sys/fs/cgroup/memory/memory.usage_in_bytes": "3000\n",
            "sys/fs/cgroup/memory/memory.stat": "total_active_file 1\ntotal_inactive_file 499\n",
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "100000\n",
            "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
        },
        {
            "proc/self/cgroup": "0::/slice/box\n",
            "sys/fs/cgroup/slice/box/memory.max": "9000\n",
            "sys/fs/cgroup/slice/box/memory.high": "max\n",
            "sys/fs/cgroup/slice/box/memory.current": "1000\n",
            "sys/fs/cgroup/slice/memory.max": "max\n",
            "sys/fs/cgroup/slice/memory.high": "5500\n",
            "sys/fs/cgroup/slice/memory.current": "3000\n",
            "sys/fs/cgroup/slice/cpu.max": "100000 100000\n",
        },
    ],
    ids=["version 2", "version 1", "memory.high"],
)
def test_a_containers_limits_count(tmp_path, files):
    Described(tmp_path).write({"proc/meminfo": "MemFree: 1 kB\nMemAvailable:  9 kB\n"})
    assert available_memory(tmp_path) == 9 * 1024
    Described(tmp_path).write(files)
    assert (available_memory(tmp_path), cores(tmp_path)) == (2500, 1)


@pytest.mark.parametrize(
    ("variables", "megabytes", "count"),
    [
        ({"MEM_PER_NODE": "2000", "CPUS_PER_TASK": "4", "CPUS_ON_NODE": "8"}, 2000, 4),
        ({"MEM_PER_CPU": "500", "CPUS_ON_NODE": "8"}, 4000, 8),
        ({"MEM_PER_CPU": " 2G", "CPUS_PER_TASK": "3"}, 6144, 3),
        ({"MEM_PER_NODE": "0", "CPUS_PER_TASK": "many"}, 9000, 64),
    ],
)
def test_a_slurm_jobs_limits_count(tmp_path, monkeypatch, variables, megabytes, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    Described(tmp_path).write({"proc/meminfo": f"MemAvailable: {9000 * 1024} kB\n"})
    environ = {f"SLURM_{name}": value for name, value in variables.items()}
    assert available_memory(tmp_path, environ) == megabytes * 2**20
    assert cores(tmp_path, environ) == count


@pytest.mark.parametrize("text", ["1.5G", "1.5 gb", "1536MiB", " '1536m' ", "1.5Gi"])
def test_a_size_may_be_written_in_the_usual_ways(text):
    assert Settings.from_variables({"CUPOLA_MEMORY": text}).memory == 1.5 * 2**30


@pytest.mark.parametrize("text", ["8", "0G", "1,5G", "much", "-1G"])
def test_an_ambiguous_size_is_refused(text):
    with pytest.raises(CupolaError, match="a size with its unit"):
        Settings.from_variables({"CUPOLA_CACHE_SIZE": text})


@pytest.mark.parametrize("text", ["", "0.2", "0.2 x", "1 2 3"])
def test_a_damaged_record_of_a_jobs_cost_is_passed_over(described, text):
    described.describe(TABLE, FILES).build()
    for record in described.folder.glob("build/*/records/*.cost"):
        record.write_text(text)
    assert described.write({"b.c": "int b=5;"}).build().compiled() == ["b.c"]
