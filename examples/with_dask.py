"""Answers a large JSON Lines file on Dask: on this machine, or on the cluster at an address.

python examples/with_dask.py questions.jsonl answers.jsonl [tcp://scheduler:8786]
"""

import json
import sys
from collections import deque
from itertools import islice

from distributed import Client, Future

from qanet_reader import Reader


def answer(reader: Reader, lines: list[str]) -> str:
    requests = [json.loads(line) for line in lines]
    predictions = reader.answer_batch((r["question"], r["context"]) for r in requests)
    pairs = zip(requests, predictions, strict=True)
    return "".join(json.dumps({"id": r.get("id"), **p.to_json()}) + "\n" for r, p in pairs)


def main(source: str, target: str, address: str | None = None) -> None:
    reader = Reader.load(threads=1)  # Its pickle is only a name. Each worker loads it once.
    client = Client(address) if address else Client(dashboard_address=None)
    with client, open(source, encoding="utf-8-sig") as lines, open(target, "w") as output:
        requests, running = filter(str.strip, lines), deque[Future]()
        ahead = 4 * sum(client.nthreads().values())  # So that the file is never in memory whole.
        while (batch := list(islice(requests, 256))) or running:
            if batch:
                running.append(client.submit(answer, reader, batch, pure=False))
            if not batch or len(running) > ahead:
                output.write(running.popleft().result())


if __name__ == "__main__":
    main(*sys.argv[1:])
