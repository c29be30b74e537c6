"""Neural networks that learn their own size, as a PyMC plugin.

The public names are listed in ``__init__.pyi``. Each loads on first use, so that predicting from a
saved model imports neither PyMC nor PyTensor.
"""

import importlib

import sys
from types import ModuleType

import lazy_loader

from pbdn_pymc.backend.compile_folder import provide_compile_folder


class _Package(ModuleType):
    """Keeps ``pbdn_pymc.ishm`` for the function, although a folder has the same name."""

    def __setattr__(self, name: str, value: object) -> None:
        # Importing a folder makes it an attribute of its parent.
        if not (name == "ishm" and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
provide_compile_folder()

# The first import of the folder ishm/ binds its name here, which would hide the function `ishm`.
importlib.import_module(f"{__name__}.ishm")
globals().pop("ishm", None)

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
