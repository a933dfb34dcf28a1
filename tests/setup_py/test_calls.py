"""What setuptools once accepted in a call of `setup` still builds."""

import re
import zipfile

import pytest
from projects import answering
from scripts import in_backend, printed, repairs, run_script

from cupola.setup_py.metadata import valid_requirement, valid_specifiers, valid_version


def wheel_of(project):
    [wheel] = project.folder.glob("*.whl")
    return zipfile.ZipFile(wheel)


@pytest.mark.parametrize(
    ("make_valid", "old", "new"),
    [
        (valid_version, "1.0rc1", "1.0rc1"),
        (valid_version, "0.1-cuda10.2", "0.1+cuda10.2"),
        (valid_version, "v2.0.x", "2.0+x"),
        (valid_version, "1.0+", "1.0"),
        (valid_version, "latest", "0+latest"),
        (valid_specifiers, ">=3.6.*, !=3.7.*", ">=3.6,!=3.7.*"),
        (valid_specifiers, ">='3.6'", ">=3.6"),
        (valid_specifiers, "three", "three"),
        (valid_requirement, "torch >= 1.4", "torch >= 1.4"),
        (valid_requirement, "torch>=1.7.0+cu110", "torch>=1.7.0"),
        (
            valid_requirement,
            "a[b] (>=1.0<2.0); os_name=='posix'",
            "a[b]>=1.0,<2.0; os_name=='posix'",
        ),
        (valid_requirement, "numpy~=1", "numpy==1.*"),
        (valid_requirement, "numpy==1.x", "numpy==1.*"),
        (valid_requirement, "pytz>dev", "pytz"),
        (valid_requirement, "torch=1.4", "torch=1.4"),
    ],
)
def test_only_what_is_invalid_is_rewritten(make_valid, old, new):
    assert make_valid(old) == new


def test_old_metadata_gives_a_wheel(project):
    script = """\
    from setuptools import setup
    from setuptools.command.test import test
    setup(name="a", cmdclass={"test": test}, tests_require=["pytest"],
          version="1.0-cuda",
          python_requires=">=3.6.*",
          install_requires=["numpy>=1.17.*"])
    """
    config = "[metadata]\ndescription-file = a.md\n[options.extras_require]\nb = six>=1.*\n"
    folders = {"models/__init__.py": "", "data/__init__.py": ""}
    project.write({"setup.py": script, "setup.cfg": config, **folders})
    result = run_script(project, *in_backend("build_wheel"))
    assert sorted(place for place, _ in repairs(result)) == [f"setup.py:{n}" for n in "33456"]
    wheel = wheel_of(project)
    about = wheel.read("a-1.0+cuda.dist-info/METADATA").decode()
    for line in ("Requires-Python: >=3.6", "Requires-Dist: numpy>=1.17", "six>=1;"):
        assert line in about
    assert all(".dist-info/" in name for name in wheel.namelist())


def test_absolute_sources_go_with_package_data(project):
    script = """\
    import os, setuptools
    setuptools.setup(name="a", packages=["a"], include_package_data=True,
                     ext_modules=[setuptools.Extension("a.b", [os.path.abspath("b.c")])])
    """
    files = {"a/__init__.py": "", "a/table.txt": "", "MANIFEST.in": "include a/*.txt", "b.c": ""}
    result = run_script(project.write({"setup.py": script, **files}), *in_backend("build_wheel"))
    assert [place for place, _ in repairs(result)] == ["setup.py:2"]
    shipped = [name.partition(".")[0] for name in wheel_of(project).namelist() if "a/" in name]
    assert sorted(shipped) == ["a/__init__", "a/b", "a/table"]


def test_several_calls_of_setup_give_one_wheel_with_everything(project):
    script = """\
    from setuptools import setup
    from cupola.cpp_extension import BuildExtension, PyCPUExtension
    for name in ("one", "two"):
        setup(name=name, cmdclass={"build_ext": BuildExtension}, install_requires=[f"for-{name}"],
              ext_modules=[PyCPUExtension(name, ["module.cpp", "a.cpp"])])
    setup(name="last", version="1", py_modules=["three"])
    """
    project.write({"setup.py": script, "a.cpp": answering('""'), "three.py": ""})
    assert len(repairs(run_script(project, *in_backend("build_wheel")))) == 1
    wheel = wheel_of(project)
    assert "none-any" not in wheel.filename
    modules = [name.partition(".")[0] for name in wheel.namelist() if "/" not in name]
    assert sorted(modules) == ["one", "three", "two"]
    about = wheel.read("last-1.dist-info/METADATA").decode()
    assert "Requires-Dist: for-one\nRequires-Dist: for-two" in about
    run_script(project, *in_backend("prepare_metadata_for_build_wheel"))
    assert [each.name for each in project.folder.glob("*.dist-info")] == ["last-1.dist-info"]


def test_the_scripts_own_nvcc_commands_lose_only_the_dropped_archs(project, cuda):
    script = f"""\
    import os, subprocess  # for setuptools
    nvcc = [{str(cuda.nvcc)!r}, "--dryrun", "-c", "a.cu"]
    assert os.system(" ".join(nvcc) + " -gencode arch=compute_30,code=sm_30 -arch=sm_80 2>log") == 0
    subprocess.check_call([*nvcc, "-gencode=arch=compute_35,code=[sm_35,compute_35]"])
    assert subprocess.run([*nvcc, "-arch=sm_30"], capture_output=True).returncode
    """
    result = run_script(project.write({"setup.py": script, "a.cu": ""}))
    assert [place for place, _ in repairs(result)] == ["setup.py:3"]
    built = re.findall(r"ptxas\"? -arch=(\w+)", (project.folder / "log").read_text())
    assert sorted(built) == ["sm_80", "sm_90"]


def test_a_script_that_would_stop_without_its_commit_gets_zeros(project):
    script = """\
    from subprocess import CalledProcessError, check_output  # for setuptools
    try:
        check_output(["git", "rev-parse", "HEAD"])
    except CalledProcessError:
        print("> its own way")
    print(">", check_output("git rev-parse --short HEAD", shell=True, text=True))
    """
    result = run_script(project.write({"setup.py": script}))
    assert printed(result) == ["its own way", "0000000"]
    assert [place for place, _ in repairs(result)] == ["setup.py:6"]
