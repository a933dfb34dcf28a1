"""Times `cupola build` with nothing to do on the embeddings example, beside `python -c pass`."""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

from measuring import beside, timed

RUNS = 21


def main():
    with tempfile.TemporaryDirectory() as work:
        example = Path(__file__).parents[1] / "examples/embeddings"
        ignored = shutil.ignore_patterns("build", "*.so")
        source = shutil.copytree(example, Path(work, "source"), ignore=ignored)
        environ = os.environ | {"CUPOLA_ARCHS": "9.0"}
        commands = [[shutil.which("cupola"), "build"], [sys.executable, "-c", "pass"]]
        timed(commands[0], source, environ)
        print(f"the build after the first: {timed(commands[0], source, environ)}")
        runs = [[timed(each, source, environ).wall * 1e3 for each in commands] for _ in range(RUNS)]
    print("later builds, and Python alone, ms:", beside(*map(median, zip(*runs, strict=True))))


if __name__ == "__main__":
    main()
