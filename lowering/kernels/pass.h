// One pass of a network block: load some rows or pieces, transpose, store.

#ifndef JAXPACK_KERNELS_PASS_H_
#define JAXPACK_KERNELS_PASS_H_

#include "transpose.h"
#include "walk.h"

namespace jaxpack {
namespace {

struct Rows {
  const int64_t* offsets;
  int64_t at;  // Where in each row the pass starts.
  int64_t ahead;
  const char* padding;

  template <typename V>
  JAXPACK_INLINE V Read(const char* from, int row, int skip = 0) const {
    if (offsets[row] == kPaddingRow) return Load<V>(padding);
    const char* source = from + offsets[row] + at + skip;
    Prefetch<false>(source, ahead);
    return Load<V>(source);
  }

  template <typename V>
  JAXPACK_INLINE void Write(char* to, V vector, int row, int skip = 0) const {
    if (offsets[row] == kPaddingRow) return;
    char* target = to + offsets[row] + at + skip;
    Prefetch<true>(target, ahead);
    Store(target, vector);
  }
};

// `Ways` rows of whole vectors on one side, and single lanes on the other.
template <bool Interleave, int Width, int Ways, int Bytes>
struct LanePass {
  using V = Vector<Width, Bytes>;
  // The network pairs registers, so an odd number of rows gives two vectors each.
  static constexpr int kPerRow = 1 + Ways % 2;
  static constexpr int kColumns = kPerRow * kLane / Width;
  // A lone lane is the unit that finishes a row, so it runs its data twice.
  static constexpr int kSecond = Bytes > kLane ? Bytes : 0;
  static constexpr int kRows = Ways, kAdvance = Bytes + (kPerRow - 1) * kSecond;

  static constexpr int Piece(int vector, int lane) {
    return (vector / Ways * kSecond / kLane + lane) * Ways + vector % Ways;
  }

  static JAXPACK_INLINE void Run(const char* from, char* to, Rows rows, const int64_t* pieces) {
    V v[Ways * kPerRow];
    if constexpr (Interleave) {
      Unroll<Ways * kPerRow>([&](auto i) JAXPACK_LAMBDA {
        v[i] = rows.Read<V>(from, i / kPerRow, i % kPerRow * kSecond);
      });
      Transpose<Ways, kColumns>(v);
      Unroll<Bytes / kLane>([&](auto lane) JAXPACK_LAMBDA {
        Unroll<Ways * kPerRow>([&](auto i) JAXPACK_LAMBDA {
          StoreLane<decltype(lane)::value>(to + pieces[Piece(i, lane)], v[i]);
        });
      });
    } else {
      Unroll<Ways * kPerRow>([&](auto i) JAXPACK_LAMBDA {
        v[i] = LoadLanes<V>([&](int lane) JAXPACK_LAMBDA { return from + pieces[Piece(i, lane)]; });
      });
      Transpose<kColumns, Ways>(v);
      Unroll<Ways * kPerRow>([&](auto i) JAXPACK_LAMBDA {
        rows.Write(to, v[i], i / kPerRow, i % kPerRow * kSecond);
      });
    }
  }
};

// A square of whole vectors on both sides, for when there are rows enough.
template <bool Interleave, int Width, int Bytes>
struct SquarePass {
  using V = Vector<Width, Bytes>;
  static constexpr int kWays = kLane / Width, kLanes = Bytes / kLane;
  static constexpr int kRows = kWays * kLanes, kAdvance = Bytes;

  static JAXPACK_INLINE void Run(const char* from, char* to, Rows rows, const int64_t* pieces) {
    V square[kLanes][kWays];
    Unroll<kLanes>([&](auto set) JAXPACK_LAMBDA {
      Unroll<kWays>([&](auto i) JAXPACK_LAMBDA {
        const int index = set * kWays + i;
        square[set][i] = Interleave ? rows.Read<V>(from, index) : Load<V>(from + pieces[index]);
      });
      Transpose<kWays, kWays>(square[set]);
    });
    Unroll<kWays>([&](auto i) JAXPACK_LAMBDA {
      V across[kLanes];
      Unroll<kLanes>([&](auto set) JAXPACK_LAMBDA { across[set] = square[set][i]; });
      TransposeLanes(across);
      Unroll<kLanes>([&](auto lane) JAXPACK_LAMBDA {
        if constexpr (Interleave) {
          Store(to + pieces[lane * kWays + i], across[lane]);
        } else {
          rows.Write(to, across[lane], lane * kWays + i);
        }
      });
    });
  }
};

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_PASS_H_
