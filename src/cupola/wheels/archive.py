"""Writes a wheel's zip file, with the RECORD that agrees with it."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import zipfile
from collections.abc import Iterable
from pathlib import Path

from cupola.wheels.files import replacing

Member = tuple[zipfile.ZipInfo, bytes]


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
