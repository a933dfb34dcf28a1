"""Installs a release of torch from pip without NVIDIA's libraries, which take 3 GB more.

Stub libraries let it be imported, and make it behave as on a machine with no GPU.
CI runs `python -m drift.releases 2.4 FOLDER`, and puts that folder on PYTHONPATH.
"""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

OLDEST = (2, 4)
_CUDA_ERROR_NO_DEVICE = 100


def minor_releases():
    """Returns those that pip offers for this Python, such as "2.4", from the oldest on."""
    listing = _output(sys.executable, "-m", "pip", "index", "versions", "torch")
    found = re.findall(r"\b(\d+)\.(\d+)\.\d+", listing.partition("Available versions:")[2])
    releases = sorted({(int(major), int(minor)) for major, minor in found})
    return [f"{major}.{minor}" for major, minor in releases if (major, minor) >= OLDEST]


def install(release, folder):
    """Installs the last patch of the release. Its Python dependencies are this environment's."""
    options = ["--quiet", "--no-deps", "--no-cache", "--python", sys.executable, "--target", folder]
    _output(sys.executable, "-m", "uv", "pip", "install", *options, f"torch=={release}.*")
    _stub_missing_libraries(Path(folder, "torch/lib"))


def _stub_missing_libraries(folder):
    missing, symbols = set(), defaultdict(set)
    for name in ("libtorch_python.so", "libtorch_global_deps.so"):
        report = _output("ldd", "-r", folder / name)
        missing.update(re.findall(r"(\S+) => not found", report))
        undefined = re.findall(r"undefined symbol: (?!_?Py)(\w+)(?:, version (\S+))?", report)
        for symbol, version in undefined:
            symbols[version].add(symbol)
    names = sorted(set().union(*symbols.values()))
    functions = (f"long {name}(void) {{ return {_CUDA_ERROR_NO_DEVICE}; }}\n" for name in names)
    (folder / "stub.c").write_text("".join(functions))
    nodes = (f"{key} {{ global: {'; '.join(each)}; }};\n" for key, each in symbols.items() if key)
    (folder / "stub.map").write_text("".join(nodes) or "{ global: *; };")
    command = ["gcc", "-shared", "-fPIC", "-Wl,--version-script=stub.map", "stub.c"]
    subprocess.run([*command, "-o", "stub.so"], cwd=folder, check=True)
    for name in missing:
        (folder / name).symlink_to("stub.so")


def _output(*argv):
    done = subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, argv))} failed:\n{done.stdout}")
    return done.stdout


if __name__ == "__main__":
    install(*sys.argv[1:])
