from projects import clean_environment, require

from cupola.probe.packages import from_pkg_config


def test_a_packages_macros_reach_every_language(tmp_path):
    require("pkg-config")
    (tmp_path / "wide.pc").write_text("Name: w\nDescription: w\nVersion: 1\nCflags: -DWIDE=1\n")
    flags = from_pkg_config("wide", clean_environment(PKG_CONFIG_PATH=tmp_path)).flags
    assert flags.c == flags.cxx == flags.cuda == flags.hip == ("-DWIDE=1",)
