"""Every real CUDA toolkit with every real host compiler.

The matrix has the toolkit that the other tests use and `.toolchains/cuda12`, with g++ and clang.
Any other `.toolchains/cuda*` folder joins it, and so does any `.toolchains/gxx*` with a `bin/g++`.
"""

import json
import os
import re
import shutil

import pytest
from described import Described, module, needed
from projects import ROOT, Project, answering, clean_environment, require, run

from cupola.binary.elf import Elf
from cupola.binary.fatbin import image_names
from cupola.probe.cuda import find_cuda

FOLDER = ROOT / ".toolchains"
ALWAYS = ("default", "cuda12")
TOOLKITS = sorted({*ALWAYS, *(each.name for each in FOLDER.glob("cuda*"))})
HOSTS = {"gcc": ["g++"], "clang": ["clang++-19", "clang++"]}
MORE_HOSTS = {each.name: [str(each / "bin/g++")] for each in sorted(FOLDER.glob("gxx*"))}

# It tells which nvcc and host compiler built it, and calls the runtime.
WITNESS = """
#include <cstdio>
#include "word.h"
static const char* witness() {
  static char text[200];
  snprintf(text, sizeof text, "%s %d.%d %s %s", WORD, __CUDACC_VER_MAJOR__, __CUDACC_VER_MINOR__,
           cudaGetErrorName(cudaErrorInvalidValue), __VERSION__);
  return text;
}
"""
WORD = {"word.h": '#define WORD "one"'}
KERNEL = "__global__ void kernel(int* x) { *x = 1; }"


@pytest.fixture(scope="module", params=TOOLKITS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def toolkit(name, cuda):
    if name == "default":
        return cuda
    require(str(FOLDER / name / "bin/nvcc"))
    return find_cuda(clean_environment(CUDA_HOME=FOLDER / name), None)


@pytest.fixture
def variables(toolkit):
    return {"CUDA_HOME": toolkit.root, "CUPOLA_ARCHS": "8.0"}


def witnessed(toolkit, word="one"):
    release = re.search(r"release ([\d.]+)", run([toolkit.nvcc, "--version"], ROOT).output)[1]
    return f"{word} {release} cudaErrorInvalidValue "


@pytest.mark.parametrize("host", [*HOSTS, *MORE_HOSTS])
def test_a_setup_py_is_built_rebuilt_and_cached_unless_nvcc_refuses_the_host(
    name, toolkit, host, variables, tmp_path
):
    compiler = require(*(HOSTS | MORE_HOSTS)[host])
    variables |= {"CXX": compiler, "CUPOLA_ARCHS": "7.5 9.0+PTX"}
    variables |= {"CUPOLA_CACHE": 1, "CUPOLA_CACHE_DIR": tmp_path / "cache"}
    caller = "__device__ int far();\n__global__ void kernel(int* x) { *x = far(); }"
    files = WORD | {
        "a.cu": answering("witness()", WITNESS + caller),
        "b.cu": "__device__ int far() { return 1; }",
    }
    project = Project(tmp_path / "first", **variables)
    project.extension(files, 'extra_compile_args={"nvcc": ["-rdc=true"]}', kind="PyCudaExtension")

    asked = [toolkit.nvcc, "-ccbin", compiler, "-E", "b.cu", "-o", os.devnull]
    if run(asked, project.folder, check=False).status:
        assert not (name in ALWAYS and host in HOSTS)
        assert f"error: CUDA {toolkit.release} needs gcc<" in project.failure()
        return

    other = Project(shutil.copytree(project.folder, tmp_path / "second"), **variables)
    assert project.build().compiled() == ["a.cu", "b.cu", "module.cpp"]
    version = run([compiler, "-E", "-P", "-dM", "-xc++", os.devnull], ROOT).output
    version = re.search(r'__VERSION__ "(.*)"', version)[1]
    assert project.answer() == witnessed(toolkit) + version
    [built] = project.folder.glob("tiny.*.so")
    assert {"sm_75", "sm_90"} <= set(image_names(Elf.open(built)))
    assert f"libcudart.so.{toolkit.version[0]}" in " ".join(needed(built))

    assert other.build().compiled() == []
    assert other.answer() == witnessed(toolkit) + version
    assert project.write({"word.h": '#define WORD "two"'}).build().compiled() == ["a.cu"]
    assert project.answer() == witnessed(toolkit, "two") + version


def test_a_wheel_with_the_static_runtime_needs_nothing_of_cuda(toolkit, variables, tmp_path):
    table = 'targets.tiny = { sources = ["a.cu"], uses = ["cuda.cudart-static"] }'
    files = WORD | {"a.cu": module("tiny", "witness()", WITNESS + KERNEL)}
    wheel = Described(tmp_path / "project", **variables).describe(table, files).wheel()
    shutil.unpack_archive(wheel, tmp_path / "installed", "zip")
    [built] = (tmp_path / "installed").glob("tiny.*.so")
    assert image_names(Elf.open(built)) == ["sm_80"]
    assert not [each for each in needed(built) if "cud" in each]
    assert Described(built.parent).answer().startswith(witnessed(toolkit))


def test_a_kernel_is_loaded_just_in_time(toolkit, variables, tmp_path):
    program = Described(tmp_path, TORCH_EXTENSIONS_DIR=tmp_path / "built", **variables)
    program.write(WORD | {"a.cu": module("tiny", "witness()", WITNESS + KERNEL)})
    code = "import cupola; print(cupola.load('tiny', 'a.cu', uses='python-headers').answer())"
    loaded = program.python("-c", code, CUPOLA_CACHE_DIR=tmp_path / "cache")
    assert loaded.last_line.startswith(witnessed(toolkit))


def test_a_lean_build_is_what_a_plain_one_is(toolkit, variables, small_torch):
    version = f"__version__ = '2.14.0'\ncuda = '{toolkit.release}'\nhip = None\n"
    (small_torch.torch / "version.py").write_text(version)
    header = small_torch.torch / "include/ATen/ATen.h"
    header.write_text(header.read_text().replace("202002L", "201703L"))
    source = answering("at::first()", f"#include <ATen/ATen.h>\n{KERNEL}")
    small_torch.extension({"a.cu": source}, kind="CUDAExtension")
    verified = small_torch.cupola("verify", **variables | {"CUPOLA_ARCHS": "8.0+PTX"})
    assert verified.last_line.startswith("cupola: no difference: compared 1 GPU function")


def test_the_doctor_finds_it_sound(toolkit, variables, small_torch):
    (small_torch.torch / "version.py").write_text("__version__ = '2.14.0'\ncuda = None")
    report = json.loads(small_torch.cupola("doctor", "--json", **variables).output)
    assert report["facts"]["CUDA"][0].startswith(f"{toolkit.release}  ")
    assert report["facts"]["trial"][-1].startswith("a CUDA module was built and imported")


def test_a_change_of_toolkit_in_one_folder_and_cache_is_never_stale(project, cuda, tmp_path):
    require(str(FOLDER / "cuda12/bin/nvcc"))
    twelve = find_cuda(clean_environment(CUDA_HOME=FOLDER / "cuda12"), None)
    files = WORD | {"a.cu": answering("witness()", WITNESS + KERNEL)}
    project.extension(files, kind="PyCudaExtension")
    for each in (twelve, cuda, twelve):
        project.build(CUDA_HOME=each.root, CUPOLA_CACHE=1, CUPOLA_CACHE_DIR=tmp_path / "cache")
        assert project.answer().startswith(witnessed(each))
