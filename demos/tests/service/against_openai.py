#!/usr/bin/env python3
"""Calls `gpubridge-infer serve` with OpenAI's own client, and compares it with `embed`."""

import argparse
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import openai
import running
from openai.types import CreateEmbeddingResponse

TEXTS = ["the quick brown fox", "", "naïve café, 東京 🦀", 'a "quoted"\ttab \\', "word " * 2000]


def checks(args: argparse.Namespace, client: openai.OpenAI) -> Iterator[tuple[str, bool]]:
    expected = running.embed(args, TEXTS)
    create, model = client.embeddings.create, args.model

    def gives(answer: CreateEmbeddingResponse, rows: list[list[float]]) -> bool:
        pairs = zip(answer.data, rows, strict=True)
        is_ordered = [entry.index for entry in answer.data] == list(range(len(rows)))
        return is_ordered and all(running.agrees(args, e.embedding, row) for e, row in pairs)

    def refuses(call: Callable[[], object], status: int, param: str) -> bool:
        try:
            call()
        except openai.APIStatusError as error:
            return (error.status_code, error.param or "") == (status, param)
        return False

    one = create(model=model, input=TEXTS[0])
    yield "a text", gives(one, expected[:1])
    yield "usage", one.usage.prompt_tokens == one.usage.total_tokens > 2
    yield "a list, in base64", gives(create(model=model, input=TEXTS), expected)
    floats = create(model=model, input=TEXTS, encoding_format="float", user="someone")
    yield "a list, in floats", gives(floats, expected)
    other = create(model="text-embedding-3-small", input=TEXTS[0], dimensions=len(expected[0]))
    yield "any model's name", gives(other, expected[:1]) and other.model == model
    yield "the list of models", [entry.id for entry in client.models.list()] == [model]

    ids, lists = create(model=model, input=[2, 7, 3]), create(model=model, input=[[2, 7, 3]] * 2)
    yield "token ids", gives(lists, [ids.data[0].embedding] * 2) and lists.usage.total_tokens == 6

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda text: create(model=model, input=text), TEXTS * 8))
    pairs = zip(answers, expected * 8, strict=True)
    yield "many at once", all(gives(answer, [row]) for answer, row in pairs)

    shorter = len(expected[0]) - 1
    yield (
        "other dimensions",
        refuses(lambda: create(model=model, input="a", dimensions=shorter), 400, "dimensions"),
    )
    yield "an unknown token", refuses(lambda: create(model=model, input=[10**9]), 400, "input")
    yield "many inputs", refuses(lambda: create(model=model, input=["a"] * 2049), 413, "input")
    yield "a large body", refuses(lambda: create(model=model, input="a" * (32 << 20)), 413, "")


def main() -> int:
    args = running.parser(__doc__).parse_args()
    with running.serve(args) as service:
        url = "http://{}:{}/v1".format(*service.address)
        # No proxy of the environment's may come between it and the loopback.
        direct = openai.DefaultHttpxClient(trust_env=False)
        with openai.OpenAI(base_url=url, api_key="-", max_retries=0, http_client=direct) as client:
            results = dict(checks(args, client))
    failed = [name for name, has_passed in results.items() if not has_passed]
    for name in failed:
        print(f"FAILED {name}")
    passed = len(results) - len(failed)
    print(f"{args.device} with openai {openai.__version__}: {passed} passed, {len(failed)} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
