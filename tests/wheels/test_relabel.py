import sys
import zipfile

import pytest
from packaging.version import Version
from projects import run

from cupola.config.version import with_local
from cupola.model.errors import CupolaError
from cupola.wheels.relabel import relabel

PARTS = ["cu130", "torch2.14"]
SETUP = """
from setuptools import setup
setup(name="My.Tiny", version="1!2.0rc1+own", py_modules=["tiny"], scripts=["tool"],
      long_description="Version: 7", data_files=[("share", ["a, b.txt"])])
"""


@pytest.mark.parametrize(
    ("version", "labelled"),
    [
        ("1.0", "1.0+cu130.torch2.14"),
        ("1.0+own.1.1", "1.0+own.1.1.cu130.torch2.14"),
        ("1.0+cu130.torch2.14", "1.0+cu130.torch2.14"),
        ("1.0+torch2.14", "1.0+cu130.torch2.14"),
        ("1.0+14", "1.0+14.cu130.torch2.14"),
        ("1.0.dev2+git1a2b3c4", "1.0.dev2+cu130.torch2.14.git1a2b3c4"),
    ],
)
def test_a_version_keeps_its_own_local_part_and_gets_each_new_one_once(version, labelled):
    assert str(with_local(Version(version), PARTS)) == labelled


def test_name_folders_metadata_and_record_agree(project, tmp_path):
    project.write({"setup.py": SETUP, "tiny.py": "", "tool": "#!/bin/sh\n", "a, b.txt": "text"})
    project.python("setup.py", "bdist_wheel", "--build-number=3")
    [built] = project.folder.glob("dist/*")
    wheel = relabel(built, PARTS, tmp_path / "out")
    stem = f"{built.name.partition('-')[0]}-1!2.0rc1+own.cu130.torch2.14"
    assert wheel.name == f"{stem}-3-py3-none-any.whl"
    assert wheel.read_bytes() == relabel(built, PARTS, tmp_path / "again").read_bytes()

    # It checks every file against RECORD.
    run([sys.executable, "-m", "wheel", "unpack", wheel], tmp_path)
    folder = tmp_path / stem
    assert {each.name for each in folder.iterdir()} == {
        "tiny.py",
        f"{stem}.data",
        f"{stem}.dist-info",
    }
    assert (folder / f"{stem}.data/scripts/tool").stat().st_mode & 0o100
    lines = (folder / f"{stem}.dist-info/METADATA").read_text().splitlines()
    versions = [line for line in lines if line.startswith("Version")]
    assert versions == ["Version: 1!2.0rc1+own.cu130.torch2.14", "Version: 7"]


def test_a_wheel_without_a_record_is_refused(tmp_path):
    zipfile.ZipFile(wheel := tmp_path / "tiny-1.0-py3-none-any.whl", "w").close()
    with pytest.raises(CupolaError, match="not a well-formed wheel"):
        relabel(wheel, PARTS, tmp_path / "out")
    assert not list(tmp_path.glob("out/*"))
