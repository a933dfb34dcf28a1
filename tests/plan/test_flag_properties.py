"""Cupola reads flags as the real compilers do, however they are spelled."""

import os
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from projects import ROOT, Project, answering, clean_environment, run

from cupola.model.settings import Settings
from cupola.model.toolchain import Toolchain
from cupola.plan.archs import arch_flags, archs_of, gencode_flags, take_arch_flags
from cupola.plan.standard import take_standard
from cupola.probe.compilers import find_cxx
from cupola.probe.machine import find_python


def option(names, values):
    """Draws an option that is joined to its value, or followed by it."""
    pairs = st.tuples(st.sampled_from(names), values)
    return pairs.map(list) | pairs.map(lambda pair: ["=".join(pair)])


def spelled(forms):
    numbers = st.sampled_from(["75", "80", "86", "90"])
    return st.builds(str.format, st.sampled_from(forms), numbers)


GENCODE = option(
    ["-gencode", "--generate-code"],
    spelled(
        [
            "arch=compute_{0},code=sm_{0}",
            "arch=compute_{0},code=compute_{0}",
            "arch=compute_75,code=sm_{0}",
            "code=sm_{0},arch=compute_{0}",
            "arch=compute_{0},code=[sm_{0},compute_{0}]",
            'arch=compute_{0},code="sm_{0},compute_{0}"',
        ]
    ),
)
ARCH = ["-arch", "--gpu-architecture"]
SHORTHAND = option(ARCH, spelled(["sm_{}", "compute_{}"])) | st.builds(
    list.__add__,
    option(ARCH, st.just("compute_75")),
    option(["-code", "--gpu-code"], spelled(["sm_{}", "sm_{},compute_75"])),
)
OTHER = st.sampled_from([["-O2"], ["-I/research"], ["-DA=sm_80"], ["-Xcompiler", "-march=native"]])


@pytest.fixture(scope="module")
def tools(cuda):
    return Toolchain(find_cxx(clean_environment()), find_python(), cuda=cuda)


def images(cuda, flags):
    """Returns what nvcc says that it would put in the fat binary."""
    said = run([cuda.nvcc, "--dryrun", "-c", "a.cu", *flags], ROOT).output
    return set(re.findall(r"kind=(elf|ptx),sm=(\w+)", said))


@settings(max_examples=25)
@given(
    st.builds(list.__add__, st.lists(GENCODE, max_size=3), st.lists(SHORTHAND, max_size=1))
    .filter(bool)
    .flatmap(lambda own: st.lists(OTHER, max_size=3).flatmap(lambda r: st.permutations(own + r)))
)
@example([["-gencode=code=sm_80,arch=compute_80"], ["-arch=sm_86"]])
@example([["-arch=compute_75", "-code=sm_86"]])
def test_a_projects_archs_are_those_that_nvcc_would_build(cuda, tools, groups):
    flags = [word for group in groups for word in group]
    wanted = images(cuda, flags)
    assert wanted
    rest, own = take_arch_flags(flags)
    chosen = arch_flags(own, tools, Settings(), pytest.fail)
    assert images(cuda, [*rest, *chosen]) == wanted
    assert images(cuda, [*rest, *gencode_flags(archs_of(chosen, tools))]) == wanted


YEARS = ["98", "03", "0x", "11", "1y", "14", "1z", "17", "2a", "20", "2b", "23"]
STANDARDS = st.builds("{}++{}".format, st.sampled_from(["c", "gnu"]), st.sampled_from(YEARS))


@settings(max_examples=30)
@given(
    st.lists(
        option(["--std"], STANDARDS)
        | STANDARDS.map(lambda each: [f"-std={each}"])
        | st.sampled_from([["-O2"], ["-DA=-std=c++11"], ["-Istd=c++14"]])
    )
)
def test_the_standard_that_is_taken_is_the_one_that_gcc_would_use(groups):
    def macros(flags):
        defined = run(["g++", "-E", "-dM", "-xc++", os.devnull, *flags], ROOT).output
        return set(re.findall(r"#define (?:__cplusplus|__STRICT_ANSI__|A) .*", defined))

    flags = [word for group in groups for word in group]
    rest, standard = take_standard(flags)
    assert not [each for each in rest if each.startswith(("-std", "--std"))]
    chosen = [f"-std={standard}"] if standard else []
    assert macros([*rest, *chosen]) == macros(flags)


LITERALS = st.text("a ,;'\"\\$`#%&|<>(){}[]*~!=@é", max_size=8).map(
    lambda text: '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'
)
TOKENS = st.sampled_from(["a", "1", "1.5f", "-2", "(b,c)", "d::e<f>", "'x'", "$g", "&", "~", "%"])
VALUES = st.lists(LITERALS | TOKENS, max_size=3).map(" ".join)


@settings(max_examples=3)
@given(st.lists(VALUES, min_size=60, max_size=60))
def test_a_macro_reaches_nvcc_and_the_host_compiler_as_it_was_written(tmp_path_factory, values):
    shown = ' "\\n" '.join(f"SHOW(M{index})" for index in range(len(values)))
    preamble = "#define STRING(...) #__VA_ARGS__\n#define SHOW(...) STRING(__VA_ARGS__)\n"
    files = {
        "a.cpp": f"{preamble}const char* host() {{ return {shown}; }}",
        "k.cu": answering(
            f'strcmp(host(), {shown}) ? "unequal" : host()',
            f"#include <string.h>\n{preamble}const char* host();",
        ),
    }
    macros = [(f"M{index}", value) for index, value in enumerate(values)]
    project = Project(tmp_path_factory.mktemp("macros"))
    project.extension(files, f"define_macros={macros!r}", kind="PyCudaExtension").build()
    printed = project.python("-c", "import tiny; print(tiny.answer())").output
    assert printed.splitlines() == values
