"""Real Mach-O files, from clang and lld, for a Python that is told that it builds for macOS.

There is no SDK of Apple's here, so the code includes no header, and nothing can be run.
"""

import os
import re
import subprocess

import pytest
from described import Described, names_in, unpacked
from hypothesis import given
from hypothesis import strategies as st
from projects import Project, require, run

from cupola.binary.macho import read_symbols
from cupola.model.errors import CupolaError
from cupola.probe.apple import find_macs

LIBRARIES = """
    [tool.cupola.targets]
    base = { kind = "static", sources = ["base.c"] }
    core = { kind = "shared", sources = ["core.cpp"], uses = ["base"] }
    m = { module = "tiny.deep.m", sources = ["m.cpp"], uses = ["core"] }
    show = { kind = "executable", sources = ["show.cpp"], uses = ["core"] }
"""
FILES = {
    "src/tiny/__init__.py": "",
    "base.c": "int unused_by_core(void) { return 1; }",
    "core.cpp": "int core() { return 2; }",
    "m.cpp": 'int core();\nextern "C" void* PyLong_FromLong(long);\n'
    'extern "C" __attribute__((visibility("default")))\n'
    "void* PyInit_m() { return PyLong_FromLong(core()); }",
    "show.cpp": "int core();\nint main() { return core(); }",
}
SYSTEM = """\
--- !tapi-tbd
tbd-version: 4
targets: [ x86_64-macos, arm64-macos ]
install-name: '{name}'
exports:
  - targets: [ x86_64-macos, arm64-macos ]
    symbols: [ {symbols} ]
...
"""


@pytest.fixture
def variables(tmp_path):
    sdk = Described(tmp_path / "sdk").write(
        {
            f"usr/lib/lib{name}.tbd": SYSTEM.format(
                name=f"/usr/lib/lib{name}.dylib", symbols=symbol
            )
            for name, symbol in [("System", "dyld_stub_binder"), ("c++", "__Znwm")]
        }
    )
    (sdk.folder / "lipo").symlink_to(require("llvm-lipo-19"))
    flags = "--target=arm64-apple-macos -fuse-ld=lld -Qunused-arguments"
    return {
        "_PYTHON_HOST_PLATFORM": "macosx-11.0-arm64",
        "SDKROOT": sdk.folder,
        "PATH": f"{sdk.folder}:{os.environ['PATH']}",
        "CC": f"{require('clang-19')} {flags}",
        "CXX": f"{require('clang++-19')} {flags}",
        "AR": require("llvm-ar-19"),
    }


@pytest.fixture
def mac(tmp_path, variables):
    return Described(tmp_path / "a, project", **variables)


def commands(file):
    """Its header and its load commands, as the tool that Apple ships shows them."""
    text = subprocess.check_output(
        [require("llvm-otool-19"), "-arch", "all", "-hlv", file], text=True
    )
    return re.sub(r" +", " ", text)


def test_a_wheel_has_a_bundle_a_library_and_a_program_that_find_one_another(mac, tmp_path):
    wheel = mac.describe(LIBRARIES, FILES).wheel()
    assert wheel.name.endswith("-macosx_11_0_arm64.whl")
    [module] = [each for each in names_in(wheel) if "/deep/" in each]
    files = unpacked(wheel, tmp_path / "site").folder
    bundle, library = commands(files / module), commands(files / "tiny/lib/libtiny_core.dylib")
    assert " BUNDLE " in bundle
    assert "name @rpath/libtiny_core.dylib " in bundle
    assert re.findall(r"\n path (\S+)", bundle) == ["@loader_path/../lib"]
    assert "minos 11.0" in bundle
    assert read_symbols(files / module) == ({"PyInit_m"}, {"PyLong_FromLong"})
    assert re.search(r"LC_ID_DYLIB\n.*\n name @rpath/libtiny_core.dylib ", library)
    assert "unused_by_core" in read_symbols(files / "tiny/lib/libtiny_core.dylib").exported
    assert "path @loader_path/../lib " in commands(files / "tiny/bin/show")
    assert mac.wheel(CUPOLA_BUILD_DIR="elsewhere").read_bytes() == wheel.read_bytes()


def test_a_universal_build_follows_a_header_that_one_cpu_alone_reads(mac):
    source = '#ifdef __arm64__\n#include "arm.h"\n#else\n#include "intel.h"\n#endif'
    mac.describe('targets.a = { kind = "shared", sources = ["a.c"] }', {"a.c": source})
    mac.variables |= {"ARCHFLAGS": "-arch x86_64 -arch arm64", "MACOSX_DEPLOYMENT_TARGET": "10.13"}
    wheel = mac.write({"arm.h": "int arm1;", "intel.h": "int intel1;"}).wheel()
    assert wheel.name == "tiny-1.0-py3-none-macosx_10_13_universal2.whl"
    [library] = mac.folder.rglob("*.dylib")
    assert "version 10.13" in commands(library)
    mac.write({"arm.h": "int arm2;"}).wheel()
    assert read_symbols(library).exported == {"arm2", "intel1"}
    mac.write({"intel.h": "int intel2;"}).wheel()
    assert read_symbols(library).exported == {"arm2", "intel2"}
    data = library.read_bytes()
    for size in (0, 6, 40, len(data) // 2):
        library.write_bytes(data[:size])
        with pytest.raises(CupolaError, match="not a whole"):
            read_symbols(library)


def test_a_symbol_that_nothing_defines_fails_the_build_and_not_the_import(mac):
    error = mac.describe(LIBRARIES, FILES | {"core.cpp": "int other;"}).failure("m")
    assert "undefined: core()" in error
    assert "PyLong" not in error


def test_openmp_goes_through_the_preprocessor_and_libomp(mac, tmp_path):
    source = "#include <omp.h>\nvoid f(int* x) {\n#pragma omp parallel\n*x = _OPENMP;\n}"
    table = 'targets.a = { kind = "shared", sources = ["a.c"], uses = ["openmp"] }'
    assert "brew install libomp" in mac.describe(table, {"a.c": source}).failure(CONDA_PREFIX=None)
    runtime = SYSTEM.format(name="@rpath/libomp.dylib", symbols="___kmpc_fork_call")
    home = Described(tmp_path / "omp").write({"include/omp.h": "", "lib/libomp.dylib": runtime})
    mac.build(OpenMP_ROOT=home.folder)
    [library] = mac.folder.glob("build/**/*.dylib")
    assert "name @rpath/libomp.dylib " in commands(library)
    assert f"path {home.folder}/lib " in commands(library)


def test_a_setup_py_builds_objective_c_into_a_bundle_for_the_cpus_of_its_tag(tmp_path, variables):
    variables |= {"_PYTHON_HOST_PLATFORM": "macosx-11.0-universal2", "LDSHARED": "cc"}
    variables |= {"LDCXXSHARED": "c++ -arch x86_64", "CFLAGS": "-arch arm64"}
    source = "@class Thing;\n#ifdef __arm64__\nint arm;\n#else\nint intel;\n#endif"
    project = Project(tmp_path / "project", **variables).write({"a.mm": source})
    project.setup("PyCPUExtension('tiny', ['a.mm'])").build()
    [bundle] = project.folder.glob("*.so")
    assert commands(bundle).count(" BUNDLE ") == 2
    assert read_symbols(bundle).exported == {"arm", "intel"}


def test_a_ready_made_library_ships_by_its_install_name_and_a_flag_raises_the_tag(mac, variables):
    table = """[tool.cupola.targets.a]
        kind = "shared"
        sources = ["a.c"]
        libraries = ["vendor/libf.dylib"]
        flags = { c = ["-mmacosx-version-min=14.0"], link = ["-mmacosx-version-min=14.0"] }"""
    mac.describe(table, {"a.c": "extern int f; int a(void) { return f; }", "vendor/f.c": "int f;"})
    flags = ["-dynamiclib", "-install_name", "@rpath/libf.1.dylib", "f.c", "-o", "libf.dylib"]
    run([*variables["CC"].split(), *flags], mac.folder / "vendor", SDKROOT=variables["SDKROOT"])
    wheel = mac.wheel()
    assert names_in(wheel) == ["tiny/lib/libf.1.dylib", "tiny/lib/libtiny_a.dylib"]
    assert wheel.name.endswith("macosx_14_0_arm64.whl")
    assert "minos 14.0" in commands(next(mac.folder.glob("build/**/libtiny_a.dylib")))


@pytest.mark.parametrize(
    ("python", "given", "tag"),
    [
        ("macosx-10.9-x86_64", {}, "macosx_10_15_x86_64"),
        ("macosx-10.9-x86_64", {"ARCHFLAGS": " -arch  arm64 "}, "macosx_11_0_arm64"),
        ("macosx-14-arm64", {}, "macosx_14_0_arm64"),
        ("macosx-11.0-arm64", {"MACOSX_DEPLOYMENT_TARGET": "13.3"}, "macosx_14_0_arm64"),
        ("macosx-11.0-arm64", {"MACOSX_DEPLOYMENT_TARGET": "10.9"}, "macosx_11_0_arm64"),
    ],
)
def test_the_tag_promises_no_older_mac_than_the_code_runs_on(monkeypatch, python, given, tag):
    monkeypatch.setenv("_PYTHON_HOST_PLATFORM", python)
    assert find_macs(given).wheel_platform == tag


@given(
    st.sampled_from(["ARCHFLAGS", "MACOSX_DEPLOYMENT_TARGET"]), st.text("-arch m64.01", min_size=1)
)
def test_any_value_gives_a_tag_or_an_error_that_names_its_variable(name, value):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("_PYTHON_HOST_PLATFORM", "macosx-11.0-arm64")
        try:
            said = find_macs({name: value}).wheel_platform
        except CupolaError as error:
            said = error.message
    assert re.match(rf"macosx_\d\d_\d+_arm64$|{name} is ", said)
