"""Layers in PyTorch, described as lib.rs reads them.

As a program it serves compare/layers.rs, and each line in and out is a JSON object. A request with a
`layer` leaves random operands and PyTorch's result in its `folder`. One with a `count` times the
last layer.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Layer = dict[str, Any]
Operands = dict[str, Tensor]
Step = Callable[[], Tensor]

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda x: x,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
}


def convolve(layer: Layer, x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
    steps = (layer["window"][name] for name in ("stride", "padding", "dilation"))
    return functional.conv2d(x, weights, bias, *steps, layer["groups"])


def random_operands(layer: Layer) -> Operands:
    """Return them in f32, scaled so that results are near 1."""
    operands: Operands
    if layer["kind"] == "convolution":
        window = layer["window"]
        x = torch.randn(window["images"])
        weights = torch.randn(layer["outputs"], x.shape[1] // layer["groups"], *window["size"])
        operands = {"x": x, "weights": weights / weights[0].numel() ** 0.5}
        optional = {"bias": weights.shape[:1], "residual": convolve(layer, x, weights, None).shape}
    elif layer["kind"] == "pool":
        return {"x": torch.randn(layer["window"]["images"])}
    elif layer["kind"] == "softmax":
        return {"x": 3 * torch.randn(layer["rows"], layer["columns"])}
    elif layer["kind"] == "norm":
        x = 1 + torch.randn(layer["rows"], layer["columns"])
        operands = {"x": x, "weights": torch.randn(layer["columns"])}
        optional = {"bias": x.shape[1:], "residual": x.shape}
    else:
        heads = {"x": layer["heads"], "keys": layer["key_heads"], "values": layer["key_heads"]}
        tokens = sum(layer["lengths"])
        return {name: torch.randn(tokens, n, layer["head_size"]) for name, n in heads.items()}
    return operands | {name: torch.randn(optional[name]) for name in layer["with"]}


def is_channels_last(layer: Layer) -> bool:
    return bool(layer.get("window", {}).get("channels_last"))


def as_stored(layer: Layer, images: Tensor) -> Tensor:
    return (images.permute(0, 2, 3, 1) if is_channels_last(layer) else images).flatten()


def write_operands(request: dict[str, Any]) -> Operands:
    layer, dtype = request["layer"], DTYPES[request["dtype"]]
    operands = {name: values.to(dtype) for name, values in random_operands(layer).items()}
    for name, values in operands.items():
        stored = as_stored(layer, values) if name in ("x", "residual") else values.flatten()
        stored.contiguous().view(torch.uint8).numpy().tofile(Path(request["folder"], name))
    return operands


def attention(layer: Layer, operands: Operands) -> tuple[Step, Callable[[Tensor], Tensor]]:
    """Pad the batch, as PyTorch's models do."""
    lengths = [length for length in layer["lengths"] if length]
    pad = torch.nn.utils.rnn.pad_sequence
    queries, keys, values = (
        pad(list(operands[name].split(lengths)), batch_first=True).transpose(1, 2)
        for name in ("x", "keys", "values")
    )
    places = torch.arange(max(lengths), device=queries.device)
    is_token = places < torch.tensor(lengths, device=queries.device)[:, None]
    # No token sees later padding through a causal mask.
    mask = None if layer["is_causal"] or is_token.all() else is_token[:, None, None]
    options = {"is_causal": layer["is_causal"], "enable_gqa": layer["heads"] > layer["key_heads"]}
    attend = functional.scaled_dot_product_attention
    return (
        lambda: attend(queries, keys, values, mask, **options),
        lambda y: y.transpose(1, 2)[is_token].flatten(),
    )


def prepare(layer: Layer, operands: Operands) -> tuple[Step, Callable[[Tensor], Tensor]]:
    """Return what runs the layer, and what puts its result in the order that gpubridge stores."""
    if layer["kind"] == "attention":
        return attention(layer, operands)
    if is_channels_last(layer):
        operands = {
            name: each.contiguous(memory_format=torch.channels_last) if each.dim() == 4 else each
            for name, each in operands.items()
        }
    x, bias, residual = operands["x"], operands.get("bias"), operands.get("residual")

    def convolution() -> Tensor:
        y = convolve(layer, x, operands["weights"], bias)
        return ACTIVATIONS[layer["activation"]](y if residual is None else y + residual)

    def pool() -> Tensor:
        window = [layer["window"][name] for name in ("size", "stride", "padding")]
        if layer["is_max"]:
            return functional.max_pool2d(x, *window, layer["window"]["dilation"])
        return functional.avg_pool2d(x, *window)

    def norm() -> Tensor:
        total, scale = x if residual is None else x + residual, operands["weights"]
        if not layer["is_rms"]:
            return functional.layer_norm(total, scale.shape, scale, bias, layer["epsilon"])
        y = functional.rms_norm(total, scale.shape, scale, layer["epsilon"])
        return y if bias is None else y + bias

    steps = {
        "convolution": convolution,
        "pool": pool,
        "norm": norm,
        "softmax": lambda: x.softmax(1),
    }
    return steps[layer["kind"]], lambda y: as_stored(layer, y)


def timer(request: dict[str, Any]) -> Callable[[int], float]:
    """On a GPU, each count is a replay of a graph that runs the layer `repeats` times."""
    device = torch.device(request["device"])
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    else:
        torch.set_num_threads(request["threads"])
    operands = {name: each.to(device) for name, each in write_operands(request).items()}
    step, store = prepare(request["layer"], operands)
    store(step()).float().cpu().numpy().tofile(Path(request["folder"], "expected"))
    run: Callable[[], object] = step
    if device.type == "cuda":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(request["repeats"]):
                step()
        run = graph.replay

    # A graph does not keep its operands alive, so this does.
    def seconds(count: int, _kept: Step = step) -> float:
        start = time.perf_counter()
        for _ in range(count):
            run()
        if device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    return seconds


def main() -> None:
    torch.manual_seed(0)
    for line in sys.stdin:
        request = json.loads(line)
        reply = {}
        if "layer" in request:
            seconds = timer(request)
        else:
            reply["seconds"] = seconds(request["count"])
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
