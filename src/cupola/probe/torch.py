"""Finds torch by its files: importing it takes seconds."""

from __future__ import annotations

import importlib.util
import re
from pathlib import Path

from cupola.model.arch import Arch
from cupola.model.toolchain import Torch


def find_torch() -> Torch | None:
    """The torch that this interpreter would import."""
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        return None
    root = Path(spec.origin).parent
    return describe_torch(root) if (root / "version.py").is_file() else None


def describe_torch(root: Path) -> Torch:
    def search(file: str, pattern: str) -> list[str]:
        path = root / file
        return re.findall(pattern, path.read_text("latin-1")) if path.is_file() else []

    versions = {
        name: "".join(search("version.py", rf"(?m)^{name}\b[^=\n]*= *['\"]([^'\"]+)"))
        for name in ("__version__", "cuda", "hip")
    }
    cuda = re.match(r"(\d+)\.(\d+)", versions["cuda"])
    asked = search("utils/cpp_extension.py", r"""['"](?:-std=)?c\+\+(\d\d)['"]""")
    required = search("include/ATen/ATen.h", r"__cplusplus < 20(\d\d)\d\dL")
    archs = search("include/ATen/cuda/CUDAConfig.h", r"code=sm_(\d+)")
    c10 = root / "lib/libc10.so"
    return Torch(
        root=root,
        version=versions["__version__"],
        cuda=(int(cuda[1]), int(cuda[2])) if cuda else None,
        hip=bool(versions["hip"]),
        cxx11_abi=not c10.is_file() or b"St7__cxx1112basic_string" in c10.read_bytes(),
        standard=max(map(int, [*asked, *required]), default=17),
        minimum_standard=max(map(int, required), default=17),
        archs=tuple(sorted({Arch(int(number)) for number in archs})),
    )
