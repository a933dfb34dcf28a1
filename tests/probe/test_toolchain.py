from dataclasses import replace
from pathlib import Path

import pytest
from projects import clean_environment, script

from cupola.model.project import Project, Target
from cupola.model.settings import Settings
from cupola.probe.toolchain import find_toolchain


@pytest.mark.parametrize("name", ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"])
def test_native_in_nvccs_variables_has_the_gpus_looked_for(cuda, tmp_path, name):
    query = script(tmp_path / "bin/__nvcc_device_query", "echo 86")
    toolkit = replace(cuda, nvcc=query.with_name("nvcc"))
    environ = clean_environment(TORCH_CUDA_ARCH_LIST="9.0", **{name: "-arch=native"})
    project = Project(tmp_path, tmp_path, (Target("m", tmp_path / "m.so", (Path("k.cu"),)),))
    settings = Settings.from_variables(environ)
    assert find_toolchain(project, settings, environ, None, toolkit).gpus == (86,)
