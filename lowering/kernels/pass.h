// One pass of a network block: load some rows or pieces, transpose, store.
//
// A pass branches only around prefetches, and spends one instruction on each address. At the
// speed of a copy, every further instruction shows.

#ifndef JAXPACK_KERNELS_PASS_H_
#define JAXPACK_KERNELS_PASS_H_

#include "places.h"
#include "weave.h"

namespace jaxpack {
namespace {

// `Ways` rows of whole vectors on one side, and single lanes on the other.
template <bool Interleave, int Width, int Ways, int Bytes>
struct LanePass {
  using V = Vector<Width, Bytes>;
  static constexpr int kRows = Ways, kAdvance = Bytes, kPiece = kLane;

  template <typename Rows, typename Pieces, typename R, typename P>
  static JAXPACK_INLINE void Run(Rows rows, Pieces pieces, R for_rows, P for_pieces) {
    for_rows.template Issue<Ways>(0);
    for_pieces.template Issue<Ways>(0);
    V v[Ways];
    if constexpr (Interleave) {
      Unroll<Ways>([&](auto i) JAXPACK_LAMBDA { v[i] = Load<V>(rows[i]); });
      if constexpr (Width < kLane) Weave<true>(v);
      Unroll<Bytes / kLane>([&](auto lane) JAXPACK_LAMBDA {
        Unroll<Ways>([&](auto i) JAXPACK_LAMBDA {
          StoreLane<decltype(lane)::value>(pieces[lane * Ways + i], v[i]);
        });
      });
    } else {
      Unroll<Ways>([&](auto i) JAXPACK_LAMBDA {
        v[i] = LoadLanes<V>([&](int lane) JAXPACK_LAMBDA { return pieces[lane * Ways + i]; });
      });
      if constexpr (Width < kLane) Weave<false>(v);
      Unroll<Ways>([&](auto i) JAXPACK_LAMBDA { Store(rows[i], v[i]); });
    }
  }
};

// More rows than a lane has elements, if the columns of each lane lie end to end. The
// table lists columns, and this moves the whole lanes that they make up.
template <bool Interleave, int Width, int Rows>
struct TallPass : LanePass<Interleave, Width, Rows, kWidestVector> {
  struct Lanes {
    ListedPlaces columns;

    JAXPACK_INLINE char* operator[](int i) const {
      return columns[i / Rows * (kLane / Width)] + i % Rows * kLane;
    }
  };

  template <typename... Ps>
  static JAXPACK_INLINE void Run(ListedPlaces rows, ListedPlaces columns, Ps... prefetches) {
    LanePass<Interleave, Width, Rows, kWidestVector>::Run(rows, Lanes{columns}, prefetches...);
  }
};

// Whole vectors on both sides. Each of `Sets` sets of `Ways` rows gives a piece one lane.
// Pieces that are shorter than a vector must lie end to end.
template <bool Interleave, int Width, int Ways, int Bytes, int Sets>
struct VectorPass {
  using V = Vector<Width, Bytes>;
  static constexpr int kLanes = Bytes / kLane;
  static constexpr int kRows = Ways * Sets, kAdvance = Bytes, kPiece = Sets * kLane;

  template <typename Rows, typename Pieces, typename R, typename P>
  static JAXPACK_INLINE void Run(Rows rows, Pieces pieces, R for_rows, P for_pieces) {
    V v[kRows];  // In the order that the pieces hold their lanes.
    auto move_rows = [&](auto set) JAXPACK_LAMBDA {
      V w[Ways];
      Unroll<Ways>([&](auto i) JAXPACK_LAMBDA {
        w[i] = Load<V>(Interleave ? rows[set * Ways + i] : static_cast<void*>(&v[i * Sets + set]));
      });
      for_rows.template Issue<Ways>(set);
      Weave<Interleave>(w);
      Unroll<Ways>([&](auto i) JAXPACK_LAMBDA {
        Store(Interleave ? static_cast<void*>(&v[i * Sets + set]) : rows[set * Ways + i], w[i]);
      });
    };
    auto move_pieces = [&](auto group) JAXPACK_LAMBDA {
      constexpr int kFirst = group * kLanes;
      auto piece = [&](int lane) JAXPACK_LAMBDA -> void* {
        return pieces[lane * Ways + kFirst / Sets] + kFirst % Sets * kLane;
      };
      V w[kLanes];
      Unroll<kLanes>([&](auto i) JAXPACK_LAMBDA {
        w[i] = Load<V>(Interleave ? &v[kFirst + i] : piece(i));
      });
      for_pieces.template Issue<kLanes>(group);
      TransposeLanes(w);
      Unroll<kLanes>([&](auto i) JAXPACK_LAMBDA {
        Store(Interleave ? piece(i) : &v[kFirst + i], w[i]);
      });
    };
    if constexpr (Interleave) Unroll<Sets>(move_rows);
    Unroll<kRows / kLanes>(move_pieces);
    if constexpr (!Interleave) Unroll<Sets>(move_rows);
  }
};

// The bytes of each row between two looks at its padding or its prefetches: enough to hide them.
template <typename Pass>
constexpr int kStretch = Pass::kRows <= 4              ? 4 * kCacheLine
                         : Pass::kAdvance < kCacheLine ? kCacheLine
                                                       : Pass::kAdvance;

// Calls move(start, bytes) for stretches of whole passes, as long as can be unless `is_cut`. The
// last may overlap the one before.
template <typename Pass, typename F>
JAXPACK_INLINE void ForStretches(int64_t length, bool is_cut, F move) {
  const int64_t longest = is_cut ? kStretch<Pass> : length & -Pass::kAdvance;
  for (int64_t start = 0, bytes; start < length; start += bytes) {
    bytes = longest;
    if (start + bytes > length) {
      if (start + Pass::kAdvance > length) start = length - Pass::kAdvance;
      bytes = (length - start) & -Pass::kAdvance;
    }
    move(start, bytes);
  }
}

// Whether a pass would have more rows than a cache set holds. Storing to them is slow if it stores
// parts of lines, and on some cores even if it stores them whole. AVX2 would load each line twice.
template <bool Interleave>
bool Thrashes(const Nest& nest, int rows) {
  const bool matters = Interleave ? kWidestVector == 2 * kLane
                                  : kWidestVector < kCacheLine || nest.stores_few_rows;
  return matters && rows > nest.uncrowded_rows;
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_PASS_H_
