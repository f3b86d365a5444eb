"""Lets AllenNLP 2.10.1 run beside current libraries.

`qanet_bootstrap.pth` imports this module whenever Python starts, so it imports nothing itself and
does nothing until a program asks for AllenNLP.
"""

import sys

TYPE_CHECKING = False  # Importing `typing` would slow down every Python program.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec


class _AllenNlpFinder:
    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: object = None
    ) -> "ModuleSpec | None":
        if name == "allennlp":
            from qanet_bootstrap.home import provide_home

            provide_home()
        if not name.startswith("allennlp."):
            return None
        from qanet_bootstrap.repairs import repaired_spec

        return repaired_spec(name, path)


sys.meta_path.insert(0, _AllenNlpFinder())
