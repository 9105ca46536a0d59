// A nest: one block of bytes, moved at every point of a rectangular loop nest.
//
// Each instruction set compiles this header, so it holds plain data only: an
// inline function could be linked in from a set that the CPU lacks.

#ifndef JAXPACK_KERNELS_NEST_H_
#define JAXPACK_KERNELS_NEST_H_

#include <cstdint>

namespace jaxpack {

constexpr int kLane = 16;  // Bytes. Every shuffle stays inside one lane.
constexpr int kCacheLine = 64;
constexpr int kScratchBytes = 32 << 10;
constexpr int kWindow = 64;  // Bytes, of a permute block.
constexpr int kMostWindows = 16;
constexpr int kSharedTables = 2;  // For each round, if so many windows can share them.
constexpr int kTallest = 9;  // Rows, of a tall network.
constexpr int kMostDoublings = 5;  // For the 32 rows of a square of bytes.
constexpr int kLongestMove = 32, kMoveSizes = 6;  // Of a list. Each size is half the one before.
constexpr int kMaxLoops = 64;
constexpr int64_t kPaddingRow = -1;

// The block kinds. lowering/blocks.py describes each and its fields.
enum Kind : int64_t {
  kRun = 0,
  kInterleave = 1,
  kDeinterleave = 2,
  kShuffle = 3,
  kGather = 4,
  kRelay = 5,  // Run by execute.cc, not by Choose.
  kPermute = 6,
  kStream = 7,
  kZip = 8,
  kUnzip = 9,
  kList = 10,
};

struct Loop {
  int64_t size, read, write;  // Strides are in bytes.
};

// How far ahead of a block its prefetches lie, in bytes. A side with 0 is not prefetched.
struct Distances {
  int64_t read, write;
};

struct Table {
  const int64_t* data;
  int64_t size;
};

struct Nest {
  Kind kind;
  int64_t width, length, tail;
  int64_t read, write;  // Where the first block starts.
  // Prefetches are for the block that is `leap` steps further along loops[leap_loop]. They lie
  // `ahead`, until that passes the loop's end.
  int64_t leap_loop, leap;
  Distances ahead;
  Table rows, pieces, lines;
  // Hints, which lowering/hints.py describes. A near side is prefetched into the L1 cache.
  bool reads_near, writes_near, stores_few_rows, streams, is_staged;
  // Of a network. Dense pieces all lie end to end, and paired ones two by two. A tall one has
  // the odd rows of a small convolution, more than a lane has elements, and the columns of
  // each lane lie end to end.
  bool has_padding_rows, has_dense_pieces, has_paired_pieces, is_tall;
  // The sum of those powers of two for which all passes over so many rows, and two lanes of each,
  // have the same steps between their places; see DoubledPlaces.
  int alike_passes;
  int64_t uncrowded_rows;  // How many of the first rows the L1 cache holds a line of at once.
  // Of a permute: each round makes `registers` vectors, with `tables` vectors of indices.
  Table indices;
  int registers, tables;
  const Loop* loops;  // Outermost first; at least one.
  int64_t depth;
  int64_t blocks;       // The product of the loop sizes.
  int64_t block_bytes;  // Written by each block.
};

struct Buffers {
  const char* operand;
  char* result;
  char padding[kLane];  // The padding value, repeated.
};

// Moves blocks [begin, end) of `nest`.
using MoveBlocks = void (*)(const Nest& nest, const Buffers& buffers,
                            int64_t begin, int64_t end);

// blocks.cc, once for each instruction set.
namespace baseline { MoveBlocks Choose(const Nest& nest); }
namespace avx2 { MoveBlocks Choose(const Nest& nest); }
namespace avx512 { MoveBlocks Choose(const Nest& nest); }
namespace avx512vbmi { MoveBlocks Choose(const Nest& nest); }

}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_NEST_H_
