// The shuffle block: each 16 bytes of the result are looked up in a few
// 16-byte windows of the operand. It covers what no network does.
//
// Several blocks move together, one vector of each at a time. That vector's
// indices and offsets then stay in registers.

#ifndef JAXPACK_KERNELS_SHUFFLE_H_
#define JAXPACK_KERNELS_SHUFFLE_H_

#include "held_shuffle.h"
#include "look_ups.h"
#include "walk.h"

namespace jaxpack {
namespace {

// No more than the ways of a cache set, in case their strides are a power of two.
constexpr int64_t kBlocksTogether = 8;
constexpr int kMostUnrolledWindows = 6;

// Moves one vector, from lane number `lane`, of each of `blocks`.
template <int Windows, typename V>
JAXPACK_INLINE void MoveVectors(const Nest& nest, int64_t lane, V padding, const char* from,
                                char* to, Loop blocks, uint64_t ahead) {
  if constexpr (Windows > 0) {
    const LookUps<V, Windows> look_ups(nest, lane * Windows, Windows);
    padding &= look_ups.Missing();
    Repeat(from, to, blocks, [&](const char* from, char* to) JAXPACK_LAMBDA {
      Prefetch<false>(from, ahead);
      Store(to, look_ups.Found(from) | padding);
    });
  } else {
    Repeat(from, to, blocks, [&](const char* from, char* to) JAXPACK_LAMBDA {
      Prefetch<false>(from, ahead);
      V found{}, filling = padding;
      for (int64_t i = 0; i < nest.width; ++i) {
        const LookUps<V, 1> look_up(nest, lane * nest.width + i, nest.width);
        found |= look_up.Found(from);
        filling &= look_up.Missing();
      }
      Store(to, found | filling);
    });
  }
}

// Windows is the number of windows for each lane, or 0 to read it from the nest.
template <int Windows>
void MoveShuffles(const Nest& original, const Buffers& buffers, int64_t begin, int64_t end) {
  using Widest = Vector<1, kWidestVector>;
  const Nest nest = original;  // A store through char* could alias the original.
  const auto padding = Load<Vector<1, kLane>>(buffers.padding);
  const auto wide_padding = LoadLanes<Widest>([&](int) { return buffers.padding; });

  auto move = [&](const char* from, char* to, Loop blocks, Distances ahead) JAXPACK_LAMBDA {
    int64_t at = 0;
    for (; at + kWidestVector <= nest.length; at += kWidestVector) {
      if (ahead.write && at % kCacheLine == 0) {
        Repeat(from, to + at, blocks, [&](const char*, char* line) JAXPACK_LAMBDA {
          Prefetch<true>(line, ahead.write);
        });
      }
      // Each vector prefetches one of the lines that a later block reads.
      const int64_t nth = at / kWidestVector;
      const uint64_t line = nth < nest.lines.size ? nest.lines.data[nth] : 0;
      MoveVectors<Windows>(nest, at / kLane, wide_padding, from, to + at, blocks,
                           line + ahead.read);
    }
    for (; at < nest.length; at += kLane) {
      char* const lane = to + (at + kLane < nest.length ? at : nest.length - kLane);
      MoveVectors<Windows>(nest, at / kLane, padding, from, lane, blocks, ahead.read);
    }
  };
  auto sweep = [&](const char* from, char* to, Loop all, Distances ahead) JAXPACK_LAMBDA {
    for (int64_t done = 0; done < all.size; done += kBlocksTogether) {
      const int64_t count = all.size - done < kBlocksTogether ? all.size - done : kBlocksTogether;
      move(from + done * all.read, to + done * all.write, {count, all.read, all.write}, ahead);
    }
  };
  WalkSweeps(nest, buffers, begin, end, sweep);
}

template <int Windows = kMostUnrolledWindows>
MoveBlocks ChooseShuffles(const Nest& nest) {
  if constexpr (kWidestVector == 64) {
    return Narrower(nest);  // Four lanes would not keep their offsets in registers.
  } else {
    if constexpr (Windows > 0) {
      if (nest.width != Windows) return ChooseShuffles<Windows - 1>(nest);
    }
    if constexpr (Windows > 0 && Windows <= kMostHeldWindows) {
      if (nest.length == 64) return MoveHeldShuffles<Windows, 64>;
      if (nest.length == 96) return MoveHeldShuffles<Windows, 96>;
    }
    return MoveShuffles<Windows>;
  }
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_SHUFFLE_H_
