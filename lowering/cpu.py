"""What the planner knows of the CPU. A plan made for one CPU is right on any other."""

from __future__ import annotations

from typing import NamedTuple

ZEN_4, ZEN_5 = 25, 26  # Their families. Zen 3 shares the first.


class Cpu(NamedTuple):
    """The features that change a plan. `Cpu()` has none.

    Attributes:
      narrowest_permute: The fewest bytes that a permute block can move as a unit, or 0
        if there is no instruction for such blocks.
      amd_family: The number that an AMD core reports, or 0 for another maker's.
    """

    narrowest_permute: int = 0
    amd_family: int = 0

    @property
    def has_avx512(self) -> bool:
        """LLVM then makes other loops, with gathers and masked moves."""
        return self.narrowest_permute > 0

    @property
    def has_fast_masks(self) -> bool:
        """AMD's cores move masked vectors more slowly than LLVM expects."""
        return self.has_avx512 and not self.is_amd

    @property
    def is_amd(self) -> bool:
        """Such cores suffer more from crowded stores."""
        return self.amd_family > 0

    @property
    def is_older_amd(self) -> bool:
        """Zen 3 or earlier."""
        return self.is_amd and not self.has_avx512

    @property
    def is_newer_amd(self) -> bool:
        """Zen 4 or later, the first of AMD's cores with AVX-512."""
        return self.is_amd and self.has_avx512

    @property
    def is_newer_intel(self) -> bool:
        """Ice Lake or later, the first of Intel's servers to permute bytes."""
        return self.narrowest_permute == 1 and not self.is_amd
