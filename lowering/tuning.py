"""Every tuning constant, with its reason. Sizes are in bytes."""

# The L1 data cache of current x86 cores, and no larger than Arm's.
CACHE_LINE = 64
CACHE_SETS = 64
CACHE_WAYS = 8

# Blocks: what one kernel invocation moves.

# A transposed block and its copy both stay in a 32 KB L1 cache.
SQUARE_BLOCK = 4 << 10
# With few rows, a block this long hides the loop around it and keeps tables small.
NARROW_BLOCK = 2 << 10
# A shuffle's tables are larger than the bytes they move, so its block is short.
SHUFFLE_BLOCK = 256
# Longer runs are cut, so that threads can share them.
LONGEST_RUN = 16 << 10
# Padding is written in the same pass as its tile if the tile has no more rows.
MOST_PADDED_ROWS = 256

# Loop order.

# Hardware prefetchers reach full speed on streams about this long.
STREAM = 1 << 10
# The loops that lengthen both streams together stay inside the L2 cache.
CACHE_TILE = 128 << 10
# Software prefetch runs this far ahead of the copy, in bytes moved.
PREFETCH_DISTANCE = 2 << 10

# Threads and pages.

# Waking a thread costs about as much as copying this.
BYTES_PER_WORKER = 256 << 10
# Small enough to even out the threads, large enough to hide taking a task.
TASK = 64 << 10
# From here a result holds whole 2 MB pages, and the allocator may hand out fresh ones.
HUGE_PAGES = 4 << 20

# Strategy choice.

# Below this, the custom call's fixed cost outweighs any gain.
SMALLEST_NATIVE = 8 << 10
# Each ragged dimension doubles the boxes to plan.
MOST_PADDED_DIMS = 8
