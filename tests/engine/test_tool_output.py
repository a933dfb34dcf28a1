"""Cupola understands what the real tools write, whatever they are given."""

import os
import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from projects import require, run

from cupola.command.depfile import parse_depfile, traced_file
from cupola.command.flags import response_file
from cupola.command.nvcc_stages import dry_run, parse_dry_run
from cupola.engine.diagnosis import OwnWarnings, first_error_line

COMPILERS = {"gcc": ["g++"], "clang": ["clang++-19", "clang++"]}


def names(alphabet):
    return st.lists(st.text(alphabet, max_size=6), min_size=4, max_size=8, unique=True)


@pytest.mark.parametrize("family", COMPILERS)
@settings(max_examples=20)
@given(names("a \t#$:;%*?=,'@()[]é"))
def test_a_name_survives_a_response_file_and_a_depfile(tmp_path_factory, family, stems):
    folder = tmp_path_factory.mktemp("names")
    headers = [f"h{stem}.h" for stem in stems]
    for header in headers:
        (folder / header).write_text("")
    (folder / "flags").write_text(response_file([w for h in headers for w in ("-include", h)]))
    flags = ["-nostdinc", "-M", "-MT", "object", "-xc++", os.devnull, "@flags"]
    written = run([require(*COMPILERS[family]), *flags], folder).output
    assert list(map(os.path.normpath, parse_depfile(written))) == [os.devnull, *headers]


@pytest.mark.parametrize("linker", ["ld.bfd", "ld.gold"])
@settings(max_examples=8)
@given(names("a ().:-é"))
def test_a_linkers_trace_gives_each_file_that_it_read(tmp_path_factory, linker, stems):
    folder = tmp_path_factory.mktemp("trace")
    files = [f"f{stem}.{'ao'[index % 2]}" for index, stem in enumerate(stems)]
    run(["gcc", "-c", "-xc", os.devnull, "-o", "member.o"], folder)
    for file in files:
        run(["ar", "qc", file, "member.o"] if file[-1] == "a" else ["cp", "member.o", file], folder)
    trace = run([require(linker), "-shared", "-t", "--whole-archive", *files], folder).output
    assert set(map(traced_file, trace.splitlines())) == set(files)


DECOYS = st.lists(
    st.sampled_from(["error", ": ", "fatal", "note", " ", "cannot find", "ld", "|", "é", "; "]),
    max_size=5,
).map("".join)
HARMLESS = st.builds(
    str.format, st.sampled_from(['#warning "{}"', '#pragma message("{}")', "// {}"]), DECOYS
)
FAULTS = st.builds(
    str.format,
    st.sampled_from(['#error "{}"', "int one = fault; // {}", "#include <absent.h> // {}"]),
    DECOYS,
)


@pytest.mark.parametrize("family", COMPILERS)
@settings(max_examples=25)
@given(st.lists(HARMLESS, max_size=4), FAULTS, st.lists(HARMLESS, max_size=2), st.booleans())
def test_the_first_error_is_found_whatever_the_messages_say(
    tmp_path_factory, family, before, fault, after, color
):
    folder = tmp_path_factory.mktemp("messages")
    (folder / "a.cpp").write_text("\n".join([*before, fault, *after, "int two = other;\n"]))
    flags = ["-fsyntax-only", "a.cpp", f"-fdiagnostics-color={'always' if color else 'never'}"]
    output = run([require(*COMPILERS[family]), *flags], folder, check=False).output
    assert first_error_line(output).startswith(f"a.cpp:{len(before) + 1}:")
    warnings = OwnWarnings(folder).in_output(output)
    warned = {each.split(":")[1] for each in warnings if ":" in each}
    assert warned >= {str(at) for at, line in enumerate(before, 1) if line.startswith("#warning")}
    assert str(len(before) + 1) not in warned


CODES = ["75,code=sm_75", "75,code=sm_86", "80,code=compute_80", "90,code=sm_90", "90a,code=sm_90a"]


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from(CODES), min_size=1, unique=True),
    st.lists(
        st.sampled_from(["-rdc=true", "-G", "-O3", "-DA=ptxas", "-Xptxas=-v", "-Iin cicc "]),
        unique=True,
    ),
    st.sampled_from(["", "-t2", "-t 2", "-t=0", "--threads 4", "--threads=4"]),
)
def test_a_dry_run_loses_no_command_and_runs_none_before_its_input(cuda, codes, flags, threads):
    flags += [f"-gencode=arch=compute_{each}" for each in codes]
    command = dry_run([str(cuda.nvcc), *threads.split(), "-c", "a.cu", *flags], "/kept")
    output = run(command, Path("/")).output
    replay = parse_dry_run(output)
    assert not replay.needs_shell
    # The shell itself says what words each line has.
    said = [
        tuple(
            run(["sh", "-c", f"printf '%s\\n' {line}"], "/", **replay.variables).output.split("\n")[
                :-1
            ]
        )
        for line in re.findall(r"(?m)^#\$ (?!\w+=|rm )(.*)", output)
    ]
    groups = [replay.preprocess, *replay.groups]
    stages = {stage.argv: stage for group in groups for stage in group}
    assert sorted(stage.argv for group in groups for stage in group) == sorted(said)
    assert len(replay.preprocess) == 1 + len({each.split(",")[0] for each in codes})
    group_of = {stage.argv: index for index, group in enumerate(groups) for stage in group}
    writers = {}
    for each in said:
        files = re.findall(r"/kept/[\w.]+\.(?:ii|ptx|cubin|module_id|cpp)\b", shlex.join(each))
        for file in set(files):
            writer = writers.setdefault(file, each)
            assert writer == each or group_of[writer] < group_of[each]
            assert file in (stages[each].outputs if writer == each else stages[each].inputs)


@pytest.mark.parametrize(
    ("flag", "needs_shell"),
    [
        ("-DF(x)=x; y", False),
        ("-Ia #b ~c", False),
        ("-DA=$HOME", True),
        ("-DA=`true`", True),
        ("-Xcompiler=-I,~/include", True),
        ("-Xcompiler=-DA=1;true", True),
    ],
)
def test_a_command_that_only_a_shell_can_read_is_left_to_nvcc(cuda, flag, needs_shell):
    command = dry_run([str(cuda.nvcc), "-c", "a.cu", flag], "/kept")
    assert parse_dry_run(run(command, Path("/")).output).needs_shell == needs_shell
