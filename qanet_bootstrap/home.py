"""AllenNLP cannot be imported without a home folder, as in a container with an unnamed user."""

import atexit
import os
import shutil
import sys
import tempfile


def provide_home() -> None:
    if os.path.expanduser("~") == "~":
        os.environ["HOME"] = home = tempfile.mkdtemp(prefix="home-")
        atexit.register(shutil.rmtree, home, ignore_errors=True)
        print("There is no home folder, so nothing stays cached. Set HOME.", file=sys.stderr)
