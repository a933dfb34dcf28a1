import shlex

import pytest
from projects import require, run

CMAKE = """
    cmake_minimum_required(VERSION 3.16)
    project(user CXX)
    find_package(tiny REQUIRED)
    add_executable(a.out main.cpp)
    target_link_libraries(a.out tiny::top tiny::ops)
"""


@pytest.mark.parametrize("tool", ["pkg-config", "cmake"])
def test_an_installed_static_library_keeps_its_registrations(described, tmp_path, tool):
    described.describe(
        """
        targets.ops = { kind = "static", sources = ["ops.cpp"] }
        targets.top = { kind = "static", sources = ["top.cpp"], public.uses = ["ops"] }
        """,
        {
            "ops.cpp": '#include <cstdio>\nint registered = printf("registered");',
            "top.cpp": "int top() { return 0; }",
            "user/main.cpp": "int top(); int main() { return top(); }",
            "user/CMakeLists.txt": CMAKE,
        },
    ).build("--prefix", tmp_path / "the tree")
    user, tree = described.folder / "user", tmp_path / "the tree"
    if tool == "cmake":
        run([require(tool), f"-DCMAKE_PREFIX_PATH={tree}", "."], user)
        run([tool, "--build", "."], user)
    else:
        asked = [require(tool), "--libs", "top", "ops"]
        flags = run(asked, user, PKG_CONFIG_PATH=tree / "lib/pkgconfig").output
        run(["g++", "main.cpp", *shlex.split(flags)], user)
    assert run([user / "a.out"], user).output == "registered"
