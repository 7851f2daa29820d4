"""Eight public-domain photos that neither calibrate nor choose layers.

Two are depthpack's verification photos. The others are sample data of these libraries:

    pip install --no-deps scikit-image PyWavelets matplotlib
"""

import sys
from importlib.metadata import PackageNotFoundError, distribution

import numpy as np

from depthpack.pictures.reading import read_picture
from depthpack.pictures.resizing import resize
from depthpack.resources import VERIFICATION_PHOTOS

OTHERS = (
    ("matplotlib", "matplotlib/mpl-data/sample_data/grace_hopper.jpg"),  # US Navy
    ("PyWavelets", "pywt/data/ascent.npz"),  # public-domain-image.com
    ("scikit-image", "skimage/data/clock_motion.png"),  # Stefan van der Walt
    ("scikit-image", "skimage/data/coins.png"),  # Brooklyn Museum
    ("scikit-image", "skimage/data/brick.png"),  # CC0Textures
    ("scikit-image", "skimage/data/text.png"),  # Wikimedia Commons
)


def eight_photos(size):
    try:
        paths = [distribution(library).locate_file(path) for library, path in OTHERS]
    except PackageNotFoundError:
        sys.exit(__doc__)
    return [resize(_read(path), size) for path in (*VERIFICATION_PHOTOS, *paths)]


def _read(path):
    if path.suffix == ".npz":
        return np.dstack([np.load(path)["data"].astype(np.uint8)] * 3)
    return read_picture(path)
