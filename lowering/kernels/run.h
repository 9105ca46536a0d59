// The run block: copy `length` bytes, then write `tail` bytes of padding.

#ifndef JAXPACK_KERNELS_RUN_H_
#define JAXPACK_KERNELS_RUN_H_

#include "walk.h"

namespace jaxpack {
namespace {

// From here memcpy writes whole lines without reading them first.
constexpr int64_t kLibraryRun = 4096;

// Both ends of a span of Bytes to 2 * Bytes. Ends lie on element boundaries, so
// the padding pattern stays in phase.
template <int Bytes>
JAXPACK_INLINE void FillEnds(const char* pattern, char* to, int64_t count) {
  Move<Bytes>(pattern, to);
  Move<Bytes>(pattern, to + count - Bytes);
}

JAXPACK_INLINE void Fill(const char* pattern, char* to, int64_t count) {
  if (count >= kCacheLine) {
    for (int64_t i = 0; i < count - kCacheLine; i += kCacheLine) {
      Move<kCacheLine>(pattern, to + i);
    }
    Move<kCacheLine>(pattern, to + count - kCacheLine);
  } else if (count >= 32) {
    FillEnds<32>(pattern, to, count);
  } else if (count >= 16) {
    FillEnds<16>(pattern, to, count);
  } else if (count >= 8) {
    FillEnds<8>(pattern, to, count);
  } else if (count >= 4) {
    FillEnds<4>(pattern, to, count);
  } else if (count >= 2) {
    FillEnds<2>(pattern, to, count);
  } else {
    Move<1>(pattern, to);
  }
}

// Bytes is the largest power of two in `length`, up to a cache line, or 0.
template <int Bytes, bool Exact, bool HasTail, Ahead Sides>
void MoveRuns(const Nest& nest, const Buffers& buffers, int64_t begin, int64_t end) {
  const int64_t length = Exact ? Bytes : nest.length, tail = nest.tail;
  char pattern[kCacheLine];
  for (int i = 0; i < kCacheLine; i += kLane) Move<kLane>(buffers.padding, pattern + i);
  Walk(nest, buffers, begin, end, [&](const char* from, char* to, Distances ahead) JAXPACK_LAMBDA {
    if (Bytes == kCacheLine && length >= kLibraryRun) {
      __builtin_memcpy(to, from, length);
    } else if constexpr (Bytes > 0) {
      auto move = [&](int64_t at) JAXPACK_LAMBDA {
        Prefetch<false, Sides>(from + at, ahead.read);
        Prefetch<true, Sides>(to + at, ahead.write);
        Move<Bytes>(from + at, to + at);
      };
      move(0);
      if constexpr (Bytes == kCacheLine && !Exact) {
        for (int64_t at = Bytes; at < length - Bytes; at += Bytes) move(at);
        move(length - Bytes);
      } else if constexpr (!Exact) {
        Move<Bytes>(from + length - Bytes, to + length - Bytes);
      }
    }
    if constexpr (HasTail) Fill(pattern, to + length, tail);
  });
}

template <int Bytes, Ahead Sides>
MoveBlocks ChooseRunsOf(const Nest& nest) {
  if (nest.tail) return MoveRuns<Bytes, false, true, Sides>;
  if (nest.length == Bytes) return MoveRuns<Bytes, true, false, Sides>;
  return MoveRuns<Bytes, false, false, Sides>;
}

template <int Bytes = kCacheLine>
MoveBlocks ChooseRuns(const Nest& nest) {
  if constexpr (Bytes == 0) {
    return MoveRuns<0, true, true, Ahead::kNone>;
  } else {
    if (nest.length < Bytes) return ChooseRuns<Bytes / 2>(nest);
    // Shorter runs would prefetch each line many times.
    if constexpr (Bytes >= kLane) {
      return ChooseAhead(nest, [&](auto sides) { return ChooseRunsOf<Bytes, sides()>(nest); });
    } else {
      return ChooseRunsOf<Bytes, Ahead::kNone>(nest);
    }
  }
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_RUN_H_
