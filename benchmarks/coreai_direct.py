"""depthpack's route from a checkpoint to an `.aimodel`, with the arguments of direct.py.

The package is written beside it. As in a build, Apple's library loads meanwhile.
"""

import sys
from pathlib import Path

from depthpack.coreai.writing import start_writer, write_aimodel


def main(model, checkpoint, side, precision, target):
    writer, package = start_writer(), Path(target).with_suffix(".mlpackage")
    import direct

    direct.main(model, checkpoint, side, precision, package)
    write_aimodel(package, Path(target), writer)


if __name__ == "__main__":
    main(*sys.argv[1:])
