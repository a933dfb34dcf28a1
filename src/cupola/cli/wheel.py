"""`cupola wheel` builds a project's wheel against this environment's torch."""

from argparse import Namespace

from cupola.installer.building import built_wheel
from cupola.installer.pip import Pip
from cupola.installer.session import NOTHING_BUILT
from cupola.installer.wheel import deliver, make_output_folder
from cupola.model.errors import writing
from cupola.model.report import Report


def main(arguments: Namespace, environ: dict[str, str]) -> int:
    make_output_folder(arguments.output)
    pip = Pip(environ, arguments.download_options, arguments.verbose)
    with built_wheel(arguments.spec, arguments.config_settings, pip) as (wheel, session), writing():
        deliver(wheel, arguments.output)
    session.terminal.say(f"wrote {arguments.output / wheel.name}")
    session.terminal.say(NOTHING_BUILT if session.report == Report() else str(session.report))
    return 0
