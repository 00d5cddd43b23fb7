"""Packs every GPU test, demo and benchmark into one archive, for a machine with no Rust.

There: tar xf gpubridge-bundle.tar.xz && gpubridge-bundle/run

GPUBRIDGE_CUDA_ARCHS names the GPUs; the default here is 90, for the H100 and H200.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NAME = "gpubridge-bundle"
MAX_BYTES = 60 << 20
FEATURES = "cuda,cudarc,cudnn,cmake,nccl,nvshmem"
TARGETS = ("--bins", "--test", "conformance", "--bench", "compare", "--bench", "nvidia")
FILES = {
    "run": "scripts/bundle_tools/run.py",
    "against_numpy.py": "demos/tests/against_numpy.py",
    "against_transformers.py": "demos/tests/against_transformers.py",
    "seeded_models.py": "demos/tests/seeded_models.py",
    "load.py": "demos/tests/service/load.py",
    "running.py": "demos/tests/service/running.py",
    "against_pytorch.py": "benches/layers/against_pytorch.py",
    "layer_peer.py": "benches/layers/layer_peer.py",
}


# XLA's library takes most of a bundle, so it has one of its own, with fewer programs. The library
# that registers XLA's Host platform is opened only on demand, and is left out.
XLA_FEATURES = "cuda,xla"
XLA_PROGRAMS = ("conformance", "compare", "gpubridge-doctor", "gpubridge-gemm", "gpubridge-memcpy")
XLA_LIBRARIES = (
    ".sdk/xla/tensorflow/libtensorflow_framework.so.2",
    ".sdk/xla-cuda/nvidia/cuda_runtime/lib/libcudart.so.12",
)


def output_of(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout


def build(profile: str, features: str, targets: tuple[str, ...]) -> dict[str, Path]:
    """Returns the programs by name."""
    os.environ.setdefault("GPUBRIDGE_CUDA_ARCHS", "90")
    options = ("--workspace", "--profile", profile, "--features", features, *targets)
    lines = output_of("cargo", "build", *options, "--message-format=json-render-diagnostics")
    messages = [json.loads(line) for line in lines.splitlines()]
    return {m["target"]["name"]: Path(m["executable"]) for m in messages if m.get("executable")}


def pack(programs: dict[str, Path], profile: str, features: str, archive: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, NAME)
        (folder / "bin").mkdir(parents=True)
        for name, program in programs.items():
            output_of("strip", "-o", str(folder / "bin" / name), str(program))
        for name, source in FILES.items():
            shutil.copy(ROOT / source, folder / name)
        if has_xla := "xla" in features.split(","):
            (folder / "lib").mkdir()
            for library in map(ROOT.joinpath, XLA_LIBRARIES):
                output_of("strip", "-o", str(folder / "lib" / library.name), str(library))
            shutil.copy(ROOT / "scripts/bundle_tools/run_xla.py", folder / "run-xla")
        described = {
            "commit": output_of("git", "describe", "--always", "--dirty").strip(),
            "profile": profile,
            "features": features,
            "architectures": os.environ["GPUBRIDGE_CUDA_ARCHS"],
        }
        (folder / "build.json").write_text(json.dumps(described))
        packed = Path(scratch, archive.name)
        # Every program holds the same kernels, which only a large dictionary reaches back to.
        effort = 6 if profile == "release" or has_xla else 0
        compressor = f"xz --lzma2=preset={effort},dict=128MiB"
        output_of("tar", "-C", scratch, "--owner=0", "-I", compressor, "-cf", str(packed), NAME)
        size = packed.stat().st_size
        if size >= MAX_BYTES:
            sys.exit(f"bundle: it takes {size / 2**20:.1f} MiB; the limit is {MAX_BYTES >> 20}")
        archive.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(packed, archive)
        print(f"{archive}: {size / 2**20:.1f} MiB", flush=True)


def pack_xla(profile: str, archive: Path) -> None:
    output_of("scripts/install-sdk", "xla", "xla-cuda")
    built = build(profile, XLA_FEATURES, ("--bins", "--test", "conformance", "--bench", "compare"))
    pack({name: built[name] for name in XLA_PROGRAMS}, profile, XLA_FEATURES, archive)


def pack_torch(profile: str, archive: Path) -> None:
    """Its programs start only where there is a libtorch, which the machine's Python must have."""
    output_of("scripts/install-sdk", "torch")
    features, programs = "cuda,tensorpipe,torch", ("conformance", "compare", "gpubridge-doctor")
    built = build(profile, features, ("--bins", "--test", "conformance", "--bench", "compare"))
    pack({name: built[name] for name in programs}, profile, features, archive)


def check(archive: Path) -> None:
    devices = ["host", "cuda:0"] if "GPUBRIDGE_STANDIN" in os.environ else ["host"]
    with tempfile.TemporaryDirectory() as scratch:
        output_of("tar", "-C", scratch, "-xf", str(archive))
        for device in devices:
            command = (sys.executable, f"{NAME}/run", "--smoke", "--device", device)
            subprocess.run(command, cwd=scratch, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        "scripts/bundle", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="the folder (dist)")
    parser.add_argument("--profile", default="release", help="Cargo's profile (release)")
    parser.add_argument("--features", default=FEATURES, help=f"Cargo's features ({FEATURES})")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--xla", action="store_true", help="pack xla-cuda's bundle; run `run-xla`")
    mode.add_argument("--torch", action="store_true", help="pack libtorch's bundle")
    mode.add_argument(
        "--check",
        action="store_true",
        help="then unpack it and run a little of each step, on the host and on any stand-in driver",
    )
    args = parser.parse_args()
    archive = args.out.resolve() / f"{NAME}.tar.xz"
    try:
        if args.xla:
            pack_xla(args.profile, archive.with_name(f"{NAME}-xla.tar.xz"))
            return
        if args.torch:
            pack_torch(args.profile, archive.with_name(f"{NAME}-torch.tar.xz"))
            return
        pack(build(args.profile, args.features, TARGETS), args.profile, args.features, archive)
        if args.check:
            check(archive)
    except subprocess.CalledProcessError as error:
        sys.exit(f"bundle: `{' '.join(error.cmd[:2])}` failed with status {error.returncode}")
    except OSError as error:
        sys.exit(f"bundle: {error}")


if __name__ == "__main__":
    main()
