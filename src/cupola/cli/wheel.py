"""`cupola wheel` builds a project's wheel against this environment's torch."""

from argparse import Namespace

from cupola.engine.console import open_console
from cupola.installer.building import built_wheel
from cupola.installer.session import Session
from cupola.installer.wheel import deliver, make_output_folder
from cupola.model.errors import CupolaError, writing


def main(arguments: Namespace, environ: dict[str, str]) -> int:
    spec, output = arguments.spec, arguments.output
    try:
        make_output_folder(output)
        session = Session(environ)
        with built_wheel(spec, arguments.config_settings, session) as (wheel, _), writing():
            deliver(wheel, output)
    except CupolaError as error:
        # `cupola matrix` runs this command, and gets the error's fields this way.
        open_console().failed(error)
        raise
    session.say_outcome(f"wrote {output / wheel.name}")
    return 0
