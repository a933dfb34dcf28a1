"""Runs torch's hipify on every file of a folder, in place.

It is a process of its own since hipify prints, and keeps its results in globals.
"""

import importlib
import importlib.util
import sys
from pathlib import Path


def main(package: Path, folder: Path) -> None:
    # Under its own name, the package would import all of torch.
    spec = importlib.util.spec_from_file_location("hipify", package / "__init__.py")
    assert spec is not None
    sys.modules["hipify"] = importlib.util.module_from_spec(spec)
    files = sorted(map(str, folder.iterdir()))
    results = importlib.import_module("hipify.hipify_python").hipify(
        project_directory=str(folder),
        output_directory=str(folder),
        includes=(),
        extra_files=files,
        is_pytorch_extension=True,
        # clang reads <<<...>>> itself, and rewriting a launch would move the lines after it.
        hip_clang_launch=True,
    )
    for file in files:
        if "no permissions" in results[file].status:
            raise OSError(f"hipify could not write in {folder}")
        Path(results[file].hipified_path or file).replace(file)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
