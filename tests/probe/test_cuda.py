import os
import shutil
import sysconfig
from pathlib import Path

import pytest
from projects import ROOT, answering, clean_environment, path_without_nvcc, require, run, script

from cupola.binary.dynamic import run_paths
from cupola.model.errors import CupolaError
from cupola.model.toolchain import Torch
from cupola.plan.compatibility import check_cuda_version
from cupola.probe import cuda as probe
from cupola.probe.cuda import all_toolkits, find_cuda, no_toolkit

WHEELS = Path(sysconfig.get_path("platlib"), "nvidia/cu13").resolve()
USES_RUNTIME = answering(
    "cudaGetErrorName(cudaErrorInvalidValue)", "#include <cuda_runtime.h>\n__global__ void k() {}"
)


@pytest.mark.parametrize("kind", ["script", "link", "script around a link"])
def test_nvcc_outside_its_toolkit_leads_to_the_real_one(project, cuda, tmp_path, kind):
    link = tmp_path / "links/bin/nvcc"
    link.parent.mkdir(parents=True)
    link.symlink_to(cuda.nvcc)
    wrapped = cuda.nvcc if kind == "script" else link
    nvcc = link if kind == "link" else script(tmp_path / "bin/nvcc", f'exec {wrapped} "$@"')
    path = f"{nvcc.parent}:{clean_environment()['PATH']}"
    found = find_cuda(clean_environment(PATH=path), None)
    assert (found.root, found.nvcc, found.found_by) == (cuda.root, cuda.nvcc, "PATH")
    project.extension({"k.cu": USES_RUNTIME}, kind="PyCudaExtension").build(PATH=path)
    assert project.answer() == "cudaErrorInvalidValue"


@pytest.mark.parametrize("form", ["{}", "{}/", "{}/bin", "{}/bin/nvcc", "{} ", '"{}"', ":{}"])
def test_cuda_home_is_read_as_it_was_meant(cuda, form):
    found = find_cuda(clean_environment(CUDA_HOME=form.format(cuda.root)), None)
    assert (found.root, found.found_by) == (cuda.root, "CUDA_HOME")


def test_a_wrong_cuda_home_is_an_error_with_what_was_found_elsewhere(tmp_path):
    with pytest.raises(CupolaError) as caught:
        find_cuda(clean_environment(CUDA_HOME=tmp_path), None)
    assert f"CUDA_HOME is '{tmp_path}'" in caught.value.message
    assert "nvcc" in caught.value.evidence[0]


def test_a_toolkit_from_wheels_alone_builds_links_and_imports(project, tmp_path):
    assert not (WHEELS / "lib/libcudart.so").exists()
    project.extension(
        {"k.cu": USES_RUNTIME},
        kind="PyCudaExtension",
        prelude="import shutil; print('nvcc is', shutil.which('nvcc'))",
    )
    built = project.build(PATH=path_without_nvcc(tmp_path / "bin"))
    assert f"nvcc is {WHEELS}/bin/nvcc" in built.output
    assert "-I/usr/include " not in project.log()
    assert project.answer() == "cudaErrorInvalidValue"
    loaded = project.python("-c", "import tiny; print(open('/proc/self/maps').read())")
    assert f"{WHEELS}/lib/libcudart.so.13" in loaded.output


def test_headers_and_libraries_that_the_toolkit_lacks_come_from_wheels_after_its_own(
    project, tmp_path
):
    toolkit = tmp_path / "toolkit"
    for part in ("bin", "include"):
        (toolkit / part).mkdir(parents=True)
    (toolkit / "nvvm").symlink_to(WHEELS / "nvvm")
    for program in (WHEELS / "bin").iterdir():
        copy = toolkit / "bin" / program.name
        copy.write_bytes(program.read_bytes()) if program.name == "nvcc" else copy.symlink_to(
            program
        )
    (toolkit / "bin/nvcc").chmod(0o755)
    for header in (WHEELS / "include").iterdir():
        if not header.name.startswith(("cublas", "cusparse", "cuda_profiler_api")):
            (toolkit / "include" / header.name).symlink_to(header)
    (toolkit / "include/cuda_profiler_api.h").write_text('#define WHOSE "toolkit"\n')
    source = answering(
        "cublasGetStatusName(CUBLAS_STATUS_SUCCESS)[0] == 'C' ? WHOSE : \"\"",
        "#include <cublas_v2.h>\n#include <cusparse.h>\n#include <cuda_profiler_api.h>",
    )
    project.extension({"k.cu": source}, 'libraries=["cublas"]', kind="PyCudaExtension")
    project.build(CUDA_HOME=toolkit)
    assert project.answer() == "toolkit"


def test_host_files_find_thrust(project):
    source = answering('THRUST_VERSION ? "found" : ""', "#include <thrust/version.h>")
    project.extension({"a.cpp": source}, kind="PyCudaExtension").build()
    assert project.answer() == "found"


def test_no_toolkit_is_an_error_with_the_places_and_the_pip_command(project, tmp_path):
    hide = """
    import cupola.probe.cuda as probe
    probe._USUAL_PLACES = ("/nowhere/cuda",)
    probe.wheel_folders = lambda torch: []
    """
    project.extension({"k.cu": USES_RUNTIME}, kind="PyCudaExtension")
    setup = project.folder / "setup.py"
    project.write({"hide.py": hide})
    setup.write_text("import hide\n" + setup.read_text())
    error = project.failure(PATH=path_without_nvcc(tmp_path / "bin"), CONDA_PREFIX=None)
    assert "no CUDA toolkit was found" in error
    assert "on PATH" in error
    assert "/nowhere/cuda" in error
    assert 'fix: pip install "cupola[cuda13]"' in error


@pytest.fixture(scope="module")
def twelve():
    """conda's CUDA 12."""
    return Path(require(str(ROOT / ".toolchains/cuda12/bin/nvcc"))).resolve().parents[1]


def torch_for(folder, *version):
    return Torch(folder / "torch", "2.9", version)


@pytest.mark.parametrize("empty", ["", " ", '""'])
def test_empty_variables_name_no_tool(project, empty):
    names = ("CUDA_HOME", "CUDA_PATH", "CC", "CXX", "CUDAHOSTCXX", "NVCC_CCBIN")
    project.extension({"k.cu": USES_RUNTIME, "a.c": "int a;"}, kind="PyCudaExtension")
    project.build(**dict.fromkeys(names, empty))
    assert project.answer() == "cudaErrorInvalidValue"


def test_a_cuda_home_with_two_readings_is_an_error(cuda, twelve):
    with pytest.raises(CupolaError, match="names more than one toolkit"):
        find_cuda(clean_environment(CUDA_HOME=f"{cuda.root}:{twelve}"), None)


def test_torch_chooses_among_real_toolkits_unless_one_is_named(twelve, tmp_path):
    environ = clean_environment(CONDA_PREFIX=twelve)
    assert {each.version[0] for each in all_toolkits(environ, None)} >= {12, 13}
    assert find_cuda(environ, torch_for(tmp_path, 13, 0)).version[0] == 13
    found = find_cuda(environ, torch_for(tmp_path, 12, 8))
    assert (found.root, found.found_by) == (twelve, "conda")
    assert found.includes[0].parent.parent == twelve / "targets"
    named = find_cuda(environ | {"CUDA_HOME": str(twelve)}, torch_for(tmp_path, 13, 0))
    assert named.root == twelve


def test_the_usual_places_are_tried_from_the_highest_version(cuda, twelve, tmp_path, monkeypatch):
    (tmp_path / "cuda-12.9").symlink_to(twelve)
    (tmp_path / "cuda-12.10").symlink_to(cuda.root)
    monkeypatch.setattr(probe, "_USUAL_PLACES", (f"{tmp_path}/cuda-*",))
    monkeypatch.setattr(probe, "wheel_folders", lambda _: [])
    environ = clean_environment(PATH=path_without_nvcc(tmp_path / "bin"), CONDA_PREFIX=None)
    assert find_cuda(environ, None).root == cuda.root


def test_the_cuda_home_that_setup_py_assigns_is_the_one_that_builds(project, twelve):
    prelude = f"import cupola.cpp_extension as module; module.CUDA_HOME = {str(twelve)!r}"
    source = answering('__CUDACC_VER_MAJOR__ == 12 ? "twelve" : ""')
    project.extension({"k.cu": source}, kind="PyCudaExtension", prelude=prelude).build()
    assert project.answer() == "twelve"


def test_a_toolkit_of_another_major_version_gets_a_command_for_either_side(cuda, twelve, tmp_path):
    def fix(toolkit, *version):
        with pytest.raises(CupolaError) as caught:
            check_cuda_version(toolkit, torch_for(tmp_path, *version), pytest.fail)
        return caught.value.fix

    older = fix(cuda, 12, 8)
    assert older.startswith("fetch CUDA 12.8 with `cupola toolkit`, or")
    assert "cupola toolkit" not in fix(cuda, 11, 8)
    assert "--torch-backend=cu130 torch" in older
    assert 'pip install "cuda-toolkit[nvcc,cccl,cudart,crt]==14.1.*"' in fix(cuda, 14, 1)
    newer = fix(find_cuda(clean_environment(CUDA_HOME=twelve), None), 13, 0)
    assert 'pip install "cupola[cuda13]" (or run `cupola toolkit`) and unset CUDA_HOME' in newer
    assert "--torch-backend=cu126 torch" in newer


@pytest.mark.parametrize(
    ("file", "home", "said"),
    [
        ("cuda_nvcc/bin/ptxas", "cuda_nvcc", "CUDA 12 or 11, which hold no nvcc"),
        ("cuda_nvcc/bin/ptxas", "cuda_nvcc/bin", "CUDA 12 or 11, which hold no nvcc"),
        ("cuda_runtime/lib/libcudart.so.12", "", "CUDA 12 or 11, which hold no nvcc"),
        ("cu13/lib/libcudart.so.13", "cu13", "but not the one with nvcc"),
    ],
)
def test_whoever_tries_wheels_without_nvcc_is_told(tmp_path, file, home, said):
    script(tmp_path / "nvidia" / file, "")
    with pytest.raises(CupolaError) as caught:
        find_cuda(clean_environment(CUDA_HOME=tmp_path / "nvidia" / home), None)
    assert said in caught.value.evidence[0]
    assert 'pip install "cupola[cuda13]"' in caught.value.fix
    assert said in no_toolkit(torch_for(tmp_path, 12, 8)).evidence[-1]


@pytest.mark.parametrize("known", ["its own", "another toolkit's"])
def test_the_runtime_is_left_to_the_loader_only_if_it_would_take_this_one(
    twelve, tmp_path, monkeypatch, known
):
    [folder] = twelve.glob("targets/*/lib")
    (tmp_path / "other").mkdir()
    shutil.copy(folder / "libcudart.so.12", tmp_path / "other")
    (tmp_path / "conf").write_text(str(folder if known == "its own" else tmp_path / "other"))
    run([require("ldconfig", "/sbin/ldconfig"), "-X", "-f", "conf", "-C", "./cache"], tmp_path)
    monkeypatch.setattr("cupola.probe.nvcc._LOADER_CACHE", tmp_path / "cache")
    found = find_cuda(clean_environment(CUDA_HOME=twelve), None)
    assert (folder in found.run_folders) is (known != "its own")


@pytest.fixture
def debian(twelve, tmp_path):
    """A real toolkit, laid out as Debian lays out its own in /usr."""
    usr, [target] = tmp_path / "usr", twelve.glob("targets/*")
    inner, libraries = usr / "lib/nvidia-cuda-toolkit/bin", usr / "lib/multiarch"
    shutil.copytree(twelve / "bin", usr / "bin", copy_function=os.symlink)
    shutil.copytree(target / "lib", libraries, copy_function=os.symlink)
    (usr / "include").symlink_to(target / "include")
    for name in ("nvcc", "nvcc.profile"):
        (usr / "bin" / name).unlink()
    script(usr / "bin/nvcc", f'exec {inner}/nvcc "$@"')
    script(inner / "cicc", f'exec {twelve}/nvvm/bin/cicc "$@"')
    shutil.copy(twelve / "bin/nvcc", inner)
    (inner / "nvcc.profile").write_text(
        f"NVVMIR_LIBRARY_DIR = {twelve}/nvvm/libdevice\nCICC_PATH = {inner}\nPATH += {inner}:\n"
        f"LIBRARIES =+ $(_SPACE_) -L{libraries}/stubs -L{libraries}\n"
    )
    (libraries / "stubs").mkdir(exist_ok=True)
    for name in ("libunrelated.so.1", "stubs/libcuda.so"):
        flags = ["-shared", "-xc", os.devnull, "-Wl,-soname=libcuda.so.1", "-o", name]
        run(["gcc", *flags], libraries)
    system = run(["g++", "-print-file-name=libstdc++.so.6"], usr).last_line
    (libraries / "libstdc++.so.6").symlink_to(system)
    return usr


def test_debians_layout_builds_links_and_imports(project, debian):
    path = f"{debian}/bin:{clean_environment()['PATH']}"
    found = find_cuda(clean_environment(PATH=path), None)
    assert (found.root, found.nvcc) == (debian, debian / "bin/nvcc")
    assert {"cicc", "ptxas", "cudafe++", "nvcc.profile"} <= {each.name for each in found.programs}
    assert "libunrelated.so.1" not in [each.name for each in found.versioned_libraries]
    project.extension({"k.cu": USES_RUNTIME}, 'libraries=["cuda"]', kind="PyCudaExtension")
    project.build(PATH=path, CUDA_HOME=debian)
    assert project.answer() == "cudaErrorInvalidValue"
    [built] = project.folder.glob("tiny.*.so")
    assert not [each for each in run_paths(built) if "stubs" in each]
