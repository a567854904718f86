"""Serves a bundle with Ray Serve, which keeps a replica on each card and batches the requests.

The first axis of every input and output must be the batch. A request is a JSON object with one row
of each input, and so is its reply, of each output. It takes requests on loopback, until Ctrl-C.

Needs ray[serve].
"""

import argparse
import asyncio
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

# Ray reads these when it is imported. The second makes loopback the node's address.
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")

import numpy as np
import ray
from ray import serve
from starlette.responses import JSONResponse

import warpsmith

Row = dict[str, Any]


def read_row(body: Any, model: warpsmith.Model) -> Row:
    names = [info.name for info in model.inputs]
    if not isinstance(body, dict) or body.keys() != set(names):
        raise ValueError(f"send a JSON object with the keys {names}")
    row = {}
    for info in model.inputs:
        kind = {"f": "float", "i": "int", "u": "uint"}.get(info.type[0], "")
        dtype = {"bool": "bool", "bf16": "float32"}.get(info.type, kind + info.type[1:])
        row[info.name] = np.array(body[info.name], dtype)
        if kind != "float" and info.type != "bf16" and row[info.name].tolist() != body[info.name]:
            raise ValueError(f"{info.name!r} must hold values of type {dtype}")
    return row


def answer(model: warpsmith.Model, rows: list[Row]) -> list[Row | Exception]:
    """Runs rows of one shape together. If that fails, each runs alone, and only bad ones fail."""
    try:
        outputs = model({name: np.stack([row[name] for row in rows]) for name in rows[0]})
    except warpsmith.Error as refusal:
        return [refusal] if len(rows) == 1 else [answer(model, [row])[0] for row in rows]
    return [{name: each[i].tolist() for name, each in outputs.items()} for i in range(len(rows))]


class Replica:
    def __init__(self, bundle: Path, device: str, most_rows: int) -> None:
        self.model = warpsmith.load(bundle, device)
        batch = self.model.inputs[0].shape[:1]
        tensors = (*self.model.inputs, *self.model.outputs)
        if not batch or isinstance(batch[0], int) or any(t.shape[:1] != batch for t in tensors):
            raise ValueError("all inputs and outputs must start with one dynamic dimension")
        self.run_batch.set_max_batch_size(most_rows)

    @serve.batch(batch_wait_timeout_s=0.005)  # type: ignore[untyped-decorator]
    async def run_batch(self, rows: list[Row]) -> list[Row | Exception]:
        by_shape = defaultdict(list)
        for index, row in enumerate(rows):
            by_shape[tuple(each.shape for each in row.values())].append(index)
        results: dict[int, Row | Exception] = {}
        for indices in by_shape.values():
            # In a thread, so that the next batch can gather meanwhile.
            answers = await asyncio.to_thread(answer, self.model, [rows[i] for i in indices])
            results.update(zip(indices, answers, strict=True))
        return [results[index] for index in range(len(rows))]

    async def __call__(self, request: Any) -> Any:
        try:
            result = await self.run_batch(read_row(await request.json(), self.model))
            if isinstance(result, Exception):
                raise result
            return JSONResponse(result)
        except (warpsmith.Error, ValueError, TypeError, OverflowError) as refusal:
            return JSONResponse({"error": str(refusal)}, status_code=400)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--batch", type=int, default=8, help="the most requests in one run")
    parser.add_argument("--simulate", type=int, metavar="N", help="use N simulated cards")
    options = parser.parse_args()

    ray.init(address="local", num_gpus=options.simulate, include_dashboard=False)
    cards = int(ray.cluster_resources().get("GPU", 0))
    if cards == 0:
        parser.error("Ray sees no card; --simulate runs without one")
    deployment = serve.deployment(
        Replica,
        num_replicas=cards,
        ray_actor_options={"num_gpus": 1, "num_cpus": 0},
        max_ongoing_requests=2 * options.batch,
    )
    serve.start(http_options={"host": "127.0.0.1", "port": options.port})
    # Ray shows each replica only its own card, which is therefore number 0.
    device = "sim" if options.simulate else "0"
    serve.run(deployment.bind(options.bundle.resolve(), device, options.batch), blocking=True)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
