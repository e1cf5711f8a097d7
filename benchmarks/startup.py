"""How long the command line takes, with an empty kernel cache and with a full one."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import report, timed


def main():
    if len(sys.argv) > 1:
        print("this benchmark needs no data", file=sys.stderr)
    program = Path(sys.executable).with_name("maxsum")
    with tempfile.TemporaryDirectory() as cache:
        for name, argument, repeats, limit in [
            ("first demo", "demo", 1, 45),
            ("later demos", "demo", 3, 5),
            ("help", "--help", 9, 0.3),
        ]:
            _, seconds = timed(
                lambda argument=argument: subprocess.check_output(
                    [program, argument], env=os.environ | {"NUMBA_CACHE_DIR": cache}
                ),
                repeats,
            )
            report(name, f"{seconds:.2f} s", f"under {limit} s", seconds < limit)


if __name__ == "__main__":
    main()
