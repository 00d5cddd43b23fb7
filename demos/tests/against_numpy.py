#!/usr/bin/env python3
"""Checks gpubridge-gemm, on any device, against files and products that NumPy makes."""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass
class Case:
    name: str
    a: Array
    b: Array
    version: tuple[int, int] | None = None
    refusal: str | None = None


def cases() -> Iterator[Case]:
    random = np.random.default_rng(0)

    def matrix(rows: int, columns: int, dtype: str = "f4") -> Array:
        return random.standard_normal((rows, columns)).astype(dtype)

    def fortran(array: Array) -> Array:
        return np.asfortranarray(array)

    for code in ("f2", "f4", "f8"):
        a, b = matrix(67, 129, "<" + code), matrix(129, 35, ">" + code)
        for (i, left), (j, right) in itertools.product(
            (("C", a), ("F", fortran(a))), (("C", b), ("F", fortran(b)))
        ):
            yield Case(f"{code}, orders {i}{j}", left, right)
        a, b = matrix(9, 8, code), matrix(8, 7, code)
        a[0, 0], a[1, 1], a[2, 2], a[2, 3], b[1, 4] = np.nan, np.inf, np.inf, -np.inf, 0
        yield Case(f"{code}, NaN and infinity", a, b)
    for m, n, k in ((0, 3, 4), (3, 0, 4), (3, 4, 0), (0, 0, 0), (1, 1, 1), (1, 3, 600_000)):
        yield Case(f"{m}x{n}x{k}", matrix(m, k), matrix(k, n))
    yield Case("many chunks", fortran(matrix(1100, 520)), matrix(520, 1030, ">f4"))
    for version in ((1, 0), (2, 0), (3, 0)):
        yield Case(f"version {version}", matrix(3, 4), matrix(4, 5), version)
    large = np.full((4, 8), 300, "f2")
    yield Case("f16 overflow", large, -large.T)
    yield Case("f16 underflow", matrix(8, 8, "f2") / 4096, matrix(8, 8, "f2") / 4096)

    square = matrix(2, 2)
    for dtype in ("i4", "?", "c8", "O", "U3", "M8[s]", "f4,f4"):
        yield Case(f"type {dtype}", np.zeros((2, 2), dtype), square, refusal="float32")
    for shape in ((), (2,), (2, 2, 2)):
        yield Case(f"shape {shape}", np.zeros(shape), square, refusal="two dimensions")


def compare(c: Array, a: Array, b: Array) -> None:
    wide_a, wide_b = a.astype("f8"), b.astype("f8")
    exact = wide_a @ wide_b
    np.testing.assert_equal((c.shape, c.dtype.str[1:]), (exact.shape, a.dtype.str[1:]))
    rounded = exact.astype(c.dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(c[~finite], rounded[~finite])
    # Far tighter than the worst case, as random signs allow, so that TF32 would be noticed.
    sums, result = np.finfo(np.promote_types(c.dtype, "f4")), np.finfo(c.dtype)
    bound = 8 * sums.eps * (abs(wide_a) @ abs(wide_b)) + result.eps * abs(exact)
    np.testing.assert_array_less(abs(c - exact)[finite], bound[finite] + result.smallest_subnormal)


def check(case: Case, gemm: str, device: str, folder: Path) -> None:
    a, b, c = (folder / name for name in ("a.npy", "b.npy", "c.npy"))
    for path, array in ((a, case.a), (b, case.b)):
        with path.open("wb") as file:
            np.lib.format.write_array(file, array, case.version)
    command = [gemm, str(a), str(b), "-o", str(c), "--device", device, "--json"]
    env = os.environ | {"GPUBRIDGE_CACHE_DIR": str(folder)}
    run = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False, env=env)
    if case.refusal:
        assert run.returncode == 1 and not c.exists(), "it was not refused"
        assert str(a) in run.stderr and case.refusal in run.stderr, run.stderr
        return
    assert run.returncode == 0, run.stderr
    report = json.loads(run.stdout)
    assert report["verified"] and report["tuned"], report
    with np.errstate(all="ignore"):
        compare(np.load(c), case.a, case.b)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gemm", default="target/release/gpubridge-gemm", help="the program")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    passed = failed = 0
    for case in cases():
        with tempfile.TemporaryDirectory() as folder:
            try:
                check(case, args.gemm, args.device, Path(folder))
                passed += 1
            except (AssertionError, subprocess.TimeoutExpired) as error:
                print(f"FAILED {case.name}: {error}")
                failed += 1
            except OSError as error:
                sys.exit(f"{case.name}: {error}")
    print(f"{args.device} against NumPy {np.__version__}: {passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
