#!/usr/bin/env python3
"""Saves models with seeded random weights, for machines that cannot download trained ones.

As a program, it saves one of the shape of all-MiniLM-L6-v2 or of ResNet-50.
"""

import argparse
import json
import string
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

MINILM = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def disturb(model: torch.nn.Module) -> None:
    """Biases and norms start as zeros and ones, which would hide their misuse."""
    for name, tensor in model.state_dict().items():
        if tensor.dim() == 1:
            tensor.add_(torch.rand_like(tensor) * 0.2 - 0.1)
        elif name.endswith(("query.weight", "key.weight")):
            # Otherwise each token would attend to all alike.
            tensor.mul_(3)


def save_tokenizer(folder: Path) -> None:
    """Each character is a token, and case matters."""
    characters = string.ascii_letters + string.digits + string.punctuation
    words = [*SPECIAL, *characters, *(f"##{character}" for character in characters)]
    vocabulary = {word: index for index, word in enumerate(words)}
    tokenizer = tokenizers.BertWordPieceTokenizer(vocabulary, lowercase=False)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "BertTokenizer", "do_lower_case": False}
    write_json(folder / "tokenizer_config.json", settings)


def save_bert(folder: Path, config: dict[str, Any]) -> None:
    """With mean pooling and normalisation, and a maximum length of 256."""
    torch.manual_seed(0)
    model = transformers.BertModel(transformers.BertConfig(**config))
    disturb(model)
    model.save_pretrained(folder)
    save_tokenizer(folder)
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    modules = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for i, (kind, path) in enumerate(paths.items())
    ]
    write_json(folder / "modules.json", modules)
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 256})
    pooling = {"word_embedding_dimension": config["hidden_size"], "pooling_mode_mean_tokens": True}
    write_json(folder / "1_Pooling/config.json", pooling)


def save_resnet(folder: Path, config: dict[str, Any]) -> None:
    """With 1,000 labels, and ResNet-50's preprocessing."""
    torch.manual_seed(0)
    settings = transformers.ResNetConfig(num_labels=1000, **config)
    model = transformers.ResNetForImageClassification(settings)
    disturb(model)
    # As in a trained model, each block changes little. Otherwise the sums would overflow f16.
    for stage in model.resnet.encoder.stages:
        for block in stage.layers:
            block.layer[-1].normalization.weight.data.mul_(0.25)
    model.save_pretrained(folder)
    preprocessing = {
        "image_processor_type": "ConvNextImageProcessor",
        "size": {"shortest_edge": 224},
        "image_mean": [0.485, 0.456, 0.406],
        "image_std": [0.229, 0.224, 0.225],
    }
    write_json(folder / "preprocessor_config.json", preprocessing)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["minilm", "resnet50"])
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    transformers.logging.disable_progress_bar()
    if args.model == "minilm":
        save_bert(args.folder, MINILM)
    else:
        save_resnet(args.folder, {})


if __name__ == "__main__":
    main()
