"""A virtual environment of its own for a test, with an index of tiny projects."""

import json
import sysconfig
import tarfile
import venv
import zipfile
from pathlib import Path

from projects import Project, run

# It is a real backend, and starts ten times faster than setuptools. A project's `steps.py` runs
# before each hook. The wheel's module tells what that script left in `seen`.
BACKEND = """
import pathlib, runpy, zipfile

def _run(**more):
    text = pathlib.Path("about").read_text()
    name, version = (line.split()[1] for line in text.splitlines()[1:3])
    seen = runpy.run_path("steps.py", more).get("seen", "source")
    return text, name, version, seen

def prepare_metadata_for_build_wheel(folder, config_settings=None):
    text, name, version, _ = _run(building=False, settings=config_settings)
    info = pathlib.Path(folder, f"{name}-{version}.dist-info")
    info.mkdir()
    (info / "METADATA").write_text(text)
    return info.name

def build_wheel(folder, config_settings=None, metadata_directory=None):
    text, name, version, seen = _run(building=True, settings=config_settings)
    file, info = f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    with zipfile.ZipFile(pathlib.Path(folder, file), "w") as wheel:
        wheel.writestr(f"{name}.py", f"seen = {seen!r}")
        wheel.writestr(f"{info}/METADATA", text)
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr(f"{info}/RECORD", "")
    return file
"""
_LARGE = ("torch", "functorch", "nvidia", "cuda", "triton")


def _about(name, version, requirements):
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", "Provides-Extra: a"]
    return "\n".join(lines + [f"Requires-Dist: {each}" for each in requirements]) + "\n"


class Environment(Project):
    """It sees this environment's packages, except torch and CUDA. Commands run in `folder`."""

    def __init__(self, root):
        super().__init__(root / "project")
        self.root, self.index = root, root / "index"
        self.index.mkdir()
        venv.create(root / "env", symlinks=True)
        [self.packages] = root.glob("env/lib/*/site-packages")
        (root / "outer").mkdir()
        for each in Path(sysconfig.get_path("purelib")).iterdir():
            if not each.name.startswith(_LARGE):
                (root / "outer" / each.name).symlink_to(each)
        (self.packages / "outer.pth").write_text(f"import site; site.addsitedir('{root}/outer')")
        self.variables = {
            "PIP_NO_INDEX": 1,
            "PIP_FIND_LINKS": self.index,
            "PIP_CONFIG_FILE": "/dev/null",
            "PIP_CONSTRAINT": None,
            "PIP_CACHE_DIR": root / "cache",
            "TMPDIR": root,
            "no_proxy": "127.0.0.1",
        }

    def python(self, *arguments, check=True, **variables):
        argv = [self.root / "env/bin/python", *arguments]
        return run(argv, self.folder, check=check, **self.variables | variables)

    def install(self, *arguments, **variables):
        return self.cupola("install", *arguments, **variables)

    def wheel(self, name, version, *requirements, files=None):
        stem = f"{name.replace('-', '_')}-{version}"
        files = {f"{stem.partition('-')[0]}.py": "seen = 'wheel'"} if files is None else files
        path = self.index / f"{stem}-py3-none-any.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            for file, text in files.items():
                wheel.writestr(file, text)
            wheel.writestr(f"{stem}.dist-info/METADATA", _about(name, version, requirements))
            wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            listed = [*wheel.namelist(), f"{stem}.dist-info/RECORD"]
            wheel.writestr(listed[-1], "".join(f"{each},,\n" for each in listed))
        return path

    def torch(self, version, *requirements):
        files = {
            "torch/__init__.py": "from torch.version import __version__",
            "torch/version.py": f"__version__ = '{version}'\ncuda = None\nhip = None\n",
            "torch/lib/libc10.so": "St7__cxx1112basic_string",
        }
        return self.wheel("torch", version, *requirements, files=files)

    def put(self, wheel):
        """Installs a wheel without starting pip."""
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(self.packages)

    def source(self, name, version, *requirements, steps="", requires=(), folder=None):
        table = (
            f"requires = {json.dumps(requires)}\nbuild-backend = 'backend'\nbackend-path = ['.']"
        )
        files = {
            "pyproject.toml": f"[build-system]\n{table}",
            "backend.py": BACKEND,
            "about": _about(name, version, requirements),
            "steps.py": steps,
        }
        folder = folder or name
        self.write({f"{folder}/{file}": text for file, text in files.items()})
        return self.folder / folder

    def sdist(self, name, version, *requirements, **options):
        stem = f"{name}-{version.partition('+')[0]}"
        folder = self.source(name, version, *requirements, folder=f"../sources/{stem}", **options)
        return self.pack(folder, stem)

    def pack(self, folder, stem):
        with tarfile.open(self.index / f"{stem}.tar.gz", "w:gz") as archive:
            archive.add(folder, stem)
        return self.index / f"{stem}.tar.gz"

    def installed(self):
        return sorted(each.stem for each in self.packages.glob("*.dist-info"))

    def seen(self, name):
        return (self.packages / f"{name}.py").read_text().partition(" = ")[2].strip("'")
