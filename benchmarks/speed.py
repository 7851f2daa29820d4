"""Time and memory at 504, beside the traced baseline on the same weights. Medians of RUNS.

Only the cold build of int8 is calibrated. "Products alone" is the least that verification could
take: its multiply-adds at the rate of one large matrix product on all cores.

python benchmarks/speed.py [RUNS]
"""

import sys
import timeit

import numpy as np
from harness import HERE, build_command, checkpoint, heading, measure, median, row, scratch

from depthpack.families.catalog import ARCHITECTURES
from depthpack.matrix.estimates import estimate_cost
from depthpack.schema.sizes import Size
from depthpack.util.resources import VERIFICATION_PHOTOS

# The reference and the saved model run on each photo, and the saved model on the test card.
PASSES = 2 * len(VERIFICATION_PHOTOS) + 1


def conversion(script, model, precision):
    weights = checkpoint(model)
    with scratch() as folder:
        return measure(HERE / script, model, weights, 504, precision, folder / "x.mlpackage")


def cold_build(model, precision):
    models = f"{{{model}: {{checkpoint: '{checkpoint(model)}'}}}}"
    with scratch() as folder:
        matrix = f"models: {models}\nsizes: 504\nprecisions: {precision}\ncalibration: builtin"
        return measure(*build_command(folder, matrix))


def products_alone(model):
    a, b = np.ones((2, 2048, 2048), np.float32)
    rate = len(a) ** 3 / min(timeit.repeat(lambda: a @ b, number=1, repeat=10))
    return PASSES * estimate_cost(ARCHITECTURES[model], Size(504, 504), "fp16").multiply_adds / rate


def main(runs="3"):
    whole_build = ("Cold build", "Faster", "Products alone")
    heading("Model", "Baseline", "Conversion", "Faster", "Memory", *whole_build)
    for model in ("small", "base"):
        for precision in ("fp16", "int8"):
            rounds = [
                (
                    conversion("baseline.py", model, precision),
                    conversion("direct.py", model, precision),
                    cold_build(model, precision),
                )
                for _ in range(int(runs))
            ]
            traced, direct, whole = map(median, zip(*rounds, strict=True))
            row(
                f"{model} {precision}",
                traced,
                direct,
                f"{traced.seconds / direct.seconds:.1f} ×",
                f"{direct.peak_bytes / traced.peak_bytes:.2f} ×",
                whole,
                f"{traced.seconds / whole.seconds:.1f} ×",
                f"{products_alone(model):.1f} s",
            )
    for precision in ("fp16", "int8"):
        direct = median(conversion("direct.py", "large", precision) for _ in range(int(runs)))
        row(f"large {precision}", "", direct, *[""] * 5)


if __name__ == "__main__":
    main(*sys.argv[1:])
