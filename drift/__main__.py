"""Fails if Cupola departs from a torch's builder in an undocumented way."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from drift import releases
from drift.commands import settings_by_step
from drift.documented import DOCUMENTED

ROOT = Path(__file__).parents[1]


def differences(python, packages=None):
    """Returns torch's version, and lines such as "cuda | k.cu | only torch | macro X=1"."""
    folders = [ROOT, ROOT / "src", *filter(None, [packages])]
    # Torch's builder does not know Cupola's variables.
    environ = {name: value for name, value in os.environ.items() if not name.startswith("CUPOLA_")}
    environ["PYTHONPATH"] = os.pathsep.join(map(str, folders))
    environ["PATH"] = os.pathsep.join([os.path.dirname(python), environ["PATH"]])
    if (prefix := Path(python).parents[1]).joinpath("conda-meta").is_dir():
        # conda-forge's builder expects its environment to be active.
        environ["CONDA_PREFIX"] = str(prefix)
    with tempfile.TemporaryDirectory() as work:
        environ |= {"CUPOLA_CACHE_DIR": f"{work}/cache", **_toolkit_for(python, environ)}
        _run([python, "-m", "drift.record", work], environ)
        record = json.loads(Path(work, "record.json").read_text())
    sides = {}
    for side in ("torch", "cupola"):
        settings = record[side].pop("settings")
        sides[side] = {("settings", name, str(value)) for name, value in settings.items()}
        for case, commands in record[side].items():
            for step, lines in settings_by_step(commands, record["toolkit"]).items():
                sides[side].update((case, step, line) for line in lines)
    pythons = {"cwd": "", "argv": ["", *record["python's flags"]]}
    origins = dict.fromkeys(settings_by_step([pythons], [])["link"], " (Python's)")
    return record["version"], sorted(
        f"{case} | {step} | only {side} | {line}{origins.get(line, '')}"
        for side, other in (("torch", "cupola"), ("cupola", "torch"))
        for case, step, line in sides[side] - sides[other]
    )


def undocumented(lines):
    manual = (ROOT / "docs/setup-py.md").read_text()
    allowed = [pattern for case, pattern in DOCUMENTED.items() if f"\n| {case} |" in manual]
    return [line for line in lines if not any(re.search(each, line) for each in allowed)]


def _toolkit_for(python, environ):
    """A torch for CUDA 12 gets its environment's toolkit, or that of `.ci/toolchains`."""
    if Path(python).with_name("nvcc").is_file():
        return {}
    code = "from cupola.probe.torch import find_torch; print(find_torch().cuda)"
    if _run([python, "-c", code], environ).startswith("(12,"):
        return {"CUDA_HOME": str(ROOT / ".toolchains/cuda12")}
    return {}


def _run(argv, environ):
    done = subprocess.run(argv, env=environ, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"the commands could not be recorded:\n{done.stderr[-4000:]}")
    return done.stdout


def _compare(torch):
    if os.path.isfile(torch):
        return differences(os.path.abspath(torch))
    if os.path.isdir(torch):
        return differences(sys.executable, os.path.abspath(torch))
    if not re.fullmatch(r"\d+\.\d+", torch):
        sys.exit(f"{torch} is not a minor release such as 2.6, a Python, or a folder")
    with tempfile.TemporaryDirectory() as packages:
        releases.install(torch, packages)
        return differences(sys.executable, packages)


def main():
    parser = argparse.ArgumentParser("./dev drift", description=__doc__)
    parser.add_argument(
        "torch",
        nargs="*",
        help="a minor release such as 2.6, a Python that has torch and Cupola's dependencies, "
        "or a folder of packages; by default, every minor release from 2.4 on",
    )
    parser.add_argument("--all", action="store_true", help="show the documented differences too")
    arguments = parser.parse_args()
    status = 0
    for torch in arguments.torch or releases.minor_releases():
        version, lines = _compare(torch)
        drifted = undocumented(lines)
        print(f"torch {version}: {len(drifted)} undocumented differences", flush=True)
        for line in lines if arguments.all else drifted:
            print(f"  {line}")
        if drifted:
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
