"""No command shows or stores a password or a token."""

import functools
import http.server
import threading
import zipfile
from pathlib import Path

import pytest
from described import unpacked


@pytest.fixture
def server(described):
    """The address of a server for the project's `dist` folder, with a password in it."""
    handler = functools.partial(
        http.server.SimpleHTTPRequestHandler, directory=described.folder / "dist"
    )
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield f"http://me:hunter2@127.0.0.1:{running.server_port}"
        running.shutdown()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("wheel {}/tiny-1.0.tar.gz", "wrote "),
        ("install {}/none.tar.gz?token=hunter2", "404"),
        ("wheel . {}/a", "unrecognized arguments"),
    ],
)
def test_a_urls_password_is_not_shown(described, server, arguments, expected):
    described.describe("").sdist()
    words = arguments.format(server).split()
    output = described.cupola(*words, check=False, PIP_NO_INDEX=1, no_proxy="127.0.0.1").output
    assert expected in output
    assert "hunter2" not in output


def test_a_failed_build_scripts_log_has_no_token(project, tmp_path):
    project.write({"setup.py": "import os; raise RuntimeError(os.environ['A_TOKEN'])"})
    error = project.cupola("wheel", ".", check=False, A_TOKEN="hunter2", TMPDIR=tmp_path).error
    [log] = tmp_path.glob("cupola-*/setup.log")
    assert "RuntimeError: ****" in error
    assert "hunter2" not in error + log.read_text()


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_doctor_shows_no_secret(project, form):
    output = project.cupola(
        "doctor",
        *form,
        check=False,
        CUPOLA_GPU="none",
        CUPOLA_UPLOAD="hunter2",
        MY_ROCM_MIRROR="https://me:hunter3@example.invalid",
        CXXFLAGS="-O1 -DWORD='\"a hunter4\"' -DLEVEL=2",
    ).output
    assert "hunter" not in output
    assert "-O1 -DWORD=**** -DLEVEL=2" in output


def test_an_editable_wheel_holds_no_token_but_rebuilds_with_it(described, tmp_path):
    code = "import os; open('seen', 'w').write(os.environ['CFLAGS'])"
    table = f'targets.c = {{ kind = "command", command = ["{{python}}", "-c", "{code}"] }}'
    described.describe(table, {"tiny/__init__.py": ""})
    flags = "-DAPI_KEY=hunter2"
    name = described.result_of("build_editable", "dist", {"editable.rebuild": "1"}, CFLAGS=flags)
    with zipfile.ZipFile(described.folder / "dist" / name) as archive:
        assert not [each for each in archive.namelist() if b"hunter2" in archive.read(each)]
    installed = unpacked(described.folder / "dist" / name, tmp_path / "site")
    importing = ("-c", "import site; site.addsitedir('.'); import tiny")
    installed.python(*importing)
    assert (described.folder / "seen").read_text() == flags
    [private] = described.folder.glob("build/.cupola-editable-*")
    assert private.stat().st_mode & 0o077 == 0
    private.unlink()
    assert "install it again" in installed.python(*importing, check=False).output


def test_others_can_read_no_secret_in_the_build_folder_or_the_profiles_page(described):
    table = 'targets.app = { kind = "executable", sources = ["main.c"] }'
    described.describe(table, {"main.c": "int main() {}"})
    described.build(CFLAGS="-DAPI_TOKEN='\"a hunter2\"'")
    described.cupola("profile", "-o", "page.html")
    files = filter(Path.is_file, described.folder.rglob("*"))
    [telling] = [each for each in files if b"hunter2" in each.read_bytes()]
    assert telling.name == "compile_commands.json"
    [log] = described.folder.glob("build/*/build.log")
    assert [each.stat().st_mode & 0o077 for each in (telling, log)] == [0, 0]
    described.build()
    assert telling.stat().st_mode == (described.folder / "main.c").stat().st_mode
