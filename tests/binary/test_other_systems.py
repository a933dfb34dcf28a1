"""The readers of Windows and macOS binaries, beside LLVM's own."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from projects import require

from cupola.binary.coff import export_list
from cupola.binary.macho import read_symbols
from cupola.model.errors import CupolaError

NAMES = st.dictionaries(
    st.from_regex(r"x[a-z_0-9]{0,20}", fullmatch=True), st.booleans(), min_size=1, max_size=8
)
"""Whether each is a function. A name of up to 8 letters is stored in another place."""
COMPILERS = {
    "msvc": ["clang-19", "--target=x86_64-pc-windows-msvc", "-c"],
    "arm": ["clang-19", "--target=aarch64-pc-windows-msvc", "-fcommon", "-c"],
    "big": ["x86_64-w64-mingw32-gcc", "-Wa,-mbig-obj", "-c"],
    "macos": ["clang-19", "--target=arm64-apple-macos11", "-fuse-ld=lld", "-nostdlib", "-bundle"],
}


def built(folder, kind, names):
    defined = (f"void {x}() {{}}" if is_code else f"int {x};" for x, is_code in names.items())
    others = 'void lacking(const char*); __attribute__((used)) static void f() { lacking("text"); }'
    program, *flags = COMPILERS[kind]
    if kind == "macos":
        flags.append("-Wl,-undefined,dynamic_lookup")
    command = [require(program), *flags, "-x", "c", "-", "-o", folder / f"{kind}.o"]
    subprocess.run(command, input="\n".join([*defined, others]), text=True, check=True)
    return folder / f"{kind}.o"


@pytest.mark.parametrize("kind", ["msvc", "arm", "big"])
@settings(max_examples=6)
@given(NAMES)
def test_the_exports_are_what_an_object_or_its_archive_defines(tmp_path_factory, kind, names):
    file = built(tmp_path_factory.mktemp("coff"), kind, names)
    archive = file.with_suffix(".lib")
    subprocess.run([require("llvm-lib-19"), f"/OUT:{archive}", file], check=True)
    lines = [f'"{name}"' if names[name] else f'"{name}" DATA' for name in sorted(names)]
    assert export_list([file]).splitlines() == ["EXPORTS", *lines]
    assert export_list([archive]) == export_list([file])


@settings(max_examples=6)
@given(NAMES)
def test_a_bundles_symbols_are_those_of_its_source(tmp_path_factory, names):
    found = read_symbols(built(tmp_path_factory.mktemp("macho"), "macos", names))
    assert (found.exported, found.looked_up) == (set(names), {"lacking", "dyld_stub_binder"})


@pytest.fixture(scope="module", params=["msvc", "macos"])
def sound(request, tmp_path_factory):
    return built(tmp_path_factory.mktemp("sound"), request.param, {"x" * 12: True, "xy": False})


@given(st.data())
def test_damage_is_an_answer_or_an_error_that_names_the_file(sound, data):
    image = bytearray(sound.read_bytes())
    for place in data.draw(st.lists(st.integers(-400, 400), max_size=8)):
        image[place] = data.draw(st.integers(0, 255))
    (path := sound.with_name("damaged")).write_bytes(
        image[: data.draw(st.integers(0, 2 * len(image)))]
    )
    try:
        answer = read_symbols(path).exported if sound.stem == "macos" else export_list([path])
    except CupolaError as error:
        assert "damaged" in error.message
    else:
        assert len(answer) < len(image)
