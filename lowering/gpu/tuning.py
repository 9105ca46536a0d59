"""The constants of the GPU kernel. Measured ones are from a Hopper GPU."""

THREADS = 128  # One warpgroup, which is Pallas's smallest block.
WARP = 32
WIDEST_ACCESS = 16  # Bytes that a thread loads or stores at once.
BANK, BANKS = 4, 32  # Shared memory serves one word of each bank at a time.

SECTION = 8 << 10
LARGEST_SECTION = 32 << 10
GLOBAL_ACCESS_COST = 2.0
SWIZZLE_COST = 0.5
EVEN = 0
WORD = 4
NARROW_READ = 2
VECTORS_FOR_GAP = 4
FEWEST_BYTES = 1 << 20
