"""Shared helpers write whole files, and give the digests that stored keys rely on."""

import stat

import pytest

from cupola.files.digests import bytes_digest, digest, file_digest, name_digest
from cupola.files.writing import replacing, write_private
from cupola.model.text import shorten


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "a").write_text("old")
    with pytest.raises(RuntimeError), replacing(path) as partial:
        partial.write_text("new")
        raise RuntimeError
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_two_writers_in_one_process_do_not_share_a_partial_file(tmp_path):
    with replacing(tmp_path / "a") as outer:
        outer.write_text("outer")
        with replacing(tmp_path / "a") as inner:
            inner.write_text("inner")
    assert (tmp_path / "a").read_text() == "outer"


def test_a_private_file_replaces_one_that_others_could_read(tmp_path):
    (path := tmp_path / "a").write_text("same")
    path.chmod(0o644)
    write_private(path, "same")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_digests_keep_their_stored_values(tmp_path):
    (path := tmp_path / "a").write_bytes(b"abc")
    known = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    assert bytes_digest(b"abc") == name_digest("abc") == file_digest(path) == known
    assert digest([path, 1]) == bytes_digest(f'["{path}", 1]'.encode())
    assert file_digest(tmp_path / "absent") == ""


def test_only_text_over_the_limit_is_shortened():
    assert [shorten("abcdef", 6), shorten("abcdefg", 6)] == ["abcdef", "abc..."]
