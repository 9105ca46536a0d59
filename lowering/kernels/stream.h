// The stream block: a run whose whole cache lines go to memory without being read first.

#ifndef JAXPACK_KERNELS_STREAM_H_
#define JAXPACK_KERNELS_STREAM_H_

#include "run.h"

namespace jaxpack {
namespace {

inline void MoveStreams(const Nest& nest, const Buffers& buffers, int64_t begin, int64_t end) {
  const int64_t length = nest.length, tail = nest.tail;
  char pattern[kCacheLine];
  for (int i = 0; i < kCacheLine; i += kLane) Move<kLane>(buffers.padding, pattern + i);
  Walk(nest, buffers, begin, end, [&](const char* from, char* to, Distances ahead) JAXPACK_LAMBDA {
    int64_t at = -reinterpret_cast<uintptr_t>(to) % kCacheLine;
    if (at) {
      Prefetch<true>(to, ahead.write);
      __builtin_memcpy(to, from, at);
    }
    for (; at <= length - kCacheLine; at += kCacheLine) {
      Prefetch<false>(from + at, ahead.read);
      StreamLine(from + at, to + at);
    }
    if (at < length) {
      Prefetch<true>(to + at, ahead.write);
      __builtin_memcpy(to + at, from + at, length - at);
    }
    if (tail) Fill(pattern, to + length, tail);
  });
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_STREAM_H_
