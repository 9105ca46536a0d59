// Several steps of a gather at once, where each goes on along the rows that the last one read.
//
// The runs are widened to a power of two, transposed in registers, and closed up again.

#ifndef JAXPACK_KERNELS_GATHER_COLUMNS_H_
#define JAXPACK_KERNELS_GATHER_COLUMNS_H_

#include "weave.h"

namespace jaxpack {
namespace {

template <int Length>
struct GatherColumns {
  static constexpr bool kExists = Length > 2 && Length < 8 && Length != 4;
  static constexpr int kSlot = Length < 4 ? 4 : 8, kWays = kLane / kSlot, kSquare = kWays * Length;
  static constexpr int kColumns = 2 * kWays;  // Half from the rows' first lane, half from the last.
  static constexpr int kRows = 8, kBytes = kRows * Length;  // Whole lanes, or a half more.
  using Bytes = Vector<1, kWidestVector>;
  using Slots = Vector<kSlot, kWidestVector>;
  using Words = Vector<2, kWidestVector>;

  static constexpr int StartOf(int half) { return half ? kColumns * Length - kLane : 0; }

  template <int FirstHalf>
  struct Widening {
    static constexpr int Source(int i, int) {
      const int half = FirstHalf + i / kLane, column = half * kWays + i % kLane / kSlot;
      return i / kLane * kLane + column * Length - StartOf(half) + i % kSlot % Length;
    }
  };

  // Each byte of a square's column gets the place that it has in a lane of the result.
  template <int Square>
  struct Closing {
    static constexpr int Source(int i, int) {
      const int byte = (i + kLane - Square * kSquare % kLane) % kLane % kSquare;
      return i / kLane * kLane + byte / Length * kSlot + byte % Length;
    }
  };

  template <int FirstWord>
  struct Joining {
    static constexpr int Source(int i, int words) {
      return i % (kLane / 2) < FirstWord ? i : words + i;
    }
  };

  // Moves kRows runs of each column. The columns are written `stride` bytes apart.
  static JAXPACK_INLINE void Move(const char* from, const int64_t* rows, char* to, int64_t stride) {
    Unroll<2 * kLane / kWidestVector>([&](auto half) JAXPACK_LAMBDA {
      Words lanes[kWays][(kBytes + kLane - 1) / kLane];
      Unroll<kRows / kWays>([&](auto square) JAXPACK_LAMBDA {
        Slots v[kWays];
        Unroll<kWays>([&](auto i) JAXPACK_LAMBDA {
          const char* const row = from + rows[square * kWays + i];
          const auto runs = LoadLanes<Bytes>([&](int lane) { return row + StartOf(half + lane); });
          v[i] = (Slots)Shuffle<Widening<decltype(half)::value>>(runs, runs);
        });
        Weave<true>(v);
        Unroll<kWays>([&](auto i) JAXPACK_LAMBDA {
          constexpr int kIndex = decltype(square)::value;
          constexpr int kFirst = kIndex * kSquare / kLane, kAt = kIndex * kSquare % kLane;
          const auto closed = (Words)Shuffle<Closing<kIndex>>((Bytes)v[i], (Bytes)v[i]);
          if constexpr (kAt > 0) {
            lanes[i][kFirst] = Shuffle<Joining<kAt / 2>>(lanes[i][kFirst], closed);
          }
          if constexpr (kAt == 0 || kAt + kSquare > kLane) lanes[i][kFirst + (kAt > 0)] = closed;
        });
      });
      Unroll<kWays * kWidestVector / kLane>([&](auto column) JAXPACK_LAMBDA {
        char* const place = to + (half * kWays + column) * stride;
        constexpr int kHigh = decltype(column)::value / kWays, kWhole = kBytes / kLane;
        Unroll<kWhole>([&](auto i) JAXPACK_LAMBDA {
          StoreLane<kHigh>(place + i * kLane, lanes[column % kWays][i]);
        });
        if constexpr (kBytes % kLane) {
          const auto halves = (Vector<8, kWidestVector>)lanes[column % kWays][kWhole];
          Store(place + kWhole * kLane, halves[2 * kHigh]);
        }
      });
    });
  }
};

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_GATHER_COLUMNS_H_
