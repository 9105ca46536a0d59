// Network blocks whose pieces lie end to end, as a packed tile's do. With the number
// of rows known, their addresses are constants and need no table.

#ifndef JAXPACK_KERNELS_DENSE_H_
#define JAXPACK_KERNELS_DENSE_H_

#include "pass.h"

namespace jaxpack {
namespace {

template <bool Interleave, typename Pass>
void MoveDense(const Nest& nest, const Buffers& buffers, int64_t begin, int64_t end) {
  constexpr int kRows = Pass::kRows, kAdvance = Pass::kAdvance;
  constexpr int kLines = (kRows * kAdvance + kCacheLine - 1) / kCacheLine;  // Of a pass.
  const int64_t length = nest.length;
  const int64_t* const rows = nest.rows.data;
  const bool has_padding_rows = nest.has_padding_rows;
  SpareRow<kStretch<Pass>> spare(buffers);
  int64_t offsets[kRows];  // A local copy can stay in registers.
  Unroll<kRows>([&](auto i) JAXPACK_LAMBDA { offsets[i] = rows[i]; });

  Walk(nest, buffers, begin, end, [&](const char* from, char* to, Distances ahead) JAXPACK_LAMBDA {
    const Prefetcher<!Interleave> for_rows(nest, ahead);
    const Prefetcher<Interleave> for_pieces(nest, ahead);
    const bool is_cut = has_padding_rows || for_rows.distance;
    ForStretches<Pass>(length, is_cut, [&](int64_t start, int64_t bytes) JAXPACK_LAMBDA {
      const uintptr_t row_side = Address(Interleave ? from : to) + start;
      const uintptr_t piece_side = Address(Interleave ? to : from) + start * kRows;
      if (has_padding_rows) spare.Substitute({row_side, rows}, offsets);
      for (int64_t at = 0; for_rows.distance && at < bytes; at += kCacheLine) {
        const ListedPlaces here{row_side + at, offsets};
        here.PrefetchFrom<kRows>(0, for_rows);
      }
      auto passes = [&](bool prefetches) JAXPACK_LAMBDA {
        for (int64_t at = 0; at < bytes; at += kAdvance) {
          const EvenPlaces<Pass::kPiece> pieces{piece_side + at * kRows};
          if (prefetches) {
            for_pieces.template Each<kLines>(pieces.base, [](int i) { return i * kCacheLine; });
          }
          Pass::Run(ListedPlaces{row_side + at, offsets}, pieces, NoPrefetches{}, NoPrefetches{});
        }
      };
      if constexpr (kLines <= 2) {  // So short a pass has no time for the test.
        for_pieces.distance ? passes(true) : passes(false);
      } else {
        passes(for_pieces.distance);
      }
    });
  });
}

template <bool Interleave, int Width, int Rows>
MoveBlocks ChooseDensePass(const Nest& nest) {
  constexpr int kLanes = kWidestVector / kLane, kPerLane = kLane / Width;
  constexpr int kSets = Rows % kPerLane ? 1 : Rows / kPerLane;
  // Only AVX2 gains by pieces of a whole line, which its tabled passes would store in halves.
  constexpr bool kHasLines = Rows * Width == kCacheLine && kLanes == 2;
  // A table costs little beside longer pieces, unless AVX2 stores them after only one shuffle.
  constexpr bool kStoresAtOnce = Interleave && Width == 8 && kLanes == 2;
  if constexpr (Rows * Width >= kCacheLine && !kHasLines && !kStoresAtOnce && Width < kLane) {
    return nullptr;
  } else if constexpr (kLanes == 4 && Rows % kLanes) {
    return Narrower(nest);
  } else {
    using Whole = VectorPass<Interleave, Width, Rows / kSets, kWidestVector, kSets>;
    using InLanes = LanePass<Interleave, Width, Rows, kWidestVector>;
    using Pass = std::conditional_t<Rows % 2 == 0, Whole, InLanes>;
    const bool fewer_rows_are_faster = kHasLines
                                           ? Rows > nest.uncrowded_rows
                                           : Rows > kPerLane && Thrashes<Interleave>(nest, Rows);
    if (nest.length < Pass::kAdvance || fewer_rows_are_faster) return nullptr;
    return MoveDense<Interleave, Pass>;
  }
}

template <bool Interleave, int Width, int Rows, int... Others>
MoveBlocks ChooseDenseAmong(const Nest& nest) {
  if (nest.rows.size == Rows) return ChooseDensePass<Interleave, Width, Rows>(nest);
  if constexpr (sizeof...(Others) > 0) return ChooseDenseAmong<Interleave, Width, Others...>(nest);
  return nullptr;
}

// Null if no such kernel fits.
template <bool Interleave, int Width>
MoveBlocks ChooseDense(const Nest& nest) {
  if (!nest.has_dense_pieces) return nullptr;
  if constexpr (Width == kLane) {
    // Passes of four rows would overlap these, or be too short for their tables.
    return ChooseDenseAmong<Interleave, Width, 2, 3, 5, 6, 7>(nest);
  } else {
    if constexpr (Interleave) {  // Loading these from a table's places costs nothing.
      if (const MoveBlocks odd = ChooseDenseAmong<true, Width, 5, 7, 9>(nest)) return odd;
    }
    // The heights of matmul panels and channel blocks.
    return ChooseDenseAmong<Interleave, Width, 2, 3, 4, 6, 8, 12, 14, 16>(nest);
  }
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_DENSE_H_
