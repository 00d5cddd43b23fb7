"""Times a small operator for compare/torch.rs. Each line in and out is a JSON object."""

import json
import sys
import time

import torch


def seconds(device: str, allocates: bool, count: int) -> float:
    """Time `count` additions, and the wait for them."""
    a, b, c = (torch.ones(4, device=device) for _ in range(3))
    add = torch.add
    start = time.perf_counter()
    if allocates:
        for _ in range(count):
            add(a, b)
    else:
        for _ in range(count):
            add(a, b, out=c)
    if a.is_cuda:
        torch.cuda.synchronize(device)
    return time.perf_counter() - start


with torch.inference_mode():
    for line in sys.stdin:
        print(json.dumps({"seconds": seconds(**json.loads(line))}), flush=True)
