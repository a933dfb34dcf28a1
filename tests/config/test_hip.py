"""Builds for AMD's GPUs, with the real hipcc. Nothing here runs on one."""

import os

import pytest
from described import Described, example, module, needed, printing
from projects import ROOT, clean_environment, require, run, script

from cupola.model.settings import Settings
from cupola.model.toolchain import Torch
from cupola.plan.hip import chosen_archs
from cupola.probe.rocm import find_rocm, visible_gpus

KERNEL = "__global__ void kernel(int* x) { x[threadIdx.x] = 1; }\n"


@pytest.fixture
def amd(described):
    require("hipcc")
    described.variables = {"CUPOLA_GPU": "hip", "CUPOLA_ARCHS": "gfx90a"}
    return described


def archs(project, pattern):
    output = project.cupola("inspect", next(project.folder.glob(pattern))).output
    return output.splitlines()[1].split()[1:]


def test_one_source_serves_both_vendors(amd):
    which = '#ifdef __HIPCC__\n#define WHO "amd"\n#else\n#define WHO "nvidia"\n#endif\n'
    table = """
        archs = { cuda = "8.0", hip = ["gfx90a:xnack-", "gfx1030"] }
        [tool.cupola.targets.tiny]
        sources = ["a.cu"]
        defines.TEXT = '" $(a), `b`"'
        when = [{ if = { hip = ">=5", arch = "gfx1030" }, sources = ["b.hip"] }]
    """
    files = {"a.cu": module("tiny", "WHO TEXT", which + KERNEL)}
    amd.describe(table, files | {"b.hip": "#include <hip/hip_runtime.h>\n__global__ void b() {}"})
    assert amd.build(CUPOLA_ARCHS=None).compiled() == ["a.cu", "b.hip"]
    assert (amd.answer(), archs(amd, "tiny*.so")) == ("amd $(a), `b`", ["gfx1030", "gfx90a"])
    amd.build(CUPOLA_ARCHS=None, PYTORCH_ROCM_ARCH="GFX908;")
    assert archs(amd, "tiny*.so") == ["gfx908"]
    amd.build(CUPOLA_ARCHS=None, CUPOLA_GPU="cuda")
    assert (amd.answer(), archs(amd, "tiny*.so")) == ("nvidia $(a), `b`", ["sm_80"])


def test_a_header_that_one_gpu_pass_alone_reads_is_followed(amd, tmp_path):
    source = '#ifdef __gfx908__\n#include "one pass.h"\n#endif\n' + KERNEL
    table = 'targets.k = { kind = "shared", sources = ["k.cu"] }'
    amd.variables |= {"CUPOLA_ARCHS": "gfx908 gfx90a", "CUPOLA_CACHE": 1}
    amd.variables["CUPOLA_CACHE_DIR"] = tmp_path / "cache"
    amd.describe(table, {"k.cu": source, "one pass.h": ""}).build()
    other = Described(tmp_path / "other", **amd.variables)
    other.describe(table, {"k.cu": source, "one pass.h": ""})
    assert other.build().report.cached == 1
    assert "#error seen" in other.write({"one pass.h": "#error seen"}).failure()


def test_the_vendors_libraries_are_found_for_host_code(amd):
    calls = "hiprtcVersion(&n, &n) + hiprandGetVersion(&n) + (n == 0)"
    headers = "#include <hip/hiprtc.h>\n#include <hiprand/hiprand.h>\nint n;"
    table = (
        'targets.a = { kind = "executable", sources = ["a.cpp"], uses = ["gpu.rtc", "gpu.rand"] }'
    )
    amd.describe(table, {"a.cpp": printing("%d", f"int({calls}) > 1", headers)}).build()
    assert amd.output("a") == "0"
    assert any(each.startswith("libhiprand") for each in needed(amd.folder / "build/bin/a"))


def test_the_ctc_example_builds(amd, tmp_path):
    ctc = example("ctc", tmp_path)
    ctc.variables = amd.variables
    assert "passed test-cpu" in ctc.cupola("test", "test-cpu", "test-gpu").output
    assert archs(ctc, "build/*/in-place/ctc/lib/libctc.so") == ["gfx90a"]


def test_device_code_calls_across_files_and_into_a_static_library(amd):
    table = """
        targets.far = { kind = "static", sources = ["far.cu"], device-link = true }
        targets.tiny = { sources = ["a.cu", "near.cu"], uses = ["far"] }
    """
    caller = "__device__ int far(), near();\n__global__ void k(int* x) { *x = far() + near(); }"
    files = {f"{name}.cu": f"__device__ int {name}() {{ return 1; }}" for name in ("far", "near")}
    files["far.cu"] += '\nconst char* text() { return "linked"; }'
    files["a.cu"] = module("tiny", "text()", f"const char* text();\n{caller}")
    amd.describe(table, files).build(CUPOLA_ARCHS="gfx908 gfx90a")
    assert (amd.answer(), archs(amd, "tiny*.so")) == ("linked", ["gfx908", "gfx90a"])


def test_a_target_that_uses_torch_is_translated_and_followed(amd, rocm_torch):
    amd.variables |= rocm_torch.variables
    source = module("tiny", "CONTEXT NAME", "#include <ATen/cuda/CUDAContext.h>\n#include <name.h>")
    table = 'targets.tiny = { sources = ["a.cu"], include = ["inc"], uses = ["torch"] }'
    amd.describe(table, {"a.cu": source, "inc/name.h": '#define NAME " cudaFree"'}).build()
    assert amd.build().compiled() == []
    amd.write({"inc/name.h": '#define NAME " cudaMalloc"'}).build()
    assert amd.answer() == "context hipMalloc"


def test_a_snippet_is_loaded(amd):
    source = module("tiny", '"loaded"', KERNEL)
    call = f"cupola.load_inline('tiny', {source!r}, uses='python-headers')"
    amd.write({"p.py": f"import cupola\nm = {call}\nprint(m.answer(), m.__file__)"})
    answer, path = amd.python("p.py", CUPOLA_CACHE_DIR=amd.folder / "cache").last_line.split()
    assert (answer, "libamdhip64" in " ".join(needed(path))) == ("loaded", True)


@pytest.mark.parametrize(
    ("keys", "variables", "said"),
    [
        ("", {"CUPOLA_ARCHS": "gfx999"}, "it offers gfx"),
        (', supported-archs = ["gfx908", "9.0"]', {}, "supports none of the archs"),
        (', uses = ["cuda.cublas"]', {}, "but CUPOLA_GPU is hip"),
        (', uses = ["gpu.dnn"]', {}, "MIOpen development package"),
        (', uses = ["torch"]', {}, "HIP code that uses torch"),
        ("", {"ROCM_PATH": "/nowhere"}, "ROCM_PATH is '/nowhere'"),
        ("", {"PATH": "/nowhere"}, "apt install hipcc"),
    ],
)
def test_what_cannot_be_built_is_named(amd, keys, variables, said):
    amd.describe(f'targets.k = {{ kind = "shared", sources = ["k.cu"]{keys} }}', {"k.cu": KERNEL})
    assert said in amd.failure(**variables)


@pytest.mark.parametrize(
    ("variables", "archs"),
    [
        ({}, "gfx1100 gfx90a gfx942"),
        ({"HIP_VISIBLE_DEVICES": "2"}, "gfx942"),
        ({"HIP_VISIBLE_DEVICES": "1, 0"}, "gfx1100 gfx90a"),
        ({"HIP_VISIBLE_DEVICES": "0,7,1"}, "gfx90a"),
        ({"HIP_VISIBLE_DEVICES": "-1"}, ""),
        ({"HIP_VISIBLE_DEVICES": "", "CUDA_VISIBLE_DEVICES": "1"}, "gfx1100"),
        ({"HIP_VISIBLE_DEVICES": "0", "CUDA_VISIBLE_DEVICES": "1"}, "gfx90a"),
        ({"ROCR_VISIBLE_DEVICES": "2,1", "HIP_VISIBLE_DEVICES": "0"}, "gfx942"),
        ({"ROCR_VISIBLE_DEVICES": "GPU-000000000000000A"}, "gfx942"),
    ],
)
def test_the_visible_gpus_are_read_from_the_drivers_files(tmp_path, variables, archs):
    versions = {"0": 0, "1": 90010, "2": 110000, "10": 90402}
    files = {
        f"{n}/properties": f"unique_id {n}\ngfx_target_version {v}\n" for n, v in versions.items()
    }
    nodes = Described(tmp_path).write(files).folder
    assert visible_gpus(variables, nodes) == tuple(archs.split())


def test_all_is_every_current_arch_that_this_rocm_has_libraries_for(amd):
    rocm = find_rocm(clean_environment())
    archs = chosen_archs(rocm, Settings.from_variables({"CUPOLA_ARCHS": "all"}), None, pytest.fail)
    assert {"gfx900", "gfx90c", "gfx1036"} <= set(archs)
    assert "gfx803" not in archs
    flags = [f"--offload-arch={each}" for each in archs]
    run([*rocm.compiler.command, *flags, "-x", "hip", "-c", os.devnull, "-###"], ROOT)


@pytest.mark.parametrize("variables", [{}, {"CUPOLA_ARCHS": "torch"}])
def test_torchs_archs_are_those_that_it_was_built_for(amd, variables):
    rocm = find_rocm(clean_environment())
    torch = Torch(ROOT, "2.9", hip=True, amd_archs=("gfx906:xnack-", "gfx1031", "gfx9999"))
    archs = chosen_archs(rocm, Settings.from_variables(variables), None, lambda _: None, torch)
    assert archs == ["gfx906:xnack-", "gfx1031"]


@pytest.mark.parametrize("family", ["gfx11-generic", "GFX10-3-generic", "gfx9-generic:xnack-"])
def test_a_family_of_gpus_is_compiled_for(described, family):
    # Debian's hipcc calls a clang from before these names, and has no libraries for them.
    command = f"{require('clang++-19')} -nogpulib -nogpuinc"
    hipcc = f'echo "hipcc-cmd: {command}"; exec {command} "$@"'
    script(described.folder / "rocm/bin/hipcc", hipcc)
    described.write({"rocm/include/hip/hip_runtime_api.h": ""})
    described.describe(
        'targets.k = { kind = "static", sources = ["k.hip"] }',
        {"k.hip": "__attribute__((device)) int value = 1;"},
    ).build(CUPOLA_GPU="hip", CUPOLA_ARCHS=family, ROCM_PATH=described.folder / "rocm")
    [built] = described.folder.glob("build/**/k.hip.*.o")
    assert f"amdhsa--{family.lower()}".encode() in built.read_bytes()
