"""Tests the repairs for missing includes, newer standards, and the C APIs of Python and NumPy."""

import pytest
from projects import answering, require
from repairing import repairs_in

WITHOUT_INCLUDES = """\
#include <iosfwd>
enum class Kind : uint8_t {};
const char* digits() {
  std::array<uint32_t, 3> numbers{3, 1, 2};
  std::sort(numbers.begin(), numbers.end());
  std::ostringstream out;
  out << std::setfill('0') << std::setw(2) << numbers[0];
  out << (FLT_MAX > std::numeric_limits<int>::max());
  out << std::accumulate(numbers.begin(), numbers.end(), 0);
  static char kept[9];
  return strcpy(kept, out.str().c_str());
}
"""
BEFORE_CXX17 = """\
#include <algorithm>
#include <cstddef>
#include <memory>
#include <string>
using namespace std;
typedef unsigned char byte;
template <class T> T clamp(T x, T low, T high) { return x < low ? high : x; }
template <class T> struct Box {
  Box<T>() : value(4) {}
  explicit Box<T>(T x) : value(x) {}
  ~Box<T>() {}
  T get(bool fail) const throw(int) {
    if (fail) throw(value);
    return value;
  }
  T value;
};
std::allocator<int>::rebind<char>::other letters;
string text() {
  register byte sum = Box<int>().get(false) + clamp(0, 1, 2);
  const char* word = u8"ok";
  try { Box<int>(3).get(true); } catch (int thrown) { sum += thrown; }
  return word + to_string(sum);
}
string kept = digits() + text();
"""
OLD_C = """\
static twice(x) { return 2 * x; }
const char* answer(void) {
  int* words = "no\\0yes";
  return (const char*)words + twice(1) + one();
}
int one(void) { return 1; }
"""
OLD_PYTHON = """\
#include <Python.h>
#include <longintrepr.h>
#include <numpy/arrayobject.h>
int values() {
  if (_import_array()) return 0;
  PyObject* list = Py_BuildValue("[iii]", 7, 8, 9);
  Py_SIZE(list) = PyList_GET_SIZE(list) - 1;
  PyObject* array = PyArray_FROM_OTF(list, PyArray_INT16, NPY_IN_ARRAY | NPY_FORCECAST);
  int size = PyArray_DESCR(array)->elsize;
  return ((short*)PyArray_DATA(array))[1] * 100 + PyArray_DIM(array, 0) * 10 + size;
}
"""


def with_flags(project, files, *flags):
    options = f'extra_compile_args={{"cxx": {list(flags)}, "nvcc": {list(flags)}}}'
    kind = "PyCudaExtension" if "a.cu" in files else "PyCPUExtension"
    return project.extension(files, options, kind=kind)


@pytest.mark.parametrize(
    ("name", "compiler"), [("a.cpp", "g++"), ("a.cpp", "clang++-19"), ("a.cu", "g++")]
)
def test_old_cxx_gets_the_headers_that_it_lacks_and_keeps_its_meaning_in_cxx20(
    project, name, compiler
):
    source = answering("kept.c_str()", WITHOUT_INCLUDES + BEFORE_CXX17)
    with_flags(project, {name: source}, "-std=c++20")
    included = {note.split()[0] for note in repairs_in(project.build(CXX=require(compiler)))}
    assert included >= {"<array>", "<algorithm>", "<cfloat>", "<iomanip>", "<numeric>", "<sstream>"}
    assert project.answer() == "0116ok9"


def test_a_name_that_another_namespace_lacks_is_not_taken_for_the_standards(project):
    source = "namespace own {}\nusing namespace std;\nown::optional<int> x; int y = own::malloc;"
    with_flags(project, {"a.cpp": f"namespace std {{}}\n{source}"}).failure()
    assert not list(project.folder.glob("build/*/cupola/discarded.log"))


def test_what_newer_compilers_refuse_in_c_is_let_through(project):
    clang = require("clang-19")
    with_flags(project, {"a.c": OLD_C}).build(CC=clang, CXX=require("clang++-19"))
    assert project.answer() == "yes"


def test_a_function_that_python_does_not_declare_is_not_guessed_at(project):
    source = "const char* answer(void) { return PyUnicode_AsUTF8(0); }"
    with_flags(project, {"a.c": source})
    assert "PyUnicode_AsUTF8" in project.failure(CC=require("clang-19"), CXX=require("clang++-19"))


def test_werror_spares_only_warnings_that_are_new(project):
    old = "#include <functional>\nstruct Old : std::unary_function<int, int> {};\n"
    built = with_flags(project, {"a.cpp": answering('""', old)}, "-Wall", "-Werror").build()
    assert list(repairs_in(built).values()) == ["a.cpp:2"]
    project.write({"a.cpp": answering('""', old + "void careless() { int unused; }")})
    assert "unused" in project.failure()


def test_the_old_c_apis_of_python_and_numpy_give_the_same_values(project):
    with_flags(project, {"a.cpp": answering('values() == 822 ? "right" : ""', OLD_PYTHON)}).build()
    assert project.answer() == "right"
