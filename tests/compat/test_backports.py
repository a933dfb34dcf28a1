"""Modules from a g++ that is newer than the libstdc++ which Python loads."""

import json
import os

import pytest
from described import Described, module
from projects import ROOT, answering, require

from cupola.binary.dynamic import find_library

TOOLCHAINS = ROOT / ".toolchains"
# Each line needs something that libstdc++ has gained since gcc 8.
ORDINARY = """
#include <condition_variable>
#include <iostream>
#include <locale>
#include <sstream>
#include <thread>
#include <vector>
static bool early = (std::cout << "early " << 1.5 << std::endl).good();
struct Counted {
  static inline int alive;
  Counted() { ++alive; }
  Counted(const Counted&) { ++alive; }
  ~Counted() { --alive; }
};
static std::string grown(const std::string& from) noexcept {
  std::string text(from);
  try { text.replace(1, 1, text.c_str()).shrink_to_fit(); } catch (const std::length_error&) {}
  return text;
}
static std::string ordinary() {
  std::ostringstream out;
  std::exception_ptr kept;
  try { throw Counted(); } catch (...) { kept = std::current_exception(); }
  { auto copy = kept; kept = nullptr; out << Counted::alive; }
  out << Counted::alive;
  std::mutex mutex;
  std::condition_variable changed;
  std::unique_lock<std::mutex> lock(mutex);
  std::vector<int> done(out.str().size());
  std::thread other([&] { std::lock_guard held(mutex); done[0] = 1; changed.notify_one(); });
  changed.wait(lock, [&] { return done[0]; });
  other.join();
  std::runtime_error first(" moved "), second(std::move(first));
  volatile _Float16 half = _Float16(done[0]);
  out << second.what() << grown("abc") << std::use_facet<std::ctype<char>>(out.getloc()).widen('.');
  out << float(half);
  return out.str();
}
static const std::string result = ordinary();
"""
NEW_FEATURE = """
#include <charconv>
static char text[20];
static auto end = std::to_chars(text, text + 19, 1.5);
"""


@pytest.fixture(scope="module")
def variables():
    gxx = require(str(TOOLCHAINS / "new-gxx/bin/x86_64-conda-linux-gnu-g++"))
    return {"CXX": gxx, "LD_LIBRARY_PATH": TOOLCHAINS / "old-libstdcxx/lib"}


def after_libstdcxx(project, **variables):
    """Imports the module as after torch, so that its own run paths are of no help."""
    code = "import ctypes; ctypes.CDLL('libstdc++.so.6'); import tiny; print(tiny.answer())"
    return project.python("-c", code, check=False, **variables).output


@pytest.mark.parametrize("flags", [["-std=c++20", "-g0"], ["-D_GLIBCXX_USE_CXX11_ABI=0", "-O0"]])
def test_ordinary_code_runs_with_the_old_library_and_with_the_new(project, variables, flags):
    source = answering("result.c_str()", ORDINARY)
    project.extension({"a.cpp": source}, f"extra_compile_args={flags}")
    assert "note: repaired the link of tiny" in project.build(**variables).output
    expected = "early 1.5\n10 moved aabcc.1\n"
    assert after_libstdcxx(project, **variables) == expected
    new = TOOLCHAINS / "new-gxx/lib"
    assert after_libstdcxx(project, LD_LIBRARY_PATH=new) == expected


def test_a_link_follows_the_library_that_python_loads(described, variables):
    source = module("tiny", 'std::cout.good() ? "good" : ""', "#include <iostream>")
    described.describe('targets.tiny.sources = ["a.cpp"]', {"a.cpp": source})
    new = variables | {"LD_LIBRARY_PATH": TOOLCHAINS / "new-gxx/lib"}
    assert "repaired" not in described.build(**new).output
    [built] = described.folder.glob("tiny.*.so")
    inspected = described.cupola("inspect", built, check=False, **variables)
    assert (inspected.status, "needs a newer libstdc++.so.6" in inspected.output) == (1, True)
    assert "GLIBCXX_3.4.32" in described.failure(CUPOLA_REPAIR=0, **variables)

    assert "repaired" in described.build(**variables).output
    assert after_libstdcxx(described, **variables) == "good\n"
    assert described.cupola("inspect", built, **variables).status == 0
    assert "linked" not in described.build(**variables).output


def test_a_new_feature_stops_the_build_with_a_fix_that_works(project, variables, tmp_path):
    (tmp_path / "libstdc++.so.6").write_bytes(
        (variables["LD_LIBRARY_PATH"] / "libstdc++.so.6").read_bytes()
    )
    project.extension({"a.cpp": answering("text", NEW_FEATURE)})
    assert "conda update" in project.failure(**variables)
    outside_conda = variables | {"LD_LIBRARY_PATH": tmp_path}
    error = project.failure(**outside_conda)
    assert "GLIBCXX_3.4.29  std::to_chars(" in error
    assert "g++ 8 or older" in error
    fixed = outside_conda | {"LD_PRELOAD": error.partition("LD_PRELOAD to ")[2].partition(",")[0]}
    project.build(**fixed)
    assert after_libstdcxx(project, **fixed) == "1.5\n"


def test_doctor_names_the_library_and_fails_if_nothing_would_import(tmp_path, variables):
    here = Described(tmp_path, CUPOLA_GPU="none", **variables)
    report = json.loads(here.cupola("doctor", "--json", CUPOLA_REPAIR=0, check=False).output)
    assert report["facts"]["libstdc++"][0].startswith("of gcc 8 ")
    assert "is newer than the libstdc++" in report["notes"][0]
    assert "needs a newer libstdc++.so.6" in report["problems"][0]["message"]


def test_a_conda_python_loads_the_library_of_its_own_environment(variables):
    python = TOOLCHAINS / "python/bin/python"
    environ = {"LD_LIBRARY_PATH": str(variables["LD_LIBRARY_PATH"])}
    found = find_library("libgcc_s.so.1", python, None, environ)
    assert os.path.samefile(found, TOOLCHAINS / "python/lib/libgcc_s.so.1")
