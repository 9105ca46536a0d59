// Transposing registers.
//
// Read N registers as one list. A round of zips moves the element at p to 2p,
// modulo the length less one, and a round of unzips undoes that. Transposing an
// m x n matrix moves p to mp. So log2(m) zips do it when m is a power of two,
// and log2(n) unzips when n is, whatever the other side. Each lane of a wide
// vector runs the network on data of its own.

#ifndef JAXPACK_KERNELS_TRANSPOSE_H_
#define JAXPACK_KERNELS_TRANSPOSE_H_

#include "vector.h"

namespace jaxpack {
namespace {

constexpr bool IsPowerOfTwo(int n) { return (n & (n - 1)) == 0; }
constexpr int Log2(int n) { return n > 1 ? 1 + Log2(n / 2) : 0; }

enum Pairing { kZipLow, kZipHigh, kEvens, kOdds, kEvenLanes, kOddLanes };

template <Pairing P, int PerLane>
struct Paired {
  static constexpr int Source(int i, int per_vector) {
    const int lane_start = i - i % PerLane, j = i % PerLane;
    if (P == kZipLow || P == kZipHigh) {
      return j % 2 * per_vector + lane_start + j / 2 + (P == kZipHigh) * PerLane / 2;
    }
    if (P == kEvenLanes || P == kOddLanes) return 2 * lane_start + (P == kOddLanes) * PerLane + j;
    const int k = 2 * j + (P == kOdds);
    return k / PerLane * per_vector + lane_start + k % PerLane;
  }
};

// Zips or unzips each lane of `a` with the same lane of `b`, or unzips whole lanes.
template <Pairing P, typename V>
JAXPACK_INLINE V Pair(V a, V b) {
  return Shuffle<Paired<P, kLane / sizeof(a[0])>>(a, b);
}

template <int Rows, int Columns, typename V, int N>
JAXPACK_INLINE void Transpose(V (&v)[N]) {
  // x86 has no single instruction that unzips narrow elements.
  constexpr int kUnzipCost = sizeof(v[0][0]) < 4 ? 2 : 1;
  constexpr bool kZip = !IsPowerOfTwo(Columns) ||
                        (IsPowerOfTwo(Rows) && Log2(Rows) <= kUnzipCost * Log2(Columns));
  Unroll<Log2(kZip ? Rows : Columns)>([&](auto) JAXPACK_LAMBDA {
    V next[N];
    Unroll<N / 2>([&](auto i) JAXPACK_LAMBDA {
      if constexpr (kZip) {
        next[2 * i] = Pair<kZipLow>(v[i], v[i + N / 2]);
        next[2 * i + 1] = Pair<kZipHigh>(v[i], v[i + N / 2]);
      } else {
        next[i] = Pair<kEvens>(v[2 * i], v[2 * i + 1]);
        next[i + N / 2] = Pair<kOdds>(v[2 * i], v[2 * i + 1]);
      }
    });
    Unroll<N>([&](auto i) JAXPACK_LAMBDA { v[i] = next[i]; });
  });
}

// Swaps lane i of register j with lane j of register i, by the same unzips.
template <typename V, int N>
JAXPACK_INLINE void TransposeLanes(V (&v)[N]) {
  Unroll<Log2(N)>([&](auto) JAXPACK_LAMBDA {
    V next[N];
    Unroll<N / 2>([&](auto i) JAXPACK_LAMBDA {
      using Words = Vector<8, sizeof(V)>;  // Compilers find the one instruction for these.
      next[i] = (V)Pair<kEvenLanes>((Words)v[2 * i], (Words)v[2 * i + 1]);
      next[i + N / 2] = (V)Pair<kOddLanes>((Words)v[2 * i], (Words)v[2 * i + 1]);
    });
    Unroll<N>([&](auto i) JAXPACK_LAMBDA { v[i] = next[i]; });
  });
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_TRANSPOSE_H_
