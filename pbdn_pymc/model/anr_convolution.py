"""A 3 x 3 convolution fused with 2 x 2 max pooling, as a differentiable PyTensor operation.

Fused, the gradient visits only the pixels that won their pool and passed the ReLU: about an
eighth of the arithmetic of a full transposed convolution. Images are
(rows, height, width, channels) and filters (3, 3, channels, units).
"""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor import TensorVariable

_compiled = numba.njit(cache=True, fastmath={"contract", "reassoc", "nsz"})


def convolve_and_pool(images: TensorVariable, filters: TensorVariable) -> TensorVariable:
    """Return the pooled responses, of shape (rows, ceil(height / 2), ceil(width / 2), units)."""
    return ConvolvePool()(images, filters.astype(images.dtype))[0]


@_compiled
def _pad_into(padded: np.ndarray, image: np.ndarray) -> None:
    """Copy an image into the middle of a (height + 2, (width + 2) * channels) array."""
    height, width, channels = image.shape
    for y in range(height):
        for x in range(width):
            for c in range(channels):
                padded[y + 1, (x + 1) * channels + c] = image[y, x, c]


@_compiled
def _patches_into(patches: np.ndarray, padded: np.ndarray, width: int, channels: int) -> None:
    """Fill a (height * width, 9 * channels) array with the window round each pixel."""
    run = 3 * channels
    for y in range(padded.shape[0] - 2):
        for x in range(width):
            for down in range(3):
                source = padded[y + down, x * channels :]
                target = patches[y * width + x, down * run :]
                for j in range(run):
                    target[j] = source[j]


@_compiled
def _forward(images: np.ndarray, filters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pooled responses, and for each the flat index of the pixel it came from."""
    rows, height, width, channels = images.shape
    units = filters.shape[3]
    matrix = np.ascontiguousarray(filters).reshape(9 * channels, units)
    pooled = np.empty((rows, (height + 1) // 2, (width + 1) // 2, units), images.dtype)
    winners = np.empty(pooled.shape, np.int32)
    padded = np.zeros((height + 2, (width + 2) * channels), images.dtype)
    patches = np.empty((height * width, 9 * channels), images.dtype)
    for i in range(rows):
        _pad_into(padded, images[i])
        _patches_into(patches, padded, width, channels)
        responses = np.dot(patches, matrix)
        for y in range(pooled.shape[1]):
            top, bottom = 2 * y * width, min(2 * y + 1, height - 1) * width
            for x in range(pooled.shape[2]):
                left, right = 2 * x, min(2 * x + 1, width - 1)
                a, b, c, d = top + left, top + right, bottom + left, bottom + right
                for k in range(units):
                    upper = max(responses[a, k], responses[b, k])
                    lower = max(responses[c, k], responses[d, k])
                    upper_at = a if responses[a, k] >= responses[b, k] else b
                    lower_at = c if responses[c, k] >= responses[d, k] else d
                    pooled[i, y, x, k] = max(upper, lower)
                    winners[i, y, x, k] = upper_at if upper >= lower else lower_at
    return pooled, winners


@_compiled
def _nonzero_into(found: np.ndarray, values: np.ndarray) -> int:
    """List the indices of the non-zero values, without a branch to mispredict; count them."""
    count = 0
    for k in range(len(values)):
        found[count] = k
        count += values[k] != 0
    return count


@_compiled
def _filter_gradient(images: np.ndarray, winners: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    rows, height, width, channels = images.shape
    units, size = slopes.shape[3], 9 * channels
    gradient = np.zeros((units, size), images.dtype)
    padded = np.zeros((height + 2, (width + 2) * channels), images.dtype)
    patches = np.empty((height * width, size), images.dtype)
    found = np.empty(units, np.uint32)
    for i in range(rows):
        _pad_into(padded, images[i])
        _patches_into(patches, padded, width, channels)
        for y in range(slopes.shape[1]):
            for x in range(slopes.shape[2]):
                for n in range(_nonzero_into(found, slopes[i, y, x])):
                    k = found[n]
                    slope, pixel = slopes[i, y, x, k], np.uint32(winners[i, y, x, k])
                    for j in range(size):
                        gradient[k, j] += slope * patches[pixel, j]
    return np.ascontiguousarray(gradient.T).reshape(3, 3, channels, units)


@_compiled
def _image_gradient(
    images: np.ndarray, filters: np.ndarray, winners: np.ndarray, slopes: np.ndarray
) -> np.ndarray:
    rows, height, width, channels = images.shape
    units, size, run = slopes.shape[3], 9 * channels, 3 * channels
    by_unit = np.ascontiguousarray(np.ascontiguousarray(filters).reshape(size, units).T)
    gradient = np.empty(images.shape, images.dtype)
    found = np.empty(units, np.uint32)
    for i in range(rows):
        patches = np.zeros((height * width, size), images.dtype)
        for y in range(slopes.shape[1]):
            for x in range(slopes.shape[2]):
                for n in range(_nonzero_into(found, slopes[i, y, x])):
                    k = found[n]
                    slope, pixel = slopes[i, y, x, k], np.uint32(winners[i, y, x, k])
                    for j in range(size):
                        patches[pixel, j] += slope * by_unit[k, j]
        padded = np.zeros((height + 2, (width + 2) * channels), images.dtype)
        for y in range(height):
            for x in range(width):
                for down in range(3):
                    source = patches[y * width + x, down * run :]
                    target = padded[y + down, x * channels :]
                    for j in range(run):
                        target[j] += source[j]
        for y in range(height):
            for x in range(width):
                source = padded[y + 1, (x + 1) * channels :]
                for c in range(channels):
                    gradient[i, y, x, c] = source[c]
    return gradient


class _ImageOp(Op):
    """An operation on four-dimensional arrays that one compiled function computes."""

    __props__ = ()
    compute: Callable

    def make_node(self, *inputs: TensorVariable) -> Apply:
        return Apply(self, list(inputs), [pt.tensor4(dtype=inputs[0].dtype)])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], storage: list) -> None:
        results = type(self).compute(*inputs)
        for cell, result in zip(storage, results if len(storage) > 1 else [results], strict=True):
            cell[0] = result


class ConvolvePool(_ImageOp):
    """(images, filters) -> (pooled responses, winning pixels)."""

    compute = _forward

    def make_node(self, *inputs: TensorVariable) -> Apply:
        outputs = [pt.tensor4(dtype=inputs[0].dtype), pt.tensor4(dtype="int32")]
        return Apply(self, list(inputs), outputs)

    def infer_shape(self, node: Apply, shapes: Sequence[tuple]) -> list[tuple]:
        (rows, height, width, _), (*_, units) = shapes
        return [(rows, (height + 1) // 2, (width + 1) // 2, units)] * 2

    def pullback(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> list:
        images, filters = inputs
        if isinstance(cotangents[0].type, DisconnectedType):
            return [images.zeros_like(), filters.zeros_like()]
        winners, slopes = outputs[1], cotangents[0].astype(images.dtype)
        return [
            ImageGradient()(images, filters, winners, slopes),
            FilterGradient()(images, winners, slopes),
        ]


class ImageGradient(_ImageOp):
    """(images, filters, winning pixels, slopes) -> the gradient in the images."""

    compute = _image_gradient


class FilterGradient(_ImageOp):
    """(images, winning pixels, slopes) -> the gradient in the filters."""

    compute = _filter_gradient


@register_funcify_default_op_cache_key(_ImageOp)
def _for_numba(op: _ImageOp, **kwargs: Any) -> tuple[Callable, int]:
    compute = type(op).compute

    @numba_njit
    def call(*inputs: np.ndarray) -> Any:
        return compute(*inputs)

    # PyTensor's disk cache cannot see this file's source: raise the number when a kernel changes.
    return call, 1
