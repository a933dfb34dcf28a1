"""`cupola doctor`, and the choice among several compilers and toolkits that it reports."""

import json
import os
import shutil
import sys

import pytest
from described import Described, module, printing
from projects import path_without_nvcc, require, script

KERNEL = {"a.cu": printing("%s", "__VERSION__", "__global__ void k() {}")}
TABLE = 'targets.a = { kind = "executable", sources = ["a.cu"] }'


@pytest.fixture
def here(tmp_path):
    return Described(tmp_path)


@pytest.fixture(scope="module")
def older_toolkit(cuda, tmp_path_factory):
    """The real one, arranged to refuse every gcc since 8."""
    root = tmp_path_factory.mktemp("toolkit")
    shutil.copytree(cuda.includes[0], root / "include")
    shutil.copytree(cuda.root / "bin", root / "bin", copy_function=os.symlink)
    (root / "bin/nvcc").unlink()
    shutil.copy(cuda.nvcc, root / "bin/nvcc")
    (root / "nvvm").symlink_to(cuda.root / "nvvm")
    for name in ("lib", "lib64"):
        (root / name).symlink_to(cuda.library_folders[0])
    header = root / "include/crt/host_config.h"
    header.write_text(header.read_text().replace("#if __GNUC__ > 1", "#if __GNUC__ > 7 // "))
    return root


def test_a_sound_machine_is_described_and_tried(here, cuda):
    result = here.cupola("doctor", "--json", HOME=sys.prefix, SECRET_TOKEN="hidden", CXX="g++")
    report = json.loads(result.output)
    assert report["problems"] == []
    assert report["facts"]["CUDA"][0].startswith(cuda.release)
    assert report["facts"]["C++"][0].endswith("g++  from CXX")
    assert [each.split()[1] for each in report["facts"]["trial"]] == ["C++", "CUDA"]
    assert "hidden" not in result.output
    assert f"{sys.prefix}/" not in result.output


def test_each_problem_comes_with_its_fix(here, tmp_path):
    result = here.cupola("doctor", CXX="no-such++", CUDA_HOME=tmp_path, check=False)
    assert result.status == 1
    assert result.output.count("\nproblem: ") == result.output.count("\nfix: ") == 2
    assert "CXX is 'no-such++'" in result.output
    assert f"CUDA_HOME is '{tmp_path}'" in result.output


def test_a_python_without_headers_is_told_their_package(here, tmp_path):
    hidden = script(
        tmp_path / "cxx",
        'for word; do shift; case $word in -I*include/python3*) ;; *) set -- "$@" "$word";; esac;'
        ' done; exec g++ "$@"',
    )
    output = here.cupola("doctor", CXX=hidden, CUPOLA_GPU="none", check=False).output
    assert "a tiny build failed" in output
    assert "apt install python3-dev" in output


def test_a_machine_without_a_compiler_is_told_its_package(project):
    project.extension({"a.cpp": ""})
    assert "apt install g++" in project.failure(PATH="/nowhere")


def test_of_several_toolkits_the_one_that_suits_torch_is_chosen(here, cuda, tmp_path):
    other = tmp_path / "twelve/bin/nvcc"
    script(
        other,
        f"""
        case $1 in
          --version) echo "release 12.4";;
          --dryrun) printf '#$ _HERE_=%s\\n#$ TOP=x\\n' {other.parent};;
        esac
        """,
    )
    path = f"{other.parent}:{path_without_nvcc(tmp_path / 'path')}"
    facts = json.loads(here.cupola("doctor", "--json", PATH=path).output)["facts"]["CUDA"]
    assert facts[0].startswith("13.")
    assert facts[0].endswith("as it suits torch")
    assert f"also 12.4  {other.parents[1]}  from PATH" in facts
    named = here.cupola("doctor", CUDA_HOME=other.parents[1], check=False).output
    assert "CUDA 12.4 can't build for torch" in named


def test_a_host_compiler_that_nvcc_refuses_is_replaced_unless_named(described, older_toolkit):
    require("clang++-19", "clang++")
    described.describe(TABLE, KERNEL)
    assert "needs gcc<8 or clang<" in described.build(CUDA_HOME=older_toolkit).output
    assert "Clang" in described.output("a")
    error = described.failure(CUDA_HOME=older_toolkit, CUDAHOSTCXX="g++")
    assert "from CUDAHOSTCXX\nfix: set CUDAHOSTCXX to /" in error


def test_a_compiler_that_the_project_refuses_is_replaced(described):
    require("clang++-19", "clang++")
    table = 'requires = { gcc = ">=99", clang = ">=12" }\ntargets.tiny.sources = ["a.cpp"]'
    described.describe(table, {"a.cpp": module("tiny", "__VERSION__")})
    assert "note: this project needs gcc>=99 or clang>=12" in described.build().output
    assert "Clang" in described.answer()


def test_a_compiler_too_old_for_torch_is_an_error_with_the_range(small_torch, tmp_path):
    old = script(tmp_path / "g++", """g++ "$@" | sed 's/__VERSION__ ".*/__VERSION__ "8.5.0"/'""")
    small_torch.extension({"a.cpp": ""}, kind="CppExtension")
    assert "needs gcc>=10 or clang>=10, but gcc 8.5.0 was found" in small_torch.failure(CXX=old)
