"""Opens the store that the environment names, and dies in its migration with no chance to clean up.

python -m tests.release.kill_migration STEP [FUNCTION]

It dies as the step begins, or when the function first returns after that.
"""

import os
import sys

from ledger.api.upkeep import open_spaces
from ledger.system.paths import find_paths

KILLED = 137


def main(step, function=None):
    def watch(frame, event, argument):
        if event == "return" and frame.f_code.co_qualname == function:
            os._exit(KILLED)

    def progress(what, done, total):
        if what.startswith("Upgrading: "):
            sys.setprofile(None)
        if what == f"Upgrading: {step}":
            sys.setprofile(watch) if function else os._exit(KILLED)

    open_spaces(find_paths(), progress=progress).personal  # noqa: B018  (opening it migrates)


if __name__ == "__main__":
    main(*sys.argv[1:])
