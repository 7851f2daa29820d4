"""Time and memory at 504, beside the traced baseline on the same weights. Medians of RUNS.

Only the cold build of int8 is calibrated.

python benchmarks/speed.py [RUNS]
"""

import sys

from harness import HERE, build_command, checkpoint, heading, measure, median, row, scratch


def conversion(script, model, precision):
    weights = checkpoint(model)
    with scratch() as folder:
        return measure(HERE / script, model, weights, 504, precision, folder / "x.mlpackage")


def cold_build(model, precision):
    models = f"{{{model}: {{checkpoint: '{checkpoint(model)}'}}}}"
    with scratch() as folder:
        matrix = f"models: {models}\nsizes: 504\nprecisions: {precision}\ncalibration: builtin"
        return measure(*build_command(folder, matrix))


def main(runs="3"):
    heading("Model", "Baseline", "Conversion", "Faster", "Memory", "Cold build", "Faster")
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
            )
    for precision in ("fp16", "int8"):
        direct = median(conversion("direct.py", "large", precision) for _ in range(int(runs)))
        row(f"large {precision}", "", direct, *[""] * 4)


if __name__ == "__main__":
    main(*sys.argv[1:])
