// The gather block: short runs from a table of places, written end to end.

#ifndef JAXPACK_KERNELS_GATHER_H_
#define JAXPACK_KERNELS_GATHER_H_

#include "walk.h"

namespace jaxpack {
namespace {

// How many of its lines a block prefetches. If it steps along them, they can take turns.
inline int64_t LinesDue(const Nest& nest) {
  const int64_t step = nest.loops[nest.depth - 1].read;
  if (!nest.ahead.read) return 0;
  if (step >= kCacheLine) return nest.lines.size;
  return (nest.lines.size * step + kCacheLine - 1) / kCacheLine;
}

// Each run but the last is one move of a power of two, and the next run overwrites what that
// wrote too much.
template <int Length>
void MoveGathers(const Nest& nest, const Buffers& buffers, int64_t begin, int64_t end) {
  constexpr int kWide = Length > 8 ? 16 : Length > 4 ? 8 : Length > 2 ? 4 : Length;
  constexpr int kHalf = (kWide + 1) / 2;
  const int64_t block_bytes = nest.block_bytes, due = LinesDue(nest);
  const int64_t* const rows = nest.rows.data;
  const int64_t* const last = rows + nest.rows.size - 1;
  const Table lines = nest.lines;
  int64_t turn = 0;

  Walk(nest, buffers, begin, end, [&](const char* from, char* to, Distances ahead) JAXPACK_LAMBDA {
    for (int64_t i = 0; i < due; ++i) {
      Prefetch<false>(from, static_cast<uint64_t>(lines.data[turn]) + ahead.read);
      if (++turn == lines.size) turn = 0;
    }
    // If the first line starts before the block, an earlier one had it.
    for (int64_t at = 0; ahead.write && at < block_bytes; at += kCacheLine) {
      Prefetch<true, Ahead::kFarBoth>(to + at, static_cast<uint64_t>(ahead.write) + kCacheLine - 1);
    }
    const int64_t* row = rows;
    auto move = [&](auto count) JAXPACK_LAMBDA {
      Unroll<count>([&](auto i) JAXPACK_LAMBDA { Move<kWide>(from + row[i], to + i * Length); });
      row += count;
      to += count * Length;
    };
    while (last - row >= 8) move(std::integral_constant<int, 8>{});
    const int64_t left = last - row;
    if (left & 4) move(std::integral_constant<int, 4>{});
    if (left & 2) move(std::integral_constant<int, 2>{});
    if (left & 1) move(std::integral_constant<int, 1>{});
    Move<kHalf>(from + *last, to);
    Move<kHalf>(from + *last + Length - kHalf, to + Length - kHalf);
  });
}

template <int Length = 1>
MoveBlocks ChooseGathers(const Nest& nest) {
  if constexpr (kWidestVector > kLane) {
    return Narrower(nest);  // No run needs a wider vector.
  } else {
    if constexpr (Length < kLane) {
      if (nest.length > Length) return ChooseGathers<Length + 1>(nest);
    }
    return MoveGathers<Length>;
  }
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_GATHER_H_
