"""Ways to lower the error of palettes, each beside what depthpack does. Small, DINOv2 backbone.

python benchmarks/low_bits.py

The error of one rounding varies by a fifth with its luck. So the first table estimates the mean
error from gradients, as `max_size` does. The second measures it, on eight photos at 504.
"""

import numpy as np
import torch
from harness import checkpoint, heading, row, scratch
from photos import eight_photos
from torch.nn import functional

from depthpack.checkpoints.loading import open_weights
from depthpack.compression.calibration import calibrate_quickly
from depthpack.compression.moments import Moments
from depthpack.compression.quantization import choose_levels
from depthpack.compression.rounding import quantize_calibrated
from depthpack.compression.sensitivity import measure_sensitivities
from depthpack.compression.statistics import Statistics
from depthpack.compression.views import make_views
from depthpack.families.architecture import BACKBONE
from depthpack.families.catalog import ARCHITECTURES
from depthpack.families.common.reference import as_batch
from depthpack.graph.layers import Layer
from depthpack.pictures.reading import read_picture
from depthpack.resources import CALIBRATION_PHOTOS
from depthpack.sizes import Size

PALETTES = ("pal4", "pal6")


def rounded(matrix, precision, costs, grouped=False):
    return choose_levels(matrix, precision, costs, grouped=grouped).with_nearest(matrix).values()


def scaled(layer, precision, rows=1, columns=1):
    scales = np.float32(rows * columns)
    return rounded(layer.matrix / scales, precision, layer.costs * scales**2) * scales


def spread(layer, axis):
    return np.sqrt(np.square(layer.matrix).mean(axis)) + 1e-12


WAYS = {
    "One palette, fitted to what matters": scaled,
    "Fitted to the weights alone": lambda layer, p: rounded(layer.matrix, p, None),
    "iOS 18: one for every 16 rows": lambda x, p: rounded(x.matrix, p, x.costs, True),
    "A scale for each row": lambda layer, p: scaled(layer, p, rows=spread(layer, 1)[:, None]),
    "Columns scaled to one spread": lambda layer, p: scaled(layer, p, columns=spread(layer, 0)),
    "Important columns enlarged": lambda layer, p: scaled(layer, p, columns=layer.costs**-0.25),
}


def compare_forms(weights, photos):
    with scratch() as folder:
        calibrate_quickly(weights, photos, folder)
        layers = list(measure_sensitivities(weights, photos, 336, "image", folder))
    heading("Estimated error", *PALETTES)
    totals = [
        [
            sum(np.square((x.matrix - way(x, p)) * x.gradient).sum() for x in layers) ** 0.5
            for p in PALETTES
        ]
        for way in WAYS.values()
    ]
    for name, ratios in zip(WAYS, np.divide(totals, totals[0]), strict=True):
        row(name, *(f"{ratio:.2f} ×" for ratio in ratios))


def round_backbone(weights, batch, precision, way):
    """A reference whose blocks are rounded. In turn, each layer may make up for those before."""
    exact, clean = weights.architecture.reference(weights), {}
    exact.observe = lambda module, inputs, _: clean.update({module: inputs.flatten(0, -2)})
    exact.forward(batch)

    def observe(module, inputs, outputs):
        if not module.startswith(f"{BACKBONE}.blocks"):
            return
        weight, bias = (result.tensor(f"{module}.{part}") for part in ("weight", "bias"))
        wanted = clean[module]
        given = inputs.flatten(0, -2) if way == "in turn" else wanted
        bias += weight @ wanted.mean(0)
        if way == "in turn":
            centred = given - given.mean(0)
            products = centred.T @ centred
            products.diagonal().add_(products.diagonal().median())
            weight += torch.linalg.solve(products, centred.T @ ((wanted - given) @ weight.T)).T
        bias -= weight @ given.mean(0)
        moments = Moments()
        moments.add(given.numpy())
        statistics = Statistics(moments.mean, moments.feedback(), None)
        done = quantize_calibrated(Layer(module, weight.numpy(), None), precision, statistics)
        weight.copy_(torch.from_numpy(done.values()))
        if way != "no bias":
            bias += torch.from_numpy(done.bias_shift)
        outputs.copy_(functional.linear(inputs, weight, bias))

    result = weights.architecture.reference(weights)
    result.observe = observe
    result.forward(batch)
    result.observe = lambda *_: None
    return result


def compare_corrections(weights, photos):
    batch = as_batch([{"image": view} for view in make_views(photos, Size(224, 224), 8)])
    samples = [{"image": photo} for photo in eight_photos(Size(504, 504))]
    exact = weights.architecture.reference(weights)
    expected = np.array([exact.predict(sample)["depth"] for sample in samples])

    def error(precision, way):
        with torch.no_grad():
            model = round_backbone(weights, batch, precision, way)
        found = np.array([model.predict(sample)["depth"] for sample in samples])
        return f"{100 * np.abs(found / expected - 1).mean():.3g} %"

    heading("Measured error, with only the blocks rounded", *PALETTES)
    for name, way in (
        ("Each layer alone, with its bias corrected", "alone"),
        ("Without correcting the bias", "no bias"),
        ("Each layer also corrected for those before it", "in turn"),
    ):
        row(name, *(error(precision, way) for precision in PALETTES))


def main():
    weights = open_weights(checkpoint("small", dinov2=True), ARCHITECTURES["small"])
    photos = list(map(read_picture, CALIBRATION_PHOTOS))
    compare_forms(weights, photos)
    print()
    compare_corrections(weights, photos)


if __name__ == "__main__":
    main()
