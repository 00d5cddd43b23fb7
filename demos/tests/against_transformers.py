#!/usr/bin/env python3
"""Checks gpubridge-infer, on any device, against sentence-transformers and transformers.

The references always run on the CPU, in f32. Models with seeded random weights need no network.
"""

import argparse
import importlib.resources
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import ExifTags, Image
from seeded_models import MINILM, save_bert, save_resnet, write_json
from sentence_transformers import SentenceTransformer
from transformers.image_utils import load_image

LEAST_COSINE = {"f32": 0.99999, "f16": 0.999, "bf16": 0.99}
# As a share of the best score. JPEG decoders differ by a level here and there.
SCORE_TOLERANCE = {"f32": 1e-3, "f16": 0.05, "jpeg": 0.1}
TEXT_MODELS = {
    "sentence-transformers/all-MiniLM-L6-v2": ["f32", "f16"],
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": ["f32"],
    "intfloat/e5-small-v2": ["f32"],
}
SMALL_BERT = {"hidden_size": 72, "num_hidden_layers": 2, "intermediate_size": 100}
SMALL_RESNET = {"embedding_size": 8, "hidden_sizes": [16, 32, 32], "depths": [1, 2, 1]}
FLAGS = ("cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens")

Check = tuple[str, Callable[[], str]]


def texts() -> list[str]:
    words = ["The", "quick", "brown", "fox,", "aged", "12,", "jumps", "over", "unaffable", "GPUs!"]
    chance = random.Random(0)
    return [
        "",
        " ",
        "  Spaces\tand tabs  ",
        "Café naïve Ünïcödé ΟΔΟΣ İstanbul ﬁn",
        "東京は日本の首都です。 안녕하세요 Привет, мир! مرحبا",
        "Emoji 🙂👍🏽, a zero\u200bwidth space, a soft\u00adhyphen and a \x07 bell",
        "[CLS] and [MASK] and <s> and </s> as text",
        "x" * 300,
        "long " * 5000,
        *(" ".join(chance.choices(words, k=chance.randint(1, 30))) for _ in range(24)),
    ]


def require(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


@dataclass
class Checker:
    program: Path
    device: str

    def run(self, command: str, model: str, dtype: str, *files: Path, text: str = "") -> list[Any]:
        options = ["--model", model, "--dtype", dtype, "--device", self.device]
        done = subprocess.run(
            [self.program, command, *options, *files],
            input=text.encode(),
            capture_output=True,
            check=False,
        )
        require(done.returncode == 0, done.stderr.decode().strip())
        return [json.loads(line) for line in done.stdout.splitlines()]

    def embeddings(self, model: str, dtypes: list[str]) -> str:
        reference = SentenceTransformer(model, device="cpu").float()
        expected = reference.encode(texts(), batch_size=4).astype(np.float64)
        lengths, notes = np.linalg.norm(expected, axis=1), []
        for dtype in dtypes:
            ours = np.array(self.run("embed", model, dtype, text="\n".join(texts())))
            require(ours.shape == expected.shape, f"{ours.shape} is not {expected.shape}")
            ratios = np.linalg.norm(ours, axis=1) / lengths
            cosines = (ours * expected).sum(1) / (ratios * lengths**2)
            notes.append(f"least cosine in {dtype} {cosines.min():.8f}")
            require(cosines.min() >= LEAST_COSINE[dtype], f"{notes[-1]}, text {cosines.argmin()}")
            slack = 1e-4 if dtype == "f32" else 0.03
            require(np.abs(ratios - 1).max() < slack, f"lengths differ in {dtype}: {ratios}")
        return "; ".join(notes)

    def labels(self, model: str, images: list[Path], dtypes: list[str]) -> str:
        network = transformers.ResNetForImageClassification.from_pretrained(model).eval()
        # From transformers 5, the plain name is a version that resizes with torchvision.
        name = "ConvNextImageProcessor"
        kind = getattr(transformers, f"{name}Pil", None) or getattr(transformers, name)
        processor = kind.from_pretrained(model)
        ids, notes = {label: i for i, label in network.config.id2label.items()}, []
        with torch.no_grad():
            inputs = (processor(upright(path), return_tensors="pt") for path in images)
            expected = [network(**each).logits[0].softmax(0).tolist() for each in inputs]
        for dtype in dtypes:
            same = 0
            lines = self.run("classify", model, dtype, *images)
            for path, line, scores in zip(images, lines, expected, strict=True):
                best = sorted(scores, reverse=True)[:5]
                slack = best[0] * SCORE_TOLERANCE["jpeg" if path.suffix == ".jpg" else dtype]
                ours = [each["score"] for each in line["labels"]]
                require(np.allclose(ours, best, 0, slack), f"{path.name}: {ours} is not {best}")
                # Only a tie, within the tolerance, may fall the other way.
                label = line["labels"][0]["label"]
                is_same = label == network.config.id2label[scores.index(best[0])]
                require(is_same or scores[ids[label]] > best[0] - slack, f"{path.name}: {label}")
                same += is_same
            notes.append(f"the same top label in {dtype} on {same} of {len(images)}")
        return "; ".join(notes)


def upright(path: Path) -> Image.Image:
    image = Image.open(path)
    # PIL clips 16-bit grey to white instead of scaling it.
    if image.mode == "I;16":
        image = Image.fromarray((np.array(image) // 257).astype(np.uint8))
    result: Image.Image = load_image(image)
    return result


def forms(photo: Image.Image, folder: Path) -> list[Path]:
    """One picture, as it might be saved."""
    translucent = photo.convert("RGBA")
    translucent.putalpha(Image.linear_gradient("L").resize(photo.size))
    images = {
        "plain.png": photo,
        "grey.png": photo.convert("L"),
        "grey.jpg": photo.convert("L"),
        "alpha.png": translucent,
        "palette.gif": photo.convert("P"),
        "16-bit.png": Image.fromarray(np.array(photo.convert("L")).astype(np.uint16) * 257),
        "cmyk.jpg": photo.convert("CMYK"),
        "lossless.webp": photo,
        "scan.tiff": photo,
        "small.bmp": photo.resize((37, 90)),
    }
    for name, image in images.items():
        image.save(folder / name, lossless=True, quality=95)
    for orientation, suffix in [(2, "png"), (3, "jpg"), (5, "webp"), (6, "jpg"), (8, "tiff")]:
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        photo.save(folder / f"turned-{orientation}.{suffix}", exif=exif, lossless=True, quality=95)
    return sorted(folder.glob("*.*"))


def seeded(checker: Checker, folder: Path) -> Iterator[Check]:
    def bert(name: str, config: dict[str, Any], dtypes: list[str], files: dict[str, Any]) -> Check:
        save_bert(folder / name, config)
        for file, contents in files.items():
            write_json(folder / name / file, contents)
        return name, partial(checker.embeddings, str(folder / name), dtypes)

    yield bert("minilm", MINILM, ["f32", "f16", "bf16"], {})
    modes = {f"pooling_mode_{flag}": True for flag in (*FLAGS, "lasttoken")}
    pooling = {"word_embedding_dimension": SMALL_BERT["hidden_size"], **modes}
    yield bert("pooling", SMALL_BERT, ["f32"], {"1_Pooling/config.json": pooling})
    prompts = {"prompts": {"query": "Query: "}, "default_prompt_name": "query"}
    files = {
        "1_Pooling/config.json": pooling
        | {"include_prompt": False, "pooling_mode_cls_token": False},
        "config_sentence_transformers.json": prompts | {"model_type": "SentenceTransformer"},
        "sentence_bert_config.json": {"max_seq_length": 40, "do_lower_case": True},
    }
    yield bert("prompt", SMALL_BERT | {"hidden_act": "gelu_new"}, ["f32"], files)

    noise = np.random.default_rng(0).integers(0, 256, (9, 14, 3), np.uint8)
    images = forms(Image.fromarray(noise).resize((451, 300)), folder)
    early = {"downsample_in_first_stage": True, "downsample_in_bottleneck": True}
    variants: list[tuple[str, dict[str, Any], dict[str, Any]]] = [
        ("resnet50", {}, {}),
        ("basic", SMALL_RESNET | {"layer_type": "basic"}, {"size": 384, "resample": 2}),
        ("early", SMALL_RESNET | early | {"hidden_act": "gelu"}, {"size": 65, "resample": 1}),
    ]
    for name, config, preprocessing in variants:
        save_resnet(folder / name, config)
        if preprocessing:
            write_json(folder / name / "preprocessor_config.json", preprocessing)
        dtypes, shown = (["f32"], images) if config else (["f32", "f16"], images[:3])
        yield name, partial(checker.labels, str(folder / name), shown, dtypes)


def trained(checker: Checker, folder: Path) -> Iterator[Check]:
    for model, dtypes in TEXT_MODELS.items():
        yield model, partial(checker.embeddings, model, dtypes)
    # scikit-learn, which sentence-transformers needs, comes with two photos.
    photos = Path(str(importlib.resources.files("sklearn.datasets.images")))
    (folder / "photos").mkdir()
    images = [*sorted(photos.glob("*.jpg"))]
    images += forms(Image.open(photos / "flower.jpg"), folder / "photos")
    yield "microsoft/resnet-50", partial(checker.labels, "microsoft/resnet-50", images, ["f32"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--infer", type=Path, required=True, help="the path of gpubridge-infer")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--hub", action="store_true", help="also download and check trained models")
    args = parser.parse_args()
    transformers.logging.disable_progress_bar()
    checker, passed, failed = Checker(args.infer.resolve(), args.device), 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        for source in [seeded, trained] if args.hub else [seeded]:
            for name, check in source(checker, Path(scratch)):
                try:
                    print(f"ok      {name}: {check()}", flush=True)
                    passed += 1
                except AssertionError as error:
                    print(f"FAILED  {name}: {error}", flush=True)
                    failed += 1
    print(f"{passed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
