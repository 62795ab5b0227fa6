"""The `sartor` command, for those who have only the Python package."""

import os
import signal
import sys

from sartor import _native


def main() -> int:
    # Python would act on Ctrl-C only once the native code has returned.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.argv[1:2] == ["generate"]:
        from sartor._generate_command import run  # Here, to keep the other commands quick.

        return run(sys.argv[2:])
    return _native.run_command([os.fsencode(argument) for argument in sys.argv])


if __name__ == "__main__":
    sys.exit(main())
