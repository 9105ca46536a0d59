"""MLIR's pack and unpack as JAX primitives. Only the names in `__all__` are public."""

from jaxpack._functions import pack, unpack
from jaxpack._primitives import pack_p, unpack_p
from jaxpack._tiling import Tiling
from jaxpack.lowering import native as _native
from jaxpack.lowering.choice import default_strategy
from jaxpack.lowering.native import native_available

__all__ = [
    "Tiling",
    "default_strategy",
    "native_available",
    "pack",
    "pack_p",
    "unpack",
    "unpack_p",
]

_native.register_early()
