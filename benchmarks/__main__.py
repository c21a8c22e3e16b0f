"""Print every table of docs/benchmarks.md, each from a process of its own, with its time and peak memory.

python benchmarks [NAME ...]
"""

import os
import subprocess
import sys
import time
from importlib import metadata
from pathlib import Path

SCRIPTS = sorted(Path(__file__).parent.glob("[a-z]*.py"))
DEVICE = "import jax; print(jax.device_count(), '×', jax.devices()[0].device_kind)"


def main(names):
    known = {path.stem: path for path in SCRIPTS}
    if unknown := set(names) - set(known):
        sys.exit(f"there is no benchmark {', '.join(unknown)}; there are {', '.join(known)}")
    # Asked in a child, since a process that has opened a GPU keeps most of its memory.
    device = subprocess.check_output([sys.executable, "-c", DEVICE], text=True).strip()
    installed = {each.name: each.version for each in metadata.distributions()}
    versions = (
        f"{name} {installed[name]}"
        for name in ("omle-jax", "jax", "dynamax", "hmmlearn")
        if name in installed
    )
    print(f"{', '.join(versions)}, on {device} with {os.cpu_count()} cores")
    failed = False
    for name in names or known:
        print(f"\n## {name}\n", flush=True)
        began, child = time.perf_counter(), subprocess.Popen([sys.executable, known[name]])
        _, status, usage = os.wait4(child.pid, 0)
        print(
            f"\n{time.perf_counter() - began:.0f} s, {usage.ru_maxrss / 2**20:.2f} GiB at the peak",
            flush=True,
        )
        failed |= status != 0
    sys.exit(failed)


if __name__ == "__main__":
    main(sys.argv[1:])
