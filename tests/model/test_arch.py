from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cupola.model.arch import Arch, ArchSet, parse_archs, supported_as


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("8.0;8.6", "8.0 8.6"),
        ("8.0 8.6", "8.0 8.6"),
        ("8.0,8.6;", "8.0 8.6"),
        (" 8.0\r\n\t8.6 ", "8.0 8.6"),
        ('"80"', "8.0"),
        ("['8.0', '9.0']", "8.0 9.0"),
        ("sm_86", "8.6"),
        ("SM_90A", "9.0a"),
        ("compute_86", "compute_86"),
        ("Ampere", "8.0 8.6+PTX"),
        ("ampere", "8.0 8.6+PTX"),
        ("8.6+ptx", "8.6+PTX"),
        ("8.6 + PTX", "8.6+PTX"),
        ("9.0a", "9.0a"),
        ("10.0f", "10.0f"),
        ("12.0", "12.0"),
        ("120", "12.0"),
    ],
)
def test_archs_are_understood_as_people_write_them(text, expected):
    parsed = parse_archs(text)
    assert " ".join(map(str, parsed.archs)) == expected
    assert parsed.unknown == ()


def test_amd_archs_and_named_sets_are_kept_apart():
    parsed = parse_archs("gfx90a:xnack-;Native 8.0")
    assert (parsed.amd, parsed.sets, parsed.archs) == (
        ("gfx90a:xnack-",),
        (ArchSet.NATIVE,),
        (Arch(80),),
    )


@pytest.mark.parametrize("word", ["8", "8.", "8.0b", "Amper", "sm_", "8.0+", "٨.٠", "9" * 5000])  # noqa: RUF001
def test_anything_else_is_unknown(word):
    assert parse_archs(word).unknown == (word,)


@given(
    st.lists(
        st.builds(Arch, st.integers(20, 199), st.sampled_from(["", "a", "f"]), ptx=st.booleans())
    ),
    st.sampled_from([" ", ";", ",", " ; "]),
)
def test_printed_archs_read_back(archs, separator):
    assert parse_archs(separator.join(map(str, archs))).archs == tuple(archs)


@given(st.text() | st.text("0189.+ ;,afsm_ptxgPTX:-"))
def test_any_text_is_archs_that_read_back_or_unknown_words(text):
    parsed = parse_archs(text)
    words = [*map(str, parsed.archs), *(each.value for each in parsed.sets), *parsed.amd]
    assert parse_archs(" ".join(words)) == replace(parsed, unknown=())
    assert words or parsed.unknown or not any(map(str.isalnum, text))


@given(st.tuples(*[st.integers(20, 199)] * 3), st.sampled_from([">={},<{}", " >= {} ; < {} "]))
def test_a_range_supports_just_the_archs_between_its_bounds(numbers, form):
    low, arch, high = map(Arch, numbers)
    assert supported_as(arch, [form.format(low, high)]) == (arch if low <= arch < high else None)
