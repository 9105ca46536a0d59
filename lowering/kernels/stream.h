// The stream block: a run whose whole cache lines go to memory without being read first.

#ifndef JAXPACK_KERNELS_STREAM_H_
#define JAXPACK_KERNELS_STREAM_H_

#include "walk.h"

namespace jaxpack {
namespace {

// Writes `count` bytes. source(at) points at those from `at` on, for one line or more.
template <typename F>
JAXPACK_INLINE void Stream(F source, char* to, int64_t count, int64_t write_ahead) {
  int64_t at = -Address(to) % kCacheLine;
  if (at > count) at = count;
  if (at) {
    Prefetch<true>(to, write_ahead);
    __builtin_memcpy(to, source(0), at);
  }
  for (; at <= count - kCacheLine; at += kCacheLine) StreamLine(source(at), to + at);
  if (at < count) {
    Prefetch<true>(to + at, write_ahead);
    __builtin_memcpy(to + at, source(at), count - at);
  }
}

inline void MoveStreams(const Nest& nest, const Buffers& buffers, int64_t begin, int64_t end) {
  const int64_t length = nest.length, tail = nest.tail;
  char pattern[kCacheLine + kLane];  // A line can start inside an element.
  for (int i = 0; i <= kCacheLine; i += kLane) Move<kLane>(buffers.padding, pattern + i);
  auto padding = [&](int64_t at) JAXPACK_LAMBDA { return pattern + at % kLane; };
  Walk(nest, buffers, begin, end, [&](const char* from, char* to, Distances ahead) JAXPACK_LAMBDA {
    auto elements = [&](int64_t at) JAXPACK_LAMBDA {
      Prefetch<false>(from + at, ahead.read);
      return from + at;
    };
    Stream(elements, to, length, ahead.write);
    if (tail) Stream(padding, to + length, tail, ahead.write);
  });
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_STREAM_H_
