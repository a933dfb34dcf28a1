import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from projects import answering

from cupola.command.depfile import parse_depfile

WARNINGS = "".join(f'#warning "error: only a warning {n}"\n' for n in range(1500))


@pytest.mark.parametrize("name", ["a.cpp", "a.cu"])
def test_the_first_error_comes_last_with_its_source_line_and_then_the_log(project, name):
    source = WARNINGS + "int one = first_fault;\n" + WARNINGS + "int two = second_fault;\n"
    lines = project.extension({name: source}, kind="PyCudaExtension").failure().splitlines()
    assert lines[0] == f"error: compiling {name} failed"
    assert "1501" in lines[1]
    assert "int one = first_fault;" in lines[2]
    assert lines[-2].strip() == "and 1 more error"
    assert len(lines) < 8
    assert "second_fault" in Path(lines[-1].removeprefix("  full log: ")).read_text()


def test_the_compilers_own_remedy_is_kept(project):
    source = "namespace lib { int total; }\nint one = total;\nint two = lib::totl;\n"
    source = f"template <class T> struct A : T {{ int f() {{ return g(); }} }};\n{source}"
    error = project.extension({"a.cpp": source}).failure()
    assert "note: (if you use" in error
    assert "and 2 more errors" in error


def test_an_sdist_without_its_headers_leads_to_the_repository(project):
    project.extension({"a.cpp": '#include "kernel.cuh"'})
    assert "repository" not in project.failure()
    assert "git+https" in project.write({"PKG-INFO": ""}).failure()


def test_compiler_output_that_is_not_utf8_is_shown(project):
    error = project.extension({"a.cpp": b"#error caf\xe9 \xff\xfe\n"}).failure()
    assert "#error caf" in error


def test_warnings_about_the_projects_own_code_are_shown(project):
    built = project.extension({"a.cpp": answering('""', "static int unused;")}).build()
    assert "a.cpp:1:12: warning" in built.output


def test_each_deprecated_name_is_shown_once_in_a_build(project):
    old = "template <class T> [[deprecated]] T early(); [[deprecated]] extern int late;\n"
    old += "template <class T> T early() { return 0; }\n"
    uses = "[[maybe_unused]] static int f() { return early<int>()\n + early<char>()\n + late; }"
    files = {"a.cpp": answering('""', f"{old}{uses}\nint late;"), "b.cpp": old + uses}
    assert project.extension(files).build().output.count("is deprecated") == 2


def test_a_symbol_that_nothing_defines_fails_the_build_and_is_named(project):
    project.extension(
        {"a.cpp": answering("lib::forgotten(1)", "namespace lib { const char* forgotten(int); }")}
    )
    assert "undefined: lib::forgotten(int)" in project.failure()
    assert not list(project.folder.rglob("tiny*.so"))
    assert "undefined: lib::forgotten(int)" in project.failure()


def test_a_missing_library_is_named(project):
    assert "cannot find -lnowhere" in project.extension({}, 'libraries=["nowhere"]').failure()


@given(st.lists(st.text("ab /:#$é", min_size=1)))
def test_depfiles_give_back_the_names_that_gcc_escaped(names):
    escaped = (name.replace("$", "$$").replace("#", "\\#").replace(" ", "\\ ") for name in names)
    assert parse_depfile("object: " + " \\\n ".join(escaped) + "\n") == names


@pytest.mark.parametrize(("header", "use"), [("Python.h", "python-headers"), ("cuda.h", "cudart")])
def test_a_header_that_a_dependency_would_bring_names_it(described, header, use):
    table = 'targets.a = { kind = "plugin", sources = ["a.c"] }'
    error = described.describe(table, {"a.c": f"#include <{header}>"}).failure()
    assert use in error.partition("fix: ")[2]


@pytest.mark.parametrize("jobs", [1, 3])
def test_the_errors_of_an_attempt_do_not_depend_on_how_many_stages_ran(project, jobs):
    source = "#ifdef __CUDA_ARCH__\nint a = device_fault;\n#else\nint a = host_fault;\n#endif\n"
    project.extension({"a.cu": source}, kind="PyCudaExtension")
    project.failure(CUPOLA_ARCHS="8.0 9.0", CUPOLA_JOBS=jobs)
    [log] = project.folder.glob("build/*/cupola/discarded.log")
    assert set(re.findall(r"\w+_fault", log.read_text())) == {"host_fault"}
