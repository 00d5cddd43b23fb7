"""Saves a tiny model as a TorchScript file or an AOTInductor package: KIND DEVICE PATH."""

import sys
import warnings

import torch


class Tiny(torch.nn.Module):
    """Returns y = relu(x * weight + shift), and the sum of each of its rows."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor([1.0, -1.0, 2.0]))

    def forward(self, x: torch.Tensor, shift: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        y = torch.relu(x * self.weight + shift)
        return y, y.sum(1)

    @torch.jit.export
    def describe(self, scale: float = 2.0) -> dict[str, torch.Tensor]:
        if scale == 0:
            raise ValueError("the scale is zero")
        return {"weight": self.weight, "scaled": self.weight * scale}


def main() -> None:
    kind, device, path = sys.argv[1:]
    warnings.simplefilter("ignore")
    if kind == "script":
        torch.jit.script(Tiny()).save(path)
        return
    inputs = (torch.ones(2, 3, device=device), torch.ones(3, device=device))
    exported = torch.export.export(Tiny().to(device), inputs)
    # Probing the processor and precompiling headers would take most of the time.
    settings = {
        "cpp.vec_isa_ok": False,
        "aot_inductor.precompile_headers": False,
        "aot_inductor.compile_wrapper_opt_level": "O0",
    }
    torch._inductor.aoti_compile_and_package(exported, package_path=path, inductor_configs=settings)


if __name__ == "__main__":
    main()
