import pytest
from projects import answering, script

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


def verify(project, tmp_path, plant):
    # Only a lean compile's preprocessor writes to a name that nvcc did not make up.
    planter = script(
        tmp_path / "g++",
        f'case "$*" in *tmpxft*) p=0;; *) p={plant};; esac; exec g++ -DPLANT=$p "$@"',
    )
    project.extension(
        {"k.cu": SOURCE, "a.cpp": "#include <ATen/ATen.h>\nauto kept = at::second();"},
        kind="CUDAExtension",
    )
    return project.cupola("verify", check=False, CUDAHOSTCXX=planter)


def test_equal_builds_have_no_difference(small_torch, tmp_path):
    result = verify(small_torch, tmp_path, 0)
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


def test_jumps_that_follow_source_positions_are_no_difference(small_torch):
    source = """
    #include <ATen/ATen.h>
    #define DISPATCH(...) __VA_ARGS__()
    struct Guard { ~Guard() {} };
    void step(int) {}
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
    small_torch.extension({"a.cpp": answering("at::first()", source)}, kind="CppExtension")
    result = small_torch.cupola("verify")
    assert "comparing a.cpp again" in result.output
    assert "no difference" in result.last_line


def test_a_changed_constant_in_a_host_file_survives_the_second_look(small_torch, tmp_path):
    planter = script(
        tmp_path / "g++",
        """
        case "$*" in *.lean.o.part)
          for word; do case $word in *.ii) sed -i s/12345/54321/ $word;; esac; done
        esac
        exec g++ "$@"
        """,
    )
    small_torch.extension(
        {"a.cpp": answering('""', "#include <ATen/ATen.h>\nint f() { return 12345; }")},
        kind="CppExtension",
    )
    result = small_torch.cupola("verify", check=False, CXX=planter)
    assert "host function f(): code differs" in result.output
    assert "1 difference between" in result.error
