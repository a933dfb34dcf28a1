from pathlib import Path

import pytest
from projects import answering, meddler, require, script

from cupola.verify.compare import Comparison, Difference
from cupola.verify.verification import distinct_differences

SOURCE = answering(
    "at::first()",
    """
    #include <ATen/ATen.h>
    __global__ void scale(float* x) { *x *= 2 + (PLANT == 1); }
    double host(double x) { return x * (2 + (PLANT == 2)); }
    #if PLANT == 3
    static double early = host(1);
    #endif
    """,
)


@pytest.fixture(params=["gcc", "clang"])
def compiler(request):
    return require("g++") if request.param == "gcc" else require("clang++-19", "clang++")


def verify(project, tmp_path, plant, compiler="g++", level="-O0"):
    # Only a lean compile's preprocessor writes to a name that nvcc did not make up.
    planter = script(
        tmp_path / Path(compiler).name,
        f'case "$*" in *tmpxft*) p=0;; *) p={plant};; esac; exec {compiler} -DPLANT=$p "$@"',
    )
    project.extension(
        {"k.cu": SOURCE, "a.cpp": "#include <ATen/ATen.h>\nauto kept = at::second();"},
        f"extra_compile_args={{'cxx': ['-O0'], 'nvcc': ['{level}']}}",
        kind="CUDAExtension",
    )
    return project.cupola("verify", check=False, CUDAHOSTCXX=planter)


def test_equal_builds_have_no_difference(small_torch, tmp_path, compiler):
    result = verify(small_torch, tmp_path, 0, compiler, "-O3")
    assert result.status == 0, result.output
    assert result.last_line.startswith("cupola: no difference: compared 1 GPU function, ")


@pytest.mark.parametrize(
    ("plant", "named"),
    [
        (1, "GPU code scale(float*)"),
        (2, "host function host(double): code differs"),
        (3, "initializer "),
    ],
)
def test_a_planted_difference_is_named(small_torch, tmp_path, plant, named):
    result = verify(small_torch, tmp_path, plant)
    assert "between the plain and lean builds" in result.error
    assert "k.cu differs" in result.output
    assert named in result.output
    assert "a.cpp differs" not in result.output


def test_gpu_code_is_compared_when_the_host_code_is_optimized(small_torch, tmp_path):
    result = verify(small_torch, tmp_path, 1, require("clang++-19", "clang++"), "-O2")
    assert named_in(result) == {"GPU code scale(float*)"}


# One function for each way in which a lean compile could change the meaning.
SENSITIVE = """
#include <ATen/ATen.h>

template <class T> constexpr const char* type_name() { return __PRETTY_FUNCTION__; }
constexpr unsigned hashed(const char* text) { return *text ? *text + 31 * hashed(text + 1) : 0; }
struct Spelled {};
const char* type_text() { constexpr auto text = type_name<Spelled>(); return text; }
unsigned type_id() { constexpr unsigned id = hashed(type_name<Spelled>()); return id; }

#pragma pack(push, 1)
struct Record { char tag; double value; };
#pragma pack(pop)
int record_size() { return sizeof(Record); }

int training = 1;
void eval() { training = 2; }
struct Module { void eval() { training = 0; } };
struct Layer : Module { void freeze(); };
void Layer::freeze() { eval(); }

template <class T> struct Boxed { static T call(T x) { return x * 2; } };
extern template struct Boxed<int>;
int doubled() { return Boxed<int>::call(training) + 1; }

// At -O0, gcc lays out these jumps by their positions, which preprocessing changes.
#define DISPATCH(...) __VA_ARGS__()
struct Guard { ~Guard() {} };
void step(int n) { training += n; }
void loop(int n) {
  DISPATCH([&] {
    Guard guard;
    for (int j = 0; j < n; j++) {
      if (j == 1) { continue; }
      step(j);
    }
  });
}
"""
INSTANCES = """
template <class T> struct Boxed { static T call(T x) { return x * 2; } };
template struct Boxed<int>;
"""


def named_in(result):
    lines = result.output.partition(" differs between plain")[2].partition("\nerror: ")[0]
    return {line.strip().partition(": ")[0] for line in lines.splitlines() if line[:2] == "  "}


def verify_edited(project, tmp_path, compiler, edit, level="-O2"):
    """Runs verify with a compiler that applies a sed script to any preprocessed text it gets."""
    (tmp_path / "edit.sed").write_text(edit)
    editor = meddler(
        tmp_path / Path(compiler).name,
        compiler,
        f"""
        case " $* " in *" -c "*)
          for word; do case $word in *.ii) sed -i -f '{tmp_path}/edit.sed' "$word";; esac; done
        esac
        exec {compiler} "$@"
        """,
    )
    project.extension(
        {"a.cpp": answering('""', SENSITIVE), "instances.cpp": INSTANCES},
        f"extra_compile_args=['{level}']",
        kind="CppExtension",
    )
    return project.cupola("verify", check=False, CXX=editor)


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_unedited_text_has_no_difference(small_torch, tmp_path, compiler, level):
    result = verify_edited(small_torch, tmp_path, compiler, "", level)
    assert result.last_line.startswith("cupola: no difference"), result.output
    assert result.last_line.endswith(" in 1 file")


# Each sed command, with the functions that it changes.
PLANTS = {
    # The text of a type, and its hash.
    "s/Spelled/Spelt/g": ["type_text()", "type_id()"],
    # Something is lost between the two halves, which the plain compile does not have.
    "/pragma pack/d": ["record_size()"],
    # A lookup finds another function.
    "s/struct Module {.*/struct Module {};/": ["Layer::freeze()", "Module::eval()"],
    # A body that the object does not hold is cut, so only an optimizer sees it.
    "s/return x . 2;/__builtin_unreachable();/": ["doubled()"],
}


def test_each_sort_of_change_in_meaning_is_named(small_torch, tmp_path, compiler):
    result = verify_edited(small_torch, tmp_path, compiler, "\n".join(PLANTS))
    changed = {f"host function {name}" for names in PLANTS.values() for name in names}
    assert named_in(result) == changed, result.output
    assert "6 differences between the plain and lean builds" in result.error


def test_a_function_that_only_optimized_dead_code_left_behind_is_no_difference():
    left_behind = Difference("host function", "empty()", "only in the first")
    changed = Difference("host function", "caller()", "code differs")
    optimized, lowest = Comparison((left_behind, changed), 0, 2, 0), Comparison((), 0, 2, 0)
    assert distinct_differences([optimized, lowest]) == [changed]
    assert distinct_differences([optimized]) == [left_behind, changed]
