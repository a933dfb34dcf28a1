"""A conda channel in a folder, whose small packages stand for conda-forge's."""

import hashlib
import io
import json
import tarfile

PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"
NVCC = """#!/bin/sh
here=$(cd "$(dirname "$0")" && pwd)
case $1 in
  --version) echo "release {release}";;
  --help) echo "'sm_90'";;
  --dryrun) printf '#$ _HERE_=%s\\n#$ TOP=%s\\n' "$here" "$here/..";;
esac
"""


def make_channel(folder):
    packages = [
        _package(folder, "libstdcxx", "16.1", {"lib/libstdc++.so.6": ""}),
        _package(folder, "cuda-profiler-api", "12", {"include/cuda_profiler_api.h": ""}),
    ]
    for release in ("12.6", "12.8", "12.9", "13.0"):
        files = {
            "bin/nvcc": NVCC.format(release=release),
            "include/crt/host_config.h": "#if __GNUC__ > 14\n",
            "prefix.txt": PLACEHOLDER,
        }
        packages.append(_package(folder, "cuda-nvcc-impl", f"{release}.93", files, ["libstdcxx"]))
    headers = {
        "libcublas": "cublas_v2.h",
        "libcusparse": "cusparse.h",
        "libcusolver": "cusolverDn.h",
    }
    headers |= {"libcufft": "cufft.h", "libcurand": "curand.h", "cuda-nvrtc": "nvrtc.h"}
    for name, header in headers.items():
        packages.append(_package(folder, f"{name}-dev", "12", {f"include/{header}": ""}))
    # The system's compiler stands for each, and finds its assembler and linker by itself.
    forwarding = '#!/bin/sh\nPATH=/usr/bin exec {} "$@"\n'
    programs = {
        f"bin/x86_64-conda-linux-gnu-{name}": forwarding.format(name)
        for name in ("g++", "gcc", "ar")
    }
    for major in (11, 12, 13, 14):
        packages.append(_package(folder, "gxx_impl_linux-64", f"{major}.4.0", programs))
    for subdir, listed in (("linux-64", dict(packages)), ("noarch", {})):
        (folder / subdir).mkdir(exist_ok=True)
        index = {"info": {"subdir": subdir}, "packages": listed}
        (folder / subdir / "repodata.json").write_text(json.dumps(index))
    return folder


def _package(folder, name, version, files, depends=()):
    record = {"name": name, "version": version, "build": "0", "build_number": 0}
    record |= {"subdir": "linux-64", "depends": list(depends)}
    paths = [
        {"_path": path, "path_type": "hardlink"}
        | ({"prefix_placeholder": PLACEHOLDER, "file_mode": "text"} if text == PLACEHOLDER else {})
        for path, text in files.items()
    ]
    info = {"info/index.json": record, "info/paths.json": {"paths": paths, "paths_version": 1}}
    archive = folder / "linux-64" / f"{name}-{version}-0.tar.bz2"
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(archive, "w:bz2") as tar:
        for path, text in (files | {path: json.dumps(it) for path, it in info.items()}).items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(text), 0o755
            tar.addfile(member, io.BytesIO(text.encode()))
    data = archive.read_bytes()
    return archive.name, record | {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
