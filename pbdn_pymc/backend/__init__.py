"""All that touches the private parts of PyMC, PyTensor and numba."""
