"""Checkouts that are told to use one build folder."""

import shutil

import pytest
from described import Described, module

TABLE = 'targets.m = { module = "tiny.m", sources = ["m.cpp"] }'


def checkout(folder, text, **variables):
    files = {"tiny/__init__.py": "", "m.cpp": module("m", f'"{text}"')}
    return Described(folder, **variables).describe(TABLE, files)


@pytest.mark.parametrize("shared", ["scratch", "one/build"])
def test_each_checkout_imports_its_own_module(tmp_path, shared):
    names = ("one", "two")
    both = [checkout(tmp_path / x, x, CUPOLA_BUILD_DIR=tmp_path / shared) for x in names]
    assert ["is another checkout's" in each.build().output for each in both] == [False, True]
    assert [each.build().compiled() for each in both] == [[], []]
    assert tuple(each.answer("tiny.m") for each in both) == names


def test_a_copied_checkout_keeps_the_build_folder_inside_it(tmp_path):
    checkout(tmp_path / "one", "one").build()
    copy = Described(shutil.copytree(tmp_path / "one", tmp_path / "two", symlinks=True))
    assert "another checkout" not in copy.build().output
