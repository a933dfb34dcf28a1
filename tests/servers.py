"""Real servers for launchers, each on a free loopback port, and ended by its test."""

import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from projects import clean_environment, require


def wait_until(is_so, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := is_so()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def processes():
    """Maps each running process's id to its parent's id and its name."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            name, state, parent = re.match(r"(?s)\d+ \((.*)\) (.) (\d+)", path.read_text()).groups()
            if state != "Z":
                found[int(path.parent.name)] = int(parent), name
    return found


def descendants(ancestor, name=None):
    known, found = processes(), [ancestor]
    for each in found:
        found += [child for child, (parent, _) in known.items() if parent == each]
    return [each for each in found[1:] if name in (None, known[each][1])]


@contextmanager
def _listening(command):
    """Runs a server on a free port. `command` takes the port and returns the argv."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listens():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(list(map(str, command(port))), start_new_session=True, **quiet) as server:
        try:
            wait_until(listens)
            yield SimpleNamespace(port=port, process=server)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


@contextmanager
def redis(folder):
    password = secrets.token_hex(16)
    words = [require("redis-server"), "--bind", "127.0.0.1", "--requirepass", password]
    with _listening(lambda port: [*words, "--dir", folder, "--save", "", "--port", port]) as server:
        server.password = password
        server.url = f"redis://{password}@127.0.0.1:{server.port}"
        yield server


def distccd():
    words = [require("distccd"), "--daemon", "--no-detach", "--log-stderr", "--nice=0", "--jobs=4"]
    return _listening(lambda port: [*words, "--listen=127.0.0.1", "--allow=127.0.0.1", "-p", port])


@contextmanager
def cluster(servers):
    require("sccache-dist")
    require("bwrap")
    if os.geteuid():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("sccache's build server needs root")
    command = [sys.executable, "-m", "cupola", "cluster", f"--servers={servers}"]
    with subprocess.Popen(
        command, env=clean_environment(), stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            said = "".join(process.stdout.readline() for _ in range(servers + 2))
            scheduler, *builders = map(int, re.findall(r"process (\d+)", said))
            config = Path(re.search("SCCACHE_CONF=(.*)", said)[1])
            yield SimpleNamespace(
                process=process, scheduler=scheduler, servers=builders, config=config
            )
        finally:
            process.terminate()
    wait_until(lambda: not config.parents[1].exists())


def sccache_variables(cache, config=None):
    require("sccache")
    return {
        "CUPOLA_LAUNCHER": "sccache",
        "SCCACHE_DIR": cache,
        "SCCACHE_CONF": config or cache / "no-config",
    }


def ccache_variables(cache, server):
    require("ccache")
    return {
        "CUPOLA_LAUNCHER": "ccache",
        "CCACHE_DIR": cache,
        "CCACHE_REMOTE_STORAGE": f"{server.url}|connect-timeout=10000",
    }


def distcc_variables(folder, server):
    require("distcc")
    hosts = f"localhost 127.0.0.1:{server.port}/4"
    return {"CUPOLA_LAUNCHER": "distcc", "DISTCC_DIR": folder, "DISTCC_HOSTS": hosts}
