"""Windows CPython under wine, with Cupola on its path, and tools for it to find."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from described import Described
from projects import ROOT, Run, clean_environment, require

PYTHON = ROOT / ".toolchains/windows/python"
PACKAGES = PYTHON / "Lib/site-packages"
ZIG = PACKAGES / "ziglang/zig.exe"

# It runs the command that the file beside it holds, with its own arguments after that.
_FORWARDER = r"""
#include <windows.h>
#include <stdio.h>
int wmain(void) {
  static wchar_t file[1000], line[40000];
  GetModuleFileNameW(NULL, file, 990);
  fread(line, 2, 2000, _wfopen(wcscat(file, L".runs"), L"rb"));
  wchar_t* own = GetCommandLineW();
  wcscat(line, *own == L'"' ? wcschr(own + 1, L'"') + 1 : own + wcscspn(own, L" "));
  STARTUPINFOW start = {sizeof start};
  PROCESS_INFORMATION child;
  DWORD status = 99;
  if (CreateProcessW(NULL, line, NULL, NULL, TRUE, 0, NULL, NULL, &start, &child)) {
    WaitForSingleObject(child.hProcess, INFINITE);
    GetExitCodeProcess(child.hProcess, &status);
  }
  return status;
}
"""


def on_windows(path):
    return "Z:" + str(path).replace("/", "\\")


class Wine:
    def __init__(self, folder):
        self.folder = folder
        self.variables = {
            "WINEPREFIX": folder / "prefix",
            "DRIVES": folder / "prefix/dosdevices",
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe=",
            "LC_ALL": "C.UTF-8",
            "PYTHONPATH": f"{on_windows(ROOT / 'src')};{on_windows(folder / 'site')}",
            "PYTHONPYCACHEPREFIX": on_windows(folder / "bytecode"),
            "PYTHONDONTWRITEBYTECODE": None,
            "PYTHONIOENCODING": "utf-8",
            "PIP_CONFIG_FILE": "nul",
        }
        Described(folder / "site").write(
            {"cupola-0.dist-info/METADATA": "Name: cupola\nVersion: 0"}
        )
        self._forwarder = folder / "forwarder.exe"
        gcc = require("x86_64-w64-mingw32-gcc")
        command = [gcc, "-municode", "-x", "c", "-", "-o", self._forwarder]
        subprocess.run(command, input=_FORWARDER.encode(), check=True)
        self.llvm, self.mingw = folder / "LLVM (x64)", folder / "mingw"
        zig = on_windows(ZIG)
        self.tool(self.llvm / "clang-cl.exe", zig, "clang", "--driver-mode=cl")
        self.tool(self.llvm / "lld-link.exe", zig, "lld-link")
        self.tool(self.llvm / "llvm-lib.exe", zig, "lib")
        for name in ("gcc", "g++", "ar"):
            program = require(f"x86_64-w64-mingw32-{name}")
            self.mock(self.mingw / f"{name}.exe", "on_linux", program)

    def tool(self, path, *command):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(self._forwarder, path)
        Path(f"{path}.runs").write_text(subprocess.list2cmdline(command), "utf-16-le")

    def mock(self, path, function, *arguments):
        python, script = PYTHON / "python.exe", Path(__file__).with_name("mocks.py")
        self.tool(path, on_windows(python), "-S", on_windows(script), function, *arguments)

    @contextmanager
    def running(self):
        (self.folder / "prefix").mkdir()
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        quiet["env"] = clean_environment(**self.variables)
        with subprocess.Popen([require("wineserver"), "--foreground", "-p"], **quiet):
            try:
                # Wine's services would hold on to the pipes of the first test's command.
                subprocess.run([require("wine"), "winecfg", "-v", "win10"], timeout=300, **quiet)
                yield self
            finally:
                # This ends the services of its own prefix too, which a signal would leave running.
                subprocess.run(["wineserver", "--kill"], timeout=60, **quiet)
        shutil.rmtree(self.folder / "prefix", ignore_errors=True)


class WindowsProject(Described):
    def __init__(self, folder, wine, tools):
        super().__init__(folder, **wine.variables, WINEPATH=on_windows(tools))

    def start(self, program, *arguments, **variables):
        return subprocess.Popen(
            ["wine", os.fspath(program), *map(str, arguments)],
            cwd=self.folder,
            env=clean_environment(**self.variables | variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    def run(self, program, *arguments, check=True, **variables):
        process = self.start(program, *arguments, **variables)
        output = process.communicate(timeout=600)[0].decode(errors="replace").replace("\r", "")
        assert not (check and process.returncode), output
        return Run(process.returncode, output)

    def python(self, *arguments, **variables):
        return self.run(PYTHON / "python.exe", *arguments, **variables)

    def output(self, program):
        return self.run(self.folder / f"build/bin/{program}.exe").output

    def build_setup(self, **variables):
        return self.python("setup.py", "build_ext", "--inplace", **variables)
