"""Counts how often a classifier's top class is ONNX Runtime's, on crops of photographs."""

import argparse
from collections.abc import Iterator

import deploy_compile as dc
import numpy as np
from zoo import Model, Tensors, Zoo
from zoo.measure import reference


def crops(model: Model, count: int) -> Iterator[Tensors]:
    """Squares of half to all of a side, enlarged to the whole, and mirrored half of the time."""
    rng = np.random.default_rng(0)
    for number in range(count):
        ((name, pixels),) = model.inputs(1, number).items()
        share = rng.uniform(0.5, 1)
        for axis in (2, 3):
            side = pixels.shape[axis]
            places = (rng.uniform(0, 1 - share) + np.linspace(0, share, side)) * (side - 1)
            low = np.minimum(places.astype(int), side - 2)
            weights = (places - low).reshape(-1, *[1] * (3 - axis))
            pixels = pixels.take(low, axis) * (1 - weights) + pixels.take(low + 1, axis) * weights
        yield {name: np.ascontiguousarray(pixels[..., :: rng.choice([1, -1])], np.float32)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="a classifier of photographs in zoo/catalog.py")
    parser.add_argument("--crops", type=int, default=300)
    parser.add_argument("--precision", default="default")
    options = parser.parse_args()
    model = Zoo().get(options.name)
    session = dc.Session(dc.compile(model.path, dims=model.dims(), precision=options.precision))
    feeds = list(crops(model, options.crops))
    found = np.concatenate([session.run(["logits"], feed)[0] for feed in feeds])
    wanted = np.concatenate([outputs["logits"] for outputs in reference(model, feeds)])
    gaps = wanted.max(1) - np.take_along_axis(wanted, found.argmax(1)[:, None], 1)[:, 0]
    errors = np.linalg.norm(found - wanted, axis=1) / np.linalg.norm(wanted, axis=1)
    print(f"{(gaps == 0).sum()} of {len(gaps)} top classes are the reference's")
    print(f"the others are at most {gaps.max():.3f} below the top of the reference's logits")
    print(f"the error is {np.median(errors):.2%} in the median, and at most {errors.max():.2%}")


if __name__ == "__main__":
    main()
