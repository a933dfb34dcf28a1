"""Mocks of the tools that have no Windows build here. They run in Windows Python."""

import ctypes
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

PATH = re.compile(r"(?i)([cz]):[\\/]((?:(?!\\\")[^\"=])*)")


def on_linux(program, *arguments):
    """Runs Debian's MinGW, with paths spelt as a MinGW on Windows reads and writes them."""

    def unix(word):
        def path(match):
            return f"{os.environ['DRIVES']}/{match[1].lower()}:/" + match[2].replace("\\", "/")

        is_relative = not word.startswith("-")
        return PATH.sub(path, word.replace("\\", "/") if is_relative else word)

    def windows(data):
        data = re.sub(re.escape(os.environ["DRIVES"]).encode() + rb"/(\w)\\?:", rb"\1:", data)
        return re.sub(rb"(?m)(^| )/usr/", rb"\1Z:/usr/", data).replace(b"\n", b"\r\n")

    for file in (Path(word[1:]) for word in arguments if word.startswith("@")):
        words = [re.sub(r"\\(.)", r"\1", line) for line in file.read_text("utf-8").splitlines()]
        arguments = [*words, *(word for word in arguments if word != f"@{file}")]
    with tempfile.TemporaryDirectory() as folder:
        script = 'cd "$1" && shift && exec "$@" >"$0/log" 2>&1'
        null = ["/dev/null" if word == "nul" else unix(word) for word in arguments]
        argv = ["/usr/bin/env", "TMPDIR=/tmp", "PATH=/usr/bin", "/bin/sh", "-c", script]
        argv += [unix(folder), unix(os.getcwd()), program, *null]
        words = (ctypes.c_char_p * (len(argv) + 1))(*map(str.encode, argv), None)
        status = ctypes.windll.ntdll["__wine_unix_spawnvp"](words, 1)
        sys.stdout.buffer.write(windows(Path(folder, "log").read_bytes()))
    for depfile in (Path(word) for word in arguments if word.endswith(".d")):
        if depfile.exists():
            depfile.write_bytes(windows(depfile.read_bytes()))
    return status


def cl(zig, version, *arguments):
    """Runs clang-cl with the banner and the list of headers that MSVC documents, in German."""
    if not arguments:
        print(f"Microsoft (R) C/C++-Optimierungscompiler Version {version} für x64")
        return 0
    assert "INCLUDE" in os.environ, "the developer prompt is not open"
    if "/sourceDependencies" not in arguments:
        # nvcc is calling. These of its headers would need Microsoft's mathematics.
        guards = ["COMMON_FUNCTIONS_H", "MATH_FUNCTIONS_H", "SM_20_INTRINSICS_H", "SM_90_RT_HPP"]
        flags = [f"-D__{each}__" for each in (*guards, "DEVICE_FUNCTIONS_HPP")]
        flags += ["-U__clang__", "/clang:-fuse-line-directives", "-w"]
        return subprocess.call([zig, "clang", "--driver-mode=cl", *flags, *arguments])
    arguments = list(arguments)
    at = arguments.index("/sourceDependencies")
    listing, arguments[at : at + 2] = Path(arguments[at + 1]), ["/showIncludes"]
    done = subprocess.run([zig, "clang", "--driver-mode=cl", *arguments], capture_output=True)
    read = re.findall(r"including file: +(.*?)\r?\n", done.stdout.decode())
    data = {
        "Source": os.path.abspath(arguments[at - 1][3:]),
        "Includes": [os.path.abspath(each).lower() for each in read],
    }
    listing.write_text(json.dumps({"Version": "1.2", "Data": data}))
    errors = done.stderr.decode().replace(": error:", ": Fehler C2065:")
    sys.stdout.buffer.write(errors.encode("oem", "replace"))
    return done.returncode


def vswhere(home, *arguments):
    assert "installationPath" in arguments
    sys.stdout.buffer.write(f"{home}\r\n".encode())


sys.exit(globals()[sys.argv[1]](*sys.argv[2:]))
