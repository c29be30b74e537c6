"""A 3 x 3 convolution fused with 2 x 2 max pooling, and its gradients.

Fused, a gradient visits only the pixels that won their pool and passed the ReLU: about an eighth
of the arithmetic of a full transposed convolution. Images are (rows, height, width, channels) and
filters (3, 3, channels, units), of one type. The forward pass calls BLAS.
"""

import numpy as np

from pbdn_pymc.backend.jit import kernel


@kernel
def _pad_into(padded: np.ndarray, image: np.ndarray) -> None:
    """Copy an image into the middle of a (height + 2, (width + 2) * channels) array."""
    height, width, channels = image.shape
    for y in range(height):
        for x in range(width):
            for c in range(channels):
                padded[y + 1, (x + 1) * channels + c] = image[y, x, c]


@kernel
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


@kernel
def convolve_pool(images: np.ndarray, filters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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


@kernel
def _nonzero_into(found: np.ndarray, values: np.ndarray) -> int:
    """List the indices of the non-zero values, without a branch to mispredict; count them."""
    count = 0
    for k in range(len(values)):
        found[count] = k
        count += values[k] != 0
    return count


@kernel
def filter_gradient(images: np.ndarray, winners: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Return the gradient in the filters, given the slopes in the pooled responses."""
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


@kernel
def image_gradient(
    images: np.ndarray, filters: np.ndarray, winners: np.ndarray, slopes: np.ndarray
) -> np.ndarray:
    """Return the gradient in the images, given the slopes in the pooled responses."""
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
