#!/usr/bin/env python3
"""Runs the steps that XLA's bundle has programs for, on xla-cuda:0. Options go on to `run`.

XLA asks for cuBLAS 12, which is too large to carry. Where this Python's wheels have only cuBLAS 13,
that is given the older name. NVIDIA does not support this, so it is for tests only.
"""

import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
STEPS = ("doctor", "conformance", "memcpy", "gemm-", "bench-calls", "bench-memory", "bench-gemm")


def in_wheels(file: str) -> list[Path]:
    package = importlib.util.find_spec("nvidia")
    roots = package.submodule_search_locations or [] if package else []
    return [path for root in roots for path in Path(root).glob(f"*/lib/{file}")]


def main() -> int:
    with tempfile.TemporaryDirectory() as aliases:
        renamed = [] if in_wheels("libcublas.so.12") else in_wheels("libcublas*.so.13")
        for library in renamed:
            Path(aliases, library.name).with_suffix(".12").symlink_to(library)
        folders = [str(HERE / "lib"), aliases, os.environ.get("LD_LIBRARY_PATH", "")]
        env = os.environ | {"LD_LIBRARY_PATH": ":".join(filter(None, folders))}
        command = [sys.executable, str(HERE / "run"), "--device", "xla-cuda:0", *sys.argv[1:]]
        status = subprocess.run([*command, *STEPS], env=env, check=False).returncode
    if renamed:
        print("XLA ran on cuBLAS 13, under cuBLAS 12's name. Say so beside these results.")
    return status


if __name__ == "__main__":
    sys.exit(main())
