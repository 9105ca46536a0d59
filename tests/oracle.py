"""MLIR's definition of pack as an index loop. It shares no code with jaxpack."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Spec:
    shape: tuple
    pos: tuple
    tiles: tuple
    perm: tuple | None = None

    @property
    def layout(self):
        return self.pos, self.tiles, self.perm

    @property
    def packed_shape(self):
        counts = [(size + self._tile(d) - 1) // self._tile(d) for d, size in enumerate(self.shape)]
        return (*(counts[d] for d in self._order()), *self.tiles)

    def place(self, index):
        outer = [index[d] // self._tile(d) for d in self._order()]
        return (*outer, *(index[d] % self._tile(d) for d in self.pos))

    def pack(self, x, padding_value=0):
        x = np.asarray(x)
        y = np.full(self.packed_shape, padding_value, x.dtype)
        for index in np.ndindex(self.shape):
            y[self.place(index)] = x[index]
        return y

    def unpack(self, y):
        y = np.asarray(y)
        x = np.empty(self.shape, y.dtype)
        for index in np.ndindex(self.shape):
            x[index] = y[self.place(index)]
        return x

    def pack_at_once(self, x, padding_value):
        """The same loop run by NumPy, for large arrays."""
        y = np.full(self.packed_shape, padding_value, x.dtype)
        y[self.place(np.indices(self.shape, sparse=True))] = x
        return y

    @property
    def keeps_order(self):
        places = [self.place(index) for index in np.ndindex(self.shape)]
        return places == sorted(places)

    def _tile(self, dim):
        return dict(zip(self.pos, self.tiles, strict=True)).get(dim, 1)

    def _order(self):
        return self.perm or range(len(self.shape))


def iota(shape, dtype=np.float32):
    return np.arange(1, np.prod(shape, dtype=int) + 1).reshape(shape).astype(dtype)
