// The interleave and deinterleave blocks: transposes of any number of rows.

#ifndef JAXPACK_KERNELS_NETWORK_H_
#define JAXPACK_KERNELS_NETWORK_H_

#include "alike_passes.h"
#include "dense.h"
#include "half_pass.h"
#include "short_rows.h"
#include "staged.h"

namespace jaxpack {
namespace {

template <bool Interleave, int Width, int Ways, typename Pass>
void MoveNetwork(const Nest& nest, const Buffers& buffers, int64_t begin, int64_t end) {
  constexpr int kRows = Pass::kRows;
  // If each piece is a column, a row's last pass can start at any element.
  constexpr bool kHasColumns = Ways * Width == kLane;
  const int64_t length = nest.length;
  const Table rows = nest.rows, pieces = nest.pieces, lines = nest.lines;
  const bool has_padding_rows = nest.has_padding_rows;
  SpareRow<kStretch<Pass>> spare(buffers);

  // The table's last lane overlaps the one before it, and so repeats some columns.
  constexpr int kColumns = Pass::kAdvance / Width;
  int64_t last_places[kColumns];
  for (int i = 0; kHasColumns && length % Pass::kAdvance && i < kColumns; ++i) {
    const int64_t count = i < kColumns - Ways ? length / Width : pieces.size;
    last_places[i] = pieces.data[count - kColumns + i];
  }

  Walk(nest, buffers, begin, end, [&](const char* from, char* to, Distances ahead) JAXPACK_LAMBDA {
    const Prefetcher<!Interleave> for_rows(nest, ahead);
    const Prefetcher<Interleave> for_pieces(nest, ahead);
    const uintptr_t row_side = Address(Interleave ? from : to);
    const uintptr_t piece_side = Address(Interleave ? to : from);
    ListedPlaces line{piece_side, lines.data};
    auto move = [&](auto pass, int64_t row, int64_t start, int64_t bytes,
                    const int64_t* first) JAXPACK_LAMBDA {
      ListedPlaces own{row_side + start, rows.data + row};
      int64_t offsets[kRows];
      if (has_padding_rows) {
        spare.Substitute(own, offsets);
        own.offsets = offsets;
      }
      for (int64_t at = 0; at < bytes; at += pass.kAdvance, first += pass.kAdvance / kLane * Ways) {
        const ListedPlaces here{own.base + at, own.offsets};
        // Prefetching as many lines as are moved spreads the misses.
        const bool starts_line = at % kCacheLine == 0;
        const bool has_lines = starts_line && lines.data + lines.size - line.offsets >= kRows;
        pass.Run(here, ListedPlaces{piece_side + row * Width, first},
                 Prefetches<!Interleave>{starts_line && for_rows.distance, here, for_rows},
                 Prefetches<Interleave>{has_lines, line, for_pieces});
        if (has_lines) line.offsets += kRows;
      }
    };
    for (int64_t next_row = 0; next_row < rows.size; next_row += kRows) {
      // A last, partial set of rows overlaps the one before it.
      const int64_t row = next_row + kRows > rows.size ? rows.size - kRows : next_row;
      int64_t done = kHasColumns ? length : length & -Pass::kAdvance;
      ForStretches<Pass>(done, has_padding_rows, [&](int64_t start, int64_t bytes) JAXPACK_LAMBDA {
        const bool overlaps = kHasColumns && start % Pass::kAdvance;
        const int64_t* first = overlaps ? last_places : pieces.data + start / kLane * Ways;
        move(Pass{}, row, start, bytes, first);
      });
      if constexpr (!kHasColumns) {
        for (; done < length; done += kLane) {
          move(LanePass<Interleave, Width, Ways, kLane>{}, row,
               done + kLane > length ? length - kLane : done, kLane,
               pieces.data + done / kLane * Ways);
        }
      }
    }
    line.PrefetchRest(lines, for_pieces);
  });
}

template <bool Interleave, int Width, int Ways, typename Pass>
MoveBlocks ChooseMove(const Nest& nest) {
  if constexpr (kWidestVector == 2 * kLane && Ways * Width == kLane) {
    if (nest.alike_passes & Pass::kRows) return MoveAlikePasses<Interleave, Width, Pass>;
  }
  return MoveNetwork<Interleave, Width, Ways, Pass>;
}

template <bool Interleave, int Width, int Ways = kLane / Width>
MoveBlocks ChoosePass(const Nest& nest) {
  if constexpr (Ways > 2) {
    if (nest.rows.size < Ways) return ChoosePass<Interleave, Width, Ways - 1>(nest);
  }
  constexpr int kLanes = kWidestVector / kLane;
  const int64_t column = nest.rows.size * Width;
  if constexpr (kLanes == 2 && IsPowerOfTwo(Ways)) {
    // A last pass that overlaps by single columns could part the pairs.
    if (nest.has_paired_pieces && (column < kLane || nest.length % kWidestVector == 0)) {
      return MoveNetwork<Interleave, Width, Ways, VectorPass<Interleave, Width, Ways, 32, 1>>;
    }
  }
  if constexpr (Ways * Width == kLane && kLanes > 1) {
    using Square = VectorPass<Interleave, Width, Ways, kWidestVector, kLanes>;
    // The last square overlaps the one before it, which may add a third to the work.
    const int64_t covered = (column + kWidestVector - 1) & -kWidestVector;
    const bool fits = column >= kWidestVector && 3 * covered < 4 * column;
    if (fits && !Thrashes<Interleave>(nest, Square::kRows)) {
      return ChooseMove<Interleave, Width, Ways, Square>(nest);
    }
    if constexpr (kLanes == 4) {
      // Three lanes are faster than two halves that overlap.
      const bool has_halves = column == kHalfVector || column > kHalfVector + kLane;
      if (has_halves && !Thrashes<Interleave>(nest, 2 * Ways)) {
        return MoveNetwork<Interleave, Width, Ways, HalfPass<Interleave, Width, Ways>>;
      }
    }
  } else if constexpr (kLanes == 4) {
    if (nest.length % 64 >= 32 && nest.length < 128) return Narrower(nest);
  }
  if constexpr (kLanes == 4 && !IsPowerOfTwo(Ways)) {
    return Narrower(nest);  // AVX-512 gains nothing here, and is slow to compile.
  } else {
    using InLanes = LanePass<Interleave, Width, Ways, kWidestVector>;
    return ChooseMove<Interleave, Width, Ways, InLanes>(nest);
  }
}

template <bool Interleave, int Width, int Rows = kTallest>
MoveBlocks ChooseTall(const Nest& nest) {
  if constexpr (Rows * Width <= kLane) {
    return nullptr;  // Not reached: such rows are not tall.
  } else {
    if (nest.rows.size != Rows) return ChooseTall<Interleave, Width, Rows - 2>(nest);
    if constexpr (kWidestVector == 64) {
      return Narrower(nest);
    } else {
      return MoveNetwork<Interleave, Width, kLane / Width, TallPass<Interleave, Width, Rows>>;
    }
  }
}

// For elements that are whole lanes. Four rows fill a cache line.
template <bool Interleave>
MoveBlocks ChooseLanes(const Nest& nest) {
  if constexpr (kWidestVector < kCacheLine) {
    if (const MoveBlocks dense = ChooseDense<Interleave, kLane>(nest)) return dense;
  }
  if (nest.rows.size >= 4) {
    using FourRows = VectorPass<Interleave, kLane, 1, kWidestVector, 4>;
    return ChooseMove<Interleave, kLane, 1, FourRows>(nest);
  }
  if constexpr (kWidestVector == 64) {
    return Narrower(nest);
  } else {
    return MoveNetwork<Interleave, kLane, 1, VectorPass<Interleave, kLane, 1, kWidestVector, 2>>;
  }
}

template <bool Interleave, int Width = 1>
MoveBlocks ChooseNetwork(const Nest& nest) {
  if (HasShortRows(nest)) return ChooseShortRows<Interleave>(nest);
  if (nest.length < kWidestVector) return Narrower(nest);
  if constexpr (Width == kLane) {
    return ChooseLanes<Interleave>(nest);
  } else {
    if (nest.width > Width) return ChooseNetwork<Interleave, 2 * Width>(nest);
    MoveBlocks special = !Interleave && nest.is_staged ? ChooseStaged<Width>(nest) : nullptr;
    if (!special) special = ChooseDense<Interleave, Width>(nest);
    if (!special && nest.is_tall) special = ChooseTall<Interleave, Width>(nest);
    return special ? special : ChoosePass<Interleave, Width>(nest);
  }
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_NETWORK_H_
