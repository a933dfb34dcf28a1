"""Builds real projects with torch's own builder and with Cupola, and reports the ratios.

Each build is the whole of `python setup.py build_ext --inplace` on a freshly unpacked sdist, for
arch 9.0, with one job limit and no compiler cache. docs/speed.md has the method and the figures.
"""

import argparse
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import tomli

from cupola.probe.cuda import find_cuda
from cupola.probe.torch import find_torch

SETUP = [sys.executable, "setup.py", "build_ext", "--inplace"]
CUPOLA = [sys.executable, "-m", "cupola", "run", "--", *SETUP]


@dataclass(frozen=True)
class Measurement:
    cpu: float
    wall: float
    memory: float
    """Megabytes, of the largest single process."""
    last_line: str


def main():
    arguments = parse_arguments()
    projects = tomli.loads(arguments.projects.read_text())["project"]
    projects = [each for each in projects if not arguments.only or name_of(each) in arguments.only]
    work = (arguments.work or Path(tempfile.mkdtemp(prefix="cupola-benchmark-"))).absolute()
    work.mkdir(parents=True, exist_ok=True)
    torch = find_torch()
    cuda = find_cuda(os.environ, torch)
    if not (torch and cuda and projects and shutil.which("ninja")):
        sys.exit("error: this needs torch, nvcc, ninja and a project; run it with ./dev benchmark")
    print(
        f"torch {torch.version}, CUDA {cuda.release}, Python {platform.python_version()}, "
        f"{arguments.jobs} jobs on {os.cpu_count()} cores; logs in {work}",
        flush=True,
    )
    results = []
    for project in projects:
        sdist = download(project, arguments.sdists or work)
        row = {}
        plain = arguments.plain and not project.get("template-bound")
        for builder in ["stock", "cupola", *["plain"] * plain]:
            environ = environment(project, builder, arguments.jobs, cuda, work)
            row[builder] = measure(project, sdist, builder, work, environ)
            print(f"{name_of(project)}, {builder}: {row[builder]}", flush=True)
        results.append((project, row))
    report(results)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="the projects to build; default: all")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--projects", type=Path, default=Path(__file__).with_name("projects.toml"))
    parser.add_argument("--work", type=Path, help="where to build; default: a temporary folder")
    parser.add_argument("--sdists", type=Path, help="where downloads are kept")
    parser.add_argument(
        "--plain",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="also build with CUPOLA_LEAN=0, which shows the gain from dropping -g alone",
    )
    return parser.parse_args()


def name_of(project):
    return project["requirement"].partition("==")[0]


def download(project, folder):
    def kept():
        digests = {
            hashlib.sha256(each.read_bytes()).hexdigest(): each for each in folder.glob("*.tar.gz")
        }
        return digests.get(project["sha256"])

    if not kept():
        options = ["--quiet", "--no-deps", "--no-binary=:all:", "--no-build-isolation"]
        pip = [sys.executable, "-m", "pip", "download", *options, f"--dest={folder}"]
        subprocess.run([*CUPOLA[:5], *pip, project["requirement"]], check=True)
    return kept() or sys.exit(f"error: the sdist of {project['requirement']} has another sha256")


def environment(project, builder, jobs, cuda, work):
    environ = {name: value for name, value in os.environ.items() if not name.startswith("CUPOLA_")}
    environ |= project.get("env", {})
    environ |= {
        "MAX_JOBS": str(jobs),
        "TORCH_CUDA_ARCH_LIST": "9.0",
        "CUPOLA_ARCHS": "9.0",
        "TORCH_NO_COMPILER_WRAPPER": "1",
        "CUPOLA_CACHE_DIR": tempfile.mkdtemp(dir=work),
        "CUPOLA_LEAN": "0" if builder == "plain" else "1",
    }
    if builder == "stock":
        # Torch's builder has to be told what Cupola finds by itself.
        environ["CUDA_HOME"] = str(cuda.root)
        environ["PATH"] = f"{cuda.nvcc.parent}{os.pathsep}{environ['PATH']}"
        environ["CPLUS_INCLUDE_PATH"] = os.pathsep.join(map(str, cuda.includes))
        links = Path(tempfile.mkdtemp(dir=work))
        for library in cuda.versioned_libraries:
            (links / f"{library.name.partition('.so')[0]}.so").symlink_to(library)
        environ["LIBRARY_PATH"] = str(links)
    return environ


def measure(project, sdist, builder, work, environ):
    folder = work / name_of(project) / builder
    shutil.rmtree(folder, ignore_errors=True)
    with tarfile.open(sdist) as archive:
        archive.extractall(folder, filter="data")
    [source] = folder.iterdir()
    if builder == "stock" and (edit := project.get("stock-edit")):
        path = source / edit["file"]
        path.write_text(path.read_text().replace(edit["old"], edit["new"]))
    log = folder / "output.log"
    with log.open("wb") as output:
        started = time.monotonic()
        command = SETUP if builder == "stock" else CUPOLA
        process = subprocess.Popen(command, cwd=source, env=environ, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.monotonic() - started
    if status:
        sys.exit(f"error: {builder} could not build {name_of(project)}; see {log}")
    last_line = os.fsdecode(log.read_bytes()).splitlines()[-1] * (builder != "stock")
    return Measurement(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024, last_line)


def ratios(row):
    stock, cupola = row["stock"], row["cupola"]
    found = [stock.cpu / cupola.cpu, stock.wall / cupola.wall, stock.memory / cupola.memory]
    return found + ([stock.cpu / row["plain"].cpu] if "plain" in row else [])


def report(results):
    print(
        "\n| project | CPU, s | wall, s | largest process, MB "
        "| CPU gain without lean | lean files | fallbacks |"
    )
    print("|---" * 7 + "|")
    for project, row in results:
        stock, cupola = row["stock"], row["cupola"]
        gains = ratios(row)
        pairs = [(stock.cpu, cupola.cpu), (stock.wall, cupola.wall), (stock.memory, cupola.memory)]
        cells = [f"{a:.0f} → {b:.0f} ({a / b:.2f}×)" for a, b in pairs]
        cells.append(f"{gains[3]:.2f}×" if gains[3:] else "")
        files, lean, fallbacks = re.search(
            r"(\d+) files? compiled, (\d+) lean(?:, (\d+) fell)?", cupola.last_line
        ).groups("0")
        label = name_of(project) + " (template-bound)" * project.get("template-bound", False)
        print(f"| {label} | {' | '.join(cells)} | {lean} of {files} | {fallbacks} |")
    counted = [ratios(row) for project, row in results if not project.get("template-bound")]
    if counted:
        means = [f"**{geometric_mean(column):.2f}×**" for column in zip(*counted, strict=True)]
        print(f"| geometric mean, not template-bound | {' | '.join([*means, ''][:4])} | | |")
    for project, _ in results:
        if edit := project.get("stock-edit"):
            print(f"\nFor the baseline of {name_of(project)} alone, {edit['why']}.")


if __name__ == "__main__":
    main()
