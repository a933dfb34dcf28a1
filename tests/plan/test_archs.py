"""A toolkit's own list of archs decides, so that its next release needs no new Cupola."""

from pathlib import Path

import pytest

from cupola.model.errors import CupolaError
from cupola.model.settings import Settings
from cupola.model.toolchain import Compiler, Cuda, Python, Toolchain
from cupola.plan.archs import arch_flags


def codes(offered, asked, note):
    cuda = Cuda(Path(), Path(), (15, 0), "PATH", frozenset(offered.split()))
    tools = Toolchain(Compiler((), Path(), "gcc", "12"), Python(Path(), Path()), cuda=cuda)
    flags = arch_flags([], tools, Settings.from_variables({"CUPOLA_ARCHS": asked}), note)
    return [flag.rpartition("=")[2] for flag in flags]


@pytest.mark.parametrize("old", ["5.0", "8.9", "9.0a"])
def test_a_later_toolkit_builds_its_new_archs_and_drops_the_old_with_a_note(old):
    notes = []
    assert codes("100 110 140 140a", f"{old} 14.0a", notes.append) == ["sm_140a"]
    assert "has dropped arch" in notes[0]


@pytest.mark.parametrize("word", ["4.0", "8.8", "10.1", "12.0"])
def test_an_arch_that_an_earlier_toolkit_never_had_is_an_error(word):
    with pytest.raises(CupolaError, match="is not an arch that"):
        codes("50 80 89 90", word, pytest.fail)


@pytest.mark.parametrize(
    ("offered", "asked", "built"),
    [("100 110 110a", "10.1a", "sm_110a"), ("100 101", "11.0", "sm_101")],
)
def test_thor_is_built_under_this_toolkits_number_for_it(offered, asked, built):
    notes = []
    assert codes(offered, asked, notes.append) == [built]
    assert "calls arch" in notes[0]


def test_a_generation_is_built_as_far_as_the_toolkit_knows_it():
    notes = []
    assert codes("90 100 101 120", "Blackwell", notes.append) == ["sm_100", "sm_120"]
    assert len(notes) == 2
