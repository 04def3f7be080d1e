"""Time the compiler on the README's example or on the file that it is compared with.

usage: compile_time.py {readme,baseline}

The compiler is $CXX, or else c++.
"""

import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def main():
    if sys.argv[1:] == ["readme"]:
        who, source = "isopool", re.search(r"```cpp\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1]
    elif sys.argv[1:] == ["baseline"]:
        who, source = "baseline", (ROOT / "benchmarks/peers/compile_baseline.cpp").read_text("utf-8")
    else:
        sys.exit(__doc__)
    command = shlex.split(os.environ.get("CXX", "c++"))
    command += ["-std=c++20", "-O2", f"-I{ROOT / 'include'}", "-xc++", "-c", "-", "-o", os.devnull]
    start = time.perf_counter()
    subprocess.run(command, input=source.encode(), check=True, env={**os.environ, "CCACHE_DISABLE": "1"})
    print(who, "compile_ms", f"{1e3 * (time.perf_counter() - start):.6g}", sep="\t")


if __name__ == "__main__":
    main()
