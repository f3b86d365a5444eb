"""Puts the import hook's .pth file at the top of site-packages. The rest is in pyproject.toml."""

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithHook(build_py):
    def run(self) -> None:
        super().run()
        # An editable install discards build_lib and packs what lies in install_lib.
        install = self.get_finalized_command("install")
        target = install.install_lib if self.editable_mode else self.build_lib
        self.copy_file("qanet_bootstrap.pth", target)


setup(cmdclass={"build_py": BuildWithHook})
