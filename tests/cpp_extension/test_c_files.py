"""In a torch project, a `.c` file is C++ as under torch's builder, and C if that fails."""

import pytest
from projects import answering

LANGUAGE = """
#ifdef __cplusplus
extern "C" const char* answer() { return "C++"; }
#else
const char* answer(void) { return "C"; }
#endif
"""
ONLY_C = "int class = 1;\n"


@pytest.mark.parametrize(
    ("kind", "command", "language"),
    [
        ("CppExtension", "BuildExtension", "C++"),
        ("CppExtension", "BuildExtension.with_options(use_ninja=False)", "C"),
        ("PyCPUExtension", "BuildExtension", "C"),
        ("Extension", "BuildExtension", "C"),
    ],
)
def test_the_language_is_that_of_torchs_builder(small_torch, kind, command, language):
    output = small_torch.extension({"a.c": LANGUAGE}, kind=kind, command=command).build().output
    assert (small_torch.answer(), "note:" in output) == (language, False)


def test_one_file_that_is_only_c_takes_the_others_along_until_it_is_fixed(small_torch):
    small_torch.extension({"a.c": LANGUAGE, "b.c": ONLY_C}, kind="CppExtension")
    assert "are compiled as C" in small_torch.build().output
    assert small_torch.answer() == "C"
    again = small_torch.build()
    assert (again.compiled(), "linked" in again.output) == ([], False)
    small_torch.write({"b.c": "int fixed;"}).build()
    assert small_torch.answer() == "C++"


@pytest.mark.parametrize("optional", [False, True])
def test_a_file_that_links_only_as_c_is_c(small_torch, optional):
    files = {
        "a.c": 'const char* word(void) { return "linked"; }',
        "b.cpp": answering("word()", '#include <ATen/ATen.h>\nextern "C" const char* word();'),
    }
    built = small_torch.extension(files, f"optional={optional}", kind="CppExtension").build()
    assert small_torch.answer() == "linked"
    assert built.compiled().count("b.cpp") == 1


def test_another_extension_keeps_its_language(small_torch):
    small_torch.write({"a.c": LANGUAGE, "b.c": ONLY_C}).setup(
        'CppExtension("one", ["module.cpp", "a.c"]), '
        'CppExtension("two", ["module.cpp", "a.c", "b.c"])'
    ).build()
    assert (small_torch.answer("one"), small_torch.answer("two")) == ("C++", "C")


def test_an_error_in_both_languages_is_reported(small_torch):
    error = small_torch.extension({"a.c": "int x = nowhere;"}, kind="CppExtension").failure()
    assert "nowhere" in error
