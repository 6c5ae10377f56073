"""Measures what open sizes cost: the compile of a new shape, and a run within a range."""

import os
import tempfile
import time
from pathlib import Path

import deploy_compile as dc
import numpy as np
from zoo import Tensors, Zoo

# Batches and lengths, most of them just above a round size.
SHAPES = [(1, 1), (1, 33), (1, 97), (1, 130), (1, 300), (3, 70), (5, 50), (7, 9), (19, 33), (32, 5)]


def tokens(batch: int, length: int) -> Tensors:
    ids = np.random.default_rng(0).integers(1000, 30000, (batch, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


def line_of_text(width: int) -> Tensors:
    return {"x": np.random.default_rng(0).uniform(-1, 1, (1, 3, 48, width)).astype(np.float32)}


def seconds_to_run(session: dc.Session, inputs: Tensors) -> float:
    start = time.process_time()
    session.run(None, inputs)
    return time.process_time() - start


def seconds_to_compile(session: dc.Session, inputs: Tensors) -> float:
    return seconds_to_run(session, inputs) - seconds_to_run(session, inputs)


def estimate_us(session: dc.Session, inputs: Tensors) -> float:
    session.run(None, inputs)
    assert session.statistics
    return session.statistics.time_us


def report_new_shapes(model: Path, feeds: list[Tensors]) -> None:
    session = dc.Session(model, "emulator")
    first, *later = (seconds_to_compile(session, inputs) for inputs in feeds)
    session = dc.Session(model, "emulator")
    cached = [seconds_to_compile(session, inputs) for inputs in feeds][1:]
    print(f"| {model.stem} | {first:.1f} | {np.mean(later):.2f} | {np.mean(cached):.2f} |")


def report_range(model: Path) -> None:
    start = time.process_time()
    bundle = dc.compile(model, dims={"sequence_length": "1..512", "batch_size": "1..32"})
    print(f"{len(bundle.manifest['variants'])} variants in {time.process_time() - start:.0f} s")
    ranged = dc.Session(bundle, "emulator")
    for batch, length in SHAPES:
        own = dc.compile(model, dims={"sequence_length": length, "batch_size": batch})
        inputs = tokens(batch, length)
        ratio = estimate_us(ranged, inputs) / estimate_us(dc.Session(own, "emulator"), inputs)
        print(f"{batch}x{length}: {ratio:.2f} times its own shape's estimate", flush=True)


def main() -> None:
    minilm, recogniser = (Zoo().get(name).path for name in ("minilm", "ocr-recogniser"))
    with tempfile.TemporaryDirectory() as os.environ["DEPLOY_CACHE_DIR"]:
        print("| seconds of processor time | the first shape | a new one | one from the cache |")
        report_new_shapes(minilm, [tokens(1, length) for length in (128, 17, 60, 200)])
        report_new_shapes(recogniser, [line_of_text(width) for width in (320, 400, 533, 712)])
        report_range(minilm)


if __name__ == "__main__":
    main()
