"""The constants of CUDA's forms. The measured ones are from an H200."""

THREADS = 128  # One warpgroup, which is Pallas's smallest block.
WARP = 32
WIDEST_ACCESS = 16  # Bytes that a thread loads or stores at once.
SECTOR = 32  # Memory is read and written in no smaller pieces.
BANK, BANKS = 4, 32  # Shared memory serves one word of each bank at a time.

# The bytes that a block aims to move. Half as many, or twice, are as fast on average.
SECTION = 8 << 10
# Tiles of odd sizes can force other sections, within these limits.
SMALLEST_SECTION, LARGEST_SECTION = 2 << 10, 32 << 10
# What a warp's access of an array costs, and what swizzling adds, in turns of shared memory.
GLOBAL_ACCESS_COST = 2.0
SWIZZLE_COST = 0.5
# Rows that are aligned to no more bytes than this are faster read in vectors that cover them.
NARROW_READ = 2
# Such a row needs this many vectors, and as many again for each spare one after it.
VECTORS_FOR_GAP = 4

# XLA's loops keep up with a copy for elements of this size, and are slower for wider ones.
WORD = 4
# Below this, launching the kernel costs more than it saves.
FEWEST_BYTES = 4 << 20
