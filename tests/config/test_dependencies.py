import shutil

import pytest
from described import Described, module, names_in, needed, unpacked
from projects import require, run

from cupola.binary.dynamic import run_paths

BINDINGS = {
    "pybind11": "#include <pybind11/pybind11.h>\nPYBIND11_MODULE",
    "nanobind": "#include <nanobind/nanobind.h>\nNB_MODULE",
}


@pytest.mark.parametrize("name", BINDINGS)
def test_a_binding_library_is_requested_and_works(described, name):
    described.describe(
        f'targets.tiny = {{ sources = ["a.cpp"], uses = ["{name}"] }}',
        {"a.cpp": BINDINGS[name] + '(tiny, m) { m.def("answer", [] { return 42; }); }'},
    )
    assert described.result_of("get_requires_for_build_wheel") == [name]
    described.build("--build-type=debug")
    assert described.answer() == "42"


def test_pkg_config_and_python_packages_give_their_headers_and_libraries(described):
    require("pkg-config")
    preamble = "#include <zlib.h>\n#include <numpy/numpyconfig.h>"
    described.describe(
        'targets.tiny = { sources = ["a.cpp"], uses = ["pkg-config:zlib >= 1.2", "python:numpy"] }',
        {"a.cpp": module("tiny", "NPY_ABI_VERSION ? zError(Z_STREAM_END) : 0", preamble)},
    ).build()
    assert described.answer() == "stream end"


def test_a_ready_made_library_inside_the_project_is_shipped(described, tmp_path):
    described.describe(
        'targets.tiny = { sources = ["a.cpp"], libraries = ["vendor/libready.so"] }',
        {
            "a.cpp": module("tiny", "ready()", 'extern "C" const char* ready();'),
            "vendor/ready.c": 'const char* ready(void) { return "ready"; }',
        },
    )
    flags = ["-shared", "-fPIC", "-Wl,-soname=libready.so.2"]
    run(["gcc", *flags, "ready.c", "-o", "libready.so"], described.folder / "vendor")
    described.build()
    assert described.answer() == "ready"
    installed = unpacked(described.wheel(), tmp_path / "installed")
    shutil.rmtree(described.folder)
    assert installed.answer() == "ready"


@pytest.fixture
def on_torch(small_torch):
    """A module that is bound to the mock torch."""
    return Described(small_torch.folder, PYTHONPATH=small_torch.torch.parent).describe(
        'targets.a = { module = "tiny.native", sources = ["a.cpp"], uses = ["torch"] }',
        {
            "a.cpp": module("native", "at::first()", "#include <ATen/ATen.h>"),
            "tiny/__init__.py": "",
        },
    )


def torch_of_version(small_torch, folder, version):
    shutil.copytree(small_torch.torch, folder / "torch", symlinks=True)
    (folder / "torch/version.py").write_text(f"__version__ = '{version}'\ncuda = '13.0'\n")
    return folder / "torch"


def test_a_target_on_torch_is_lean_unless_it_says_otherwise(on_torch):
    report = on_torch.build().report
    assert (report.compiled, report.lean, report.fell_back, report.cached) == (1, 1, 0, 0)
    assert on_torch.answer("tiny.native") == "first"
    assert "no difference" in on_torch.cupola("verify").last_line
    on_torch.write(
        {
            "pyproject.toml": (on_torch.folder / "pyproject.toml").read_text()
            + "\ndefaults.lean = false"
        }
    )
    report = on_torch.build().report
    assert (report.compiled, report.lean, report.fell_back, report.cached) == (1, 0, 0, 0)


def test_a_module_finds_its_torch_elsewhere_and_refuses_another(on_torch, small_torch, tmp_path):
    on_torch.write({"tiny/native.pyi": "def answer() -> str: ..."})
    wheel = on_torch.wheel()
    assert "tiny/native/__init__.pyi" in names_in(wheel)
    for version in ("2.14.3+cpu", "2.15.0"):
        torch_of_version(small_torch, tmp_path / version, version)
        unpacked(wheel, tmp_path / version)
    shutil.rmtree(small_torch.torch)
    assert Described(tmp_path / "2.14.3+cpu").answer("tiny.native") == "first"
    assert run_paths(next(tmp_path.glob("2.15.0/tiny/*.so"))) == ["$ORIGIN/../torch/lib"]
    refused = Described(tmp_path / "2.15.0").python("-c", "import tiny.native", check=False)
    assert "tiny.native was built for torch 2.14.0, but this is torch 2.15.0" in refused.output
    (tmp_path / "2.14.3+cpu/torch/lib/libtorch.so").unlink()
    broken = Described(tmp_path / "2.14.3+cpu").python("-c", "import tiny.native", check=False)
    assert "built for torch 2.14.0, but this is torch 2.14.3+cpu" in broken.output


def test_the_named_torch_comes_before_the_environments(on_torch, small_torch, tmp_path):
    named = torch_of_version(small_torch, tmp_path / "other", "2.12.0")
    loader = (
        unpacked(on_torch.wheel({"torch": str(named)}), tmp_path / "out").folder
        / "tiny/native/__init__.py"
    )
    assert "'2.12.0'" in loader.read_text()
    assert "not the folder of an installed torch" in on_torch.failure(CUPOLA_TORCH=tmp_path)


def test_a_torch_without_cuda_means_a_build_for_the_cpu(on_torch, small_torch):
    (small_torch.torch / "version.py").write_text("__version__ = '2.14.0+cpu'\ncuda = None\n")
    text = (on_torch.folder / "pyproject.toml").read_text()
    on_torch.write(
        {"pyproject.toml": text + '\ndefaults.when = [{ if.gpu = true, sources = ["k.cu"] }]'}
    )
    assert on_torch.build().report.without_gpu == "torch 2.14.0+cpu has no CUDA"


STABLE = """
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/tensor.h>
static_assert(TORCH_TARGET_VERSION == 0x020a000000000000);
int64_t size(torch::stable::Tensor tensor) { return tensor.numel(); }
STABLE_TORCH_LIBRARY(tiny, m) { m.def("size(Tensor tensor) -> int"); }
STABLE_TORCH_LIBRARY_IMPL(tiny, CPU, m) { m.impl("size", TORCH_BOX(&size)); }
"""


def test_operators_on_torchs_stable_abi_need_no_particular_python_or_torch(
    described, small_torch, tmp_path
):
    described.describe(
        """
        requires.torch = ">=2.10"
        [tool.cupola.targets]
        ops = { kind = "plugin", module = "tiny.ops", sources = ["a.cpp"], uses = ["torch.stable"] }
        """,
        {"a.cpp": STABLE},
    )
    wheel = described.wheel()
    assert "-py3-none-linux" in wheel.name
    installed = unpacked(wheel, tmp_path / "installed")
    assert "libc10.so" not in needed(installed.folder / "tiny/ops.so")
    code = "import tiny.ops, torch; print(torch.ops.tiny.size(torch.ones(2, 3)))"
    assert installed.python("-c", code).last_line == "6"
    torch_of_version(small_torch, installed.folder, "2.9.1")
    refused = installed.python("-c", "import tiny.ops", check=False)
    assert "built for torch 2.10 or later, but this is torch 2.9.1" in refused.output


@pytest.mark.parametrize("kind", ["static", "shared"])
def test_a_host_survives_closing_a_plugin_whose_openmp_threads_still_run(described, kind):
    count = """
        int count(void) {
          int n = 0;
          #pragma omp parallel num_threads(2) reduction(+:n)
          ++n;
          return n;
        }
    """
    host = """
        #include <dlfcn.h>
        #include <stdio.h>
        #include <unistd.h>
        int main(int, char** words) {
          void* plugin = dlopen(words[1], RTLD_NOW);
          int n = ((int (*)())dlsym(plugin, "entry"))();
          dlclose(plugin);
          usleep(200000);
          printf("%d", n);
        }
    """
    described.describe(
        f"""
        targets.core = {{ kind = "{kind}", sources = ["core.c"], uses = ["openmp"] }}
        targets.plug = {{ kind = "plugin", sources = ["plug.c"], uses = ["core"] }}
        targets.host = {{ kind = "executable", sources = ["host.cpp"], libraries = ["dl"] }}
        """,
        {
            "core.c": count,
            "plug.c": 'int count(void);\n__attribute__((visibility("default")))\n'
            "int entry(void) { return count(); }",
            "host.cpp": host,
        },
    ).build()
    [plugin] = described.folder.rglob("plug.so")
    argv = [described.folder / "build/bin/host", plugin]
    assert run(argv, described.folder, OMP_WAIT_POLICY="active").output == "2"
