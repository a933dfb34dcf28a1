"""Runs a `setup.py` as `cupola run` does, without paying for that command's own start."""

import os
import re
import sysconfig
import zipfile

from projects import ROOT, require, run

HOOK = ROOT / "src/cupola/installer/hook"


def repairs(result):
    """Returns the place and the text of each repair's note, in order."""
    return re.findall(r"note: repaired (.+?:\d+): (.*)", result.output)


def printed(result):
    """Returns the lines that the script began with `>`."""
    return re.findall(r"(?m)^> (.*)", result.output)


def run_script(project, *arguments, packages=(), **variables):
    path = ":".join(map(str, [HOOK, *packages]))
    return project.python(*(arguments or ["setup.py"]), PYTHONPATH=path, **variables)


def run_on_latest_python(project, *arguments, **variables):
    """Runs Python 3.13 with this environment's pure packages, whose `.pth` files it won't read."""
    python = require(str(ROOT / ".toolchains/python/bin/python"))
    path = f"{HOOK}:{sysconfig.get_path('purelib')}"
    argv = [python, "-B", *(arguments or ["setup.py"])]
    return run(argv, project.folder, PYTHONPATH=path, **variables)


def in_backend(hook):
    """Returns Python's arguments for calling a hook of setuptools' backend, as a frontend does."""
    return "-c", f"import setuptools.build_meta as backend; backend.{hook}('.')"


def make_index(folder, *wheels):
    """Writes a wheel for each name, version and files, and returns pip's variables for them."""
    folder.mkdir()
    for name, version, files in wheels:
        stem = f"{name.replace('-', '_')}-{version}"
        about = {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }
        files = files | {f"{stem}.dist-info/{file}": text for file, text in about.items()}
        with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
            for file, text in files.items():
                entry = zipfile.ZipInfo(file)
                entry.external_attr = 0o100755 << 16
                wheel.writestr(entry, text)
    return {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": folder, "PIP_CONFIG_FILE": os.devnull}
