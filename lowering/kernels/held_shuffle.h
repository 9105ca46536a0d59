// Shuffle blocks that are short enough for registers to hold all their tables, as when pixels
// gain or lose a channel. They move one after another, so the hardware's prefetchers can follow.

#ifndef JAXPACK_KERNELS_HELD_SHUFFLE_H_
#define JAXPACK_KERNELS_HELD_SHUFFLE_H_

#include "look_ups.h"
#include "walk.h"

namespace jaxpack {
namespace {

constexpr int kMostHeldWindows = 3;

template <int Windows, int Length>
void MoveHeldShuffles(const Nest& nest, const Buffers& buffers, int64_t begin, int64_t end) {
  using V = Vector<1, kWidestVector>;
  constexpr int kVectors = Length / kWidestVector, kLanes = kWidestVector / kLane;
  const auto padding = LoadLanes<V>([&](int) { return buffers.padding; });
  LookUps<V, Windows> look_ups[kVectors];
  V fillings[kVectors];
  Unroll<kVectors>([&](auto i) JAXPACK_LAMBDA {
    look_ups[i] = {nest, i * kLanes * Windows, Windows};
    fillings[i] = padding & look_ups[i].Missing();
  });
  // Two lines cover most blocks, and a loop over the table would cost 10%.
  const Table lines = nest.lines;
  const uint64_t first = lines.size ? lines.data[0] : 0;
  const uint64_t middle = lines.size ? lines.data[lines.size / 2] : 0;

  Walk(nest, buffers, begin, end, [&](const char* from, char* to, Distances ahead) JAXPACK_LAMBDA {
    Prefetch<false>(from, first + ahead.read);
    if constexpr (Windows > 1) Prefetch<false>(from, middle + ahead.read);
    for (int at = 0; at < Length; at += kCacheLine) Prefetch<true>(to + at, ahead.write);
    Unroll<kVectors>([&](auto i) JAXPACK_LAMBDA {
      Store(to + i * kWidestVector, look_ups[i].Found(from) | fillings[i]);
    });
  });
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_HELD_SHUFFLE_H_
