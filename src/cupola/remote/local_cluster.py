"""Runs sccache-dist's scheduler and build servers on loopback, until it is stopped."""

from __future__ import annotations

import json
import os
import secrets
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import NoReturn

from cupola.model.errors import CupolaError
from cupola.remote.launchers import find_program

_HOST = "127.0.0.1"
_MOST_SERVERS = 64
_START_SECONDS = 60
_SCHEDULER = """\
public_addr = "{address}"
client_auth = {{ type = "token", token = "{client_token}" }}
server_auth = {{ type = "token", token = "{server_token}" }}
"""
_SERVER = """\
public_addr = "{address}"
scheduler_url = "http://{scheduler}"
scheduler_auth = {{ type = "token", token = "{server_token}" }}
cache_dir = {toolchains}
builder = {{ type = "overlay", build_dir = {builds}, bwrap_path = {bwrap} }}
"""
_CLIENT = """\
[dist]
scheduler_url = "http://{scheduler}"
auth = {{ type = "token", token = "{client_token}" }}
cache_dir = {toolchains}
"""


def run_cluster(servers: int, environ: Mapping[str, str]) -> NoReturn:
    if not 1 <= servers <= _MOST_SERVERS:
        raise CupolaError(f"--servers is {servers}", fix=f"give 1 to {_MOST_SERVERS}")
    if sys.platform != "linux" or os.geteuid():
        raise CupolaError(
            "sccache-dist's build servers run on Linux only, and as root",
            fix="run this with sudo, or in a container that may mount file systems",
        )
    from cupola.process.process_group import Group

    program = find_program("sccache-dist", environ, "cupola cluster")
    bwrap = find_program("bwrap", environ, "cupola cluster")
    folder = Path(tempfile.mkdtemp(prefix="cupola-cluster-"))
    group = Group(folder, environ)
    running: dict[str, subprocess.Popen[bytes]] = {}

    def start(role: str, address: str, text: str) -> None:
        name = f"{role} {address}"
        (folder / f"{name}.toml").write_text(text, "utf-8")
        with (folder / f"{name}.log").open("wb") as log:
            running[name] = group.start(
                [program, role, "--config", str(folder / f"{name}.toml")],
                {**environ, "SCCACHE_NO_DAEMON": "1"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    try:
        scheduler, *addresses = (f"{_HOST}:{port}" for port in _free_ports(servers + 1))
        shared = {name: secrets.token_hex(32) for name in ("client_token", "server_token")}
        shared |= {"scheduler": scheduler, "bwrap": _quoted(bwrap)}
        start("scheduler", scheduler, _SCHEDULER.format(address=scheduler, **shared))
        _await_servers(0, scheduler, running, folder)
        for number, address in enumerate(addresses):
            own = {name: _quoted(folder / f"{name}{number}") for name in ("toolchains", "builds")}
            start("server", address, _SERVER.format(address=address, **own, **shared))
        _await_servers(servers, scheduler, running, folder)
        client = _write_client(folder, shared, environ)
        for name, process in running.items():
            print(f"# {name}, process {process.pid}")
        print(f"export CUPOLA_LAUNCHER=sccache SCCACHE_CONF={shlex.quote(str(client))}", flush=True)
        while any(each.poll() is None for each in running.values()):
            time.sleep(1)
        raise CupolaError("the scheduler and all the build servers have ended")
    finally:
        group.end()


def _quoted(path: Path | str) -> str:
    return json.dumps(str(path), ensure_ascii=False)


def _free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server((_HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def _write_client(folder: Path, shared: Mapping[str, str], environ: Mapping[str, str]) -> Path:
    """Writes the client's config for the user who ran sudo. Nobody else may read its token."""
    home, path = folder / "client", folder / "client/config.toml"
    home.mkdir()
    path.write_text(_CLIENT.format(toolchains=_quoted(home / "toolchains"), **shared), "utf-8")
    for each in folder.iterdir():
        each.chmod(0o700 if each.is_dir() else 0o600)
    if sys.platform == "linux" and (user := environ.get("SUDO_UID", "")).isdecimal():
        for each in (home, path):
            os.chown(each, int(user), -1)
        folder.chmod(0o711)
    return path


def _await_servers(
    count: int, scheduler: str, running: Mapping[str, subprocess.Popen[bytes]], folder: Path
) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while _servers_of(scheduler) != count:
        ended = [name for name, process in running.items() if process.poll() is not None]
        if ended or time.monotonic() > deadline:
            name = (ended or list(running))[-1]
            raise CupolaError(
                f"the {name} did not start",
                evidence=(folder / f"{name}.log").read_text(errors="replace").splitlines()[-5:],
                fix="set SCCACHE_LOG=debug to see more",
            )
        time.sleep(0.05)


def _servers_of(scheduler: str) -> int | None:
    with suppress(OSError), closing(HTTPConnection(scheduler, timeout=_START_SECONDS)) as link:
        link.request("GET", "/api/v1/scheduler/status", headers={"Accept": "application/json"})
        return int(json.load(link.getresponse())["num_servers"])
    return None
