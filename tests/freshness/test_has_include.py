"""A header that comes or goes is noticed, however the test for it is spelt."""

import tracemalloc
from pathlib import Path

import pytest
from described import printing

from cupola.freshness.files import Files
from cupola.model.steps import Action, Step
from cupola.probe.torch import find_torch

HAVE = "#define HAVE(x) __has_include(x)\n"
STEP = Step(Action.COMPILE, "t", "a.c", (), Path("a.o"), "", "")


def found_in(folder, *texts, words=()):
    paths = [folder / f"{number}.h" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text.encode())
    return Files().header_tests(STEP, list(map(str, paths)), words)


@pytest.mark.parametrize(
    "texts",
    [
        [HAVE, '#if HAVE("opt.h")'],
        [HAVE, "#define OUTER(y) (1 && HAVE(y))", "#elif OUTER( <opt.h> )"],
        ["#define ALIAS __has_include", "#if ALIAS(<opt.h>)"],
        ["#define ANY(...) __has_include_next(__VA_ARGS__)", "#if ANY(<opt.h>)"],
        [HAVE, '#define HAS_OPT HAVE("opt.h")'],
        ['#if __has_\\\ninclude("opt.h")'],
        ['#if __has_\\\r\ninclude("opt.h")\r\n'],
        ['/* */ %:if __has_include /* two\nlines */ ( /**/ "opt.h")'],
        ['char* s = "/*";\n#if defined(__has_include) && __has_include("opt.h")\n/**/'],
        ['#if __has_embed("opt.h")'],
    ],
)
def test_a_header_that_is_written_out_is_tracked(tmp_path, texts):
    assert found_in(tmp_path, *texts) == ({"opt.h"}, False)


@pytest.mark.parametrize(
    "texts",
    [
        [HAVE, "#if HAVE(NAME)"],
        [HAVE, "#if HAVE(<FOLDER/opt.h>)"],
        [HAVE, '#if CALL(HAVE, "opt.h")'],
        [HAVE, "#if CALL(HAVE)"],
        ["#define HAS_INCLUDE(x) __has_include(#x)", "#if HAS_INCLUDE(opt.h)"],
        ["#define IN_LIB(x) __has_include(<lib/x.h>)", "#if IN_LIB(opt)"],
        ["#define FOUND __has_include(NAME)", "#define AGAIN FOUND", "#if AGAIN"],
        ['#if JOIN(__has_, include)("opt.h")'],
    ],
)
def test_a_name_that_the_preprocessor_makes_is_known_to_be_unknown(tmp_path, texts):
    assert found_in(tmp_path, *texts).has_unknown


def test_a_macro_of_the_command_line_counts(tmp_path):
    words = ["-DHAVE(x)=__has_include(x)"]
    assert found_in(tmp_path, "#if HAVE(<opt.h>)", words=words) == ({"opt.h"}, False)


def test_the_libraries_own_tests_can_all_be_tracked(cuda):
    folders = [*find_torch().includes[:1], *cuda.system_includes, Path("/usr/include/c++")]
    paths = [str(path) for folder in folders for path in folder.rglob("*") if path.is_file()]
    tests = Files().header_tests(STEP, paths, [])
    assert "cxxabi.h" in tests.headers
    assert not tests.has_unknown


@pytest.mark.parametrize("operand", ['"opt.h"', "NAME"])
def test_a_header_that_appears_reaches_the_build_and_the_cache(described, tmp_path, operand):
    test = f'#define NAME "opt.h"\n#if HAVE({operand})\n#define V 2\n#else\n#define V 1\n#endif'
    files = {"have.h": HAVE, "a.c": printing("%d", "V", f'#include "have.h"\n{test}')}
    described.describe('targets.a = { kind = "executable", sources = ["a.c"] }', files)
    described.variables = {"CUPOLA_CACHE": 1, "CUPOLA_CACHE_DIR": tmp_path / "cache"}
    described.build()
    described.build()
    described.write({"opt.h": ""}).build()
    assert described.output("a") == "2"


@pytest.mark.parametrize("start", [b"!<arch>\n", b"int text;\n" * 10])
def test_a_huge_file_is_never_held_whole_and_its_end_counts(tmp_path, start):
    path, size, digests = tmp_path / "huge", 200 << 20, set()
    tracemalloc.start()
    try:
        for end in (b"1", b"2"):
            with path.open("wb") as file:
                file.write(start)
                file.seek(size)
                file.write(end)
            digests.add(Files().of(str(path)).digest)
        assert tracemalloc.get_traced_memory()[1] < size * 0.75
    finally:
        tracemalloc.stop()
    assert len(digests) == 2
