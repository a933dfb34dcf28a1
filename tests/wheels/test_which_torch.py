import shutil
import sys

from described import Described, module, unpacked
from projects import ROOT, run


def test_the_build_environments_torch_comes_before_the_destinations(small_torch, tmp_path):
    """pip isolates a build by putting other packages first on the destination's own Python."""
    run([sys.executable, "-m", "venv", "--without-pip", "destination"], tmp_path)
    [packages] = tmp_path.glob("destination/lib/*/site-packages")
    shutil.copytree(small_torch.torch, packages / "torch", symlinks=True)
    (packages / "torch/version.py").write_text("__version__ = '2.12.0'")
    table = 'targets.native = { module = "tiny.native", sources = ["a.cpp"], uses = ["torch"] }'
    described = Described(small_torch.folder).describe(table, {"a.cpp": module("native", '""')})
    path = [small_torch.torch.parent, ROOT / "src", *filter(None, sys.path)]
    code = "import cupola.backend as b; print(b.build_wheel('dist'))"
    command = [tmp_path / "destination/bin/python", "-c", code]
    wheel = run(command, described.folder, PYTHONPATH=":".join(map(str, path))).last_line
    files = unpacked(described.folder / "dist" / wheel, tmp_path / "unpacked").folder
    assert "'2.14.0'" in (files / "tiny/native/__init__.py").read_text()
