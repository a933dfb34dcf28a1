"""Commands that scripts subclass for their authors' use, and that no build runs."""

from setuptools import Command
from setuptools.errors import ExecError

OFF = False


class _Removed(Command):
    def initialize_options(self) -> None:
        pass

    def finalize_options(self) -> None:
        pass

    def run(self) -> None:
        raise ExecError(f"setuptools has removed the command {self.get_command_name()}")


bdist_msi = bdist_wininst = register = upload = upload_docs = _Removed
