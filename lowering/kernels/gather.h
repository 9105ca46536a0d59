// The gather block: short runs from a table of places, written end to end.

#ifndef JAXPACK_KERNELS_GATHER_H_
#define JAXPACK_KERNELS_GATHER_H_

#include "walk.h"

namespace jaxpack {
namespace {

// Bytes is the least power of two that holds a run. Each run but the last is one
// such move, and the next run overwrites what it wrote too much.
template <int Bytes>
void MoveGathers(const Nest& nest, const Buffers& buffers, int64_t begin, int64_t end) {
  const int64_t length = nest.length, block_bytes = nest.block_bytes;
  const Table rows = nest.rows, lines = nest.lines;
  const int64_t* const last = rows.data + rows.size - 1;

  Walk(nest, buffers, begin, end, [&](const char* from, char* to, Distances ahead) JAXPACK_LAMBDA {
    for (int64_t i = 0; i < lines.size; ++i) {
      Prefetch<false>(from, static_cast<uint64_t>(lines.data[i]) + ahead.read);
    }
    for (int64_t at = 0; at < block_bytes; at += kCacheLine) Prefetch<true>(to + at, ahead.write);
    const int64_t* row = rows.data;
    auto move = [&](auto) JAXPACK_LAMBDA {
      Move<Bytes>(from + *row++, to);
      to += length;
    };
    while (last - row >= 4) Unroll<4>(move);
    while (row < last) move(0);
    constexpr int kHalf = (Bytes + 1) / 2;
    Move<kHalf>(from + *last, to);
    Move<kHalf>(from + *last + length - kHalf, to + length - kHalf);
  });
}

template <int Bytes = 1>
MoveBlocks ChooseGathers(const Nest& nest) {
  if constexpr (Bytes < kLane) {
    if (nest.length > Bytes) return ChooseGathers<2 * Bytes>(nest);
  }
  return MoveGathers<Bytes>;
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_GATHER_H_
