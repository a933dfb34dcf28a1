import random
import shutil
import subprocess

import pytest
from projects import require

from cupola.probe.ignores import Ignores

NAMES = ["a", "b", "lib"]
FILES = ["x.log", "y.py", "keep"]
WORDS = [*NAMES, *FILES, "*", "*.log", "?", "[ab]", "**"]


def pattern(chance):
    words = chance.choices(WORDS, k=chance.choice([1, 1, 2, 3]))
    return chance.choice(["", "", "!", "/", "!/"]) + "/".join(words) + chance.choice(["", "", "/"])


@pytest.mark.parametrize("seed", range(40))
def test_without_git_the_same_files_are_ignored_as_with_it(tmp_path, seed):
    chance = random.Random(seed)
    folders = ["", *(f"{a}/" for a in NAMES), *(f"{a}/{b}/" for a in NAMES for b in NAMES)]
    paths = [folder + name for folder in folders for name in FILES]
    for path in paths:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    for folder in folders[:3]:
        (tmp_path / folder / ".gitignore").write_text("\n".join(pattern(chance) for _ in range(6)))
    subprocess.run([require("git"), "init", "-q"], cwd=tmp_path, check=True)
    asked = ["git", "ls-files", "--others", "--exclude-standard"]
    kept = subprocess.check_output(asked, cwd=tmp_path, text=True).split()
    shutil.rmtree(tmp_path / ".git")
    ignores = Ignores(tmp_path)
    assert {each for each in paths if not ignores.matches(each)} == set(kept) & set(paths)
