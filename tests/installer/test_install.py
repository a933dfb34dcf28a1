import sys
import sysconfig
import zipfile

from projects import run


def make_wheel(folder, name, version, *requirements):
    info = f"{name}-{version}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(
            f"{info}/METADATA",
            "\n".join(lines + [f"Requires-Dist: {each}" for each in requirements]),
        )
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any"
        )
        wheel.writestr(f"{info}/RECORD", "")


def test_dependencies_are_installed_but_torch_is_never_replaced(project, tmp_path):
    for wheel in (("torch", "1.0"), ("torch", "99.0"), ("extra", "1"), ("needy", "1", "torch<2")):
        make_wheel(tmp_path, *wheel)
    run([sys.executable, "-m", "venv", "--without-pip", "env"], tmp_path)
    [packages] = tmp_path.glob("env/lib/*/site-packages")
    (packages / "outer.pth").write_text(
        f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})"
    )

    def python(*arguments, check=True):
        argv = [tmp_path / "env/bin/python", "-m", *arguments]
        return run(
            argv,
            project.folder,
            check=check,
            PIP_NO_INDEX=1,
            PIP_FIND_LINKS=tmp_path,
            PIP_CONFIG_FILE="/dev/null",
        )

    python("pip", "install", "torch==99.0")
    options = "install_requires=['torch<2'], extras_require={'a': ['extra'], 'b': ['needy']}"
    project.write(
        {
            "setup.py": "import setuptools\n"
            f"setuptools.setup(name='tiny', version='1', py_modules=[], {options})"
        }
    )
    assert "asks for torch<2, but was built for 99.0" in python("cupola", "install", ".[a]").output
    assert "pip install failed" in python("cupola", "install", ".[b]", check=False).error
    installed = sorted(each.stem for each in packages.glob("*.dist-info"))
    assert installed == ["extra-1", "tiny-1", "torch-99.0"]
