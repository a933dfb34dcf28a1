"""After `kill -9`, a command leaves no process running and no temporary file."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from projects import clean_environment, meddler, script

SLEEPER = 'echo $$ > "$PID_FILE"; exec sleep 100'


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(
    ("arguments", "kill"),
    [
        (["wheel", "."], os.kill),
        (["wheel", "."], os.killpg),
        (["verify"], os.kill),
        (["run", "sh", "-c", f"'{sys.executable}' -m cupola wheel .; true"], os.kill),
        (["test", "slow"], os.kill),
    ],
)
def test_nothing_outlives_a_killed_command(described, tmp_path, arguments, kill):
    meddler(tmp_path / "cc", "gcc", f'case "$*" in *slow.c*) {SLEEPER};; esac\nexec gcc "$@"')
    script(tmp_path / "test", f"sh -c '{SLEEPER}'; true")
    table = 'targets.a = { kind = "executable", sources = ["slow.c"] }'
    if arguments[0] == "test":
        table = f'targets.slow = {{ kind = "test", command = ["{tmp_path}/test"] }}'
    described.describe(table, {"slow.c": ""})
    pid_file, temporary = tmp_path / "pid", tmp_path / "temporary"
    temporary.mkdir()
    with subprocess.Popen(
        [sys.executable, "-m", "cupola", *arguments],
        cwd=described.folder,
        env=clean_environment(CC=tmp_path / "cc", TMPDIR=temporary, PID_FILE=pid_file),
        start_new_session=True,
    ) as command:
        try:
            wait_until(lambda: pid_file.exists() and pid_file.read_text())
        finally:
            kill(command.pid, signal.SIGKILL)
    wait_until(lambda: not is_running(int(pid_file.read_text())))
    wait_until(lambda: not os.listdir(temporary))
