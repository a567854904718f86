"""The `warpsmith` command of an installed wheel."""

import os
import signal
import sys

from ._errors import Error
from ._locate import compiler_environment, compiler_path


def main() -> None:
    # Python ignores this signal, and the compiler would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execve(compiler_path(), ["warpsmith", *sys.argv[1:]], compiler_environment())
    except (Error, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
