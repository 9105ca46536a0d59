// A pass for AVX-512 whose pieces are half a vector. Columns that are too short or uneven for
// whole vectors then take half as many loads or stores as in single lanes.

#ifndef JAXPACK_KERNELS_HALF_PASS_H_
#define JAXPACK_KERNELS_HALF_PASS_H_

#include "pass.h"

namespace jaxpack {
namespace {

constexpr int kHalfVector = 2 * kLane;

template <bool Interleave, int Width, int Ways>
struct HalfPass;

#if defined(__AVX512BW__)

// The lanes of one half of two registers, taking turns.
template <int Half>
struct ZippedLanes {
  static constexpr int Source(int i, int per_vector) {
    const int per_lane = per_vector / 4, lane = i / per_lane;
    return lane % 2 * per_vector + (2 * Half + lane / 2) * per_lane + i % per_lane;
  }
};

// Each of two sets of `Ways` rows gives a piece one lane.
template <bool Interleave, int Width, int Ways>
struct HalfPass {
  using V = Vector<Width, 2 * kHalfVector>;
  using Words = Vector<8, sizeof(V)>;  // Compilers find the one instruction for these.
  static constexpr int kRows = 2 * Ways, kAdvance = sizeof(V);

  template <typename R, typename P>
  static JAXPACK_INLINE void Run(ListedPlaces rows, ListedPlaces pieces, R for_rows, P for_pieces) {
    V v[2][Ways];
    auto move_rows = [&](auto set) JAXPACK_LAMBDA {
      Unroll<Interleave * Ways>([&](auto i) JAXPACK_LAMBDA {
        v[set][i] = Load<V>(rows[set * Ways + i]);
      });
      for_rows.template Issue<Ways>(set);
      Weave<Interleave>(v[set]);
      Unroll<!Interleave * Ways>([&](auto i) JAXPACK_LAMBDA {
        Store(rows[set * Ways + i], v[set][i]);
      });
    };
    if constexpr (Interleave) Unroll<2>(move_rows);
    for_pieces.template Issue<kRows>(0);
    if constexpr (Interleave) {
      Unroll<2>([&](auto half) JAXPACK_LAMBDA { StorePieces<decltype(half)::value>(v, pieces); });
    } else {
      LoadPieces(v, pieces);
      Unroll<2>(move_rows);
    }
  }

 private:
  // In the order of their addresses.
  template <int Half>
  static JAXPACK_INLINE void StorePieces(const V (&v)[2][Ways], ListedPlaces pieces) {
    Words w[Ways];
    Unroll<Ways>([&](auto i) JAXPACK_LAMBDA {
      w[i] = Shuffle<ZippedLanes<Half>>((Words)v[0][i], (Words)v[1][i]);
      StoreHalf<false>(pieces[2 * Half * Ways + i], w[i]);
    });
    Unroll<Ways>([&](auto i) JAXPACK_LAMBDA {
      StoreHalf<true>(pieces[(2 * Half + 1) * Ways + i], w[i]);
    });
  }

  static JAXPACK_INLINE void LoadPieces(V (&v)[2][Ways], ListedPlaces pieces) {
    Unroll<Ways>([&](auto i) JAXPACK_LAMBDA {
      const auto low = LoadHalves<Words>(pieces[i], pieces[Ways + i]);
      const auto high = LoadHalves<Words>(pieces[2 * Ways + i], pieces[3 * Ways + i]);
      v[0][i] = (V)Pair<kEvenLanes>(low, high);
      v[1][i] = (V)Pair<kOddLanes>(low, high);
    });
  }
};

#endif

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_HALF_PASS_H_
