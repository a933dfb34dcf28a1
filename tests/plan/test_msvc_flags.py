import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from projects import require

from cupola.plan.msvc_flags import for_compiler, for_linker, for_nvcc

GCCS = """-O0 -Os -O3 -Ofast -g -fopenmp -funsigned-char -fno-rtti -fno-exceptions -fpermissive
    -ffunction-sections -fdata-sections -fno-stack-protector -mavx -mfma -mavx512f -Wall -Wextra
    -Werror -std=c++11 -std=gnu++17 -std=c++20 -std=c++23 -fPIC -pthread -Wno-sign-compare
    -fvisibility=hidden -march=native -ftree-vectorize -Wshadow -pedantic --coverage""".split()  # noqa: SIM905


def translated(function, flags):
    notes = []
    return " ".join(function(flags.split(), notes.append)), notes


@pytest.mark.parametrize(
    ("function", "flags", "meant"),
    [
        (for_compiler, "-O3 -g -fPIC -std=gnu++17 -fopenmp", "/O2 /Z7 /std:c++17 /openmp"),
        (for_compiler, "-mavx512f -mavx2 -mavx", "/arch:AVX512"),
        (for_compiler, "-isystem a -includeb.h -DA=-O3", "/Ia /FIb.h -DA=-O3"),
        (for_linker, "-L a -lz -lm -lstdc++fs -Wl,-rpath,b -s", "/LIBPATH:a z.lib"),
        (for_nvcc, "-O3 -Xcompiler=-O3,-fPIC -fopenmp", "-O3 -Xcompiler /O2 -Xcompiler /openmp"),
        (for_nvcc, "-Xcompiler /Zi,/std:c++17", "-Xcompiler /Z7"),
    ],
)
def test_common_flags_of_gcc_are_translated_without_a_note(function, flags, meant):
    assert translated(function, flags) == (meant, [])


@pytest.mark.parametrize(
    ("function", "flags"),
    [
        (for_compiler, "/Ox -Ox -fp:fast -favor:AMD64 -guard:cf -W4 -WX -wd4251 -Wv:18 -utf-8"),
        (
            for_linker,
            "-LIBPATH:a -libpath:b -LTCG -largeaddressaware -machine:x64 -manifest -force -map",
        ),
        (for_nvcc, "--use_fast_math -maxrregcount=32 -ftz=true -Xptxas -v -lineinfo"),
    ],
)
def test_the_tools_own_flags_stay_even_with_a_dash(function, flags):
    assert translated(function, flags) == (flags, [])


def test_the_rest_are_named_in_one_note():
    flags, [note] = translated(for_compiler, "-march=native -O2 -Wshadow -march=native")
    assert flags == "/O2"
    assert "nothing like -march=native -Wshadow, " in note


@settings(max_examples=20)
@given(st.lists(st.sampled_from(GCCS), min_size=4, max_size=16))
def test_clang_cl_knows_every_translation_and_a_second_changes_nothing(flags):
    once = for_compiler(flags, lambda _: None)
    assert for_compiler(once, pytest.fail) == once
    command = [require("clang-cl-19"), "-Werror=unknown-argument", *once, "/E", "/Tp/dev/null"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
