"""Writes a wheel's zip file, with the RECORD that agrees with it."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import time
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from cupola.files.writing import content_of, mode_of, replacing

Member = tuple[zipfile.ZipInfo, bytes]


def pack(folder: Path, stem: str, tag: str, files: Mapping[str, Path | bytes], when: int) -> Path:
    """Writes a wheel of these files, adding WHEEL and RECORD. `stem` is NAME-VERSION."""

    def entry(name: str, source: Path | bytes) -> zipfile.ZipInfo:
        found = zipfile.ZipInfo(name, time.gmtime(when)[:6])
        found.external_attr = (0o100000 | mode_of(source)) << 16
        return found

    is_pure = str(tag.endswith("-any")).lower()
    about = f"Wheel-Version: 1.0\nGenerator: cupola\nRoot-Is-Purelib: {is_pure}\nTag: {tag}\n"
    files = {**files, f"{stem}.dist-info/WHEEL": about.encode()}
    members = ((entry(name, source), content_of(source)) for name, source in files.items())
    path = folder / f"{stem}-{tag}.whl"
    write_archive(path, members, entry(f"{stem}.dist-info/RECORD", b""))
    return path


def write_archive(path: Path, members: Iterable[Member], record: zipfile.ZipInfo) -> None:
    rows = io.StringIO()
    table = csv.writer(rows, lineterminator="\n")
    with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for entry, data in members:
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
            if not entry.is_dir():
                table.writerow([entry.filename, f"sha256={digest}", len(data)])
        table.writerow([record.filename, "", ""])
        archive.writestr(record, rows.getvalue(), zipfile.ZIP_DEFLATED)
