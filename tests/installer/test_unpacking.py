import io
import tarfile

import pytest

from cupola.installer.unpacking import unpack_tar


def archive_of(path, members):
    with tarfile.open(path, "w") as archive:
        for name, kind, target in members:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname, entry.mode = kind, target, 0o4777
            archive.addfile(entry, io.BytesIO())
    return path


def test_files_and_links_are_unpacked_with_plain_modes(tmp_path):
    members = [("p/up", tarfile.SYMTYPE, "."), ("p/a", tarfile.REGTYPE, "")]
    members.append(("p/b", tarfile.LNKTYPE, "p/a"))
    unpack_tar(archive_of(tmp_path / "a.tar", members), tmp_path / "out")
    assert (tmp_path / "out/p/up/b").stat().st_mode & 0o7777 == 0o755


@pytest.mark.parametrize(
    "members",
    [
        [("../escaped", tarfile.REGTYPE, "")],
        [("a", tarfile.SYMTYPE, ".."), ("a/escaped", tarfile.REGTYPE, "")],
        [("a", tarfile.SYMTYPE, ".."), ("a/escaped", tarfile.SYMTYPE, "x")],
        [("a", tarfile.SYMTYPE, "."), ("b", tarfile.SYMTYPE, "a/..")],
        [("a", tarfile.LNKTYPE, "../a.tar")],
        [("a", tarfile.FIFOTYPE, "")],
    ],
)
def test_nothing_leads_out_of_the_folder(tmp_path, members):
    with pytest.raises((tarfile.TarError, FileExistsError)):
        unpack_tar(archive_of(tmp_path / "a.tar", members), tmp_path / "out")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["a.tar", "out"]
