"""The script that a stack's interpreter runs. It loads envaudit by location, and nothing that lies beside it."""

import importlib.util
import os
import sys


def boot() -> None:
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    package = os.path.dirname(here)
    spec = importlib.util.spec_from_file_location(
        "envaudit", os.path.join(package, "__init__.py"), submodule_search_locations=[package]
    )
    assert spec is not None and spec.loader is not None
    sys.modules["envaudit"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)

    from envaudit.worker.entry import main

    main(sys.argv[1:])


if __name__ == "__main__":
    if sys.version_info < (3, 9):  # noqa: UP036 (a user's interpreter can be any)
        sys.exit("envaudit needs Python 3.9 or later in a stack; this one has " + sys.version.split()[0])
    boot()
