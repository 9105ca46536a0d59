// The shuffle block: each 16 bytes of the result are looked up in a few
// 16-byte windows of the operand. It covers what no network does.

#ifndef JAXPACK_KERNELS_SHUFFLE_H_
#define JAXPACK_KERNELS_SHUFFLE_H_

#include "walk.h"

namespace jaxpack {
namespace {

// Windows is the number of windows for each lane, or 0 to read it from the nest.
template <int Windows>
void MoveShuffles(const Nest& nest, const Buffers& buffers, int64_t begin, int64_t end) {
  const int64_t length = nest.length, windows = Windows ? Windows : nest.width;
  const int64_t read_ahead = nest.read_ahead, write_ahead = nest.write_ahead;
  const int64_t* const all_starts = nest.rows.data;
  const int64_t* const all_indices = nest.pieces.data;
  const Bytes16 padding = Load<Bytes16>(buffers.padding);

  Walk(nest, buffers, begin, end, [&](const char* from, char* to) JAXPACK_LAMBDA {
    const int64_t* start = all_starts;
    const int64_t* next_indices = all_indices;
    auto move = [&](int64_t at) JAXPACK_LAMBDA {
      Prefetch<false>(from + *start, read_ahead);
      Prefetch<true>(to + at, write_ahead);
      Bytes16 found{}, missing = ~Bytes16{};
      for (int64_t i = 0; i < windows; ++i, ++start, next_indices += 2) {
        const Bytes16 indices = Load<Bytes16>(next_indices);
        found |= LookUp(Load<Bytes16>(from + *start), indices);
        missing &= indices;
      }
      // A missing byte has index 0xff in every window; a found one is below 16 in one.
      Store(to + at, found | (padding & (Bytes16)(missing == 0xff)));
    };
    for (int64_t at = 0; at < length - kLane; at += kLane) move(at);
    move(length - kLane);
  });
}

template <int Windows = 4>
MoveBlocks ChooseShuffles(const Nest& nest) {
  if constexpr (Windows > 0) {
    if (nest.width != Windows) return ChooseShuffles<Windows - 1>(nest);
  }
  return MoveShuffles<Windows>;
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_SHUFFLE_H_
