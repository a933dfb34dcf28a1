import pytest
from described import UNCOMPRESSED, archs_in, module, needed, printing

from cupola.binary.dynamic import run_paths
from cupola.cli.main import main

KERNEL = "__global__ void kernel(int* x) { *x = 1; }\n"
OPTIONAL = """
    [tool.cupola.targets.show]
    kind = "executable"
    sources = ["show.cpp"]
    uses = ["gpu.runtime"]
    when = [{ if = { gpu = "cuda" }, files = [{ match = "show.cpp", language = "cuda" }] }]
"""
EITHER = {
    "show.cpp": printing(
        "%s",
        "WHERE",
        f'#ifdef __CUDACC__\n{KERNEL}#define WHERE "gpu"\n#else\n#define WHERE "cpu"\n#endif',
    )
}


def test_one_source_is_built_for_the_gpu_or_the_cpu_and_the_summary_says_which(described):
    result = described.describe(OPTIONAL, EITHER).build(**UNCOMPRESSED)
    assert "without GPU" not in result.output
    assert described.output("show") == "gpu"
    assert archs_in(described.folder / "build/bin/show") == ["sm_90"]
    assert not list(described.folder.rglob("*.cu"))
    result = described.build("--gpu=none")
    assert result.last_line.endswith("built without GPU support: CUPOLA_GPU is none")
    assert described.output("show") == "cpu"


@pytest.fixture
def without_toolkit(described, monkeypatch, tmp_path):
    described.describe(OPTIONAL, EITHER)
    monkeypatch.chdir(described.folder)
    monkeypatch.setattr("cupola.probe.cuda._candidates", lambda *_: iter(()))
    for name in ("CUDA_HOME", "CUDA_PATH", "CUPOLA_GPU"):
        monkeypatch.delenv(name, raising=False)
    return described


def test_without_a_toolkit_the_summary_says_why_there_is_no_gpu_support(without_toolkit, capsys):
    assert main(["build"]) == 0
    assert capsys.readouterr().err.endswith("without GPU support: no CUDA toolkit was found\n")


@pytest.mark.parametrize(
    ("table", "arguments", "why"),
    [
        (OPTIONAL, ["--gpu=cuda"], "CUPOLA_GPU is cuda"),
        ('gpu = "required"' + OPTIONAL, [], "this project requires a GPU build"),
        ('targets.a.sources = ["k.cu"]', [], "a has CUDA code"),
    ],
)
def test_without_a_toolkit_a_build_that_needs_one_stops(
    without_toolkit, capsys, table, arguments, why
):
    without_toolkit.describe(table, {"k.cu": KERNEL})
    assert main(["build", *arguments]) == 1
    error = capsys.readouterr().err
    assert error.startswith(f"error: {why}, but no CUDA toolkit was found")
    assert 'pip install "cupola[cuda13]"' in error


def test_a_project_that_names_no_gpu_is_not_troubled_by_a_wrong_toolkit(described):
    described.describe('targets.a = { kind = "executable", sources = ["show.cpp"] }', EITHER)
    assert "GPU" not in described.build(CUDA_HOME="/nowhere").output


def test_archs_are_intersected_with_what_targets_and_files_support(described):
    described.describe(
        """
        archs = ["7.5", "8.0", "9.0"]
        [tool.cupola.targets.a]
        kind = "plugin"
        sources = ["*.cu"]
        supported-archs = [">=8.0"]
        files = [
          { match = "hopper.cu", supported-archs = ["9.0a"] },
          { match = "blackwell.cu", supported-archs = ["10.0a", "12.0"] },
        ]
        """,
        {f"{name}.cu": KERNEL.replace("kernel", name) for name in ("all", "hopper", "blackwell")},
    )
    result = described.build(CUPOLA_ARCHS=None, **UNCOMPRESSED)
    assert "note: blackwell.cu supports none of the archs asked for" in result.output
    assert archs_in(next(described.folder.glob("build/*/*/tiny/a.so"))) == [
        "sm_80",
        "sm_90",
        "sm_90a",
    ]
    error = described.failure(CUPOLA_ARCHS=None, TORCH_CUDA_ARCH_LIST="7.5")
    assert "a supports none of the archs asked for\n  asked for  7.5\n  supported  >=8.0" in error


@pytest.mark.parametrize("where", ["own files", "static library", "one file of a static library"])
def test_device_code_is_called_across_files(described, where):
    tables = {
        "own files": 'targets.tiny = { sources = ["*.cu"], device-link = true }',
        "static library": """
            targets.tiny = { sources = ["caller.cu"], uses = ["called"] }
            targets.called = { kind = "static", sources = ["called.cu"], device-link = true }
        """,
        "one file of a static library": """
            targets.tiny = { sources = ["caller.cu"], uses = ["called"] }
            targets.called.kind = "static"
            targets.called.sources = ["called.cu"]
            targets.called.files = [{ match = ["called.cu"], flags.cuda = ["-rdc=true"] }]
        """,
    }
    caller = "__device__ int far(int);\n__global__ void kernel(int* x) { *x = far(*x); }"
    files = {"caller.cu": module("tiny", '"linked"', caller)}
    files["called.cu"] = "__device__ int far(int x) { return x + 1; }"
    assert "device-linked tiny" in described.describe(tables[where], files).build().output
    assert described.answer() == "linked"


def test_openmp_reaches_the_host_compiler_through_nvcc(described):
    count = """
        int count() {
          int n = 0;
          #pragma omp parallel num_threads(3) reduction(+:n)
          ++n;
          return n;
        }
    """
    described.describe(
        'targets.a = { kind = "executable", sources = ["a.cu"], uses = ["openmp"] }',
        {"a.cu": printing("%d", "count()", KERNEL + count)},
    ).build()
    assert described.output("a") == "3"


def test_each_cuda_library_is_found_linked_and_loaded(described):
    calls = {
        "cuda.cublas": ("cublas_v2.h", "cublasGetProperty(MAJOR_VERSION, &n)"),
        "gpu.solver": ("cusolverDn.h", "cusolverGetProperty(MAJOR_VERSION, &n)"),
        "cuda.cuSPARSE": ("cusparse.h", "cusparseGetProperty(MAJOR_VERSION, &n)"),
        "gpu.rand": ("curand.h", "curandGetProperty(MAJOR_VERSION, &n)"),
        "cuda.cudnn": ("cudnn.h", "cudnnGetProperty(MAJOR_VERSION, &n)"),
        "cuda.nvrtc": ("nvrtc.h", "nvrtcVersion(&n, &minor)"),
        "cuda.nvtx": ("nvtx3/nvToolsExt.h", '(nvtxMarkA("mark"), n = 1)'),
    }
    includes = "".join(f"#include <{header}>\n" for header, _ in calls.values())
    total = " + ".join(f"[] {{ n = 0; {call}; return n > 0; }}()" for _, call in calls.values())
    described.describe(
        f'targets.a = {{ kind = "executable", sources = ["a.cpp"], uses = {list(calls)} }}',
        {"a.cpp": printing("%d", total, f"{includes}int n, minor;")},
    ).build()
    assert described.output("a") == str(len(calls))


def test_static_cudart_leaves_nothing_of_cuda_to_load(described):
    described.describe(
        'targets.a = { kind = "executable", sources = ["a.cu"], uses = ["cuda.cudart_static"] }',
        {"a.cu": printing("%s", "cudaGetErrorName(cudaSuccess)", KERNEL)},
    ).build()
    assert described.output("a") == "cudaSuccess"
    assert not [each for each in needed(described.folder / "build/bin/a") if "cud" in each]


OLD_HABITS = """
    #include <cuda.h>
    #include <nvToolsExt.h>
    #include <cub/version.cuh>
    #include <thrust/version.h>
    int start() { nvtxMarkA("start"); return cuInit(THRUST_VERSION - CUB_VERSION); }
"""


@pytest.mark.parametrize("entry_point", ["pyproject.toml", "setup.py"])
def test_the_driver_old_nvtx_and_cccl_are_there_for_a_host_file(described, project, entry_point):
    if entry_point == "setup.py":
        source = {"a.cpp": OLD_HABITS + 'extern "C" const char* answer() { return ""; }'}
        options = 'libraries=["cuda"], extra_link_args=["-lnvToolsExt"]'
        result = project.extension(source, options, kind="PyCudaExtension").build()
    else:
        table = 'targets.tiny = { sources = ["a.cpp"], libraries = ["cuda", "nvToolsExt"] }'
        result = described.describe(
            table, {"a.cpp": module("tiny", 'start() ? "" : "0"', OLD_HABITS)}
        ).build()
    assert "in place of -lnvToolsExt" in result.output
    [built] = described.folder.glob("tiny.*.so")
    assert "libcuda.so.1" in needed(built)
    assert not [each for each in run_paths(built) if "stubs" in each or "libraries" in each]


def test_a_setup_py_that_leaves_out_its_cuda_files_is_reported(project):
    project.extension({"a.cpp": 'extern "C" const char* answer() { return ""; }'})
    assert project.build().report.without_gpu == ""
    project.write({"k.cu": KERNEL})
    assert project.build().report.without_gpu.startswith("setup.py chose so")
    assert "would be built without GPU support" in project.failure(CUPOLA_GPU="cuda")


def test_device_code_that_is_optimized_at_link_time_is_linked_so(described):
    table = """[tool.cupola.targets.a]
        kind = "executable"
        sources = ["*.cu"]
        device-link = true
        flags.cuda = ["-dlto"]"""
    caller = "__device__ int far();\n__global__ void k(int* x) { *x = far(); }"
    files = {"a.cu": printing("%d", 1, caller), "b.cu": "__device__ int far() { return 1; }"}
    described.describe(table, files).build()
    assert described.output("a") == "1"
