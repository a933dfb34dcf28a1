"""Cupola itself in Windows CPython under wine, and what it builds there.

There are no headers of Microsoft's here, so the code for MSVC's dialect includes none.
"""

import json
import os
import re
import shutil
import subprocess
import time
import zipfile

import pytest
from described import Described, module, names_in, printing
from projects import answering, require
from wine import PYTHON, ZIG, WindowsProject, Wine, on_windows

BARE = """
#define JOIN(a, b) a##b
#define INIT(name) JOIN(PyInit_, name)
extern "C" {
const char* answer();
void* PyUnicode_FromString(const char*);
void* PyModule_Create2(void*, int);
static void* call(void*, void*) { return PyUnicode_FromString(answer()); }
static struct { const char* name; void* (*call)(void*, void*); long long flags, doc; }
    methods[2] = {{"answer", call, 4}};
static struct { long long head[5]; const char *name, *doc; long long size; void* rest[5]; }
    definition = {{1}, "tiny", nullptr, -1, {methods}};
__declspec(dllexport) void* INIT(TORCH_EXTENSION_NAME)() {
  return PyModule_Create2(&definition, 1013);
}
}
"""
FOR_NVCC = "crtdefs.h limits.h stdlib.h string.h math.h ctype.h cstdarg new utility"
SYSTEM_HEADERS = dict.fromkeys(FOR_NVCC.split(), "") | {
    "stddef.h": "#define NULL 0",
    "system.h": '#define SYSTEM "system"',
    "corecrt.h": """
        typedef unsigned long long size_t;
        #define _ACRTIMP
        #define NULL 0
        namespace std { template <class T> T&& forward(T&); }
        extern "C" { __declspec(noreturn) void exit(int); int atexit(void (*)()); }
    """,
}
NO_RUNTIME = {"CL": "/GS- /Zl", "LINK": "/NODEFAULTLIB /NOENTRY"}
LIBRARIES = """
    [tool.cupola.targets]
    base = { kind = "static", sources = ["base.c"] }
    core = { kind = "shared", sources = ["csrc/*.cpp"], uses = ["base"], include = ["inc"] }
    m = { module = "tiny.m", sources = ["m.cpp"], uses = ["core"] }
"""
LIBRARY_FILES = {
    "src/tiny/__init__.py": "",
    "base.c": 'const char* base(void) { return "base"; }',
    "inc/word.h": '#define WORD "one"',
    "csrc/core.cpp": "#include <word.h>\nconst char* core() { return WORD; }",
}
USES = 'const char* core();\nextern "C" const char* base();'


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    require(PYTHON / "python.exe")
    with Wine(tmp_path_factory.mktemp("wine")).running() as running:
        yield running


@pytest.fixture
def mingw(wine, tmp_path):
    return WindowsProject(tmp_path / "a project", wine, wine.mingw)


@pytest.fixture
def clang_cl(wine, tmp_path):
    project = WindowsProject(tmp_path / "a projéct #1 & co", wine, wine.llvm)
    project.variables |= NO_RUNTIME
    return project.write({"module.cpp": BARE})


@pytest.fixture
def msvc(wine, clang_cl, tmp_path):
    """Visual Studio is installed, and its prompt is not open."""
    home = tmp_path / "Visual Studio (2026) & é"
    for minor in ("44", "50"):
        tools = home / f"VC/Tools/MSVC/14.{minor}/bin/Hostx64/x64"
        wine.mock(tools / "cl.exe", "cl", on_windows(ZIG), f"19.{minor}.35207")
        wine.tool(tools / "link.exe", on_windows(ZIG), "lld-link")
        wine.tool(tools / "lib.exe", on_windows(ZIG), "lib")
    kits = Described(tmp_path / "Windows Kits").write(SYSTEM_HEADERS).folder
    (script := home / "VC/Auxiliary/Build/vcvarsall.bat").parent.mkdir(parents=True)
    script.write_text(
        f'@if not "%1"=="x64" exit /b 1\n@set "INCLUDE={on_windows(kits)}"\n'
        '@set "PATH=%~dp0..\\..\\Tools\\MSVC\\%3\\bin\\Hostx64\\x64;%PATH%"\n',
        newline="\r\n",
    )
    installer = wine.folder / "prefix/drive_c/Program Files (x86)/Microsoft Visual Studio/Installer"
    wine.mock(installer / "vswhere.exe", "vswhere", on_windows(home))
    # As Git for Windows does, this puts a link.exe that is no linker on PATH.
    wine.tool(tmp_path / "git/link.exe", "cmd", "/c", "exit 1")
    clang_cl.variables["WINEPATH"] = on_windows(tmp_path / "git")
    yield clang_cl
    shutil.rmtree(installer)


def headers(file):
    command = [require("llvm-readobj-19"), "--coff-imports", "--coff-exports", file]
    return subprocess.check_output(command, text=True)


def test_mingw_builds_libraries_a_module_and_programs_that_run_in_place_and_from_a_wheel(mingw):
    table = """
        show = { kind = "executable", sources = ["show.cpp"], uses = ["core"] }
        check = { kind = "test", sources = ["show.cpp"], uses = ["core"] }
    """
    text = "(text = std::string(core()) + base()).c_str()"
    preamble = f"#include <string>\n{USES}\nstatic std::string text;"
    files = {"m.cpp": module("m", text, preamble), "show.cpp": printing("%s", "core()", USES)}
    mingw.describe(LIBRARIES + table.replace("\n    ", "\n"), LIBRARY_FILES | files)
    assert "passed check" in mingw.cupola("test").output
    assert (mingw.answer("src.tiny.m"), mingw.output("show")) == ("onebase", "one")

    wheel = mingw.write({"inc/word.h": '#define WORD "two"'}).wheel()
    assert wheel.name == "tiny-1.0-cp312-cp312-win_amd64.whl"
    assert names_in(wheel) == [
        "_cupola_tiny_show.py",
        "tiny/__init__.py",
        "tiny/bin/show.exe",
        "tiny/bin/tiny_core.dll",
        "tiny/m.cp312-win_amd64.pyd",
        "tiny/m/__init__.py",
    ]
    assert mingw.answer("src.tiny.m") == "onebase"
    site = mingw.folder.with_name("site")
    mingw.python(
        "-m", "pip", "install", "--no-index", "--target", on_windows(site), "dist/" + wheel.name
    )
    shutil.rmtree(mingw.folder / "build")
    mingw.variables["PYTHONPATH"] = on_windows(site)
    assert mingw.answer("tiny.m") == "twobase"
    assert mingw.run(site / "bin/show.exe").output == "two"


def test_mingw_loads_a_changed_snippet_into_the_same_process(mingw, tmp_path):
    program = f"""
        import cupola
        for source in {[module("m", f'"{n}"') for n in (1, 2)]}:
            print(cupola.load_inline("m", source, uses="python-headers").answer(), end=" ")
    """
    mingw.variables["CUPOLA_CACHE_DIR"] = on_windows(tmp_path / "cache")
    assert mingw.write({"p.py": program}).python("p.py").output == "1 2 "


def test_a_setup_py_written_for_gcc_builds_with_msvcs_dialect(clang_cl):
    source = answering(
        "(char)-1 > 0 ? TEXT : 0", "static_assert(_MSVC_LANG > 201703L && __AVX2__);"
    )
    flags = ["-O3", "-fPIC", "-std=c++20", "-funsigned-char", "-mavx2", "-mavx", "-ftree-vectorize"]
    options = f"""include_pybind11=False, extra_compile_args={flags}, libraries=["m"],
        define_macros=[("TEXT", r'"a b\\\\c%PATH%&"')], extra_link_args=["-Wl,-z,now", "-s"]"""
    output = clang_cl.extension({"a.cpp": source}, options).build_setup().output
    assert "note: MSVC has nothing like -ftree-vectorize," in output
    assert "note: MSVC has nothing like -Wl,-z,now," in output
    assert clang_cl.answer() == "a b\\c%PATH%&"


def test_a_dll_exports_all_and_its_module_finds_it_and_is_never_stale(clang_cl, tmp_path):
    files = {"m.cpp": "#define TORCH_EXTENSION_NAME m\n" + BARE + answering("core()", USES)}
    clang_cl.describe(
        LIBRARIES + "[tool.cupola.defaults]\ninclude = ['first']", LIBRARY_FILES | files
    )
    clang_cl.variables |= {"CUPOLA_CACHE": "1", "CUPOLA_CACHE_DIR": on_windows(tmp_path / "cache")}
    (clang_cl.folder / "first").mkdir()
    assert clang_cl.build().compiled() == ["base.c", "csrc\\core.cpp", "m.cpp"]
    assert clang_cl.answer("src.tiny.m") == "one"
    exports = headers(clang_cl.folder / "src/tiny/bin/tiny_core.dll")
    assert "Name: base\n" in exports
    assert "Name: ?core@@YAPEBDXZ\n" in exports
    assert "??_C" not in exports

    header = clang_cl.folder / "inc/word.h"
    before = header.stat()
    header.write_text('#define WORD "two"')
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert clang_cl.build().compiled() == ["csrc\\core.cpp"]
    assert clang_cl.answer("src.tiny.m") == "two"

    clang_cl.write({"first/WORD.H": '#define WORD "hides"'}).build()
    assert clang_cl.answer("src.tiny.m") == "hides"

    shutil.rmtree(clang_cl.folder / "build")
    assert clang_cl.build().report.cached == 3

    clang_cl.describe("targets.base = { kind = 'static', sources = ['base.c'] }")
    clang_cl.write({"src/tiny/m/notes.txt": "the user's own"}).build()
    left = [each.name for each in clang_cl.folder.glob("src/**/*.*") if each.suffix != ".pyc"]
    assert sorted(left) == ["__init__.py", "notes.txt"]


def test_a_command_past_the_limit_goes_through_a_response_file(clang_cl):
    macros = [(f"PADDING_{n}", '"é ' + "x" * 100 + '\\\\"') for n in range(400)]
    folders = [f"missing folder {n} {'x' * 100}" for n in range(400)]
    options = f"include_pybind11=False, define_macros={macros!a}, library_dirs={folders}"
    clang_cl.extension({"a.cpp": answering("PADDING_399 + 102")}, options).build_setup()
    assert clang_cl.answer() == "x\\"


def test_msvc_is_found_without_its_prompt_and_understood_in_another_language(msvc):
    source = answering("SYSTEM WORD", '#include <system.h>\n#include "Wörd.h"')
    options = "include_pybind11=False, extra_compile_args=['/I', 'first']"
    msvc.extension({"a.cpp": source, "Wörd.h": '#define WORD "1"'}, options)
    msvc.build_setup()
    assert msvc.answer() == "system1"
    assert "MSVC\\14.50" in next(msvc.folder.glob("build/**/build.log")).read_text(errors="replace")
    assert msvc.write({"first/system.h": '#define SYSTEM "own"'}).build_setup().compiled() == [
        "a.cpp"
    ]
    assert msvc.answer() == "own1"
    error = msvc.write({"Wörd.h": "int a = nöne;"}).build_setup(check=False).error
    assert "Wörd.h(1,9): Fehler C2065: use of undeclared identifier 'nöne'" in error


def test_nvcc_from_wheels_compiles_and_device_links_and_follows_each_pass(msvc):
    """With no C runtime to link, the library can't be loaded."""
    table = """
        [tool.cupola.targets.a]
        kind = "plugin"
        sources = ["k.cu", "runtime.c"]
        device-link = true
        defines = { TEXT = '"a, b"' }
        flags.cuda = ["-Xcompiler", "-fPIC,-mavx2"]
        flags.cxx = ["/MT"]
        flags.link = ["/FORCE:UNRESOLVED"]
    """
    source = """
        static_assert(sizeof TEXT == 5 && __AVX2__ && _MT);
        #ifdef _DLL
        #error it has another C runtime than the C++ files
        #endif
        #ifdef __CUDA_ARCH__
        #include "on the/device.h"
        #endif
        __global__ void kernel() {}
    """
    runtime = "__declspec(thread) int _Init_thread_epoch;"
    msvc.describe(table, {"k.cu": source, "runtime.c": runtime, "on the/device.h": ""}).build()
    [library] = msvc.folder.glob("build/**/a.dll")
    assert b".nv_fatb" in library.read_bytes()
    assert "Name: ?kernel@@YAXXZ" in headers(library)
    log = next(msvc.folder.glob("build/*/build.log")).read_text(errors="replace")
    assert set(re.findall(r"MSVC.(14\.\d\d)", log)) == {"14.44"}, "this CUDA refuses the newer"
    assert msvc.build().compiled() == []
    assert "#error seen" in msvc.write({"on the/device.h": "#error seen"}).failure()


def test_with_no_compiler_the_error_says_what_to_install(clang_cl):
    clang_cl.extension({"a.cpp": ""}, "include_pybind11=False")
    error = clang_cl.build_setup(check=False, WINEPATH=None).error
    assert "fix: install the Build Tools for Visual Studio" in error


def test_no_compiler_outlives_a_killed_build(clang_cl):
    writer = "import time\nwhile True: open('ticks', 'a').write('.'); time.sleep(0.05)"
    starter = "import subprocess, sys; subprocess.run([sys.executable, 'writer.py'])"
    table = f'targets.a = {{ kind = "command", command = ["{{python}}", "-c", "{starter}"] }}'
    ticks = clang_cl.describe(table, {"writer.py": writer}).folder / "ticks"
    with clang_cl.start(PYTHON / "python.exe", "-m", "cupola", "build") as build:
        while not ticks.exists():
            assert build.poll() is None, build.stdout.read()
            time.sleep(0.05)
        build.kill()
    sizes = [-1, 0]
    while sizes[-1] != sizes[-2]:
        assert len(sizes) < 30
        time.sleep(1)
        sizes.append(ticks.stat().st_size)


def test_cupola_wheel_and_doctor_run(mingw):
    mingw.write({"module.cpp": module("tiny", '"built"')}).extension({}, "include_pybind11=False")
    assert mingw.cupola("wheel", ".").report.modules == 1
    [wheel] = mingw.folder.glob("dist/*.whl")
    zipfile.ZipFile(wheel).extractall(mingw.folder)
    assert mingw.answer() == "built"
    assert json.loads(mingw.cupola("doctor", "--json", CUPOLA_GPU="none").output)["problems"] == []
