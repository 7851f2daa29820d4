"""Sums up the samples of a layer's inputs or gradients, and works out what rounding needs."""

import math
import os
import tempfile
from pathlib import Path
from typing import cast

import numpy as np
import torch

from depthpack.compression.gradients import REFERENCE_OVERFLOW
from depthpack.compression.statistics import Feedback
from depthpack.schema.arrays import Floats
from depthpack.schema.precisions import WIDEST_CALIBRATED_GROUP
from depthpack.util.errors import DepthpackError

_DAMPING = 0.05
_DAMPING_SAMPLES = 400
_SHRINKAGE = 0.3
_NARROWEST_BAND, _WIDEST_BAND = 6, 32


class Moments:
    """The mean and covariance of samples that come in parts."""

    def __init__(self, scratch: Path | None = None) -> None:
        """With `scratch`, the sums lie in a file there. A large model's take 3 GB together."""
        self._scratch, self._count = scratch, 0
        self._products: list[Floats] = []

    def add(self, samples: Floats) -> None:
        if not self._count:
            # Summing around a rough mean keeps fp32 from cancelling the covariance away.
            self._origin = samples.mean(axis=0)
            self._total = np.zeros_like(self._origin)
        samples = samples - self._origin
        self._total += samples.sum(axis=0)
        for index, group in enumerate(_split(samples)):
            if self._count:
                self._products[index] += group.T @ group
            else:
                self._products.append(self._keep(group.T @ group))
        self._count += len(samples)

    def _keep(self, products: Floats) -> Floats:
        if self._scratch is None:
            return products
        with tempfile.NamedTemporaryFile(dir=self._scratch) as file:
            # Writing reports a full disk, where a mapped file would crash.
            file.write(products.data)
            file.flush()
            # NumPy's mapping would keep each file open, and macOS allows only 256.
            path = cast(str, os.fsencode(file.name))
            mapped = torch.from_file(path, shared=True, size=products.size, dtype=torch.float32)
            return mapped.numpy().reshape(products.shape)

    @property
    def mean(self) -> Floats:
        return np.asarray(self._origin + self._total / self._count)

    def feedback(self) -> Feedback:
        """Uses up the sums."""
        for products, total in zip(self._products, _split(self._total), strict=True):
            vector = torch.from_numpy(total)
            torch.from_numpy(products).addr_(vector, vector, alpha=-1 / self._count)
        variances = np.concatenate([products.diagonal() for products in self._products]).clip(0)
        if not np.isfinite(variances).all():
            raise DepthpackError(REFERENCE_OVERFLOW)
        # The fewer the samples, the less their correlations can be trusted.
        variances += variances * (_SHRINKAGE * len(self._products[0]) / self._count)
        damping = _DAMPING + _DAMPING_SAMPLES / self._count
        variances += damping * np.median(variances) + 1e-5 * variances.max() + 1e-30

        order, shares, costs = np.empty(0, np.int64), [], []
        for products, own in zip(self._products, _split(variances), strict=True):
            np.fill_diagonal(products, own)
            ranks = np.argsort(-own, kind="stable")
            matrix = products.take(ranks, 0).take(ranks, 1)
            matrix /= variances.mean()
            shares += _factorize(matrix)
            costs.append(matrix.diagonal()[ranks.argsort()])
            order = np.append(order, len(order) + ranks)
        return Feedback(order, shares, np.concatenate(costs))


def _split(values: Floats) -> list[Floats]:
    return np.array_split(values, math.ceil(values.shape[-1] / WIDEST_CALIBRATED_GROUP), axis=-1)


def _factorize(covariance: Floats) -> list[Floats]:
    """Each band's shares, by a block Cholesky factorization in place, from the last band back.

    It leaves on the diagonal each channel's variance that the later bands do not explain.
    """
    shares, end = [], len(covariance)
    while end:
        # A band's members cannot help each other, which matters most where few others follow.
        width = np.clip((len(covariance) - end) // 3, _NARROWEST_BAND, _WIDEST_BAND)
        start = max(0, end - int(width))
        band = covariance[:end, start:end]
        band -= covariance[:end, end:] @ covariance[start:end, end:].T
        inverse = np.linalg.inv(np.linalg.cholesky(band[start:]))
        band[:start] = band[:start] @ inverse.T
        shares.append(band[:start] @ inverse)
        end = start
    return shares[::-1]
