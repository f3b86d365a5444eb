"""Adds the import hook and the training configs to a wheel. The rest is in pyproject.toml."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithExtras(build_py):
    def run(self) -> None:
        super().run()
        # An editable install discards build_lib and packs what lies in install_lib.
        install = self.get_finalized_command("install")
        target = install.install_lib if self.editable_mode else self.build_lib
        self.copy_file("qanet_bootstrap.pth", target)
        if self.editable_mode:
            return
        for source in (*Path().glob("training_configs/*sonnet"), *Path().glob("fixtures/*.*")):
            copy = Path(self.build_lib, "qanet_plugin", "bundled", source)
            self.mkpath(str(copy.parent))
            self.copy_file(str(source), str(copy))


setup(cmdclass={"build_py": BuildWithExtras})
