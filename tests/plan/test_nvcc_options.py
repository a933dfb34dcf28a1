"""nvcc gets users' text as text, reads lists as it would itself, and is run through its wrapper."""

import os
import shutil

import pytest
from described import printing
from projects import answering, clean_environment, require, script

from cupola.command.nvcc_flags import NvccFlags
from cupola.command.nvcc_quoting import Quoting
from cupola.model.errors import CupolaError
from cupola.probe.cuda import find_cuda

TABLE = """
    [tool.cupola.targets.a]
    kind = "executable"
    sources = ["a.cu"]
    uses = ["cuda.cudart-static"]
"""
CODE = "$(touch RAN)`touch RAN`"
KERNEL = "__global__ void kernel() {}"


def ran(folder):
    return list(folder.rglob("RAN"))


def test_no_flag_is_run_by_the_shell(described, tmp_path):
    flags = [
        f'--define-macro=A="{CODE}"',
        *("-Xcompiler", f"-Wall,'-DB=\\\"{CODE}\\\"'"),
        *("--pre-include", f"forced {CODE}.h"),
        f"--system-include=system {CODE}",
        f"--include-path=one,two {CODE}",
        f"--library-path={CODE}",
        f"-fdebug-prefix-map={CODE}=.",
        *("-Xlinker", CODE),
        *("--options-file", "options"),
    ]
    headers = "#include <e.h>\n#include <f.h>\n#include <g.h>"
    files = {
        "a.cu": printing("%s", "A B C D E F G H", f"{headers}\n{KERNEL}"),
        "options": f'--define-macro "C=\\"{CODE}\\""',
        f"forced {CODE}.h": '#define D "d"',
        f"system {CODE}/e.h": '#define E "e"',
        "one/f.h": '#define F "f"',
        f"two {CODE}/g.h": '#define G "g"',
    }
    listed = ", ".join(f"'''{flag} '''" for flag in flags)
    described.describe(f"{TABLE}device-link = true\nflags.cuda = [{listed}]", files)
    described.variables["NVCC_APPEND_FLAGS"] = f"--define-macro 'H=\"{CODE}\"'"
    described.build()
    assert described.output("a") == f"{CODE * 3}defg{CODE}"
    assert "] " not in described.build().output
    described.write({"options": '-DC=\\"c\\"'}).build(CUPOLA_ARCHS="8.0 9.0")
    assert described.output("a") == f"{CODE * 2}cdefg{CODE}"
    assert not ran(tmp_path)


def test_no_path_is_run_by_the_shell(described, cuda, tmp_path):
    odd = tmp_path / f"odd {CODE}"
    shutil.copytree(cuda.root, odd / "cuda", copy_function=os.symlink)
    (odd / "cuda/bin/nvcc").unlink()
    shutil.copy(cuda.nvcc, odd / "cuda/bin")
    (odd / "g++").symlink_to(require("g++"))
    described.folder = odd / "project"
    files = {"a.cu": printing("%d", "1", KERNEL)}
    described.describe(f"{TABLE}device-link = true", files)
    described.variables = {"CUDA_HOME": odd / "cuda", "CXX": odd / "g++", "TMPDIR": odd}
    described.build()
    assert described.output("a") == "1"
    assert "] " not in described.build().output
    assert not ran(tmp_path)


@pytest.mark.parametrize(
    "flags", [["-Xptxas", CODE], ["--nvlink-options=-v;id"], [f"--frandom-seed={CODE}"], ["-l`id`"]]
)
def test_what_can_only_reach_the_shell_is_refused(tmp_path, flags):
    with pytest.raises(CupolaError, match="to the shell as code"):
        Quoting(tmp_path, {}).flags(flags)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (["-Ia,b", "-I", "c,d", "-I=e,f"], ["-Ia", "-Ib", "-Ic", "-Id", "-Ie", "-If"]),
        (["--library=a,b", "-lineinfo", "-L", "c,d"], ["-la", "-lb", "-lineinfo", "-Lc", "-Ld"]),
        (["-isystem=a,b"], ["-isystem", "a", "-isystem", "b"]),
        (['-I"a,b",c', "-Ihere,too"], ["-Ia,b", "-Ic", "-Ihere,too"]),
        (["-Xcompiler", "-Ia,b"], ["-Xcompiler", "-Ia,b"]),
    ],
)
def test_a_list_becomes_one_option_for_each_item(tmp_path, given, meant):
    (tmp_path / "here,too").mkdir()
    assert list(NvccFlags(tmp_path, tmp_path / "build").spelt_out(given)) == meant


@pytest.mark.parametrize("how", ["PATH", "PYTORCH_NVCC"])
def test_a_wrapper_of_nvcc_is_run_and_followed(described, cuda, tmp_path, how):
    wrapper = script(tmp_path / "bin/nvcc", f'exec {cuda.nvcc} $(cat {tmp_path}/flags) "$@"')
    described.variables = {"PATH": f"{wrapper.parent}:{clean_environment()['PATH']}"}
    if how == "PYTORCH_NVCC":
        described.variables |= {how: f"{require('ccache')} nvcc", "CUDA_HOME": cuda.root}
        described.variables |= {"CCACHE_DIR": tmp_path / "ccache", "CUPOLA_ARCHS": "8.0 9.0"}
    assert find_cuda(clean_environment(**described.variables), None).root == cuda.root
    described.describe(TABLE, {"a.cu": printing("%d", "V")})
    for value, more in (("1", ""), ("2", "--threads 2")):
        (tmp_path / "flags").write_text(f"-DV={value} {more}")
        described.build()
        assert described.output("a") == value
        assert "] " not in described.build().output


@pytest.mark.parametrize("how", ["PATH", "late"])
def test_setup_py_runs_a_wrapper_of_nvcc_too(project, cuda, tmp_path, how):
    wrapper = script(tmp_path / "bin/nvcc", f'exec {cuda.nvcc} -DSITE "$@"')
    source = answering("TEXT", '#ifdef SITE\n#define TEXT "site"\n#endif')
    prelude = f"assert CUDA_HOME; os.environ['PYTORCH_NVCC'] = '{wrapper}'" if how == "late" else ""
    project.extension({"k.cu": source}, kind="PyCudaExtension", prelude=prelude)
    path = clean_environment()["PATH"]
    project.build(PATH=f"{wrapper.parent}:{path}" if how == "PATH" else path)
    assert project.answer() == "site"


def test_a_pytorch_nvcc_that_is_no_nvcc_is_an_error():
    with pytest.raises(CupolaError, match="PYTORCH_NVCC is 'ccache absent'"):
        find_cuda(clean_environment(PYTORCH_NVCC="ccache absent"), None)
