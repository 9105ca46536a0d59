// Network blocks of AVX2 whose passes are all alike, as in a tall panel or a plain transpose.
// They need one offset of each table for a pass, not one for each vector.

#ifndef JAXPACK_KERNELS_ALIKE_PASSES_H_
#define JAXPACK_KERNELS_ALIKE_PASSES_H_

#include "pass.h"

namespace jaxpack {
namespace {

template <bool Interleave, int Width, typename Pass>
void MoveAlikePasses(const Nest& original, const Buffers& buffers, int64_t begin, int64_t end) {
  constexpr int kRows = Pass::kRows, kAdvance = Pass::kAdvance;
  const Nest nest = original;  // A store through char* could alias the original.
  const Table rows = nest.rows, pieces = nest.pieces, lines = nest.lines;
  const Doublings row_steps(rows, kRows), piece_steps(pieces, kAdvance / Width);

  Walk(original, buffers, begin, end,
       [&](const char* from, char* to, Distances ahead) JAXPACK_LAMBDA {
    const Prefetcher<!Interleave> for_rows(nest, ahead);
    const Prefetcher<Interleave> for_pieces(nest, ahead);
    const bool prefetches = ahead.read | ahead.write;
    ListedPlaces line{Address(Interleave ? to : from), lines.data};
    // The last pass overlaps the one before it, both down the rows and along them.
    for (int64_t next_row = 0; next_row < rows.size; next_row += kRows) {
      const int64_t row = next_row + kRows > rows.size ? rows.size - kRows : next_row;
      const uintptr_t row_side = Address(Interleave ? from : to) + rows.data[row];
      const uintptr_t piece_side = line.base + row * Width;
      for (int64_t next = 0; next < nest.length; next += kAdvance) {
        const uint64_t at = next > nest.length - kAdvance ? nest.length - kAdvance : next;
        const DoubledPlaces here = row_steps.From(row_side + at);
        // A pass has half of each row's line, so the sides take turns to prefetch.
        if (__builtin_expect(prefetches, false)) {
          if (next % kCacheLine == 0) {
            if (for_rows.distance) here.PrefetchFrom<kRows>(0, for_rows);
          } else if (lines.data + lines.size - line.offsets >= kRows) {
            line.PrefetchFrom<kRows>(0, for_pieces);
            line.offsets += kRows;
          }
        }
        const DoubledPlaces there = piece_steps.From(piece_side + pieces.data[at / Width]);
        Pass::Run(here, there, NoPrefetches{}, NoPrefetches{});
      }
    }
    line.PrefetchRest(lines, for_pieces);
  });
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_ALIKE_PASSES_H_
