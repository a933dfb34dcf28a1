import pytest
from projects import answering, require, script

KERNEL = answering(
    "COMPILER",
    '#ifdef __clang__\n#define COMPILER "clang"\n#else\n#define COMPILER "gcc"\n#endif\n'
    "__global__ void k() {}",
)


@pytest.mark.parametrize("name", ["CC", "CXX"])
def test_a_missing_compiler_is_named_with_its_variable(project, name):
    error = project.extension({"a.c": "int a;"}).failure(**{name: "g++-99"})
    assert f"{name} is 'g++-99', but there is no such program" in error
    assert "found /" in error


def test_a_launcher_before_the_compiler_works_for_nvcc_too(project, tmp_path):
    launcher = script(tmp_path / "launch", f'echo "$1" >> {tmp_path}/launched; exec "$@"')
    project.extension({"k.cu": KERNEL}, kind="PyCudaExtension")
    project.build(CC=f"{launcher} gcc", CXX=f"{launcher} g++")
    assert project.answer() == "gcc"
    assert "g++" in (tmp_path / "launched").read_text()


def test_clang_builds_lean_and_hosts_nvcc(small_torch):
    clang = require("clang++-19", "clang++")
    files = {
        "k.cu": "#include <ATen/ATen.h>\n" + KERNEL,
        "a.cpp": "#include <ATen/ATen.h>\nauto f = at::first();",
    }
    built = small_torch.extension(files, kind="CUDAExtension").build(CXX=clang)
    assert (built.report.compiled, built.report.lean, built.report.fell_back) == (3, 2, 0)
    assert small_torch.answer() == "clang"


def test_the_projects_host_compiler_wins_over_cc_and_an_active_conda_environment(project):
    flags = {"nvcc": ["-ccbin", require("clang++-19", "clang++")]}
    project.extension({"k.cu": KERNEL}, f"extra_compile_args={flags}", kind="PyCudaExtension")
    project.build(CC="gcc", NVCC_PREPEND_FLAGS=" -ccbin=g++")
    assert project.answer() == "clang"
    assert "redefinition" not in project.log()
