import sys
import sysconfig

from described import module
from projects import ROOT, require, run

CODE = "import cupola; print(cupola.load('tiny', 'a.cpp', uses='python-headers').answer())"


def test_two_pythons_that_share_a_cache_each_get_their_own_module(program):
    other = require(str(ROOT / ".toolchains/python/bin/python"))
    program.write({"a.cpp": module("tiny", "PY_VERSION")})
    # Cupola and all that it needs are pure Python.
    variables = program.variables | {"PYTHONPATH": f"{ROOT}/src:{sysconfig.get_path('purelib')}"}
    versions = set()
    for python in (sys.executable, other, sys.executable):
        version = run([python, "-V"], ROOT).last_line.split()[1]
        assert run([python, "-B", "-c", CODE], program.folder, **variables).last_line == version
        versions.add(version)
    assert len(versions) == 2
