"""MLIR's pack and unpack as JAX primitives. Only the names in `__all__` are public."""

from jaxpack._functions import pack, unpack
from jaxpack._primitives import pack_p, unpack_p
from jaxpack._tiling import Tiling
from jaxpack.lowering import native as _native
from jaxpack.lowering.choice import default_strategy
from jaxpack.lowering.native import native_available
from jaxpack.notations.mlir import from_mlir
from jaxpack.notations.onednn import from_onednn
from jaxpack.notations.pattern import from_pattern
from jaxpack.notations.xla import from_xla
from jaxpack.rewrites.transform import optimize

__all__ = [
    "Tiling",
    "default_strategy",
    "from_mlir",
    "from_onednn",
    "from_pattern",
    "from_xla",
    "native_available",
    "optimize",
    "pack",
    "pack_p",
    "unpack",
    "unpack_p",
]

# Pickled tilings name these by their public path, which will not move.
for _maker in (Tiling, Tiling.then, from_mlir, from_onednn, from_pattern, from_xla):
    _maker.__module__ = __name__

_native.register_early()
