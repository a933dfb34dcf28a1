"""`cupola wheel` builds a project's wheel against this environment's torch."""

from argparse import Namespace
from collections.abc import Mapping

from cupola.installer.building import built_wheel
from cupola.installer.session import Session
from cupola.installer.wheel import deliver, make_output_folder
from cupola.model.errors import writing
from cupola.model.settings import Settings


def main(arguments: Namespace, environ: Mapping[str, str]) -> int:
    make_output_folder(arguments.output)
    session = Session(environ, Settings.from_variables(environ))
    with built_wheel(arguments.spec, arguments.config_settings, session) as (wheel, _), writing():
        deliver(wheel, arguments.output)
    session.say_outcome(f"wrote {arguments.output / wheel.name}")
    return 0
