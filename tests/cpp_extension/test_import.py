"""What importing `cupola.cpp_extension` does to the process."""

import pytest
from projects import path_without_nvcc, require

UNCHANGED = """
import os, signal, subprocess, sys, threading, warnings

def state():
    handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
    hooks = [sys.excepthook, *sys.meta_path, *sys.path, *warnings.filters]
    return dict(os.environ), os.getcwd(), handlers, hooks, threading.active_count()

before = state()
sys.addaudithook(lambda event, _: event == "subprocess.Popen" and print("ran a program"))
from cupola.cpp_extension import load, load_inline
print(state() == before, sorted({"torch", "setuptools"} & sys.modules.keys()))
"""


@pytest.mark.parametrize("gpu", ["auto", "none"])
def test_the_import_leaves_the_process_unchanged(project, tmp_path, gpu):
    require("nvcc")
    # A setup.py would have nvcc added to the first PATH, and hidden from the second.
    variables = {"PATH": path_without_nvcc(tmp_path / "bin")} if gpu == "auto" else {}
    result = project.python("-c", UNCHANGED, CUPOLA_GPU=gpu, **variables)
    assert result.output.strip() == "True []"


@pytest.mark.parametrize(
    "imports",
    [
        "import setuptools, cupola.cpp_extension",
        "from cupola.cpp_extension import CUDAExtension",
        "from cupola.cpp_extension import include_paths",
    ],
)
def test_a_setup_script_sees_no_nvcc_without_gpu_support(project, imports):
    require("nvcc")
    code = f"{imports}; import shutil; print(shutil.which('nvcc'))"
    assert project.python("-c", code, CUPOLA_GPU="none").last_line == "None"


def test_a_variable_that_is_set_after_the_import_counts(project):
    require("nvcc")
    code = (
        "import os, setuptools, cupola.cpp_extension as it; before = bool(it.CUDA_HOME); "
        "os.environ['CUPOLA_GPU'] = 'none'; print(before, it.CUDA_HOME)"
    )
    assert project.python("-c", code).last_line == "True None"


def test_a_failed_load_is_shown_without_a_traceback(small_torch):
    code = "from cupola.cpp_extension import load; load('m', ['absent.cpp'])"
    assert "absent.cpp does not exist" in small_torch.python("-c", code, check=False).error
