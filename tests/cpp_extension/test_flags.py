import shutil

import pytest
from projects import answering

STRINGIFY = "#define STRING(...) #__VA_ARGS__\n#define SHOW(...) STRING(__VA_ARGS__)"
AWKWARD = [
    '"a b"',
    "1,2",
    '"it\'s"',
    '"$HOME `id` $(id)"',
    r'"back\\slash \" quote"',
    "f(a, b)",
    '"größe"',
]


@pytest.mark.parametrize("name", ["a.cpp", "a.cu"])
@pytest.mark.parametrize("way", ["define_macros", "flags"])
def test_macros_stay_the_text_that_was_written(project, name, way):
    macros = [(f"M{index}", value) for index, value in enumerate(AWKWARD)]
    flags = [f"-D{macro}={value}" for macro, value in macros]
    options = (
        f"define_macros={macros!r}" if way == "define_macros" else f"extra_compile_args={flags!r}"
    )
    shown = ' "|" '.join(f"SHOW({macro})" for macro, _ in macros)
    project.extension({name: answering(shown, STRINGIFY)}, options, kind="PyCudaExtension").build()
    assert project.answer() == "|".join(AWKWARD)


def test_torchs_nvcc_flags_are_passed_and_can_be_undefined(project):
    shown = "SHOW(WITH_CUDA __CUDA_NO_HALF_CONVERSIONS__ __CUDA_NO_HALF_OPERATORS__ __cplusplus)"
    relaxed = "constexpr int one() { return 1; }\n__global__ void k(int* x) { *x = one(); }"
    flags = 'extra_compile_args={"nvcc": ["-U__CUDA_NO_HALF_OPERATORS__"]}'
    project.extension(
        {"k.cu": answering(shown, f"{STRINGIFY}\n{relaxed}")}, flags, kind="PyCudaExtension"
    ).build()
    assert project.answer() == "1 1 __CUDA_NO_HALF_OPERATORS__ 201703L"


@pytest.mark.parametrize(("key", "expected"), [("cxx", "1"), ("nvcc", "ONLY")])
def test_a_dict_with_one_key_reaches_only_that_compiler(project, key, expected):
    files = {
        "a.cpp": answering("SHOW(ONLY)", STRINGIFY),
        "k.cu": f"#if defined(ONLY) != {int(key == 'nvcc')}\n#error\n#endif",
    }
    project.extension(
        files, f'extra_compile_args={{"{key}": ["-DONLY"]}}', kind="PyCudaExtension"
    ).build()
    assert project.answer() == expected


def test_paths_relative_includes_and_loosely_written_flags_work(project):
    project.write(
        {
            "k.cu": answering("A B C", "#include <a.h>\n#include <b.h>\n#include <c.h>"),
            "one/a.h": '#define A "a"',
            "two/b.h": '#define B "b"',
            "three/c.h": '#define C "c"',
        }
    )
    flags = (
        '["-Itwo", " -I three ", "", "-march=native", "-Wall", '
        '"-gencode arch=compute_80,code=sm_80"]'
    )
    project.setup(
        f'PyCudaExtension("tiny", [Path("module.cpp"), Path("k.cu")], include_dirs=[Path("one")], '
        f'library_dirs=[Path("one")], extra_compile_args={{"nvcc": {flags}}})'
    )
    project.build(CUPOLA_ARCHS=None)
    assert project.answer() == "abc"
    assert "code=sm_80" in project.log()


def test_a_c_file_is_compiled_as_c_without_cxx_flags(project):
    source = (
        "const char* answer(void) { int class = 0; "
        'return sizeof(\'a\') == sizeof class ? "C" : ""; }'
    )
    flags = (
        'extra_compile_args=["-std=c++20", "-fno-rtti", '
        '"-fvisibility-inlines-hidden", "-Wno-reorder"]'
    )
    project.extension({"a.c": source}, flags).build()
    assert project.answer() == "C"
    assert "warning" not in project.log()


def test_a_flag_that_is_not_text_is_named(project):
    error = project.extension({}, 'extra_compile_args=[["-O3"]]').failure()
    assert "the flags of tiny hold ['-O3']" in error


@pytest.mark.parametrize(
    ("how", "expected"), [({}, False), ({"CFLAGS": "-g"}, True), ({"CXXFLAGS": "-g"}, True)]
)
def test_debug_information_is_there_only_if_asked_for(project, how, expected):
    project.extension({"a.cpp": answering('""')}).build(**how)
    [module] = project.folder.glob("*.so")
    assert (b".debug_info" in module.read_bytes()) is expected


def test_pythons_own_flags_apply_and_a_macro_can_undo_them(project):
    source = answering("SHOW(__OPTIMIZE__ NDEBUG)", STRINGIFY)
    project.extension({"a.cpp": source}, 'undef_macros=["NDEBUG"]').build()
    assert project.answer() == "1 NDEBUG"


@pytest.mark.parametrize(
    "options",
    [
        'extra_compile_args={"nvcc": ["-rdc=true"]}',
        'dlink=True, extra_compile_args={"nvcc": ["-dc"]}',
        'dlink=True, extra_compile_args={"nvcc": ["-dc", "-dlto"]}',
    ],
)
def test_device_code_is_linked_across_files(project, options):
    files = {
        "a.cu": answering(
            '"linked"', "__device__ int far();\n__global__ void k(int* x) { *x = far(); }"
        ),
        "b.cu": "__device__ int far() { return 1; }",
    }
    built = project.extension(files, options, kind="PyCudaExtension").build()
    assert "device-linked tiny" in built.output
    assert project.answer() == "linked"


def test_nvcc_macros_keep_their_escaped_quotes_and_reach_forced_headers(project):
    flags = ['-DTEXT=\\"text\\"', "-DSIZE=(2)", "-include", "forced.h"]
    files = {"k.cu": answering("TEXT"), "forced.h": "#if SIZE != 2\n#error\n#endif\n"}
    project.extension(
        files, f'extra_compile_args={{"nvcc": {flags}}}', kind="PyCudaExtension"
    ).build()
    assert project.answer() == "text"


def test_the_flags_of_condas_python_leave_the_cache_and_the_symbol_check_on(project, tmp_path):
    (folder := tmp_path / "compiler_compat").mkdir()
    (folder / "ld").symlink_to(shutil.which("ld"))
    project.variables |= {"CUPOLA_CACHE": 1, "CUPOLA_CACHE_DIR": tmp_path / "cache"}
    project.variables |= {"CFLAGS": f"-B {folder}", "LDFLAGS": "-Wl,--allow-shlib-undefined"}
    project.extension({"a.cpp": answering('"a"')}).build()
    shutil.rmtree(project.folder / "build")
    assert project.build().report.cached == 2

    (folder / "as").symlink_to(shutil.which("as"))
    project.build()
    shutil.rmtree(project.folder / "build")
    assert project.build().report.cached == 0

    project.write({"a.cpp": answering("absent()", "const char* absent();")})
    assert "undefined: absent()" in project.failure()
