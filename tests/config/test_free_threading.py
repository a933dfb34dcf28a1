import sysconfig

import pytest


@pytest.mark.parametrize("free_threaded", [0, 1])
def test_nanobind_and_its_modules_agree_on_free_threading(described, monkeypatch, free_threaded):
    monkeypatch.setitem(sysconfig.get_config_vars(), "Py_GIL_DISABLED", free_threaded)
    described.describe('targets.a = { sources = ["a.cpp"], uses = ["nanobind"] }', {"a.cpp": ""})
    targets = described.targets()
    for name in ("a", "nanobind"):
        macros = [each.name for each in targets[name].usage.macros]
        assert ("NB_FREE_THREADED" in macros) == bool(free_threaded)
