"""`cupola install` with the real pip, in an environment that has none of its own, as uv's don't."""

import functools
import hashlib
import http.server
import json
import shutil
import threading

import pytest
from projects import answering, run

WITH_TORCH = "import torch; seen = torch.__version__"


def git(folder, *arguments):
    identity = ("-c", "user.name=a", "-c", "user.email=a@example.invalid")
    run(["git", *identity, "-c", "protocol.file.allow=always", *arguments], folder)


def commit(folder):
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Add the files")


@pytest.fixture
def server(env):
    """Serves the index behind a password, and lists the paths that it was asked for."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            if self.headers["Authorization"] != "Basic bWU6aHVudGVyMg==":
                return self.send_error(401)
            return super().do_GET()

        def end_headers(self):
            self.send_header("Cache-Control", "max-age=9999")
            super().end_headers()

    handler = functools.partial(Handler, directory=env.index)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.1:{running.server_port}", asked
        running.shutdown()


def test_a_requirements_file_is_read_as_pip_reads_it(env):
    for name in ("pinned", "nested", "optional", "elsewhere"):
        env.wheel(name, "1")
        env.wheel(name, "2")
    steps = "import lent, os; seen = os.environ['PIP_FIND_LINKS'].split()[-1]"
    env.source("local", "1", "optional; extra == 'a'", steps=steps, requires=["lent"])
    (env.folder / "more").mkdir()
    shutil.move(env.wheel("lent", "1"), env.folder / "more")
    env.write({"library/value": "from the submodule"})
    commit(env.folder / "library")
    env.source("cloned", "1", steps="seen = open('../library/value').read()", folder="repo/inner")
    repo = env.folder / "repo"
    git(repo, "init", "-q")
    git(repo, "submodule", "add", env.folder / "library")
    commit(repo)
    git(repo, "tag", "v1")
    env.write({"repo/inner/steps.py": "raise SystemExit('too new')"})
    commit(repo)
    text = f"""
        # What the paper used
        -f more
        -r lists/nested.txt
        pinned \\
            ==1  # Later ones fail.
        elsewhere; sys_platform == "none"
        ./local[a]
        git+{repo.as_uri()}@v1#egg=cloned&subdirectory=inner
    """
    env.write(
        {
            "requirements.txt": text.replace("\n", "\r\n").encode("utf-16"),
            "lists/nested.txt": "-c limits.txt\nnested".encode("utf-8-sig"),
            "lists/limits.txt": "nested<2",
        }
    )
    env.install("-r", "requirements.txt", GIT_ALLOW_PROTOCOL="file")
    assert env.installed() == ["cloned-1", "local-1", "nested-1", "optional-2", "pinned-1"]
    assert env.seen("local") == (env.folder / "more").as_uri()
    assert env.seen("cloned") == "from the submodule"
    origin = json.loads((env.packages / "cloned-1.dist-info/direct_url.json").read_text())
    assert origin["vcs_info"]["requested_revision"] == "v1"


def test_an_editable_extension_and_the_extension_it_needs_are_built_by_cupola(env):
    env.extension({"a.cpp": answering('"editable"')})
    setup = (env.folder / "setup.py").read_text()
    needed = shutil.copytree(env.folder, env.root / "needed")
    (needed / "setup.py").write_text(setup.replace('"tiny"', '"needed"'))
    env.pack(needed, "needed-1.0")
    env.write({"setup.py": setup.replace("py_modules", "install_requires=['needed'], py_modules")})
    env.write({"requirements.txt": "-e ."})
    assert env.install("-r", "requirements.txt").report.modules == 2
    code = "import needed, tiny; print(needed.answer(), tiny.__file__)"
    assert env.python("-I", "-c", code).last_line.startswith(f"editable {env.folder}/tiny.")


def test_several_specs_are_built_after_what_they_need(env):
    env.wheel("base", "1")
    env.sdist("base", "1")
    env.sdist("tool", "1", steps="seen = 'tool'")
    # pip alone refuses an sdist whose version grows as it is built.
    env.sdist("middle", "1+cu130", "base", steps="import tool", requires=["tool"])
    steps = "if building: import base, middle; seen = settings['colour']"
    env.source("top", "1", "middle", steps=steps, folder="a #1;[x]")
    env.install("base", "-C", "colour=red", "--no-build-isolation", "--repair", "a #1;[x]", "-U")
    assert env.installed() == ["base-1", "middle-1+cu130", "top-1"]
    assert (env.seen("base"), env.seen("top")) == ("wheel", "red")


def test_requirements_may_come_through_pipes(env):
    env.wheel("piped", "1")
    env.wheel("piped", "2")
    script = "echo piped | ../env/bin/python -m cupola install -r /dev/stdin -c <(echo 'piped<2')"
    run(["bash", "-c", script], env.folder, **env.variables)
    assert env.installed() == ["piped-1"]


def test_a_name_given_alone_is_built_from_source_even_if_it_is_installed(env):
    env.put(env.wheel("alone", "1"))
    env.sdist("alone", "1", "absent", steps="print('chatter')")
    assert "chatter" in env.install("Alone", "--no-deps", "-v").output
    assert env.seen("alone") == "source"


def test_a_listed_torch_is_installed_before_a_script_imports_it(env):
    env.torch("2.8.0")
    files = [env.torch("2.7.0", "helper"), env.wheel("helper", "1")]
    files.append(env.sdist("ops", "1", "torch<2", steps=WITH_TORCH))
    digests = (hashlib.sha256(each.read_bytes()).hexdigest() for each in files)
    lines = zip(["torch==2.7.0", "helper==1", "ops==1"], digests, strict=True)
    env.write({"r.txt": "".join(f"{line} --hash=sha256:{digest}\n" for line, digest in lines)})
    env.install("-r", "r.txt")
    assert env.installed() == ["helper-1", "ops-1", "torch-2.7.0"]
    assert env.seen("ops") == "2.7.0"


def test_pins_for_a_torch_that_is_not_to_be_had_give_way(env):
    env.torch("2.8.0")
    env.wheel("torchvision", "0.23.0", "torch==2.8.0")
    env.source("ops", "1", steps=WITH_TORCH)
    env.write({"r.txt": "./ops\ntorch==1.7.1\ntorchvision==0.8.2"})
    assert "asks for torch==1.7.1, which pip can't find" in env.install("-r", "r.txt").output
    assert env.installed() == ["ops-1", "torch-2.8.0", "torchvision-0.23.0"]


def test_an_installed_torch_outlasts_an_old_freeze(env):
    env.put(env.torch("2.8.0", "triton==3"))
    env.put(env.wheel("triton", "3"))
    for torch, vision in (("2.1.0", "0.16"), ("2.8.0", "0.23"), ("2.9.0", "0.24")):
        env.torch(torch)
        env.wheel("torchvision", vision, f"torch=={torch}")
    env.torch("2.8.0+cu130")
    env.wheel("torchvision", "0.23.5", "torch==2.8.0")
    env.wheel("triton", "2")
    env.source("ops", "1", "torch<2", steps=WITH_TORCH)
    freeze = "torch==2.1.0 torchvision==0.16 triton==2 nvidia-cudnn-cu12==8 packaging==20.9 ./ops"
    env.write({"r.txt": freeze.replace(" ", "\n"), "c.txt": "torchvision<0.23.5"})
    output = env.install("-c", "c.txt", "-U", "--force-reinstall", "-r", "r.txt").output
    assert "r.txt (line 1) asks for torch==2.1.0, but torch 2.8.0 is installed" in output
    assert "asks for torch<2, but was built for 2.8.0" in output
    assert env.installed() == ["ops-1", "torch-2.8.0", "torchvision-0.23", "triton-3"]
    assert "Requires-Dist: torch\n" in (env.packages / "ops-1.dist-info/METADATA").read_text()


def test_dead_names_and_a_cap_on_python_are_repaired(env):
    env.wheel("scikit-learn", "1")
    folder = env.source("old", "1", "sklearn")
    (folder / "about").write_text((folder / "about").read_text() + "Requires-Python: >=3.6,<3.8\n")
    env.write({"r.txt": "pkg-resources==0.0.0\n./old"})
    assert "pkg-resources==0.0.0" in env.install("-r", "r.txt", "--no-repair", check=False).error
    assert env.install("-r", "r.txt").output.count("note: repaired ") == 3
    assert env.installed() == ["old-1", "scikit_learn-1"]


def test_a_wheel_that_needs_another_torch_is_an_error(env):
    env.put(env.torch("2.8.0"))
    env.torch("1.0")
    env.wheel("needy", "1", "torch<2")
    env.source("ops", "1", "needy")
    assert "needy 1 depends on torch<2" in env.install("./ops", check=False).error
    assert env.installed() == ["torch-2.8.0"]


def test_a_torch_on_the_command_line_replaces_the_installed_one_first(env):
    env.put(env.torch("2.8.0"))
    env.torch("2.7.0")
    env.source("ops", "1", "torch>=2.8", steps=WITH_TORCH)
    env.install("./ops", "torch==2.7.0")
    assert (env.installed(), env.seen("ops")) == (["ops-1", "torch-2.7.0"], "2.7.0")


def test_binaries_for_another_torch_are_built_anew(env):
    env.put(env.torch("2.8.0"))
    calling = "_ZN3c106detail14torchCheckFailE"
    for name, torch in (("vague", "torch>=1"), ("exact", "torch==2.8.0")):
        env.wheel(name, "1", torch, files={f"{name}.py": "seen = 'wheel'", "ops.so": calling})
        env.sdist(name, "1")
    for name, torch in (("outdated", "2_7_0"), ("current", "2_8_0"), ("fork", "2_7_0")):
        files = {
            f"{name}.py": "seen = 'wheel'",
            f"{name}_ops.so": f"cupola_built_for_torch_{torch}",
        }
        env.put(env.wheel(name, "1", files=files))
        env.sdist(name, "1")
    origin = '{"url": "file:///fork", "dir_info": {}}'
    (env.packages / "fork-1.dist-info/direct_url.json").write_text(origin)
    names = ["vague", "exact", "outdated", "current", "fork"]
    env.write({"r.txt": "\n".join(names)})
    assert "fork may be built for another torch" in env.install("-r", "r.txt").output
    assert list(map(env.seen, names)) == ["source", "wheel", "source", "wheel", "wheel"]


def test_downloads_are_cached_and_built_wheels_are_not(env, server):
    address, asked = server
    env.sdist("ops", "1.0", steps="import os; seen = os.environ['WORD']")
    options = ("ops", "-f", f"http://me:hunter2@{address}", "--trusted-host", address)
    pip = ("-m", "pip", "wheel", "--no-build-isolation")
    env.python(*pip, *options, WORD="pip's", PIP_FIND_LINKS=None)
    assert list(env.root.glob("cache/wheels/**/ops-1.0-*.whl"))
    output = env.install("-v", *options, WORD="anew", PIP_FIND_LINKS=None).output
    assert env.seen("ops") == "anew"
    assert asked.count("/ops-1.0.tar.gz") == 1
    assert "hunter2" not in output


def test_a_failed_dependency_is_named_with_its_output_and_no_password(env, server):
    env.sdist("broken", "1", steps="if building: raise RuntimeError('no luck')")
    env.source("top", "1", "broken")
    env.write({"r.txt": f"-f http://me:hunter2@{server[0]}\n./top"})
    result = env.install("-r", "r.txt", check=False, PIP_FIND_LINKS=None)
    assert result.error.startswith("error: can't build broken 1, which top needs")
    assert result.output.count("RuntimeError: no luck") == 1
    kept = [each for each in env.root.glob("cupola-*/**/*") if each.is_file()]
    assert "setup.log" in [each.name for each in kept]
    assert not [each for each in kept if b"hunter2" in each.read_bytes()]
    assert env.installed() == []


def test_a_pip_that_has_renamed_a_function_is_refused(env):
    env.wheel("plain", "1")
    cache = shutil.copytree(env.root / "outer/pip", env.packages / "pip") / "_internal/cache.py"
    cache.write_text(cache.read_text().replace("get_cache_entry", "entry"))
    assert "does not work with pip" in env.install("plain", check=False).error
    assert env.installed() == []


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", "nothing to install"),
        ("./nowhere", "does not exist"),
        ("-r nowhere.txt", "No such file or directory: 'nowhere.txt'"),
        ("git+file:///nowhere@v1", "fatal: "),
        ("./ops", "pip install torch"),
        ("./circular", "is needed to build itself"),
        ("a -f http://{}", "no terminal to ask it on"),
    ],
)
def test_bad_input_gets_its_cause(env, server, arguments, expected):
    env.source("ops", "1", steps=WITH_TORCH)
    env.source("circular", "1", requires=["loop"])
    env.sdist("loop", "1", requires=["loop"])
    assert expected in env.install(*arguments.format(server[0]).split(), check=False).error
