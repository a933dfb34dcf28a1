"""Links of old projects, which name libraries that are gone."""

import pytest
from projects import answering, run

GONE = ["caffe2", "caffe2_gpu", "ATen", "_C", "THC", "torch_cuda_cu"]


def test_torchs_old_libraries_give_way_to_their_successors(small_torch):
    options = f'libraries={GONE}, extra_link_args=["-l", "torch_cuda_cpp"]'
    small_torch.extension({"a.c": 'const char* answer() { return "linked"; }'}, options)
    assert "cannot find -lcaffe2" in small_torch.failure(CUPOLA_REPAIR=0)
    small_torch.extension({"a.cpp": answering('"linked"')}, options, kind="CppExtension")
    output = small_torch.build().output
    for name in (*GONE, "torch_cuda_cpp"):
        assert output.count(f"there is no library {name},") == 1
    assert small_torch.answer() == "linked"


@pytest.mark.parametrize("named_by", ["library_dirs", "LIBRARY_PATH"])
def test_a_library_of_an_old_name_that_exists_is_linked(small_torch, named_by):
    folder = small_torch.folder
    options = 'libraries=["THC"], library_dirs=' + ('["."]' if named_by == "library_dirs" else "[]")
    small_torch.extension({}, options).write({"own.c": 'char* answer() { return "own"; }'})
    run(["sh", "-c", "gcc -fPIC -c own.c && ar qcs libTHC.a own.o"], folder)
    built = small_torch.build(LIBRARY_PATH=folder if named_by == "LIBRARY_PATH" else None)
    assert "repaired" not in built.output
    assert small_torch.answer() == "own"


def test_libraries_that_wheels_have_only_with_a_version_are_linked(project):
    names = ["cusparse", "cublas_static", "cublas_device", "curand", "cudnn", "cudnn_ops_infer"]
    source = answering(
        'cudnnGetVersion() && ncclGetErrorString(0) && cusparseGetErrorName(0) ? "all" : ""',
        'extern "C" { long cudnnGetVersion(); char* ncclGetErrorString(int); }\n'
        'extern "C" char* cusparseGetErrorName(int);',
    )
    options = f'libraries={names}, extra_link_args=["-lnccl"]'
    project.extension({"a.cpp": source}, options, kind="PyCudaExtension").build()
    assert project.answer() == "all"
