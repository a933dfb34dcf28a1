"""`cupola install` builds a project against this environment's torch, and installs it."""

from argparse import Namespace

from cupola.installer.building import built_wheel
from cupola.installer.install import install_wheel
from cupola.installer.session import Session


def main(arguments: Namespace, environ: dict[str, str]) -> int:
    session = Session(environ)
    with built_wheel(arguments.spec, arguments.config_settings, session) as (wheel, extras):
        install_wheel(wheel, extras, environ, session.terminal.say)
    name, version, *_ = wheel.name.split("-")
    session.say_outcome(f"installed {name} {version}")
    return 0
