"""`cupola.load` and `cupola.load_inline`, in real processes."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest
from described import UNCOMPRESSED, archs_in, module
from projects import ROOT, clean_environment, meddler

import cupola

ARRAYS = r'''
import cupola, numpy, pytest, sys
source = """
using Rows = nb::ndarray<float, nb::shape<-1, 2>, nb::c_contig, nb::device::cpu>;
void scale(Rows x, float by) { for (size_t i = 0; i < x.size(); ++i) x.data()[i] *= by; }
void on_gpu(nb::ndarray<float, nb::device::cuda>) {}
size_t handle(cupola::Stream stream) { return size_t(static_cast<CUstream_st*>(stream)); }
"""
functions = {"scale": 'a "doc" \\ ??/\nstring é', "on_gpu": "", "handle": ""}
m = cupola.load_inline("arrays", source, functions=functions)
assert "torch" not in sys.modules and m.scale.__doc__.endswith(functions["scale"])
import torch
for x in (numpy.ones((3, 2), "float32"), torch.ones(3, 2)):
    m.scale(x, 3)
    assert x.sum() == 18
    for wrong in (x[:, 0], x[::2], x.T, x == 3):
        with pytest.raises(TypeError):
            m.scale(wrong, 3)
    with pytest.raises(TypeError):
        m.on_gpu(x)
def having(**names):
    return type("Stream", (), names)()
streams = [None, 7, having(cuda_stream=8), having(ptr=9), having(__cuda_stream__=lambda _: (0, 10))]
assert list(map(m.handle, streams)) == [0, 7, 8, 9, 10]
with pytest.raises(TypeError):
    m.handle("default")
'''
KERNEL = r'''
import cupola
source = """
__global__ void twice(float* x) { x[threadIdx.x] *= 2; }
void run(nb::ndarray<float, nb::ndim<1>, nb::c_contig, nb::device::cuda> x, cupola::Stream stream) {
  twice<<<1, x.size(), 0, stream>>>(x.data());
}
"""
print(cupola.load_inline("kernel", source, functions="run").__file__)
'''


def loading(name, sources='"a.cpp"', keys=""):
    """A program that loads a module of Python's own API, which compiles in a moment."""
    call = f'cupola.load("{name}", {sources}, uses="python-headers", verbose=True, {keys})'
    return f"import cupola\nm = {call}\nprint(m.answer())"


def test_arrays_pass_without_a_copy_and_wrong_ones_are_refused(program):
    assert program.python("-c", ARRAYS).output == ""


def test_a_kernel_is_built_with_cudart_inside(program):
    path = program.python("-c", KERNEL, **UNCOMPRESSED).last_line
    assert "sm_90" in archs_in(path)
    assert "libcudart" not in subprocess.check_output(["objdump", "-p", path], text=True)


def test_changed_source_gives_the_new_code_in_the_same_process(program):
    code = """if True:
        import cupola
        def cell(number):
            source = f"inline int n = {number}; int get() {{ return n; }}"
            return cupola.load_inline("cell", source, functions=["get"])
        first, second, again = cell(1), cell(2), cell(1)
        print(first.get(), second.get(), again is first)
    """
    assert program.python("-c", code).output == "1 2 True\n"


def test_an_error_ends_with_the_line_of_the_users_snippet(program):
    source = "int fine() { return 1; }\n\nint broken() { return nowhere; }\nint also = wrong;"
    code = f"import cupola; cupola.load_inline('bad', {source!r}, functions='fine')"
    output = program.python("-c", code, check=False).output
    *_, error, quoted, _, further = output.splitlines()
    assert further == "  and 1 more error"
    assert error.startswith("  source.cpp:3:23: error: ")
    assert "int broken()" in quoted


@pytest.mark.parametrize(
    ("name", "keys", "said"),
    [
        ("my-kernel", {}, "as in 'my_kernel'"),
        ("../up", {}, "can't be a module's name"),
        (
            "fine",
            {"define": {}},
            "define is not a key that Cupola knows\nfix: did you mean 'defines'",
        ),
        ("fine", {"kind": "static"}, "no meaning for a module"),
        ("fine", {"sources": "absent.cpp"}, "names absent.cpp, which does not exist"),
    ],
)
def test_bad_arguments_are_named(tmp_path, monkeypatch, name, keys, said):
    monkeypatch.setenv("CUPOLA_CACHE_DIR", str(tmp_path))
    with pytest.raises(RuntimeError) as caught:
        cupola.load_inline(name, "", **keys)
    assert said in str(caught.value)


def test_an_unchanged_load_starts_no_build_and_any_change_does(program):
    header = '#include "value.h"\n#ifndef MORE\n#define MORE ""\n#endif'
    program.write({"a.cpp": module("watched", "VALUE MORE", header), "near/.keep": ""})
    program.write({"far/value.h": '#define VALUE "1"'})
    code = loading("watched", '"*.cpp"', 'include=["near", "far"]')
    code += '\nimport sys; print("cupola.build" in sys.modules)'

    def answer(**variables):
        return program.python("-c", code, **variables).output.split()[-2:]

    assert [answer(), answer()] == [["1", "True"], ["1", "False"]]
    dates = os.stat(program.folder / "far/value.h")
    program.write({"far/value.h": '#define VALUE "2"'})
    os.utime(program.folder / "far/value.h", ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert answer() == ["2", "True"]
    program.write({"near/value.h": '#define VALUE "3"'})
    assert answer() == ["3", "True"]
    assert answer(CXXFLAGS="""'-DMORE="x"'""") == ["3x", "True"]
    assert answer() == ["3", "False"]
    program.write({"b.cpp": "not C++"})
    assert "compiling b.cpp failed" in program.python("-c", code, check=False).output


def started(program, code, **variables):
    environ = clean_environment(**program.variables | variables)
    return subprocess.Popen(
        [sys.executable, "-c", code],
        cwd=program.folder,
        env=environ,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_of_eight_ranks_one_builds_and_all_load(program):
    program.write({"a.cpp": module("ranks", '"loaded"')})
    ranks = [started(program, loading("ranks"), RANK=n, CUPOLA_CACHE=0) for n in range(8)]
    outputs = [each.communicate()[0] for each in ranks]
    assert all(each.endswith("loaded\n") for each in outputs)
    assert "".join(outputs).count("compiled a.cpp") == 1


def test_one_name_with_two_sources_at_once_gives_each_its_own(program):
    program.write({f"{each}.cpp": module("twins", f'"{each}"') for each in "ab"})
    ranks = [started(program, loading("twins", f'"{each}.cpp"')) for each in "abab"]
    assert [each.communicate()[0].split()[-1] for each in ranks] == list("abab")


def test_a_build_that_was_killed_holds_up_no_other(program, tmp_path):
    hang = f'case "$*" in *" a.cpp "*) touch {tmp_path}/busy; exec sleep 100;; esac; exec g++ "$@"'
    program.write({"a.cpp": module("killed", '"alive"')})
    hanging = meddler(tmp_path / "cxx", "g++", hang)
    with started(program, loading("killed"), CXX=hanging) as first:
        while first.poll() is None and not (tmp_path / "busy").exists():
            time.sleep(0.05)
        first.send_signal(signal.SIGKILL)
    result = program.python("-c", loading("killed"))
    assert (result.last_line, "waiting" in result.output) == ("alive", False)


def test_each_list_of_archs_gets_its_own_module_and_device_code_is_linked(program):
    caller = "__device__ int far(int);\n__global__ void kernel(int* x) { *x = far(*x); }"
    program.write({"a.cu": module("archs", '""', caller)})
    program.write({"b.cu": "__device__ int far(int x) { return x + 1; }"})
    code = loading("archs", '"*.cu"', "device_link=True") + "\nprint(m.__file__)"
    for arch in ("80", "90", "80"):
        path = program.python("-c", code, CUPOLA_ARCHS=arch, **UNCOMPRESSED).last_line
        assert set(archs_in(path)) == {f"sm_{arch}"}


def test_a_module_built_ahead_of_time_loads_with_no_compiler_and_no_home(program, tmp_path):
    call = 'cupola.load("ahead", here / "csrc/a.cu", include=[here / "inc"], uses="python-headers")'
    init = f"import cupola, pathlib\nhere = pathlib.Path(__file__).parent\nm = {call}"
    source = module("ahead", "VALUE", "#include <value.h>\n__global__ void k() {}")
    files = {"__init__.py": init, "csrc/a.cu": source, "inc/value.h": '#define VALUE "ahead"'}
    program.write({f"pkg/{name}": text for name, text in files.items()})
    command = ["--prebuild", "pkg/cupola_prebuilt", "--archs", "8.0 9.0", "--", sys.executable]
    program.cupola("run", *command, "-c", "import pkg")
    program.folder = shutil.move(program.folder, tmp_path / "served")
    program.variables = {"PATH": "/nowhere", "CUPOLA_CACHE_DIR": "/dev/null/cache"}
    code = "import pkg; print(pkg.m.answer())"
    assert program.python("-c", code).output == "ahead\n"
    other_arch = program.python("-c", code, CUPOLA_ARCHS="8.6", check=False).output
    assert "was built from other sources, or for another" in other_arch
    shutil.move(program.folder / "pkg/cupola_prebuilt", tmp_path / "kept")
    program.variables["CUPOLA_PREBUILT"] = tmp_path / "kept"
    assert program.python("-c", code).output == "ahead\n"
    program.write({"pkg/inc/value.h": '#define VALUE "edited"'})
    assert "can't build ahead" in program.python("-c", code, check=False).output
    assert program.python("-c", code, PATH=os.environ["PATH"]).last_line == "edited"


@pytest.mark.parametrize(
    ("files", "variables"),
    [
        ({"../outside/v.h": '#define V "new"'}, {}),
        ({"near/w.h": '#define V "new"'}, {}),
        ({}, {"CXXFLAGS": "-DNEW"}),
    ],
)
def test_a_module_built_ahead_of_time_is_not_used_once_it_differs(program, files, variables):
    source = module("early", "V", '#include <w.h>\n#ifdef NEW\n#undef V\n#define V "new"\n#endif')
    program.write({"src/a.cpp": source, "far/w.h": "#include <v.h>", "near/.keep": ""})
    program.write({"../outside/v.h": '#define V "old"'})
    flags = {"cxx": [f"-I{program.folder.parent}/outside"]}
    program.write(
        {"p.py": loading("early", '"src/a.cpp"', f'include=["near", "far"], flags={flags}')}
    )
    program.cupola("run", "--prebuild", "cupola_prebuilt", sys.executable, "p.py")
    assert "1 module built ahead of time" in program.python("p.py").output
    assert program.write(files).python("p.py", **variables).last_line == "new"


def test_the_manuals_example_loads(program):
    _, code = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/just-in-time.md").read_text())
    assert "device='cuda'" in program.python("-c", f"{code}print(kernels.run.__doc__)").output


def test_a_flag_too_long_for_a_file_name_does_not_stop_building_ahead(program):
    program.write({"a.cpp": module("long_flag", '"built"')})
    code = loading("long_flag", keys='flags={"cxx": ["-frandom-seed=" + "s" * 300]}')
    program.cupola("run", "--prebuild", "ahead", "--", sys.executable, "-c", code)
    assert "1 module built ahead" in program.python("-c", code, CUPOLA_PREBUILT="ahead").output


def test_a_module_built_ahead_of_time_is_not_taken_for_other_hip_flags(program):
    program.write({"a.cpp": module("hip_flags", '"built"')})
    code = loading("hip_flags")
    program.cupola("run", "--prebuild", "ahead", "--", sys.executable, "-c", code)
    result = program.python("-c", code, CUPOLA_PREBUILT="ahead", HIPFLAGS="-DOTHER")
    assert "was built from other sources" in result.output
