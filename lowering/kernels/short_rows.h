// Network blocks of a few rows that are shorter than a cache line, as in a patch of 14 pixels
// whose channels are parted. Their pieces lie end to end.
//
// Such a block is over in one or two passes, so it has no time for a loop or a table.

#ifndef JAXPACK_KERNELS_SHORT_ROWS_H_
#define JAXPACK_KERNELS_SHORT_ROWS_H_

#include "places.h"
#include "weave.h"

namespace jaxpack {
namespace {

constexpr int kMostShortRows = 4;

// Moves one vector of each row. Its first lane starts at `first`, and any other at `second`.
template <bool Interleave, int Width, int Rows>
JAXPACK_INLINE void MoveLanes(ListedPlaces rows, uintptr_t pieces, int64_t first, int64_t second) {
  using V = Vector<Width, kWidestVector>;
  auto place = [&](bool is_row, int i, int lane) JAXPACK_LAMBDA {
    const int64_t at = lane ? second : first;
    return is_row ? rows[i] + at : EvenPlaces<kLane>{pieces + at * Rows}[i];
  };
  V v[Rows];
  Unroll<Rows>([&](auto i) JAXPACK_LAMBDA {
    v[i] = LoadLanes<V>([&](int lane) JAXPACK_LAMBDA { return place(Interleave, i, lane); });
  });
  Weave<Interleave>(v);
  Unroll<kWidestVector / kLane>([&](auto lane) JAXPACK_LAMBDA {
    Unroll<Rows>([&](auto i) JAXPACK_LAMBDA {
      StoreLane<decltype(lane)::value>(place(!Interleave, i, lane), v[i]);
    });
  });
}

// The rows are longer than `Pairs - 1` pairs of lanes. Their last lanes overlap the others.
template <bool Interleave, int Width, int Rows, int Pairs>
void MoveShortRows(const Nest& original, const Buffers& buffers, int64_t begin, int64_t end) {
  const Nest nest = original;  // A store through char* could alias the original.
  const int64_t last = nest.length - kLane;
  int64_t offsets[Rows];
  Unroll<Rows>([&](auto i) JAXPACK_LAMBDA { offsets[i] = nest.rows.data[i]; });

  Walk(original, buffers, begin, end,
       [&](const char* from, char* to, Distances ahead) JAXPACK_LAMBDA {
    const ListedPlaces rows{Address(Interleave ? from : to), offsets};
    const uintptr_t pieces = Address(Interleave ? to : from);
    if (const Prefetcher<!Interleave> for_rows(nest, ahead); for_rows.distance) {
      rows.PrefetchFrom<Rows>(0, for_rows);
    }
    if (const Prefetcher<Interleave> for_pieces(nest, ahead); for_pieces.distance) {
      constexpr int kLines = (Rows * Pairs + 1) / 2;
      for_pieces.template Each<kLines>(pieces, [](int i) { return i * kCacheLine; });
    }
    auto move = [&](int64_t first, int64_t second) JAXPACK_LAMBDA {
      MoveLanes<Interleave, Width, Rows>(rows, pieces, first, second);
      if (kWidestVector == kLane) MoveLanes<Interleave, Width, Rows>(rows, pieces, second, second);
    };
    if (Pairs == 2) move(0, kLane);
    move(Pairs == 2 ? last - kLane : 0, last);
  });
}

// `is_short` in lowering/short_rows.py decides alike.
inline bool HasShortRows(const Nest& nest) {
  return nest.has_dense_pieces && !nest.has_padding_rows && nest.width < kLane &&
         nest.rows.size <= kMostShortRows && kLane < nest.length && nest.length < kCacheLine;
}

template <bool Interleave, int Width = 1, int Rows = 2>
MoveBlocks ChooseShortRows(const Nest& nest) {
  if constexpr (kWidestVector == 64) {
    return Narrower(nest);
  } else {
    if constexpr (2 * Width < kLane) {
      if (nest.width > Width) return ChooseShortRows<Interleave, 2 * Width>(nest);
    }
    if constexpr (Rows < kMostShortRows) {
      if (nest.rows.size > Rows) return ChooseShortRows<Interleave, Width, Rows + 1>(nest);
    }
    if (nest.length > 2 * kLane) return MoveShortRows<Interleave, Width, Rows, 2>;
    return MoveShortRows<Interleave, Width, Rows, 1>;
  }
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_SHORT_ROWS_H_
