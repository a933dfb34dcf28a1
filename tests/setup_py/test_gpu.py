"""A `setup.py` sees a GPU of each named arch, and nothing else does."""

import sys

import pytest
from projects import answering
from scripts import printed, repairs, run_script

MOCK_CUDA = """
def is_available(): return {real}
def device_count(): return int({real})
def current_device(): raise RuntimeError("no driver")
def get_device_properties(device=None): raise RuntimeError("no driver")
def get_device_capability(device=None):
    properties = get_device_properties(device)
    return properties.major, properties.minor
init = set_device = synchronize = current_device
"""
ASKING = """\
import torch  # for setuptools
print(">", [torch.cuda.get_device_capability(n) for n in range(torch.cuda.device_count())])
"""


def with_cuda_module(project, real=False):
    (project.torch / "__init__.py").write_text("from torch import cuda, version")
    (project.torch / "cuda.py").write_text(MOCK_CUDA.format(real=real))
    return project


@pytest.fixture
def mocked(small_torch, cuda):
    small_torch.variables = {"CUDA_HOME": cuda.root}
    return with_cuda_module(small_torch)


def ask(project, *arguments, **variables):
    return run_script(project, *arguments, packages=[project.torch.parent], **variables)


def test_the_real_torch_answers_the_script_and_its_helpers_but_no_one_else(project, cuda):
    script = """\
    import os, subprocess, sys, unittest
    import setuptools, torch, build_config, package, library
    from torch.utils.cpp_extension import _get_cuda_arch_flags
    cuda = torch.cuda
    cuda.init(), cuda.set_device(0)
    print(">", cuda.is_available(), cuda.device_count(), cuda.current_device())
    print(">", cuda.get_device_capability(), cuda.get_device_capability(torch.device("cuda:1")))
    print(">", cuda.get_device_name(1), cuda.get_device_properties("cuda").major)
    print(">", cuda.is_bf16_supported(), _get_cuda_arch_flags()[0])
    print(">", build_config.WITH_CUDA, package.ON_GPU, library.ask())
    unittest.FunctionTestCase(lambda: print(">", cuda.is_available())).run()
    """
    project.write(
        {
            "setup.py": script,
            "build_config.py": "import torch\nWITH_CUDA = torch.cuda.is_available()",
            "package/__init__.py": "import torch\nON_GPU = torch.cuda.is_available()",
            "env/site-packages/library.py": "import torch\nask = lambda: torch.cuda.is_available()",
        }
    )
    result = run_script(
        project, packages=["env/site-packages"], CUPOLA_ARCHS="9.0a;8.0", CUDA_VISIBLE_DEVICES=""
    )
    assert printed(result) == [
        "True 2 0",
        "(8, 0) (9, 0)",
        "NVIDIA 9.0 8",
        "True -gencode=arch=compute_80,code=sm_80",
        "True False False",
        "False",
    ]
    assert [place for place, _ in repairs(result)] == ["build_config.py:2"]


def test_a_wheel_gets_all_named_archs_and_one_note_though_the_script_asks_for_one_gpu(mocked):
    prelude = """\
    import torch
    assert torch.cuda.is_available()
    arch = "%d%d" % torch.cuda.get_device_capability()
    """
    flags = "extra_compile_args={'nvcc': [f'-gencode=arch=compute_{arch},code=sm_{arch}']}"
    mocked.extension({"k.cu": answering('""')}, flags, "PyCudaExtension", prelude=prelude)
    named = {"CUPOLA_ARCHS": None, "TORCH_CUDA_ARCH_LIST": "8.0 9.0"}
    result = mocked.cupola("wheel", ".", PYTHONPATH=mocked.torch.parent, **named)
    assert [place for place, _ in repairs(result)] == ["setup.py:7"]
    assert "sm_80" in mocked.log()
    assert "sm_90" in mocked.log()


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"CUPOLA_ARCHS": "6.0, Hopper, sm_86"}, [(8, 6), (9, 0)]),
        ({"CUPOLA_ARCHS": None, "TORCH_CUDA_ARCH_LIST": "8.9+PTX"}, [(8, 9)]),
        ({"CUPOLA_ARCHS": None}, []),
        ({"CUPOLA_ARCHS": "native"}, []),
        ({"CUPOLA_GPU": "none"}, []),
        ({"CUDA_HOME": "/nowhere"}, []),
        ({"CUPOLA_REPAIR": "0"}, []),
    ],
)
def test_a_gpu_is_shown_only_with_a_toolkit_and_named_archs(mocked, variables, expected):
    result = ask(mocked.write({"setup.py": ASKING}), **variables)
    assert printed(result) == [str(expected)]
    assert len(repairs(result)) == bool(expected)


def test_a_real_gpu_and_a_torch_without_cuda_answer_for_themselves(mocked):
    mocked.write(
        {"setup.py": "import torch  # for setuptools\nprint('>', torch.cuda.device_count())"}
    )
    assert printed(ask(with_cuda_module(mocked, real=True), CUPOLA_ARCHS="8.0 9.0")) == ["1"]
    (mocked.torch / "version.py").write_text("__version__ = '2.14.0'\ncuda = hip = None\n")
    assert printed(ask(with_cuda_module(mocked))) == ["0"]


def test_other_programs_see_no_gpu_even_when_the_script_starts_them(mocked):
    script = (
        "import subprocess, sys  # for setuptools\nsubprocess.run([sys.executable, 'train.py'])"
    )
    mocked.write({"setup.py": script, "train.py": ASKING})
    command = ("run", "--", sys.executable, "setup.py")
    assert printed(mocked.cupola(*command, PYTHONPATH=mocked.torch.parent)) == ["[]"]
    assert printed(ask(mocked, "train.py", "install")) == ["[]"]


def test_a_setup_script_of_another_name_sees_the_gpu(mocked):
    mocked.write({"setup_cuda.py": f"{ASKING}setup = print\nsetup()"})
    assert printed(ask(mocked, "setup_cuda.py", "install")) == ["[(9, 0)]"]


def test_under_rocm_the_gpus_are_amds(rocm_torch):
    script = ASKING + "print('>', torch.cuda.get_device_properties(0).gcnArchName)"
    rocm_torch.variables = {"CUPOLA_ARCHS": "gfx90a gfx1100"}
    result = ask(with_cuda_module(rocm_torch).write({"setup.py": script}))
    assert printed(result) == ["[(9, 0), (11, 0)]", "gfx90a"]


def test_a_script_that_stops_for_want_of_a_gpu_is_told_to_name_archs(mocked):
    mocked.write({"setup.py": "import torch\nassert torch.cuda.is_available(), 'Cuda is missing'"})
    hidden = {"CUPOLA_ARCHS": None, "CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": mocked.torch.parent}
    assert "CUPOLA_ARCHS=9.0" in mocked.cupola("wheel", ".", check=False, **hidden).error
