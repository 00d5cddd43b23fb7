#!/usr/bin/env python3
"""Loads `gpubridge-infer serve` on the loopback, and prints one JSON object of figures.

It fails unless each answer is `embed`'s or a 503, the driver allocates nothing and memory is flat.
It needs only Python's own library.
"""

import argparse
import array
import base64
import http.client
import json
import os
import random
import re
import selectors
import socket
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import running

WORDS = ("the", "quick", "brown", "fox", "jumps", "over", "a", "lazy", "dog", "and", "runs", "home")
TEXTS = 256
WARM_UP_REQUESTS = 5000
ALLOWED_GROWTH_BYTES = 8 << 20


@dataclass
class Exchange:
    text: int
    sent_at: float
    received: bytearray = field(default_factory=bytearray)


@dataclass
class Tally:
    statuses: Counter[int] = field(default_factory=Counter)
    latencies: list[float] = field(default_factory=list)
    # Each different answer to each text. They are checked afterwards, outside the timing.
    answers: set[tuple[int, bytes]] = field(default_factory=set)


def request(text: str, encoding: str) -> bytes:
    body = json.dumps({"input": text, "encoding_format": encoding})
    head = f"POST /v1/embeddings HTTP/1.1\r\nHost: load\r\nContent-Length: {len(body)}\r\n\r\n"
    return (head + body).encode()


def send_all(service: running.Service, requests: list[bytes], count: int, width: int) -> Tally:
    """Each of `width` connections sends its next request when it has the last one's answer."""
    tally, selector, unsent = Tally(), selectors.DefaultSelector(), iter(range(count))
    exchanges: dict[socket.socket, Exchange] = {}

    def send(connection: socket.socket | None) -> None:
        if (number := next(unsent, None)) is None:
            return
        if connection is None:
            connection = socket.create_connection(service.address)
            selector.register(connection, selectors.EVENT_READ, connection)
        exchanges[connection] = Exchange(number % TEXTS, time.perf_counter())
        connection.sendall(requests[number % TEXTS])

    for _ in range(width):
        send(None)
    while exchanges:
        if not (ready := selector.select(60)):
            raise SystemExit("the service stopped answering")
        for key, _ in ready:
            connection, exchange = key.data, exchanges[key.data]
            if not (data := connection.recv(1 << 16)):
                raise SystemExit("the service closed a connection without an answer")
            exchange.received += data
            head, end, body = bytes(exchange.received).partition(b"\r\n\r\n")
            if not end or b"content-length: %d\r\n" % len(body) not in head + end:
                continue
            status = int(head[9:12])
            tally.statuses[status] += 1
            if status == 200:
                tally.latencies.append(time.perf_counter() - exchange.sent_at)
                tally.answers.add((exchange.text, body))
            del exchanges[connection]
            is_closing = b"connection: close" in head
            send(None if is_closing else connection)
            if connection not in exchanges:
                selector.unregister(connection)
                connection.close()
    return tally


def observe(service: running.Service) -> dict[str, float]:
    connection = http.client.HTTPConnection(*service.address, timeout=60)
    connection.request("GET", "/metrics")
    metrics = connection.getresponse().read().decode()
    connection.close()
    samples = re.findall(r"^gpubridge_(\w+) (\S+)$", metrics, re.MULTILINE)
    figures = {name: float(value) for name, value in samples}
    stat = Path(f"/proc/{service.pid}/stat").read_text().rpartition(")")[2].split()
    figures["cpu_seconds"] = (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK")
    figures["resident_bytes"] = int(stat[21]) * os.sysconf("SC_PAGE_SIZE")
    return figures


def measure(
    service: running.Service, requests: list[bytes], count: int, width: int
) -> tuple[dict[str, float], Tally]:
    before, start = observe(service), time.perf_counter()
    tally = send_all(service, requests, count, width)
    seconds = time.perf_counter() - start
    spent = {name: value - before[name] for name, value in observe(service).items()}
    latencies, batches = sorted(tally.latencies), spent["batch_seconds_count"]
    figures = {
        "connections": width,
        "answered": len(latencies),
        "shed": tally.statuses[503],
        "answers_per_second": len(latencies) / seconds,
        "median_us": latencies[len(latencies) // 2] * 1e6,
        "p99_us": latencies[len(latencies) * 99 // 100] * 1e6,
        "cpu_us_per_request": spent["cpu_seconds"] / count * 1e6,
        "inputs_per_batch": len(latencies) / batches,
        # The engine's own calls on the same batches, with no HTTP, tokenising or queue.
        "engine_us_per_batch": spent["batch_seconds_sum"] / batches * 1e6,
        "engine_inputs_per_second": len(latencies) / spent["batch_seconds_sum"],
    }
    return {name: round(value, 1) for name, value in figures.items()}, tally


def is_right(args: argparse.Namespace, body: bytes, expected: list[float]) -> bool:
    found = json.loads(body)["data"][0]["embedding"]
    if args.encoding == "base64":
        found = array.array("f", base64.b64decode(found)).tolist()
    return running.agrees(args, found, expected)


def main() -> int:
    parser = running.parser(__doc__)
    parser.add_argument("--requests", type=int, default=100_000, help="under load (100000)")
    parser.add_argument("--connections", type=int, default=64, help="over 512 sheds load (64)")
    parser.add_argument("--encoding", default="base64", choices=("base64", "float"))
    args = parser.parse_args()
    chance = random.Random(0)
    texts = [" ".join(chance.choices(WORDS, k=chance.randint(1, 30))) for _ in range(TEXTS)]
    expected = running.embed(args, texts)
    requests, few = [request(text, args.encoding) for text in texts], args.requests // 50 + 1

    with running.serve(args) as service:
        listening = observe(service)
        warm = send_all(service, requests, min(WARM_UP_REQUESTS, args.requests), args.connections)
        start = observe(service)
        loaded, crowd = measure(service, requests, args.requests, args.connections)
        alone, single = measure(service, requests, few, 1)
        end = observe(service)

    answers = warm.answers | crowd.answers | single.answers
    growth = end["resident_bytes"] - start["resident_bytes"]
    allocations = "driver_allocations_total"
    checks = {
        "answers equal embed's": all(is_right(args, body, expected[i]) for i, body in answers),
        "only 200 and 503": set(warm.statuses + crowd.statuses) <= {200, 503},
        "it recovers": single.statuses[200] == few,
        "no driver allocation": end[allocations] == listening[allocations],
        "flat memory": growth <= ALLOWED_GROWTH_BYTES,
    }
    failed = [name for name, holds in checks.items() if not holds]
    memory = {
        name: {"listening": int(listening[name]), "start": int(start[name]), "end": int(end[name])}
        for name in ("resident_bytes", "device_reserved_bytes", allocations)
    }
    report = {"device": args.device, "verified": not failed, "failed": failed}
    print(json.dumps(report | {"alone": alone, "loaded": loaded} | memory, indent=1))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
