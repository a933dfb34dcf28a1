import sysconfig
from pathlib import Path

import pytest
from projects import answering, clean_environment, path_without_nvcc, script

from cupola.model.errors import CupolaError
from cupola.probe.cuda import find_cuda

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
    probe._wheel_folders = lambda torch: []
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
