"""`setup.py develop` and `install`, which put a project in the environment by themselves."""

import json

SCRIPT = """\
import sys, torch
from setuptools import Extension, setup
from setuptools.command.install import install
class Mine(install):
    def run(self):
        self.do_egg_install()
sys.argv.remove("--with-module")
setup(name="tiny", version="1", install_requires=["torch==1.4", "extra"],
      cmdclass={"install": Mine},
      ext_modules=[Extension("tiny", ["module.cpp", "a.cpp"], define_macros=MACROS)])
""".replace("MACROS", "[('TORCH_EXTENSION_NAME', 'tiny')]")
FILES = {"setup.py": SCRIPT, "a.cpp": 'extern "C" const char* answer() { return "built"; }'}
ANSWER = "import tiny; print(tiny.answer(), tiny.__file__)"


def test_develop_keeps_the_scripts_arguments_and_the_installed_torch(env):
    env.put(env.torch("2.14.0"))
    env.torch("1.4")
    env.wheel("extra", "1")
    command = (env.root / "env/bin/python", "setup.py", "develop", "--with-module")
    assert "note: repaired setup.py:8: " in env.write(FILES).cupola("run", *command).output
    assert env.installed() == ["extra-1", "tiny-1", "torch-2.14.0"]
    assert env.python("-I", "-c", ANSWER).last_line.startswith(f"built {env.folder}/tiny")
    origin = json.loads((env.packages / "tiny-1.dist-info/direct_url.json").read_text())
    assert origin == {"url": env.folder.as_uri(), "dir_info": {"editable": True}}


def test_an_install_command_that_asks_for_an_egg_installs_the_files(env):
    env.put(env.torch("2.14.0"))
    command = (env.root / "env/bin/python", "setup.py", "install", "--with-module")
    assert "note: repaired setup.py:6: " in env.write(FILES).cupola("run", *command).output
    assert env.python("-I", "-c", ANSWER).last_line.startswith(f"built {env.packages}/tiny")
