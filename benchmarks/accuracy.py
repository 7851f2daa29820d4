"""Size and depth error at 504 for every precision, beside the baseline's int8, and graph costs.

python benchmarks/accuracy.py small|base [--seeded] [--only precisions|sizes] [PHOTO…]

The weights are stand-ins with a trained DINOv2 backbone, which this downloads, or with --seeded a
random one. The photos default to the eight in photos.py.
"""

import argparse
import json
import statistics
from pathlib import Path

import baseline_evaluator
import numpy as np
from harness import HERE, build_command, checkpoint, heading, measure, row, scratch
from photos import eight_photos

from depthpack.checkpoints.loading import open_weights
from depthpack.coreml.package import read_package
from depthpack.families.catalog import ARCHITECTURES
from depthpack.files import files_in
from depthpack.graph.cost import measure_cost
from depthpack.pictures.reading import read_picture
from depthpack.pictures.resizing import resize
from depthpack.runners.evaluator import Evaluator
from depthpack.sizes import Size

CALIBRATED = "calibration: builtin"
GROUPED = "deployment_target: iOS18"
SETTINGS = [
    ("fp32", ""),
    ("fp16", ""),
    ("fp16", "tuned_for: gpu"),
    *((p, more) for p in ("int8", "pal8", "pal6", "pal4") for more in ("", CALIBRATED)),
    *((p, f"{CALIBRATED}\n{GROUPED}") for p in ("pal6", "pal4")),
]
SIZES = {
    "small": ("16MB", "17.9MB", "21MB", "28MB", "35.8MB"),
    "base": ("60.9MB", "80MB", "121.9MB"),
}
"""For `max_size`: up to the size of the baseline's int8."""
HALF = {"small": "17.9MB", "base": "60.9MB"}
# This measures error, so it must also see the variants that a build would refuse.
ANY_ERROR = (
    "tolerances: {mean: 1e4%, p99: 1e4%, worst: 1e5%, delta1: 0, other_outputs: 1e4%, "
    "spread: 1e4%, correlation: 0}"
)


def packages(model, weights, folder, only):
    traced = folder / "baseline.mlpackage"
    yield (
        "baseline int8",
        traced,
        measure(HERE / "baseline.py", model, weights, 504, "int8", traced),
    )
    fitted = [("int8", f"max_size: {size}") for size in SIZES[model]]
    fitted.append(("int8", f"max_size: {HALF[model]}\n{GROUPED}"))
    for precision, more in {"precisions": SETTINGS, "sizes": fitted}.get(only, SETTINGS + fitted):
        matrix = f"models: {{{model}: {{checkpoint: '{weights}'}}}}\nsizes: 504\n{ANY_ERROR}\n"
        cost = measure(*build_command(folder, f"{matrix}precisions: {precision}\n{more}"))
        (variant,) = json.loads((folder / "out/manifest.json").read_text())["variants"]
        yield " ".join([precision, *more.split()]), folder / "out" / variant["mlpackage"], cost


def main(model, seeded, only, paths):
    baseline_evaluator.install()
    weights = checkpoint(model, dinov2=not seeded)
    size = Size(504, 504)
    photos = [resize(read_picture(path), size) for path in paths] or eight_photos(size)
    reference = ARCHITECTURES[model].reference(open_weights(weights, ARCHITECTURES[model]))
    expected = [reference.predict({"image": photo})["depth"] for photo in photos]
    heading(
        "Weights", "Size", "Mean error", "Per photo", "Ops", "Multiply-adds", "Results", "Built"
    )
    with scratch() as folder:
        for name, package, built in packages(model, weights, folder, only):
            evaluator = Evaluator(package)
            errors = [
                100 * float(np.abs(evaluator.predict({"image": photo})["depth"] / depth - 1).mean())
                for photo, depth in zip(photos, expected, strict=True)
            ]
            cost = measure_cost(read_package(package).model.mlProgram.functions["main"])
            row(
                name,
                f"{sum(file.stat().st_size for file in files_in(package).values()) / 1e6:.2f} MB",
                f"{statistics.mean(errors):.3g} %",
                ", ".join(f"{error:.3g}" for error in errors),
                cost.operations,
                f"{cost.multiply_adds / 1e9:.1f} G",
                f"{cost.intermediate_bytes / 1e6:,.0f} MB",
                f"{built.seconds:.0f} s",
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=SIZES)
    parser.add_argument("--seeded", action="store_true")
    parser.add_argument("--only", choices=("precisions", "sizes"))
    parser.add_argument("paths", nargs="*", type=Path, metavar="PHOTO")
    main(**vars(parser.parse_intermixed_args()))
