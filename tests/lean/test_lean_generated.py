"""Random programs print the same, plain and trimmed. `LEAN_SEEDS=1000` tries more of them."""

import os

import generated
import pytest
from test_lean_meaning import Project

from cupola.lean.trimmer import ABSENT

SEEDS = range(int(os.environ.get("LEAN_SEEDS", "8")))
WORLDS = 40


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_lookups_find_the_same_declarations(tmp_path, seed):
    project = Project(tmp_path)
    project.write(generated.files(seed, WORLDS))
    plain = project.preprocess()
    expected = project.output(plain).splitlines()
    assert len({line.split()[-1] for line in expected}) > 10, "the probes tell too little"
    [whole] = project.trim([plain], cut_bodies=False)
    assert whole.count(b"return") < plain.count(b"return"), "nothing was removed"
    assert project.output(whole).splitlines() == expected
    [cut] = project.trim([plain], cut_bodies=True)
    if ABSENT.encode() not in project.compile(cut):
        assert project.link_and_run().splitlines() == expected
