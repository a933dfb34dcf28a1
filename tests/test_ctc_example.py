"""examples/ctc, with the real torch, nvcc, LuaJIT, pkg-config and CMake."""

import math
import shlex
import shutil

import pytest
from described import Described, example, names_in, needed
from projects import require, run

LUA = """
local loss, gradients = require("ctc").loss({{0, 0}, {0, 0}}, {2})
print(string.format("%.4f %.4f", loss, gradients[1][1]))
"""
CONSUMER = """
cmake_minimum_required(VERSION 3.16)
project(consumer C)
find_package(ctc 1.0 REQUIRED)
add_executable(with_cmake cpu.c)
target_link_libraries(with_cmake ctc::ctc m)
"""


@pytest.fixture(scope="module")
def ctc(tmp_path_factory):
    built = example("ctc", tmp_path_factory.mktemp("example"))
    built.variables = {"CUPOLA_ARCHS": "native 9.0"}
    built.build()
    return built


def test_it_agrees_with_torch_on_the_cpu(ctc):
    assert (
        "agree with torch's on cpu"
        in ctc.python("tests/against_torch.py", "cpu", PYTHONPATH="src").output
    )
    assert "passed test-cpu" in ctc.cupola("test").output


def test_it_agrees_with_torch_on_a_gpu(ctc):
    if "skipped test-gpu" in ctc.cupola("test", "test-gpu").output:
        pytest.skip("needs a GPU")
    assert (
        "agree with torch's on cuda"
        in ctc.python("tests/against_torch.py", "cuda", PYTHONPATH="src").output
    )


def test_the_binding_is_built_only_if_torch_is_found(tmp_path):
    ctc = example("ctc", tmp_path)
    text = (ctc.folder / "pyproject.toml").read_text()
    ctc.write(
        {"pyproject.toml": text.replace("requires = { cuda", 'requires = { torch = "<1", cuda')}
    )
    assert names_in(ctc.wheel({"gpu": "none"})) == [
        "ctc/__init__.py",
        "ctc/lib/libctc.so",
        "ctc/torch.py",
    ]


@pytest.mark.parametrize(("shared", "gpu"), [("on", "none"), ("off", "none"), ("off", "cuda")])
def test_its_install_tree_serves_c_and_lua_from_another_place(tmp_path, shared, gpu):
    ctc = example("ctc", tmp_path)
    ctc.build("--prefix", tmp_path / "first", f"-Coptions.shared={shared}", f"--gpu={gpu}")
    tree = (tmp_path / "first").rename(tmp_path / "moved tree")
    consumer = Described(tmp_path / "consumer").write({"CMakeLists.txt": CONSUMER}).folder
    shutil.copy(ctc.folder / "tests/cpu.c", consumer)
    shutil.rmtree(ctc.folder)

    asked = [require("pkg-config"), "--cflags", "--libs", "ctc"]
    flags = shlex.split(run(asked, consumer, PKG_CONFIG_PATH=tree / "lib/pkgconfig").output)
    run(["gcc", "cpu.c", *flags, "-lm", "-o", "with_pkg_config"], consumer)
    run([require("cmake"), f"-DCMAKE_PREFIX_PATH={tree}", "."], consumer)
    run(["cmake", "--build", "."], consumer)
    for program in (consumer / "with_pkg_config", consumer / "with_cmake"):
        assert run([program], consumer).output == ""
        assert ("libctc.so" in needed(program)) == (shared == "on")
    result = run([require("luajit"), "-e", LUA], consumer, LUA_CPATH=tree / "lib/lua/5.1/?.so")
    assert result.last_line == f"{-math.log(3 / 4):.4f} {1 / 2 - 1 / 3:.4f}"
