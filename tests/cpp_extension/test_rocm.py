"""The drop-in under ROCm: the real hipcc and hipify, and a package that says it is ROCm's torch."""

import json
import re
import sys

import pytest
from described import needed
from projects import MODULE, answering, clean_environment, require, script

from cupola.probe.rocm import find_rocm, folders_of

KERNEL = """
    #include <cuda_runtime.h>
    #include <ATen/cuda/CUDAContext.h>
    #include "../cuda/name.cuh"
    __global__ void kernel(int* x) { x[threadIdx.x] = 1; }
    void launch(cudaStream_t on) { kernel<<<1, 1, 0, on>>>(nullptr); }
    extern "C" const char* answer() { return CONTEXT NAME; }
"""
FILES = {
    "src/k.cu": KERNEL,
    "cuda/name.cuh": '#include <deep.h>\n#define NAME " cudaSuccess " DEEP',
    "inc/deep.h": '#define DEEP "cudaFree"',
}
ANSWER = "context hipSuccess hipFree"
FLAGS = """
    #define TEXT(x) #x
    #define SHOW(x) TEXT(x) " "
    extern "C" const char* WHO() {
      return SHOW(USE_ROCM) SHOW(__HIP_NO_HALF_OPERATORS__) SHOW(__HIP_NO_HALF_CONVERSIONS__)
             SHOW(WITH_HIP) SHOW(__OPTIMIZE__);
    }
"""


def archs(project):
    [module] = project.folder.glob("tiny*.so")
    return sorted(set(re.findall(r"amdhsa--(gfx\w{3,4}?)\b", module.read_text("latin-1"))))


def files_outside_the_build(project):
    paths = (each.relative_to(project.folder) for each in project.folder.rglob("*"))
    return {str(each) for each in paths if each.parts[0] != "build" and each.suffix != ".so"}


def test_a_cuda_project_is_translated_in_the_build_folder_and_followed(rocm_torch):
    project = rocm_torch.extension(FILES, "include_dirs=['inc']", kind="CUDAExtension")
    before = files_outside_the_build(project)
    project.build()
    assert (project.answer(), archs(project)) == (ANSWER, ["gfx90a"])
    assert files_outside_the_build(project) == before
    assert all(each in project.log() for each in ("-lamdhip64", "-lc10_hip", "-ltorch_hip"))
    assert project.build().compiled() == []
    [only] = project.write({"inc/deep.h": '#define DEEP "cudaMalloc"'}).build().compiled()
    assert (only.endswith("src/k.cu"), project.answer()) == (True, "context hipSuccess hipMalloc")
    error = project.write({"src/k.cu": KERNEL + "int wrong = absent;"}).failure()
    assert "\n  src/k.cu:8:13: error: use of undeclared identifier 'absent'" in error


def test_flags_and_archs_are_those_of_torchs_builder(rocm_torch):
    files = {"k.hip": FLAGS + "__global__ void kernel() {}", "host.cpp": FLAGS}
    both = "#include <string>\n" + 'extern "C" const char *gpu(), *host();'
    files["a.cpp"] = answering("(new std::string(std::string(gpu()) + host()))->c_str()", both)
    nvcc = ["-DWHO=gpu", "-U__CUDA_NO_HALF_OPERATORS__", "-DWITH_CUDA=7", "--offload-arch=gfx908"]
    flags = {"cxx": ["-DWHO=host", "-O0"], "nvcc": nvcc}
    project = rocm_torch.write(files).setup(
        f"CUDAExtension('tiny', {['module.cpp', *files]}, extra_compile_args={flags})"
    )
    project.build(CUPOLA_ARCHS=None, PYTORCH_ROCM_ARCH="gfx1030")
    unset = "__HIP_NO_HALF_OPERATORS__ __HIP_NO_HALF_CONVERSIONS__ WITH_HIP __OPTIMIZE__"
    assert project.answer() == f"1 __HIP_NO_HALF_OPERATORS__ 1 7 1 1 {unset}"
    assert archs(project) == ["gfx908"]
    project.build(CUPOLA_ARCHS="gfx90a")
    assert archs(project) == ["gfx90a"]


def test_a_project_sees_rocm_and_no_cuda(rocm_torch, tmp_path):
    code = (
        "import json, shutil, torch, cupola.cpp_extension as it; print(json.dumps(["
        "it.IS_HIP_EXTENSION, it.ROCM_VERSION, it.CUDA_HOME, shutil.which('nvcc'), it.ROCM_HOME, "
        "it.include_paths('cuda', False), it.library_paths('cuda')]))"
    )
    home, lib = tmp_path / "packages/_rocm_sdk_core", str(rocm_torch.torch / "lib")
    (home / "bin").mkdir(parents=True)
    (home / "__init__.py").touch()
    (home / "bin/hipcc").write_text(f'#!/bin/sh\nexec {require("hipcc")} "$@"')
    (home / "bin/hipcc").chmod(0o755)
    seen = json.loads(rocm_torch.python("-c", code).last_line)
    assert seen[:5] == [True, [5, 2], None, None, str(home)]
    assert seen[5:] == [[f"{home}/include"], [lib, f"{home}/lib"]]


def test_without_torch_hip_is_built_on_request(project):
    require("hipcc")
    source = answering('"cudaFree"', "__global__ void kernel() {}")
    project.extension({"k.cu": source}, kind="PyCudaExtension")
    project.build(CUPOLA_GPU="hip", CUPOLA_ARCHS=None, PYTORCH_ROCM_ARCH="gfx908")
    assert (project.answer(), archs(project)) == ("cudaFree", ["gfx908"])
    assert any("amdhip64" in each for each in needed(next(project.folder.glob("tiny*.so"))))


def test_what_cannot_be_built_is_named(rocm_torch):
    project = rocm_torch.extension({"k.cu": ""}, kind="CUDAExtension")
    assert "ROCm was not found" in project.failure(PATH="/nowhere")
    assert "CUPOLA_GPU is none" in project.failure(CUPOLA_GPU="none")
    assert "built without CUDA" in project.failure(CUPOLA_GPU="cuda")
    (project.torch / "version.py").write_text("__version__ = '2.14.0'\ncuda = '13.0'")
    assert "built without ROCm" in project.failure(CUPOLA_GPU="hip")
    project.write({"k.hip": ""}).setup("CUDAExtension('tiny', ['k.hip'])")
    assert "this build is not for HIP" in project.failure()


@pytest.fixture
def loading(rocm_torch, tmp_path):
    rocm_torch.variables["TORCH_EXTENSIONS_DIR"] = tmp_path / "extensions"
    return rocm_torch


def test_a_load_follows_the_users_headers_even_when_built_ahead(loading):
    call = "load('tiny', ['module.cpp', 'src/k.cu'], extra_include_paths=['inc'])"
    code = f"from cupola.cpp_extension import load\nprint({call}.answer())"
    loading.write(FILES | {"p.py": code})
    before = files_outside_the_build(loading)
    assert loading.python("p.py").output == f"{ANSWER}\n"
    assert files_outside_the_build(loading) == before
    loading.write({"inc/deep.h": '#define DEEP "edited"'})
    assert loading.python("p.py").last_line.endswith("edited")
    loading.cupola("run", "--prebuild", "cupola_prebuilt", "--", sys.executable, "p.py")
    assert loading.python("p.py", PATH="/nowhere").last_line.endswith("edited")
    assert loading.write(FILES).python("p.py").last_line == ANSWER


def test_an_inline_kernel_is_translated_and_its_errors_name_its_lines(loading):
    kernel = answering("cudaGetErrorName(cudaSuccess)", "#include <cuda_runtime.h>")
    code = f"""
        from cupola.cpp_extension import load_inline
        print(load_inline('tiny', {MODULE!r}, {kernel!r}, no_implicit_headers=True).answer())
        try: load_inline('bad', '', '\\n__global__ void k() {{ c; }}', no_implicit_headers=True)
        except RuntimeError as error: print(error)
    """
    output = loading.write({"p.py": code}).python("p.py").output
    assert output.startswith("hipSuccess\n")
    assert "cuda_sources:2:23: error" in output


def test_doctor_tries_the_rocm_that_torch_calls_for(rocm_torch):
    (rocm_torch.torch / "version.py").write_text("__version__ = '2.14.0'\nhip = '99.1.2'")
    report = json.loads(rocm_torch.cupola("doctor", "--json").output)
    assert report["problems"] == []
    assert [each.split()[1] for each in report["facts"]["trial"]] == ["C++", "HIP"]
    assert "torch was built with HIP 99.1.2" in " ".join(report["notes"])


def test_device_code_is_linked_across_files(loading):
    caller = "__device__ int far(int);\n__global__ void kernel(int* x) { *x = far(*x); }"
    files = {
        "a.cu": answering('"linked"', caller),
        "b.cu": "__device__ int far(int x) { return x; }",
    }
    call = "load('tiny', ['module.cpp', 'a.cu', 'b.cu'], extra_cuda_cflags=['-fgpu-rdc'])"
    code = f"from cupola.cpp_extension import load\nprint({call}.answer())"
    assert loading.write(files).python("-c", code).output == "linked\n"


def test_a_header_of_the_project_still_hides_one_that_only_another_library_includes(rocm_torch):
    files = {"../lib/lib.h": "#include <cfg.h>", "../lib/cfg.h": '#define N "default"'}
    files |= {"inc/cfg.h": '#define N "mine"', "k.cpp": answering("N", "#include <lib.h>")}
    rocm_torch.extension(files, "include_dirs=['inc', '../lib']", kind="CUDAExtension").build()
    assert rocm_torch.answer() == "mine"


def test_an_unchanged_load_is_quick_and_still_sees_a_link_that_moved(rocm_torch, tmp_path):
    program = "from cupola.cpp_extension import load\n"
    program += "print(load('tiny', ['module.cpp', 'now/k.cu']).answer())"
    rocm_torch.write({f"{each}/k.cu": answering(f'"{each}"') for each in ("one", "two")})
    rocm_torch.variables["TORCH_EXTENSIONS_DIR"] = tmp_path / "built"
    (link := rocm_torch.folder / "now").symlink_to("one")
    assert [rocm_torch.python("-c", program).last_line for _ in range(2)] == ["one", "one"]
    assert len(list(tmp_path.glob("built/**/stamps/*"))) == 1
    link.unlink()
    link.symlink_to("two")
    assert rocm_torch.python("-c", program).last_line == "two"


def test_amds_wheel_with_the_libraries_headers_comes_first(tmp_path, monkeypatch):
    hipcc = require("hipcc")
    for name in ("_rocm_sdk_core", "_rocm_sdk_devel"):
        (tmp_path / name / "bin").mkdir(parents=True)
        (tmp_path / name / "include/hipccl").mkdir(parents=True)
        (tmp_path / name / "__init__.py").touch()
        script(tmp_path / name / "bin/hipcc", f'exec {hipcc} "$@"')
    monkeypatch.syspath_prepend(tmp_path)
    include = tmp_path / "_rocm_sdk_devel/include"
    assert folders_of(find_rocm(clean_environment()), "include") == (include, include / "hipccl")


def test_dlink_lets_device_code_call_across_files(rocm_torch):
    files = {
        "a.cu": "__device__ int other() { return 1; }",
        "b.cu": answering(
            '"linked"', "__device__ int other();\n__global__ void k(int* x) { *x = other(); }"
        ),
    }
    options = 'dlink=True, extra_compile_args={"nvcc": ["-rdc", "true"]}'
    rocm_torch.extension(files, options, kind="CUDAExtension").build()
    assert rocm_torch.answer() == "linked"


def test_finding_rocm_leaves_no_temporary_files(tmp_path):
    require("hipcc")
    find_rocm(clean_environment(TMPDIR=tmp_path))
    assert not list(tmp_path.iterdir())
