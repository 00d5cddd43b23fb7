#!/usr/bin/env python3
"""Checks layers of random shapes, on any device, against PyTorch's in f64 on the CPU."""

import argparse
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from layer_peer import ACTIVATIONS, DTYPES, Layer, prepare, write_operands
from torch import Tensor

# Of each result, and of the typical one. TF32 would be far outside f32's.
TOLERANCES = {"f16": 4e-3, "bf16": 3e-2, "f32": 2e-5}


def flip() -> bool:
    return random.random() < 0.5


def window(channels: int, may_dilate: bool) -> dict[str, Any]:
    size = [random.choice([1, 2, 3, 3, 5, 7]) for _ in range(2)]
    dilation = [random.choice([1, 1, 2, 3]) if may_dilate else 1 for _ in size]
    image = [(n - 1) * d + random.randint(1, 24) for n, d in zip(size, dilation, strict=True)]
    return {
        "images": [random.randint(1, 3), channels, *image],
        "channels_last": flip(),
        "size": size,
        "stride": [random.randint(1, 3) for _ in size],
        "padding": [random.randint(0, n // 2) for n in size],
        "dilation": dilation,
    }


def extras() -> list[str]:
    return [name for name in ("bias", "residual") if flip()]


def convolution() -> Layer:
    groups = random.choice([1, 1, 1, 2, 4, 16])
    inputs, outputs = (groups * random.choice([1, 3, 8, 20, 128 // groups]) for _ in range(2))
    activation = random.choice(list(ACTIVATIONS))
    shape = {"window": window(inputs, may_dilate=True), "outputs": outputs, "groups": groups}
    return shape | {"activation": activation, "with": extras()}


def pool() -> Layer:
    is_max = flip()
    return {"window": window(random.choice([1, 5, 8, 64]), may_dilate=is_max), "is_max": is_max}


def softmax() -> Layer:
    columns = random.choice([random.randint(2, 300), 8 * random.randint(1, 3000)])
    return {"rows": random.randint(1, 40), "columns": columns}


def norm() -> Layer:
    return softmax() | {"is_rms": flip(), "epsilon": 10 ** random.uniform(-6, -2), "with": extras()}


def attention() -> Layer:
    key_heads = random.randint(1, 3)
    lengths = [random.choice([0, random.randint(1, 200)]) for _ in range(random.randint(0, 3))]
    lengths.append(random.choice([1, 17, 64, 129, 600]))
    random.shuffle(lengths)
    return {
        "lengths": lengths,
        "heads": key_heads * random.choice([1, 1, 2]),
        "key_heads": key_heads,
        "head_size": random.choice([5, 32, 64, 64, 80, 128, 256]),
        "is_causal": flip(),
    }


def expected_of(request: dict[str, Any]) -> Tensor:
    operands = {name: each.double() for name, each in write_operands(request).items()}
    step, store = prepare(request["layer"], operands)
    return store(step())


def check(request: dict[str, Any], expected: Tensor) -> None:
    data = bytearray(Path(request["folder"], "y").read_bytes())
    actual = torch.frombuffer(data, dtype=DTYPES[request["dtype"]]).double()
    tolerance = TOLERANCES[request["dtype"]]
    # Most inputs are near 1, and sums of them may cancel.
    typical = 1 / request["layer"]["columns"] if request["layer"]["kind"] == "softmax" else 1
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance * typical)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runner", default="target/release/run-layers", help="the program")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--count", type=int, default=150, help="how many layers (150)")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    random.seed(args.seed)
    torch.manual_seed(args.seed)
    kinds = itertools.cycle(
        itertools.product(DTYPES, (convolution, pool, softmax, norm, attention))
    )

    with tempfile.TemporaryDirectory() as scratch:
        requests: list[dict[str, Any]] = [
            {
                "dtype": dtype,
                "folder": tempfile.mkdtemp(dir=scratch),
                "autotune": random.random() < 0.2,
                "layer": {"kind": draw.__name__} | draw(),
            }
            for dtype, draw in itertools.islice(kinds, args.count)
        ]
        expected = [expected_of(request) for request in requests]
        lines = "".join(json.dumps(request) + "\n" for request in requests)
        variables = os.environ | {"GPUBRIDGE_CACHE_DIR": scratch}
        try:
            subprocess.run(
                [args.runner, args.device], input=lines, text=True, env=variables, check=True
            )
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"against_pytorch: {error}")

        failed = 0
        for request, reference in zip(requests, expected, strict=True):
            try:
                check(request, reference)
            except (AssertionError, OSError) as error:
                print(f"FAILED {request['dtype']} {request['layer']}: {error}")
                failed += 1
    passed = len(requests) - failed
    print(f"{args.device} against PyTorch {torch.__version__}: {passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
