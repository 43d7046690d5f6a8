"""The `tryst` command.

It runs in a Python of its own, which is started with a fixed seed for hashes, so that a set of strings has
one order in every process. That Python skips `site`, which saves time in each run of a sweep, until an actor
needs it.
"""

import os
import sys

LAUNCHER = [sys.executable, "-S", os.path.abspath(__file__)]
ENVIRONMENT = {"PYTHONHASHSEED": "0"}


def main() -> None:
    """Replaces this process by one that runs the command."""
    os.execve(LAUNCHER[0], LAUNCHER + sys.argv[1:], {**os.environ, **ENVIRONMENT})


def run() -> None:
    # Python has put this file's folder first on the path. The folder above it is needed only for this import.
    sys.path[0] = os.path.dirname(os.path.dirname(LAUNCHER[-1]))
    from tryst import _native

    del sys.path[0]
    sys.exit(_native.main(["tryst", *sys.argv[1:]], (LAUNCHER[0], LAUNCHER[1:]), _native.__file__))


if __name__ == "__main__":
    if __spec__ is None and sys.flags.no_site and not sys.flags.hash_randomization:
        run()
    else:
        main()
