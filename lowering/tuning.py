"""Every tuning constant, with its reason. Sizes are in bytes."""

# The L1 data cache of current x86 cores, and no larger than Arm's.
CACHE_LINE = 64
CACHE_SETS = 64
CACHE_WAYS = 8
# Copies up to this size find their lines in the L2 cache without prefetching.
L2_CACHE = 512 << 10
NEWER_AMD_L2_CACHE = 1 << 20
# The L3 cache of an AMD core. An operand and a result that need more push each other out.
L3_CACHE = 32 << 20

# Blocks: what one kernel invocation moves.

# A transposed block and its copy both stay in a 32 KB L1 cache.
SQUARE_BLOCK = 4 << 10
# With few rows, a block this long hides the loop around it and its rows' ragged ends.
NARROW_BLOCK = 8 << 10
# If its pieces are scattered, a longer one holds too many lines half written or half read.
# Beyond the L2 cache of Zen 3, any block with a few rows of bytes is faster at this length.
SCATTERING_BLOCK = 4 << 10
# Written rows that crowd a cache set are kept few and this long, which hides their ragged ends.
CROWDED_ROW_ELEMENTS = 128
# They are just enough for columns of a pair of lines.
CROWDED_COLUMN = 128
# A network's side that is shorter than the first, and no whole vectors, grows up to the second.
LONGEST_UNEVEN_CHAIN = 128
EVENED_CHAIN = 512
# The share of a box of bytes that a network may leave in less than a lane. Wider elements are
# faster to move one by one, so they may leave more.
MOST_LEFT_THIN = 1 / 64
# Under this, a network spends more on its loops than on its shuffles.
SMALLEST_NETWORK = 128
# The share of a box that zips may leave to slower blocks, at its edges.
MOST_LEFT_BY_ZIPS = 1 / 8
# A network that covers whole lines is about as fast as they are, so beside it they may leave less.
MOST_LEFT_BESIDE_NETWORK = 1 / 20
# With so many rows, a network of wide elements beats a zip in an array that is not cached.
TALL_NETWORK = 24
# The bytes in a row that a relay of two zips reads and writes. Its scratch buffer holds no more.
ZIP_RELAY_READ = 128
ZIP_RELAY_WRITE = 256
# A shuffle's tables are larger than the bytes they move, so its block is short.
SHUFFLE_BLOCK = 256
# How many blocks share one reading of those tables; kBlocksTogether in kernels/shuffle.h.
SHUFFLED_TOGETHER = 8
# With fewer, reading the tables takes longer than the look-ups.
FEWEST_SHUFFLED_TOGETHER = 4
# A held shuffle fits few sizes exactly. In a shorter sweep, its edge would cost too much.
SHORTEST_HELD_SWEEP = 512
# Enough to hide the loop around a gather.
GATHER_RUNS = 64
# It reads about this many lines at once, which stay in the L1 cache for the blocks after it.
GATHER_LINES = 32
# With fewer, a plain loop over the runs is faster.
FEWEST_GATHER_RUNS = 4
# Longer runs are cut, so that threads can share them.
LONGEST_RUN = 16 << 10
# Padding is written in the same pass as its tile if the tile has no more rows.
MOST_PADDED_ROWS = 256
# Padding shorter than this fetches its elements' lines again, if it is written apart from them.
SHARING_PADDING = 128
SECOND_PASS_COST = 1.5
# Padding in runs shorter than this is too slow to write apart, even if other tiles are ragged too.
SHORT_PADDING = 32
# A block that takes more cycles a byte than this may be slower than a relay.
SLOW_BLOCK = 0.3
# A relay's scratch buffer shares the L1 cache with the lines that pass through it.
RELAY = 16 << 10
# Its tile takes runs of up to this length whole.
LONGEST_UNCUT_RUN = 1 << 10
# A shuffle that moves short, ragged rows whole gains only while its tables stay in the L1 cache.
LONGEST_ROW_SHUFFLE = 1 << 10
# It must beat the estimate for other plans by this much, to beat their time.
ROW_SHUFFLE_COST = 1.15
# A tile that would fit in it this many times spends too long on starting its legs.
EMPTIEST_RELAY = 4

# Relays of sections.

# They are seldom faster than a plan that takes fewer cycles a byte.
SLOW_PLAN = 0.2
# A smaller section spends too long on starting its legs.
SMALLEST_SECTION = 12 << 10
# The bytes in a row that a section reads and writes, by the side that moves as runs.
SECTION_RUNS = {"read": (256, 256), "write": (128, 512)}
# What those runs take for each byte, in cycles.
SECTION_BYTE_CYCLES = 0.02
# What crowded stores add for each byte.
THRASHING_BYTE_CYCLES = 0.2
# And each byte of a cache line that a box fetches, but leaves to another.
SHARED_BYTE_CYCLES = 0.03
# What crowded reads add on Zen 3.
EVICTED_READ_CYCLES = 0.3

# Lists of sections.

# A smaller array does not repay reading their tables.
SMALLEST_LISTED = 64 << 10
# The bytes in a row that such a section reads and writes.
LISTED_RUN = 256
# Its size hides the loops around it, and its table stays in the L1 cache.
LISTED_BYTES = (4 << 10, 8 << 10)
# A list must beat the estimate for other plans by this much, to beat their time.
LIST_COST = 2.5
# It has no second leg, so beside it the lines that boxes share count this many times.
SHARING_BESIDE_LIST = 8

# Permutes.

# A smaller box does not repay the search, or loading the indices.
SMALLEST_PERMUTED = 4 << 10
# Lengths of a tile's side that are tried: parts of a vector, and whole ones.
PERMUTE_SPANS = (16, 32, 48, 56, 64, 96, 128, 192, 256, 384, 512, 1024)
# Tiles further down the ranking are slower than plain blocks.
PERMUTE_TRIES = 60
# Steps that a tile leaves over take this much longer again, in a nest of their own.
LEFTOVER_COST = 2
# What the smallest tile adds if it takes half of a loop, and so leaves one of two steps.
HALVED_LOOP_CYCLES = 3
# Intel's cores take two cycles to permute units of 1 or 2 bytes. In four rounds that shows.
NARROW_PERMUTE_COST = 1.25
# What a permute takes, if each has a table of its own to load.
UNSHARED_PERMUTE_CYCLES = 2
# Zen 5 is slow to store more lines at once than their cache set holds. A network can take fewer.
CROWDED_PERMUTE_COST = 2
# A gather of several columns was never timed beside a permute, so it must promise this much more.
COLUMNS_BESIDE_PERMUTE = 2

# Streaming stores, and other relays that are drained as runs.

# A smaller box is an edge, and shares its cache lines with the box beside it.
SMALLEST_DRAINED_BOX = 256 << 10
# The partial lines at a run's ends need ordinary stores, so they must be few.
SHORTEST_UNALIGNED_STREAM = 512
# Zen 3 gains from half that length, if the run needs no relay.
SHORTEST_DIRECT_STREAM = 256
# Streamed lines reach memory faster in fours than one by one.
STREAMED_STRETCH = 256
# From this share of the L3 cache, Zen 5 loses so many lines that half the result should stream.
HALF_STREAMED_SHARE = 0.7
# The cut may miss the middle by one of so many shares, to fall between two blocks.
HALVING_SHARES = 8
# A permute that takes more cycles a byte than this loses by streaming only half.
SLOW_HALF = 0.14
# Zen 3 keeps most of its lines until the L3 cache is outgrown this many times.
OLDER_AMD_OVERFLOW = 1.3
# On Intel's cores a relay pays only from here.
RELAYED_OVERFLOW = 1.4
# And on Zen 3 from here.
OLDER_AMD_RELAYED_OVERFLOW = 1.6
# Other machines may use so much of its L3 cache that from this share, a rival plan may stream.
RACED_SHARE = 0.5
# That plan streams at least this share of its bytes, and the usual one less.
MOSTLY_STREAMED = 0.5
# It must win by this much, because the result's user then has to wait for memory.
RIVAL_HANDICAP = 1.05
# Streaming saves about this many cycles a byte, so its relay must add fewer.
STREAMING_GAIN = 0.12
# A permute into whole lines beats that relay, up to so many cycles a byte and so much left over.
SLOW_LINE_PERMUTE = 0.25
MOST_LEFT_BY_LINES = 1 / 8
# A relay for crowded stores may add this many, because a few such blocks take dozens of copies.
MOST_THRASHING_CYCLES = 0.3
# Small enough for one tile's stores to drain while the next is read.
STREAMED_RELAY = 12 << 10
# What it reads and writes in a row on AMD's cores, which fetch shorter reads from memory slowly.
STREAMED_RELAY_RUNS = (512, 1024)
# With more of its written lines in one cache set, a block is slower than a relay. Rows
# bear more than pieces, because a pass writes only a few of them.
MOST_CROWDED_PIECES = 16
MOST_CROWDED_ROWS = 32
# In the L3 cache of Zen 3, rows of 4-byte elements bear this many.
MOST_CROWDED_WORDS = 12
# Zen 5 fills the lines of one cache set in turn. More stores in a row to one set are too slow.
LONGEST_BURST = 8
# It writes at full speed in runs across eight sets.
BURST_WRITE = 512
# A relay for such runs reads pairs of lines.
BURST_RELAY_READ = 128
# The share of a box that a staged network may leave to other blocks.
MOST_LEFT_BY_STAGES = 1 / 4
# AVX2's stage gains from this much crowding. Reads and writes 1 KB apart make the first.
CROWDED_SQUARE = 1024
CROWDED_SQUARE_OF_BYTES = 256

# Loop order.

# Hardware prefetchers reach full speed on streams about this long.
STREAM = 1 << 10
# A gather opens so many streams at once that it gains from longer ones. But each step leaves a
# row half written, and more of those would not stay in the L2 cache.
GATHER_STEPS = 128
# A stream goes on across this much, which another nest moves or which is padding.
STREAM_GAP = 63
# Runs this long read whole pairs of lines, and are fastest in the result's own order.
LONG_RUN = 128
# Larger blocks use up the lines that they read, so it does no harm if those are evicted.
SMALL_BLOCK = 256
# The loops that lengthen both streams together stay inside the L2 cache.
CACHE_TILE = 128 << 10
# Software prefetch runs this far ahead of the copy, in bytes moved.
PREFETCH_DISTANCE = 2 << 10
# Zen 5 moves long runs so fast that this is as much time.
FAST_PREFETCH_DISTANCE = 4 << 10
# Lines from memory take longer to come than those from the L3 cache.
MEMORY_PREFETCH_DISTANCE = 8 << 10
# Zen 3 loses by that distance, unless it streams.
OLDER_AMD_MEMORY_PREFETCH_DISTANCE = 3 << 10
# A zip is over too soon for the usual distance.
ZIP_PREFETCH_DISTANCE = 4 << 10
# A loop that holds fewer prefetch distances than this leaves them to the loop outside it.
FEWEST_LEAPS = 2
# The hardware's prefetchers do not follow so many rows at once.
UNFOLLOWED_ROWS = 64
# Up to here an op's lines are often in the L3 cache, and newer cores prefetch one side only.
LARGEST_CACHED_RESULT = 8 << 20
# Up to here they nearly always are, and a prefetch costs the busiest blocks 5 to 10%.
SURELY_CACHED = 5 << 20

# Sweeps along a few rows of the unpacked array.

# Zen 3's prefetchers follow this many rows best.
SWEPT_ROWS = 8
# The packed side gets this many bytes in a row, unless zips would need more rows than the second.
SWEPT_STRETCH = 256
MOST_ZIPPED_ROWS = 16
# Stretches this far apart get no help from the hardware's prefetchers.
SCATTERED_STRETCHES = 8 << 10
# Longer runs are streams of their own.
LONGEST_SWEPT_RUN = 256
# In a smaller box, runs are as fast in the result's order.
SMALLEST_SWEPT_RUNS = 4 << 20
# A row of fewer steps ends before the prefetchers have found it.
SHORTEST_SWEEP = 8
# Steps of a multiple of this stay in two cache sets, so an unpack reads such panels one by one.
CROWDED_PANEL = 2 << 10
# Unless its rows are multiples of more than this: for zips of a few lines, and of 8 or more.
SPREAD_ROWS = (256, 1024)

# Threads and pages.

# A helper that is awake pays from here. One that sleeps needs more; see kernels/solo.h.
BYTES_PER_WORKER = 128 << 10
# Small enough to even out the threads. While many are left, a thread takes several at once.
TASK = 64 << 10
# From here a result holds whole 2 MB pages, and the allocator may hand out fresh ones.
HUGE_PAGES = 4 << 20

# Portable forms on the CPU.

# Under this, XLA's plain loop is over before a second compiled call has paid off.
SMALLEST_SHAPED_LOOP = 192 << 10
# An odd outermost loop of fewer steps splits unevenly. Up to 11, XLA may keep it on one thread.
SHORTEST_ODD_SHARED = 25
# XLA's register tiles have sides of up to this many elements, in powers of two.
TILE_SIDE = 8
# Those tiles hold several runs of up to this many elements. Nested loops seldom do better.
SHORT_RUN = 4
# LLVM unrolls an innermost loop of up to this many elements, and then cannot vectorise it.
LONGEST_UNROLLED = 64
# XLA's own loop is quick for a ragged row of up to so many pairs of bytes.
MOST_UNROLLED_BYTE_PAIRS = 128
# LLVM vectorises a loop over groups of 2, 3, 5 or 7 elements from this power of two.
FEWEST_GROUPS = 4
# Other counts need a scalar remainder, which it adds only to a loop of this many steps.
FEWEST_PAIRS = 16
# So many short rows in one step of a loop share its divisions.
UNROLLED_ROWS = 4
# LLVM unrolls two loops that are joined into one of up to this many elements.
LONGEST_JOINED = 80
# From this length, LLVM parts the elements of a VNNI tile faster in one loop than in two.
SHORTEST_JOINED_VNNI_ROW = 32
# Short runs in a row of fewer elements leave too many of XLA's tiles partial.
SHORTEST_TILED_ROW = 384
# Without AVX-512, a side that takes up to so many tiles loses too much on its partial one.
MOST_MASKED_WRITES = 3
MOST_MASKED_READS = 4
# Up to this many elements, a run of words costs more with masked loads than packed apart.
LONGEST_MASKED_RUN = 256
# With fewer whole tiles, packing the edge apart costs more than testing for it.
FEWEST_WHOLE_TILES = 2
# LLVM unrolls a ragged row of fewer elements: into masked moves, or without them into single ones.
SHORTEST_RAGGED_ROW = 48
# A loop that visits more pages before it returns to the first outruns the TLB.
PAGE = 4 << 10
MOST_PAGES = 1600
# XLA's own loop is so slow for bytes that some misses are cheaper.
MOST_PAGES_OF_BYTES = 2048
# LLVM picks elements this many bytes apart with a few shuffles, faster than XLA's tiles do.
SHORT_STRIDE = 4

# Strategy choice.

# Up to this many elements, the custom call's fixed cost outweighs its gain.
MOST_PORTABLE_ELEMENTS = 1 << 14
# Zen 5 makes the call so quickly that this many are enough, unless XLA's loop is quick too.
MOST_PORTABLE_ON_ZEN_5 = 1 << 13
# XLA vectorises its loops for elements of this size and more.
WORD = 4
# Up to this size, those loops often beat the kernel and its call.
MOST_CACHED_BYTES = 256 << 10
# XLA pads or trims rows of this many elements in whole vectors, whatever their width.
LONG_ROW = 64
# Up to this many, it often interleaves a few ragged rows faster than the kernel's several nests.
MOST_INTERLEAVED_ELEMENTS = 1 << 15
# Up to this size XLA copies on one thread. Its threaded copy is slower than the kernel.
LARGEST_XLA_COPY = 1 << 20
# What XLA's plain loops take for each element, in cycles.
XLA_CYCLES = 1.1
# They move a wider element in parts.
WIDEST_XLA_MOVE = 8
# Beyond the L2 cache they take at least this for each byte, which tells for wide elements.
XLA_BYTE_CYCLES = 0.2
# A ragged unpack also divides at every element.
XLA_SLICING_CYCLES = 2
# Past the L3 cache they wait for memory, with no blocking, prefetching or huge pages.
XLA_UNCACHED_COST = 3
# The kernel's fixed costs, in cycles.
BLOCK_CYCLES = 3
SWEEP_CYCLES = 2
PLANE_CYCLES = 25
NETWORK_CYCLES = 20
ROW_CYCLES = 4
# A short row takes this for each pair of lanes.
SHORT_ROW_CYCLES = 3
LOOKUP_CYCLES = 1.2
LOOKUP_TABLE_CYCLES = 2
GATHER_BLOCK_CYCLES = 6
GATHER_CYCLES = 1.6
# What a gather takes for each byte, if it transposes several columns at once.
COLUMN_BYTE_CYCLES = 0.13
LIST_CYCLES = 20
MOVE_CYCLES = 1.5
# What a network spends on each byte, and a relay on starting one of its nests.
NETWORK_BYTE_CYCLES = 0.1
LEG_CYCLES = 150
# A fill stores about one vector a cycle.
FILL_BYTE_CYCLES = 0.03
# A network of wide elements spends less if it has whole vectors on both sides.
SQUARE_BYTE_CYCLES = 0.07
# One of 9, 11, 13 or 15 rows of bytes blends four times, and runs out of registers.
SPILLING_BYTE_CYCLES = 0.14
# One whose lines are evicted between its reads fetches each of them four times.
EVICTING_BYTE_CYCLES = 0.5
# From this length a column may overlap its last square; see ChoosePass in kernels/network.h.
SHORTEST_UNEVEN_SQUARE = 97
# Fused into a user, an unpack divides by the last tile at every element. Longer
# tiles than this make XLA's loop fast again.
LONGEST_SLOW_TILE = 64
# Up to this size a second loop costs more, except for narrow elements in uneven tiles.
MOST_FUSED_BYTES = 1 << 20
# In a run of this many elements, LLVM vectorises a pack's test for padding and the ops before it.
SHORTEST_VECTORISED_RUN = 32
# Next to a cast from or to elements this many times wider, one more pass is cheap.
WIDE_CAST = 4
# Such a cast makes one vector of AVX2 from this many bytes.
WIDENED_BYTES = 8
# Fused into such a cast, an unpack of pixels is slow from this many channels.
FEWEST_SLOW_CHANNELS = 3
# A result that is broadcast this many times is cheaper stored than recomputed.
MANY_COPIES = 16
# Arrays whose size is a multiple of this start in at most four of the cache's sets.
ALIASING_STRIDE = 1 << 10
# How many elementwise ops are followed in search of another layout change.
LONGEST_CHAIN = 64
# Each ragged dimension doubles the boxes to plan.
MOST_PADDED_DIMS = 8
