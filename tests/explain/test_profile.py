"""`cupola profile`, in the terminal and in Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

from described import Described, printing
from projects import answering, meddler, require

HOSTILE = "<img src=x onerror=alert(1)>'&amp;"
TABLE = """
    [tool.cupola.targets]
    core = { kind = "static", sources = ["lib/*.c"], defines.X = "</code><script>1</script>" }
    a = { kind = "executable", sources = ["a.c"], uses = ["core"] }
"""
FILES = {
    "a.c": printing("%d", "1", '#include "large.h"'),
    "large.h": "// text\n" * 40000,
    f"lib/{HOSTILE}.c": "int x;",
    "lib/slow.c": "int y;",
}
# Run in the page by the test, to report what the browser made of it.
PROBE = """<script>
const texts = (query) => [...document.querySelectorAll(query)].map((each) => each.textContent);
document.body.textContent = JSON.stringify({
  foreign: document.querySelectorAll("img, script, link, [src], [href]").length - 1,
  bars: [...document.querySelectorAll(".bar")].map((each) => {
    const box = each.getBoundingClientRect();
    return [each.textContent, each.classList.contains("critical"), box.left, box.right, box.top];
  }),
  headings: texts("h2"), commands: texts("code"), cells: texts("td"),
  overflows: document.documentElement.scrollWidth > innerWidth,
});
</script>"""


def in_chromium(page):
    probed = page.with_name("probed.html")
    probed.write_text(page.read_text() + PROBE)
    flags = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom
        --disable-background-networking --disable-component-update"""
    argv = [require("chromium", "chromium-browser"), *flags.split(), probed.as_uri()]
    argv += [
        f"--user-data-dir={page.parent}/browser",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]
    dom = subprocess.run(argv, capture_output=True, text=True, check=True, timeout=120).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))


def test_the_page_shows_the_build_and_keeps_names_as_text(described, tmp_path):
    slow = meddler(tmp_path / "cc", "gcc", 'case "$*" in *slow.c*) sleep 3;; esac; exec gcc "$@"')
    described.describe(TABLE, FILES).build(CC=slow, CUPOLA_JOBS=2)
    output = described.cupola("profile", "-o", tmp_path / "page.html").output
    assert re.search(r"longest steps\n.* compiled lib/slow.c \(plain; it was not built", output)
    assert "lib/slow.c took" in output
    seen = in_chromium(tmp_path / "page.html")
    assert (seen["foreign"], seen["overflows"], len(seen["headings"])) == (0, False, 6)
    bars = {name: rest for name, *rest in seen["bars"]}
    assert {name for name in bars if bars[name][0]} == {"lib/slow.c", "core", "a"}
    assert max(bars, key=lambda name: bars[name][2] - bars[name][1]) == "lib/slow.c"
    assert bars["a"][1] >= bars["lib/slow.c"][2] - 1
    assert f"lib/{HOSTILE}.c" in bars
    assert any("</code><script>1</script>" in each for each in seen["commands"])
    assert seen["cells"][seen["cells"].index("large.h") + 1] == "0.3 MB"


def test_it_says_why_a_file_was_compiled_again(described):
    described.describe(TABLE, FILES).build()
    described.write({"large.h": ""}).build()
    described.build()
    output = described.cupola("profile").output
    assert "compiled a.c (plain; large.h changed)" in output
    assert "4 up to date" in output


def test_it_counts_headers_as_they_were_trimmed(small_torch):
    files = {"a.cpp": answering("at::first()", "#include <ATen/ATen.h>")}
    small_torch.extension(files, kind="CppExtension").build()
    [record] = small_torch.folder.glob("build/*/cupola/profile.json")
    sizes = {name: size for name, size, _ in json.loads(record.read_text())["headers"]}
    assert sizes.get(str(small_torch.torch / "include/ATen/ATen.h"), 0) < 100_000
    assert "compiled a.cpp (lean; " in small_torch.cupola("profile").output


def test_a_build_whose_folder_is_gone_is_still_shown(described, tmp_path):
    variables = {"CUPOLA_CACHE": 1, "CUPOLA_CACHE_DIR": tmp_path / "cache"}
    elsewhere = Described(tmp_path, **variables)
    assert "no record of a build" in elsewhere.cupola("profile", check=False).error
    described.describe(TABLE, FILES).wheel(**variables)
    shutil.rmtree(described.folder)
    assert f"the last build of {described.folder}" in elsewhere.cupola("profile").output
    next(tmp_path.glob("cache/*/profile.json")).write_text('{"format": 1}')
    assert "fix: build again" in elsewhere.cupola("profile", check=False).error


def test_the_page_holds_no_secret_of_a_command(described):
    described.describe(TABLE, FILES).build(CFLAGS="-DAPI_KEY=hunter2")
    described.cupola("profile", "-o", "page.html")
    page = (described.folder / "page.html").read_text()
    assert "-DAPI_KEY=****" in page
    assert "hunter2" not in page
