"""The fused convolution and pooling, as a differentiable PyTensor operation."""

import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor import TensorVariable

from pbdn_pymc.anr import convolution


def convolve_and_pool(images: TensorVariable, filters: TensorVariable) -> TensorVariable:
    """Return the pooled responses, of shape (rows, ceil(height / 2), ceil(width / 2), units)."""
    return ConvolvePool()(images, filters.astype(images.dtype))[0]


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

    compute = convolution.convolve_pool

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

    compute = convolution.image_gradient


class FilterGradient(_ImageOp):
    """(images, winning pixels, slopes) -> the gradient in the filters."""

    compute = convolution.filter_gradient


@register_funcify_default_op_cache_key(_ImageOp)
def _for_numba(op: _ImageOp, **kwargs: Any) -> tuple[Callable, int]:
    compute = type(op).compute

    @numba_njit
    def call(*inputs: np.ndarray) -> Any:
        return compute(*inputs)

    # PyTensor's disk cache cannot see the kernels' source, so its checksum joins the key.
    return call, zlib.crc32(Path(convolution.__file__).read_bytes())
