"""Neural networks that learn their own size, as a PyMC plugin.

The public names are listed in ``__init__.pyi``. Each loads on first use, so that predicting from a
saved model imports neither PyMC nor PyTensor.
"""

import importlib

import lazy_loader

from pbdn_pymc.backend.compile_folder import provide_compile_folder

provide_compile_folder()

# The first import of the folder ishm/ binds its name here, which would hide the function `ishm`.
importlib.import_module(f"{__name__}.ishm")
globals().pop("ishm", None)

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
