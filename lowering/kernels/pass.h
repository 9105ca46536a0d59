// One pass of a network block: load some rows or pieces, transpose, store.
//
// A pass has no branches, and spends one instruction on each address. At the speed of
// a copy, every further instruction shows.

#ifndef JAXPACK_KERNELS_PASS_H_
#define JAXPACK_KERNELS_PASS_H_

#include "places.h"
#include "transpose.h"

namespace jaxpack {
namespace {

// `Ways` rows of whole vectors on one side, and single lanes on the other.
template <bool Interleave, int Width, int Ways, int Bytes>
struct LanePass {
  using V = Vector<Width, Bytes>;
  // The network pairs registers, so an odd number of rows gives two vectors each.
  static constexpr int kPerRow = 1 + Ways % 2;
  static constexpr int kColumns = kPerRow * kLane / Width;
  // A lone lane is the unit that finishes a row, so it runs its data twice.
  static constexpr int kSecond = Bytes > kLane ? Bytes : 0;
  static constexpr int kRows = Ways, kAdvance = Bytes + (kPerRow - 1) * kSecond, kPiece = kLane;

  static constexpr int Piece(int vector, int lane) {
    return (vector / Ways * kSecond / kLane + lane) * Ways + vector % Ways;
  }

  template <typename Pieces>
  static JAXPACK_INLINE void Run(ListedPlaces rows, Pieces pieces) {
    V v[Ways * kPerRow];
    auto row = [&](int i) JAXPACK_LAMBDA { return rows[i / kPerRow] + i % kPerRow * kSecond; };
    if constexpr (Interleave) {
      Unroll<Ways * kPerRow>([&](auto i) JAXPACK_LAMBDA { v[i] = Load<V>(row(i)); });
      Transpose<Ways, kColumns>(v);
      Unroll<Bytes / kLane>([&](auto lane) JAXPACK_LAMBDA {
        Unroll<Ways * kPerRow>([&](auto i) JAXPACK_LAMBDA {
          StoreLane<decltype(lane)::value>(pieces[Piece(i, lane)], v[i]);
        });
      });
    } else {
      Unroll<Ways * kPerRow>([&](auto i) JAXPACK_LAMBDA {
        v[i] = LoadLanes<V>([&](int lane) JAXPACK_LAMBDA { return pieces[Piece(i, lane)]; });
      });
      Transpose<kColumns, Ways>(v);
      Unroll<Ways * kPerRow>([&](auto i) JAXPACK_LAMBDA { Store(row(i), v[i]); });
    }
  }
};

// Whole vectors on both sides. Each of `Sets` sets of `Ways` rows gives a piece one lane.
// Pieces that are shorter than a vector must lie end to end.
template <bool Interleave, int Width, int Ways, int Bytes, int Sets>
struct VectorPass {
  using V = Vector<Width, Bytes>;
  static constexpr int kLanes = Bytes / kLane, kColumns = kLane / Width;
  static constexpr int kRows = Ways * Sets, kAdvance = Bytes, kPiece = Sets * kLane;

  template <typename Pieces>
  static JAXPACK_INLINE void Run(ListedPlaces rows, Pieces pieces) {
    V v[kRows];  // In the order that the pieces hold their lanes.
    auto move_rows = [&](auto set) JAXPACK_LAMBDA {
      V w[Ways];
      Unroll<Ways>([&](auto i) JAXPACK_LAMBDA {
        w[i] = Load<V>(Interleave ? rows[set * Ways + i] : static_cast<void*>(&v[i * Sets + set]));
      });
      Transpose<Interleave ? Ways : kColumns, Interleave ? kColumns : Ways>(w);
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

// The bytes of each row between two looks at prefetching and padding: enough to hide them.
template <typename Pass>
constexpr int kStretch = Pass::kRows <= 4              ? 4 * kCacheLine
                         : Pass::kAdvance < kCacheLine ? kCacheLine
                                                       : Pass::kAdvance;

// Calls move(start, bytes) for stretches of whole passes. The last may overlap the one before.
template <typename Pass, typename F>
JAXPACK_INLINE void ForStretches(int64_t length, F move) {
  for (int64_t start = 0, bytes; start < length; start += bytes) {
    bytes = kStretch<Pass>;
    if (start + bytes > length) {
      if (start + Pass::kAdvance > length) start = length - Pass::kAdvance;
      if (kStretch<Pass> > Pass::kAdvance) bytes = (length - start) & -Pass::kAdvance;
    }
    move(start, bytes);
  }
}

// Whether a pass would store to more lines than a cache set holds. That is always slow if it
// stores parts of them, and on some cores even if it stores them whole.
template <bool Interleave>
bool Thrashes(const Nest& nest, int rows) {
  const bool matters = kWidestVector < kCacheLine || nest.stores_few_rows;
  return !Interleave && matters && rows > nest.uncrowded_rows;
}

inline MoveBlocks Narrower(const Nest& nest) {
  if constexpr (kWidestVector == 64) return avx2::Choose(nest);
  return baseline::Choose(nest);
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_PASS_H_
