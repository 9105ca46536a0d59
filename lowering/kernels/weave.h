// Interleaving any number of rows, one register each, and the reverse.
//
// With an odd number, no two elements of a row end up at the same place in their
// registers. So one shuffle puts each row's elements at their places, and the rest
// is to rotate each place across the registers, by one blend for each bit of the
// distance (Catanzaro, Keller and Garland, PPoPP 2014).

#ifndef JAXPACK_KERNELS_WEAVE_H_
#define JAXPACK_KERNELS_WEAVE_H_

#include "transpose.h"

namespace jaxpack {
namespace {

// Element i of a lane goes to (Ways * i + Row) modulo the lane's length, or comes from there.
template <bool Interleave, int Ways, int Row, int PerLane>
struct Placing {
  static constexpr int Source(int i, int) {
    const int start = i - i % PerLane;
    if (!Interleave) return start + (Ways * i + Row) % PerLane;
    int column = 0;
    while ((Ways * column + Row) % PerLane != i % PerLane) ++column;
    return start + column;
  }
};

// Takes from the second register those places whose distance has this bit.
template <int Ways, int Bit, int PerLane>
struct Blending {
  static constexpr int Source(int i, int per_vector) {
    return i % PerLane % Ways & Bit ? per_vector + i : i;
  }
};

template <bool Interleave, int Ways, typename V>
JAXPACK_INLINE void WeaveOdd(V (&v)[Ways]) {
  constexpr int kPerLane = kLane / sizeof(v[0][0]);
  constexpr int kFurthest = (Ways < kPerLane ? Ways : kPerLane) - 1;
  V w[Ways];
  Unroll<Ways>([&](auto i) JAXPACK_LAMBDA {
    if constexpr (Interleave) {
      w[i] = Shuffle<Placing<true, Ways, i, kPerLane>>(v[i], v[i]);
    } else {
      w[i * kPerLane % Ways] = v[i];
    }
  });
  Unroll<Log2(kFurthest) + 1>([&](auto round) JAXPACK_LAMBDA {
    constexpr int kBit = 1 << round, kStep = Interleave ? kBit : Ways - kBit;
    V next[Ways];
    Unroll<Ways>([&](auto i) JAXPACK_LAMBDA {
      next[i] = Shuffle<Blending<Ways, kBit, kPerLane>>(w[i], w[(i + kStep) % Ways]);
    });
    Unroll<Ways>([&](auto i) JAXPACK_LAMBDA { w[i] = next[i]; });
  });
  Unroll<Ways>([&](auto i) JAXPACK_LAMBDA {
    if constexpr (Interleave) {
      v[i] = w[i * kPerLane % Ways];
    } else {
      v[i] = Shuffle<Placing<false, Ways, i, kPerLane>>(w[i], w[i]);
    }
  });
}

template <bool Interleave, int Ways, typename V>
JAXPACK_INLINE void Weave(V (&v)[Ways]) {
  constexpr int kWidth = sizeof(v[0][0]), kPerLane = kLane / kWidth;
  if constexpr (Ways % 2 && Ways > 1) {
    WeaveOdd<Interleave>(v);
  } else if constexpr (Interleave && !IsPowerOfTwo(Ways) && kWidth < 4) {
    // This would take slow unzips. A zip makes half as many rows of wider elements.
    using Wider = Vector<2 * kWidth, sizeof(V)>;
    Wider low[Ways / 2], high[Ways / 2];
    Unroll<Ways / 2>([&](auto i) JAXPACK_LAMBDA {
      low[i] = (Wider)Pair<kZipLow>(v[2 * i], v[2 * i + 1]);
      high[i] = (Wider)Pair<kZipHigh>(v[2 * i], v[2 * i + 1]);
    });
    Weave<true>(low);
    Weave<true>(high);
    Unroll<Ways / 2>([&](auto i) JAXPACK_LAMBDA {
      v[i] = (V)low[i];
      v[i + Ways / 2] = (V)high[i];
    });
  } else if constexpr (Ways > 1) {
    Transpose<Interleave ? Ways : kPerLane, Interleave ? kPerLane : Ways>(v);
  }
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_WEAVE_H_
