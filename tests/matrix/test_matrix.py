"""Real uv, kept offline, with a folder of wheels that have torch's layout."""

import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import time
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from described import module, names_in, unpacked
from packaging.requirements import Requirement
from projects import answering, clean_environment, require, run

from cupola.wheels.archive import write_archive
from cupola.wheels.itself import own_requirements, pack_cupola

PYTHON = "{}.{}.{}".format(*sys.version_info)
TAGS = "cp{0}{1}-cp{0}{1}-".format(*sys.version_info) + sysconfig.get_platform().replace("-", "_")
SETUP = """
from torch.version import __version__ as version
if version.startswith("2.12"):
    raise RuntimeError("this torch is too old")
# Stands for a file that only some cells build.
from setuptools.command.build import build
def run(self, rest=build.run):
    rest(self)
    Path(self.build_lib, f"for-{version}").touch()
build.run = run
# Stands for a library that is built among the sources, unless it is there already.
made = Path("made-for")
if not made.exists():
    made.write_text(version)
assert made.read_text() == version
"""
PURE = "from setuptools import setup\nsetup(name='tiny', version='1.0', py_modules=[])"


def write_wheel(folder, name, version, files=(), requires=()):
    stem = f"{re.sub(r'[-.]', '_', name)}-{version}"
    about = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"]
    about += [f"Requires-Dist: {each}\n" for each in requires]
    files = {
        **dict(files),
        f"{stem}.dist-info/METADATA": "".join(about).encode(),
        f"{stem}.dist-info/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
    }
    members = ((zipfile.ZipInfo(name), data) for name, data in files.items())
    record = zipfile.ZipInfo(f"{stem}.dist-info/RECORD")
    write_archive(folder / f"{stem}-py3-none-any.whl", members, record)


def write_dependencies(folder, requirements):
    """Wheels of these and of what they need, from the files that are installed."""
    for wanted in map(Requirement, requirements):
        if not wanted.marker or wanted.marker.evaluate({"extra": ""}):
            found = metadata.distribution(wanted.name)
            files = {
                str(each): each.read_binary()
                for each in found.files
                if not re.search(r"^\.\./|\.dist-info/(?!entry_points)|\.pyc$", str(each))
            }
            write_wheel(folder, wanted.name, found.version, files, found.requires or ())
            write_dependencies(folder, found.requires or ())


def write_torch(folder, version, cuda, library, requires=()):
    files = {
        "torch/__init__.py": b"",
        "torch/version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\nhip = None\n".encode(),
        "torch/include/ATen/ATen.h": f'#define BUILT_FOR "{version} {cuda}"\n'.encode(),
    }
    for name in ("c10", "torch", "torch_cpu", "torch_python", "torch_global_deps"):
        files[f"torch/lib/lib{name}.so"] = library
    write_wheel(folder, "torch", version, files, requires)


@pytest.fixture(scope="module")
def offline(tmp_path_factory, cuda):
    """The variables with which uv sees nothing but these wheels."""
    require("uv", Path(sys.executable).with_name("uv"))
    folder = tmp_path_factory.mktemp("uv")
    wheels = folder / "wheels"
    write_dependencies(wheels, own_requirements())
    write_wheel(wheels, "wheel", "1.0")
    write_wheel(wheels, "undeclared", "1.0", {"undeclared.py": b""})
    (folder / "abi.cpp").write_text("int St7__cxx1112basic_string;")
    run(["g++", "-shared", "-fPIC", "abi.cpp", "-o", "abi.so"], folder)
    library = (folder / "abi.so").read_bytes()
    for version in ("2.12.0", "2.13.0", "2.14.1"):
        write_torch(wheels, f"{version}+cpu", None, library)
    write_torch(wheels, "2.13.0+cu{}{}".format(*cuda.version), cuda.release, library)
    write_torch(wheels, "2.14.1", cuda.release, library, [f"nvidia-cuda-runtime=={cuda.release}.*"])
    write_torch(wheels, "2.15.0", cuda.release, library, [f"nvidia-cuda-runtime=={cuda.release}.*"])
    write_wheel(wheels, "nvidia-cuda-runtime", f"{cuda.release}.96")
    for version in ("13.1.0", "13.2.0"):
        write_wheel(wheels, "cuda-toolkit", version, {"nvidia/cu13/version": version.encode()})
    config = f"offline = true\nno-index = true\nfind-links = [{json.dumps(str(wheels))}]\n"
    (folder / "uv.toml").write_text(config)
    return {
        "UV_CONFIG_FILE": folder / "uv.toml",
        "UV_CACHE_DIR": folder / "cache",
        "UV_PYTHON_DOWNLOADS": "never",
        "PIP_NO_INDEX": 1,
        "CUDA_HOME": cuda.root,
    }


def table(result):
    rows = re.search(r"(?ms)^python +torch +cuda +wheel\n(.*?)\n\n", result.output)[1]
    return [re.split(r"  +", row) for row in rows.splitlines()]


def test_a_failed_cell_loses_no_other_and_no_cell_sees_anothers_build(project, offline, tmp_path):
    files = {"a.cpp": answering("BUILT_FOR", "#include <ATen/ATen.h>")}
    project.extension(files, kind="CppExtension", prelude=SETUP)
    (temporary := tmp_path / "100% temporary").mkdir()
    arguments = ["matrix", "--torch", "2.14,2.12", "2.13.0", "--cuda", "CPU"]
    result = project.cupola(*arguments, check=False, TMPDIR=temporary, **offline)

    new, old = (f"tiny-1.0+cpu.torch{each}-{TAGS}.whl" for each in ("2.14", "2.13"))
    assert table(result) == [
        [PYTHON, "2.14", "cpu", new],
        [PYTHON, "2.12", "cpu", "failed"],
        [PYTHON, "2.13.0", "cpu", old],
    ]
    assert result.last_line == "cupola: wrote 2 wheels to dist; 1 of 3 cells failed"
    assert "RuntimeError: this torch is too old" in result.error
    log = project.folder / re.search(r"(?m)^log: (.*)", result.error)[1]
    assert "Traceback" in log.read_text()
    assert list(log.parent.iterdir()) == [log]
    assert not list(temporary.iterdir())

    for name, version in ((new, "2.14.1"), (old, "2.13.0")):
        wheel = project.folder / "dist" / name
        assert names_in(wheel)[:-1] == [f"for-{version}+cpu"]
        installed = unpacked(wheel, tmp_path / version)
        torch = offline["UV_CONFIG_FILE"].parent / f"wheels/torch-{version}+cpu-py3-none-any.whl"
        unpacked(torch, installed.folder)
        assert installed.answer() == f"{version}+cpu None"


def test_a_backend_project_is_built_with_and_without_cuda(described, offline, cuda, tmp_path):
    described.describe(
        """
        [tool.cupola.targets.tiny]
        sources = ["a.cpp"]
        when = [{ if = { gpu = "cuda" }, sources = ["k.cu"], defines = { GPU = true } }]
        """,
        {
            "a.cpp": module(
                "tiny", "TEXT", '#if GPU\n#define TEXT "gpu"\n#else\n#define TEXT "cpu"\n#endif'
            ),
            "k.cu": "__global__ void twice(float* x) { *x *= 2; }",
        },
    )
    variables = offline | {"CUDA_HOME": None}
    arguments = ["--cuda", cuda.root, "10.0", "none", "-o", tmp_path / "out"]
    result = described.cupola("matrix", ".", *arguments, check=False, **variables)
    gpu, cpu = (f"tiny-1.0+{each}-{TAGS}.whl" for each in ("cu{}{}".format(*cuda.version), "cpu"))
    assert [row[-1] for row in table(result)] == [gpu, "failed", cpu]
    assert "CUDA 10.0 is not installed" in result.error
    for name, answer in ((gpu, "gpu"), (cpu, "cpu")):
        assert unpacked(tmp_path / "out" / name, tmp_path / answer).answer() == answer


def test_the_torch_of_the_cells_cuda_is_chosen_or_the_cell_fails(project, offline, cuda):
    """A build is known by its local version, or else by the runtime that it needs."""
    check = "import undeclared, torch.version as v\nassert v.cuda\n"
    project.write({"setup.py": check + PURE})
    arguments = ["--torch", "2.13", "2.15", "--cuda", cuda.release, "--with", "undeclared"]
    result = project.cupola("matrix", *arguments, **offline)
    label = "cu{}{}".format(*cuda.version)
    assert [row[-1] for row in table(result)] == [
        f"tiny-1.0+{label}.torch{each}-py3-none-any.whl (holds no GPU code)"
        for each in ("2.13", "2.15")
    ]
    assert not (project.folder / "dist/logs").exists()

    result = project.cupola("matrix", "--torch", "2.15", "--cuda", "cpu", check=False, **offline)
    assert f"torch 2.15.0, which is for {label}, not cpu" in result.error
    [log] = project.folder.glob("dist/logs/*")
    assert "--torch-backend=cpu" in log.read_text()


def test_cuda_13_comes_from_wheels_of_that_version(project, offline):
    script = "import os\nraise SystemExit(open(os.environ['CUDA_HOME'] + '/version').read())"
    project.write({"setup.py": script})
    result = project.cupola(
        "matrix", "--cuda", "13.1", check=False, **offline | {"CUDA_HOME": None}
    )
    assert "\n  13.1.0\n" in result.error


def test_pythons_that_give_one_wheel_share_it(project, offline, tmp_path):
    project.write({"setup.py": PURE})
    sdist = shutil.make_archive(tmp_path / "tiny-1.0", "gztar", tmp_path, "project")
    (link := tmp_path / "python").symlink_to(Path(sys.executable).resolve())
    pythons = [sys.executable, tmp_path / "missing", link]
    result = project.cupola("matrix", sdist, "--python", *pythons, check=False, **offline)
    wheel = "tiny-1.0-py3-none-any.whl"
    assert [row[-1] for row in table(result)] == [
        wheel,
        "failed",
        f"{wheel} (from an earlier cell)",
    ]
    assert "uv could not make an environment of Python" in result.error


def test_a_cupola_that_was_installed_from_a_wheel_gets_into_the_cells(project, offline, tmp_path):
    uv = require("uv", Path(sys.executable).with_name("uv"))
    wheel = pack_cupola(tmp_path)
    run([uv, "venv", "--python", sys.executable, "outer"], tmp_path, **offline)
    run([uv, "pip", "install", "--python", "outer/bin/python", wheel], tmp_path, **offline)
    wheel.unlink()
    project.write({"setup.py": PURE})
    path = f"{Path(uv).parent}:{os.environ['PATH']}"
    result = run([tmp_path / "outer/bin/cupola", "matrix"], project.folder, PATH=path, **offline)
    assert result.last_line == "cupola: wrote 1 wheel to dist"


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_a_cancelled_matrix_ends_its_build_and_leaves_no_environment(
    project, offline, tmp_path, how
):
    script = f"""
    import fcntl, os, time
    os.chdir({str(project.folder)!r})
    fcntl.flock(lock := open("lock", "w"), fcntl.LOCK_EX)
    open("started", "w").close()
    time.sleep(60)
    open("survived", "w").close()
    """
    project.write({"setup.py": script})
    (temporary := tmp_path / "temporary").mkdir()
    with subprocess.Popen(
        [sys.executable, "-m", "cupola", "matrix"],
        cwd=project.folder,
        env=clean_environment(TMPDIR=temporary, **offline),
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        while process.poll() is None and not (project.folder / "started").exists():
            time.sleep(0.05)
        getattr(process, how)()
        assert ("not built" in process.communicate()[1]) == (how == "terminate")
    with (project.folder / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
    assert not (project.folder / "survived").exists()
    deadline = time.monotonic() + 60
    while how == "kill" and any(temporary.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not list(temporary.iterdir())


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["./missing"], "does not exist"),
        (["--python", "3.12", "."], "put the project before the options"),
        (["-C", "torch=/elsewhere"], "each cell sets it"),
        (["--with", "not one"], "is not a requirement"),
    ],
)
def test_a_mistake_is_refused_before_any_cell(project, offline, arguments, said):
    project.write({"setup.py": PURE})
    assert said in project.cupola("matrix", *arguments, check=False, **offline).error
    assert not (project.folder / "dist").exists()
