"""Tests how repairs are chosen, applied, recorded and cached, with a table of its own."""

import re
import shutil

import pytest
from projects import Project, answering, require
from repairing import repairs_in

TABLE = r"""
from cupola.compat.repair import Header, Repair
from cupola.compat.repairs import language
language.REPAIRS = (
    Repair("renamed", symptom=r"\bold_name\b", usage=r"\bold_name\s*\(", rewrite="new_name("),
    Repair("defined", symptom=r"\bOLD_MACRO\b", usage=r"\bOLD_MACRO\b",
           prelude='inline const char* OLD_MACRO() { return "repaired"; }'),
    Repair("guarded", symptom="UNWANTED", usage=r"^\#error\ UNWANTED",
           rewrite="#if 0\n\\g<0>\n#endif"),
    Repair("lacking", symptom="moved", usage=r"\bmoved\b", prelude="#define moved 1",
           lacks=(Header("library.h", "has_moved"),)),
)
"""
NEW = "inline const char* new_name(const char* text) { return text; }\n"
PLACE = '#define TEXT(x) #x\n#define LINE(x) TEXT(x)\n#define HERE __FILE__ ":" LINE(__LINE__)\n'


def old(project, files, options="", **more):
    return project.extension(files, options, prelude=TABLE, **more)


def texts(folder):
    sources = (each for each in folder.rglob("*") if each.suffix in (".h", ".cpp", ".cu"))
    return {each: each.read_bytes() for each in sources if "build" not in each.parts}


def discarded(project):
    [log] = project.folder.glob("build/*/cupola/discarded.log")
    return log.read_text().count(" -c ")


@pytest.mark.parametrize("source", ["src/a.cpp", "src/a.cu", "odd $place/a b.cu"])
def test_a_header_is_rewritten_in_a_copy_that_keeps_its_name_lines_and_neighbours(project, source):
    folder = source.rpartition("/")[0]
    files = {
        source: answering("outer()", "#include <outer.h>"),
        "include/outer.h": '\ufeff#include "../private/inner.h"\r\n#define outer inner\r\n',
        "private/inner.h": f'#include "beside.h"\n{PLACE}'
        'inline const char* inner() { return old_name\n(HERE " old_name( " BESIDE); }',
        "private/beside.h": f'{NEW}#define BESIDE "right"',
        f"{folder}/beside.h": '#define BESIDE "wrong"',
        "include/beside.h": '#define BESIDE "wrong"',
    }
    old(project, files, 'include_dirs=["include"]', kind="PyCudaExtension")
    before = texts(project.folder)
    built = project.build()
    assert repairs_in(built) == {"renamed": "private/inner.h:5"}
    assert built.report.repaired == 1
    assert project.answer() == "include/../private/inner.h:6 old_name( right"
    assert texts(project.folder) == before


def test_code_that_compiles_is_left_alone(project):
    own = 'inline const char* old_name(const char*) { return "own"; }'
    built = old(project, {"a.cpp": answering('old_name("new")', NEW + own)}).build()
    assert (repairs_in(built), project.answer()) == ({}, "own")


def test_one_failure_brings_every_repair_that_the_text_calls_for(project):
    source = answering("old_name(OLD_MACRO())", f"{NEW}#error UNWANTED\n{PLACE}")
    built = old(project, {"a.cpp": f'{source}static_assert(__LINE__ == 8, "");'}).build()
    assert set(repairs_in(built)) == {"renamed", "defined", "guarded"}
    assert (project.answer(), discarded(project)) == ("repaired", 1)


def test_numpys_headers_come_with_the_repair_of_an_earlier_header(project):
    headers = "#include <xlocale.h>\n#include <Python.h>\n#include <numpy/npy_os.h>"
    built = project.extension({"a.cpp": answering('"found"', headers)}).build()
    assert (sorted(repairs_in(built).values()), discarded(project)) == (["a.cpp:1", "a.cpp:3"], 1)


def test_a_repair_that_clashes_with_the_projects_own_way_around_is_withdrawn(project):
    own = 'inline const char* OLD_MACRO() { return "own"; }'
    built = old(project, {"a.cpp": answering("old_name(OLD_MACRO())", NEW + own)}).build()
    assert (set(repairs_in(built)), project.answer()) == ({"renamed"}, "own")


def test_each_repair_has_one_note_however_many_files_need_it(project):
    files = {"a.cpp": answering("OLD_MACRO()"), "b.cpp": "const char* b = OLD_MACRO();"}
    built = old(project, files).build()
    assert (built.output.count("note: repaired"), built.report.repaired) == (1, 2)


def test_repairs_can_be_turned_off_even_after_a_repaired_build(project, tmp_path):
    cache = {"CUPOLA_CACHE": "1", "CUPOLA_CACHE_DIR": tmp_path / "cache"}
    old(project, {"a.cpp": answering("OLD_MACRO()")}).build(**cache)
    assert "OLD_MACRO" in project.failure(CUPOLA_REPAIR="0", **cache)


def test_a_repaired_file_is_fresh_and_cached_until_its_original_changes(project, tmp_path):
    cache = {"CUPOLA_CACHE": "1", "CUPOLA_CACHE_DIR": tmp_path / "cache"}
    header = NEW + 'inline const char* inner() { return old_name("%s"); }'
    old(project, {"a.cpp": answering("inner()", '#include "a.h"'), "a.h": header % "first"})
    shutil.copytree(project.folder, tmp_path / "other")
    project.build(**cache)
    assert project.build(**cache).report.fresh == 2
    copy = Project(tmp_path / "other").build(**cache)
    assert (copy.report.cached, repairs_in(copy)) == (2, {"renamed": "a.h:2"})
    project.write({"a.h": header % "second"}).build(**cache)
    assert project.answer() == "second"
    own = 'inline const char* old_name(const char*) { return "own"; }\n'
    assert not project.write({"a.h": own + header % "third"}).build(**cache).report.repaired
    assert project.answer() == "own"


def test_an_installed_header_decides_whether_a_repair_is_for_this_version(project):
    files = {"a.cpp": answering('moved ? "repaired" : ""'), "include/library.h": "// has_moved"}
    assert "moved" in old(project, files, 'include_dirs=["include"]').failure()
    project.write({"include/library.h": ""}).build()
    assert project.answer() == "repaired"
    assert "moved" in project.write({"include/library.h": "// has_moved"}).failure()


@pytest.mark.parametrize(
    ("name", "compiler"), [("a.cpp", "g++"), ("a.cpp", "clang++-19"), ("a.cu", "g++")]
)
def test_a_repaired_object_is_the_same_each_time_even_with_debug_information(
    project, name, compiler
):
    source = answering("old_name(OLD_MACRO())", NEW + "namespace { int hidden; } int* p = &hidden;")
    flags = 'extra_compile_args={"cxx": ["-g"]}'
    old(project, {name: source}, flags, kind="PyCudaExtension")
    objects = []
    for _ in range(2):
        shutil.rmtree(project.folder / "build", ignore_errors=True)
        project.build(CXX=require(compiler))
        [found] = project.folder.rglob(f"{name}.*.o")
        # With or without a repair, nvcc's objects hold its process id.
        objects.append(re.sub(rb"tmpxft_\w{8}", b"", found.read_bytes()))
    assert objects[0] == objects[1]


def test_a_file_with_a_computed_include_is_not_moved_away_from_its_neighbours(project):
    files = {
        "src/a.cpp": answering("old_name(WHICH)", f'{NEW}#define NAME "which.h"\n#include NAME'),
        "src/which.h": '#define WHICH "right"',
        "include/which.h": '#define WHICH "wrong"',
    }
    assert "old_name" in old(project, files, 'include_dirs=["include"]').failure()


def test_an_error_that_is_left_after_the_repairs_is_shown_at_its_own_line(project):
    error = old(project, {"a.cpp": answering('old_name("")', NEW) + "int x = typo;\n"}).failure()
    assert "a.cpp:4:9: error" in error
    assert "old_name" not in error


def test_a_repaired_file_stays_lean(small_torch):
    source = answering("old_name(at::first())", f"#include <ATen/ATen.h>\n{NEW}")
    report = old(small_torch, {"a.cpp": source}, kind="CppExtension").build().report
    assert (report.repaired, report.lean, report.fell_back) == (1, 1, 0)
    assert small_torch.answer() == "first"


@pytest.mark.parametrize("name", ["a.c", "a.cpp", "a.cu"])
def test_numpys_headers_are_found_until_the_project_has_its_own(project, name):
    source = "#include <Python.h>\n#include <numpy/npy_os.h>\n"
    source += '#ifndef WHOSE\n#define WHOSE "numpy"\n#endif\n'
    linkage = "" if name == "a.c" else 'extern "C"'
    files = {name: f"{source}{linkage} const char* answer() {{ return WHOSE; }}"}
    built = project.extension(files, 'include_dirs=["include"]', kind="PyCudaExtension").build()
    assert (list(repairs_in(built).values()), project.answer()) == ([f"{name}:2"], "numpy")
    project.write({"include/numpy/npy_os.h": '#define WHOSE "own"'}).build()
    assert project.answer() == "own"


def test_a_shim_gives_way_to_a_header_that_appears_later(project, tmp_path):
    cache = {"CUPOLA_CACHE": "1", "CUPOLA_CACHE_DIR": tmp_path / "cache"}
    preamble = '#include <xlocale.h>\n#ifndef WHOSE\n#define WHOSE "shim"\n#endif'
    project.extension({"a.cpp": answering("WHOSE", preamble)}, 'include_dirs=["include"]')
    project.build(**cache)
    assert (project.answer(), project.build(**cache).report.fresh) == ("shim", 2)
    project.write({"include/xlocale.h": '#define WHOSE "own"'}).build(**cache)
    assert project.answer() == "own"


def test_an_include_inside_a_string_stays_as_it_is(project):
    source = answering('old_name(R"(#include "new.h")")', '#include "new.h"')
    old(project, {"a.cpp": source, "new.h": NEW}).build()
    assert project.answer() == '#include "new.h"'


def test_an_added_header_sees_the_macros_with_which_the_source_starts(project):
    # Without _GNU_SOURCE, the C library has another strerror_r, which returns a number.
    body = "#include <string.h>\nchar* strerror_r(int, char*, size_t);\n"
    body += "float NAME = FLT_MAX;\nuint8_t NAME_byte;\nint* NAME_error() { return &errno; }\n"
    openings = {
        "a": "// #define NO\n#ifndef _GNU_SOURCE /* a\nb */\n#define _GNU_SOURCE\n#endif\n",
        "b": '#include "config.h"\n',
        "c": "#include <Python.h>\n",
    }
    files = {f"{name}.c": text + body.replace("NAME", name) for name, text in openings.items()}
    files["a.c"] += 'const char* answer() { return ""; }'
    files["config.h"] = "#ifndef G\n#define G\n#define _GNU_SOURCE 1\n#include <stdio.h>\n#endif"
    built = project.extension(files).build()
    assert built.report.repaired == 3
    assert "warning" not in built.output
