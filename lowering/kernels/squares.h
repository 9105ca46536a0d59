// Network blocks of AVX2 whose squares are all alike, as in a tall panel or a plain transpose.
// They need one offset of each table for a pass, not one for each vector.

#ifndef JAXPACK_KERNELS_SQUARES_H_
#define JAXPACK_KERNELS_SQUARES_H_

#include "pass.h"

namespace jaxpack {
namespace {

template <bool Interleave, typename Square>
void MoveAlikeSquares(const Nest& original, const Buffers& buffers, int64_t begin, int64_t end) {
  constexpr int kSide = Square::kRows, kAdvance = Square::kAdvance, kWidth = kAdvance / kSide;
  const Nest nest = original;  // A store through char* could alias the original.
  const Table rows = nest.rows, pieces = nest.pieces, lines = nest.lines;
  const Doublings row_steps(rows, kSide), piece_steps(pieces, kSide);

  Walk(original, buffers, begin, end,
       [&](const char* from, char* to, Distances ahead) JAXPACK_LAMBDA {
    const Prefetcher<!Interleave> for_rows(nest, ahead);
    const Prefetcher<Interleave> for_pieces(nest, ahead);
    const bool prefetches = ahead.read | ahead.write;
    ListedPlaces line{Address(Interleave ? to : from), lines.data};
    // The last square overlaps the one before it, both down the rows and along them.
    for (int64_t next_row = 0; next_row < rows.size; next_row += kSide) {
      const int64_t row = next_row + kSide > rows.size ? rows.size - kSide : next_row;
      const uintptr_t row_side = Address(Interleave ? from : to) + rows.data[row];
      const uintptr_t piece_side = line.base + row * kWidth;
      for (int64_t next = 0; next < nest.length; next += kAdvance) {
        const uint64_t at = next > nest.length - kAdvance ? nest.length - kAdvance : next;
        const DoubledPlaces here = row_steps.From(row_side + at);
        // A square has half of each row's line, so the sides take turns to prefetch.
        if (__builtin_expect(prefetches, false)) {
          if (next % kCacheLine == 0) {
            if (for_rows.distance) here.PrefetchFrom<kSide>(0, for_rows);
          } else if (lines.data + lines.size - line.offsets >= kSide) {
            line.PrefetchFrom<kSide>(0, for_pieces);
            line.offsets += kSide;
          }
        }
        const DoubledPlaces there = piece_steps.From(piece_side + pieces.data[at / kWidth]);
        Square::Run(here, there, NoPrefetches{}, NoPrefetches{});
      }
    }
    for (; line.offsets < lines.data + lines.size; ++line.offsets) {
      line.PrefetchFrom<1>(0, for_pieces);
    }
  });
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_SQUARES_H_
