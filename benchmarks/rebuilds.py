"""Times a cold build and what comes after it, with torch's own builder and with Cupola.

An edit changes a function's body in the project's median `.cpp` or `.cu`, by size. The fresh copy
is the sdist unpacked again, elsewhere, with the cache that the first build filled.
"""

import re
from statistics import geometric_mean, median_low

from against_torch import SETUP, report
from measuring import CUPOLA, Bench, beside, name_of, parser_for, table, timed

CASES = ("edited .cpp", "edited .cu", "fresh copy")
# The start of a function's body, at the left margin, where no declaration or lambda starts.
BODY = re.compile(r"(?m)^(?!\s|#|/|PYBIND11|TORCH_)[^;{}#]*?\)\s*\{|^PYBIND11_MODULE.*\{")


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--ccache", action="store_true", help="also give stock a warm ccache")
    arguments = parser.parse_args()
    bench = Bench(arguments)
    projects = [each for each in bench.projects if not each.get("template-bound")]
    results, cold = {}, []
    for project in projects:
        ours = measure(bench, project, "cupola", [*CUPOLA, "run", "--", *SETUP])
        theirs = measure(bench, project, "stock", SETUP, ours["files"], ccache=arguments.ccache)
        results[name_of(project)] = theirs, ours
        cold.append((project, {"stock": theirs["cold"], "cupola": ours["cold"]}))
    report(cold)
    rows = [
        [
            name,
            *(beside(theirs[case].wall, ours[case].wall, 1) for case in CASES),
            f"{theirs['ccache'].wall:.1f}" if arguments.ccache else "",
        ]
        for name, (theirs, ours) in results.items()
    ]
    means = [
        geometric_mean(a[case].wall / b[case].wall for a, b in results.values()) for case in CASES
    ]
    rows.append(["geometric mean", *(f"**{each:.2f}×**" for each in means), ""])
    heading = [*(f"{each}, s" for each in CASES), "stock with warm ccache, s"]
    table(["project", *heading], rows)


def measure(bench, project, builder, command, files=None, *, ccache=False):
    stock = builder == "stock"
    environ = bench.environment(project, for_peer=stock)
    source = bench.unpacked(project, builder, edited=stock)
    found = {}

    def run(case, folder, environ=environ):
        found[case] = timed(command, folder, environ)
        print(f"{name_of(project)}, {builder}, {case}: {found[case]}", flush=True)

    run("cold", source)
    compiled = set(re.findall(r"\] compiled (\S+)", found["cold"].output))
    found["files"] = files or [median(source, compiled, suffix) for suffix in (".cpp", ".cu")]
    for case, file in zip(CASES, found["files"], strict=False):
        text, count = BODY.subn(r'\g<0> asm("");', (source / file).read_text(), count=1)
        assert count, f"no function was found in {file}"
        (source / file).write_text(text)
        run(case, source)
    if stock:
        # It has no cache, so a fresh copy costs it what the first one did.
        found["fresh copy"] = found["cold"]
    else:
        run("fresh copy", bench.unpacked(project, "fresh", edited=False))
    if ccache:
        # Torch's builder then uses the ccache that it finds on PATH.
        switches = ("TORCH_NO_COMPILER_WRAPPER", "CCACHE_DISABLE")
        cached = {name: value for name, value in environ.items() if name not in switches}
        cached["CCACHE_DIR"] = environ["CUPOLA_CACHE_DIR"]
        for case in ("filling ccache", "ccache"):
            run(case, bench.unpacked(project, "ccache", edited=True), cached)
    return found


def median(source, files, suffix):
    sized = [((source / each).stat().st_size, each) for each in files if each.endswith(suffix)]
    return median_low(sized)[1]


if __name__ == "__main__":
    main()
