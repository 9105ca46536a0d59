// The list block: moves of a few sizes, each with places of its own.
//
// A move may write too much, and leave it to a later one to mend that. So their order matters.

#ifndef JAXPACK_KERNELS_LIST_H_
#define JAXPACK_KERNELS_LIST_H_

#include "walk.h"

namespace jaxpack {
namespace {

// Makes `count` moves from `next` on. About one in each cache line prefetches.
template <int Bytes, bool Fills, Ahead Sides>
JAXPACK_INLINE void MoveListed(const int64_t*& next, int64_t count, const char* from, char* to,
                               Distances ahead) {
  auto take = [&](auto moves) JAXPACK_LAMBDA {
    Unroll<moves>([&](auto i) JAXPACK_LAMBDA {
      const uint64_t places = next[i];
      const char* const source = Fills ? from : from + static_cast<uint32_t>(places);
      char* const place = to + (places >> 32);
      if constexpr (!Fills && i * Bytes % kCacheLine == 0) {
        Prefetch<false, Sides>(source, ahead.read);
        Prefetch<true, Sides>(place, ahead.write);
      }
      Move<Bytes>(source, place);
    });
    next += moves;
  };
  for (; count >= 4; count -= 4) take(std::integral_constant<int, 4>{});
  if (count & 2) take(std::integral_constant<int, 2>{});
  if (count & 1) take(std::integral_constant<int, 1>{});
}

template <Ahead Sides>
void MoveLists(const Nest& nest, const Buffers& buffers, int64_t begin, int64_t end) {
  const int64_t *const first = nest.rows.data, *const last = first + nest.rows.size;
  const int64_t* const counts = nest.pieces.data;
  char pattern[kLongestMove];
  for (int i = 0; i < kLongestMove; i += kLane) Move<kLane>(buffers.padding, pattern + i);

  Walk(nest, buffers, begin, end, [&](const char* from, char* to, Distances ahead) JAXPACK_LAMBDA {
    const int64_t* next = first;
    Unroll<2 * kMoveSizes>([&](auto group) JAXPACK_LAMBDA {
      constexpr int kBytes = kLongestMove >> group % kMoveSizes;
      constexpr bool kFills = group >= kMoveSizes;
      if (next == last || counts[group] == 0) return;
      MoveListed<kBytes, kFills, Sides>(next, counts[group], kFills ? pattern : from, to, ahead);
    });
  });
}

inline MoveBlocks ChooseLists(const Nest& nest) {
  if constexpr (kWidestVector > kLongestMove) {
    return Narrower(nest);
  } else {
    return ChooseAhead(nest, [](auto sides) { return MoveLists<sides()>; });
  }
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_LIST_H_
