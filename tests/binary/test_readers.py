"""The readers agree with binutils and nvcc, and meet any damage with a clear error."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from projects import run

from cupola.binary.dynamic import defines, run_paths, soname, undefined_symbols
from cupola.binary.elf import Elf
from cupola.binary.fatbin import image_names, read_images
from cupola.model.errors import CupolaError
from cupola.verify.compare import compare

SOURCE = """
extern "C" __device__ int printf(const char*, ...);
__constant__ float scale[2] = {2.f, 3.f};
__device__ int table[4] = {1, 2, 3, 4};
__device__ __noinline__ float helper(float x) { return x * x + 1; }
namespace { __global__ void k(float* p) { *p = helper(*p) * scale[table[int(*p)]]; printf("k"); } }
void launch(float* p) { k<<<1, 1>>>(p); }
"""
NAMES = st.text("ab_.$é", min_size=1, max_size=30).map("s{}".format)


@settings(max_examples=20)
@given(st.dictionaries(NAMES, st.booleans(), max_size=40), NAMES, st.sampled_from(["gnu", "sysv"]))
def test_a_library_gives_back_the_names_that_it_was_linked_with(
    tmp_path_factory, symbols, name, style
):
    folder = tmp_path_factory.mktemp("library")
    lines = (
        f'.globl "{it}"\n"{it}": .byte 0' if own else f'.quad "{it}"' for it, own in symbols.items()
    )
    (folder / "a.s").write_text("\n".join([".data", *lines, ""]))
    run(["as", "a.s", "-o", "a.o"], folder)
    flags = [f"--hash-style={style}", f"-soname={name}", f"-rpath=/{name}"]
    run(["ld", "-shared", *flags, "a.o", "-o", "a.so"], folder)
    library = folder / "a.so"
    assert (soname(library), run_paths(library)) == (name, [f"/{name}"])
    assert {each: defines(library, each) for each in symbols} == symbols
    absent = sorted(each for each, own in symbols.items() if not own)
    assert undefined_symbols(library, search=[], providers=[]) == absent


@settings(max_examples=20)
@given(
    st.sets(st.sampled_from(["75", "80", "90", "90a", "100", "100f"]), min_size=1), st.booleans()
)
def test_a_fat_binary_gives_back_the_images_that_were_packed(
    tmp_path_factory, cuda, archs, compress
):
    folder = tmp_path_factory.mktemp("fatbin")
    for arch in archs:
        (folder / f"{arch}.ptx").write_text(f".version 8.8\n.target sm_{arch}\n.address_size 64\n")
    flags = [f"--image3=kind=ptx,sm={arch},file={arch}.ptx" for arch in archs]
    flags += ["-compress-all" if compress else "-compress=false"]
    run([cuda.nvcc.with_name("fatbinary"), "-64", "--create=packed", *flags], folder)
    (folder / "a.s").write_text('.section .nv_fatbin, "a"\n.incbin "packed"\n')
    run(["as", "a.s", "-o", "a.o"], folder)
    elf = Elf.open(folder / "a.o")
    assert sorted(image_names(elf)) == sorted(f"compute_{arch}" for arch in archs)
    for name, image in ({} if compress else read_images(elf)).items():
        assert f".target {name.replace('compute', 'sm')}\n".encode() in image.content


@pytest.fixture(scope="module")
def unit(tmp_path_factory, cuda):
    folder = tmp_path_factory.mktemp("unit")
    (folder / "a.cu").write_text(SOURCE)
    run([cuda.nvcc, "-c", "a.cu", "-arch=sm_80", "-Xfatbin", "-compress=false"], folder)
    return folder / "a.o"


def outcome(unit, content):
    """The differences from the sound object, or None after an error that names the file."""
    damaged = unit.with_name("damaged.o")
    # An earlier one may still be mapped.
    damaged.unlink(missing_ok=True)
    damaged.write_bytes(content)
    try:
        return compare(unit, damaged).differences
    except CupolaError as error:
        assert str(damaged) in error.message
        return None


@pytest.mark.parametrize("part", ["fatbin", "sm_80", "compute_80"])
@given(st.randoms(use_true_random=True))
def test_any_damage_to_gpu_code_gives_a_result_or_an_error_that_names_the_file(unit, part, random):
    content, elf = bytearray(unit.read_bytes()), Elf.open(unit)
    if part == "fatbin":
        start, size = next(each.offset for each in elf.sections if each.name == ".nv_fatbin"), 96
    else:
        image = read_images(elf)[part].content
        start, size = content.index(image), len(image)
    values = b'\0{};"[]=, 9' if part == "compute_80" else [0, 1, 255, *random.randbytes(3)]
    for _ in range(random.randint(1, 8)):
        content[start + random.randrange(size)] = random.choice(values)
    differences = outcome(unit, content)
    assert {each.kind for each in differences or ()} <= {"GPU code"}


@given(st.floats(0, 1, exclude_max=True))
def test_an_object_that_is_cut_off_anywhere_is_an_error(unit, share):
    content = unit.read_bytes()
    assert outcome(unit, content[: int(len(content) * share)]) is None


def test_amd_families_are_named_beside_single_gpus(tmp_path):
    archs = ["gfx10-3-generic", "gfx11-generic", "gfx90a"]
    targets = "".join(f'.asciz "hipv4-amdgcn-amd-amdhsa--{arch}"\n' for arch in archs)
    (tmp_path / "a.s").write_text(f'.section .hip_fatbin,"a"\n{targets}')
    subprocess.run(["g++", "-c", "a.s"], cwd=tmp_path, check=True)
    assert image_names(Elf.open(tmp_path / "a.o")) == archs
