"""A real preprocessor sees the translated copy of a target as it would see the original."""

import os
import subprocess
from pathlib import Path

import pytest
from projects import Project

from cupola.compat.translation import translated
from cupola.model.project import LanguageFlags, Target, Usage
from cupola.probe.torch import find_torch


@pytest.fixture
def tree(tmp_path):
    return Project(tmp_path / 'my "project" é')


def seen(tree, *flags, includes=("inc",)):
    """Returns the words that the compiler gets from src/a.cpp, or its errors."""
    usage = Usage(tuple(map(Path, includes)), flags=LanguageFlags(cxx=flags))
    target = Target("t", Path(), (Path("src/a.cpp"),), usage)
    target, _ = translated(target, tree.folder, tree.folder / "build", find_torch(), usage.includes)
    folders = (f"-I{each}" for each in target.usage.includes)
    argv = ["g++", "-E", "-P", *folders, *target.usage.flags.cxx, *target.sources]
    done = subprocess.run(argv, cwd=tree.folder, capture_output=True, check=False)
    return " ".join(os.fsdecode(done.stderr or done.stdout).split())


def test_headers_that_come_and_go_are_followed(tree):
    source = '#include "h.h"\n#if __has_include(<maybe.h>)\nthere\n#endif'
    assert seen(tree.write({"src/a.cpp": source, "inc/h.h": "cudaFree;"})) == "hipFree;"
    assert seen(tree.write({"src/h.h": "cudaMalloc;", "inc/maybe.h": ""})) == "hipMalloc; there"
    (tree.folder / "src/h.h").unlink()
    (tree.folder / "inc/maybe.h").unlink()
    assert seen(tree) == "hipFree;"
    next(tree.folder.glob("build/**/h.h")).write_text("damaged")
    assert seen(tree) == "hipFree;"


def test_a_header_is_one_file_by_whatever_way_it_is_reached(tree):
    names = ['"../inc/h.h"', "<h.h>", '"link/h.h"', '"link/../far/h.h"', '"link.h"', '"e/../b.h"']
    source = "".join(f"  # include {each}\n" for each in names)
    tree.write({"src/a.cpp": source, "inc/h.h": "#pragma once\ncudaFree;", "far/h.h": "far"})
    tree.write({"src/e/unused": "", "src/b.h": "b"})
    (tree.folder / "src/link").symlink_to("../inc")
    (tree.folder / "src/link.h").symlink_to("../inc/h.h")
    assert seen(tree) == "hipFree; far b"


def test_a_header_that_a_macro_names_is_found(tree):
    source = """
        #define ONE "one.h"
        #define TEXT(x) #x
        #define NAMED(x) TEXT(x.h)
        #include ONE
        #include TWO
        #include NAMED(three)
    """
    files = {"src/one.h": "cudaFree;", "inc/two.h": "cudaMalloc;", "src/three.h": "three"}
    tree.write(files | {"src/a.cpp": source})
    assert seen(tree, "-DTWO=<two.h>") == "hipFree; hipMalloc; three"


def test_what_only_a_flag_leads_to_is_left_as_it_is(tree):
    source = '#include <vendored.h>\n#include <once.h>\n#include "once.h"'
    files = {"v/vendored.h": "cudaFree;", "src/once.h": "#pragma once\ncudaMalloc;"}
    tree.write(files | {"src/a.cpp": source})
    assert seen(tree, "-Iv", "-isystem", "src", "-include", "src/once.h") == "hipMalloc; cudaFree;"


def test_any_encoding_and_line_end_keeps_its_text_and_its_lines(tree):
    source = (
        b'\xef\xbb\xbf#include "../../out.h"\r\n"\xe9\xc3\xa9" operator<<<T>\r\n__LINE__ __FILE__'
    )
    tree.write({"src/a.cpp": source, "../out.h": "cudaFree; __FILE__"})
    outside = tree.folder.parent / "out.h"
    assert seen(tree) == f'hipFree; "{outside}" "\udce9é" operator<<<T> 3 "src/a.cpp"'
