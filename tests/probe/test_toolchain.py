from dataclasses import replace
from pathlib import Path

import pytest
from projects import clean_environment, script

from cupola.model.project import Project, Target
from cupola.model.settings import Settings
from cupola.probe.toolchain import find_toolchain


@pytest.mark.parametrize(
    "variables",
    [
        {"NVCC_PREPEND_FLAGS": "-arch=native"},
        {"NVCC_APPEND_FLAGS": "-arch=native"},
        {"TORCH_CUDA_ARCH_LIST": "3.5;3.7"},
    ],
)
def test_the_gpus_are_looked_for_whenever_their_archs_may_be_used(cuda, tmp_path, variables):
    query = script(tmp_path / "bin/__nvcc_device_query", "echo 86")
    toolkit = replace(cuda, nvcc=query.with_name("nvcc"))
    environ = clean_environment(CUPOLA_ARCHS="", **{"TORCH_CUDA_ARCH_LIST": "9.0"} | variables)
    project = Project(tmp_path, tmp_path, (Target("m", tmp_path / "m.so", (Path("k.cu"),)),))
    settings = Settings.from_variables(environ)
    assert find_toolchain(project, settings, environ, None, toolkit).gpus == (86,)
