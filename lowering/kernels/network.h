// The interleave and deinterleave blocks: transposes of any number of rows.

#ifndef JAXPACK_KERNELS_NETWORK_H_
#define JAXPACK_KERNELS_NETWORK_H_

#include "pass.h"

namespace jaxpack {
namespace {

struct Stage {
  alignas(kCacheLine) char bytes[kStageBytes];
  int64_t places[kStageBytes / kCacheLine];
};

// Moves at least a cache line, to or from the stage.
template <bool Out>
JAXPACK_INLINE void MoveColumn(const char* from, char* to, int64_t bytes, int64_t ahead) {
  auto move = [&](int64_t at) JAXPACK_LAMBDA {
    Prefetch<Out>((Out ? to : from) + at, ahead);
    Move<kCacheLine>(from + at, to + at);
  };
  for (int64_t at = 0; at < bytes - kCacheLine; at += kCacheLine) move(at);
  move(bytes - kCacheLine);
}

// `Pass` does the bulk of each row, and single lanes do the rest.
template <bool Interleave, int Width, int Ways, typename Pass>
void MoveNetwork(const Nest& nest, const Buffers& buffers, int64_t begin, int64_t end) {
  const int64_t length = nest.length;
  const int64_t row_ahead = Interleave ? nest.read_ahead : nest.write_ahead;
  const int64_t piece_ahead = Interleave ? nest.write_ahead : nest.read_ahead;
  const Table rows = nest.rows, pieces = nest.pieces, lines = nest.lines;
  char padding[kWidestVector];
  for (int i = 0; i < kWidestVector; i += kLane) Move<kLane>(buffers.padding, padding + i);

  // Several sets of rows each visit a piece's cache line, which strides of a
  // power of two evict between visits. A stage gives the sets compact lines.
  Stage stage;
  const bool staged = Ways * Width == kLane && nest.staged;
  const int64_t column = rows.size * Width;
  const int64_t* const places = staged ? stage.places : pieces.data;
  for (int64_t i = 0; staged && i < pieces.size; ++i) stage.places[i] = i * column;

  Walk(nest, buffers, begin, end, [&](const char* from, char* to) JAXPACK_LAMBDA {
    if (!Interleave && staged) {
      for (int64_t i = 0; i < pieces.size; ++i) {
        MoveColumn<false>(from + pieces.data[i], stage.bytes + i * column, column, piece_ahead);
      }
      from = stage.bytes;
    }
    char* const landing = Interleave && staged ? stage.bytes : to;
    const int64_t* line = lines.data;
    auto run = [&](auto pass, int64_t row, int64_t done, int64_t at) JAXPACK_LAMBDA {
      // Each pass prefetches as many lines as it moves, which spreads the misses.
      constexpr int kBytes = decltype(pass)::kRows * decltype(pass)::kAdvance;
      for (int i = 0; i < kBytes && line < lines.data + lines.size; i += kCacheLine) {
        Prefetch<Interleave>(Interleave ? to : from, static_cast<uint64_t>(*line++) + piece_ahead);
      }
      pass.Run(from + (Interleave ? 0 : row * Width), landing + (Interleave ? row * Width : 0),
               {rows.data + row, at, row_ahead, padding}, places + done / kLane * Ways);
    };
    for (int64_t next_row = 0; next_row < rows.size; next_row += Pass::kRows) {
      // A last, partial set of rows or bytes overlaps the one before it.
      const int64_t row = next_row + Pass::kRows > rows.size ? rows.size - Pass::kRows : next_row;
      int64_t done = 0;
      if constexpr (Pass::kAdvance > kLane) {
        for (; done + Pass::kAdvance <= length; done += Pass::kAdvance) run(Pass{}, row, done, done);
      }
      for (; done < length; done += kLane) {
        for (int set = 0; set < Pass::kRows; set += Ways) {
          run(LanePass<Interleave, Width, Ways, kLane>{}, row + set, done,
              done + kLane > length ? length - kLane : done);
        }
      }
    }
    if (Interleave && staged) {
      for (int64_t i = 0; i < pieces.size; ++i) {
        MoveColumn<true>(stage.bytes + i * column, to + pieces.data[i], column, piece_ahead);
      }
    }
  });
}

template <bool Interleave, int Width, int Ways>
MoveBlocks ChoosePass(const Nest& nest) {
  // Narrower elements make a square that does not fit in the registers.
  constexpr bool kHasSquares = Width >= 4 && Ways * Width == kLane && kWidestVector > kLane;
  const int64_t column = nest.rows.size * Width;
  if constexpr (kWidestVector == 64) {
    const bool has_long_tail = nest.length % 64 >= 32 && nest.length < 128;
    if (has_long_tail || (kHasSquares && column % 64 == 32 && column < 128)) {
      return avx2::Choose(nest);
    }
  }
  if constexpr (kHasSquares) {
    if (column % kWidestVector == 0 || column > 3 * kWidestVector) {
      return MoveNetwork<Interleave, Width, Ways, SquarePass<Interleave, Width, kWidestVector>>;
    }
  }
  if constexpr (kWidestVector == 64 && !IsPowerOfTwo(Ways)) {
    return avx2::Choose(nest);  // AVX-512 gains nothing here, and is slow to compile.
  } else {
    // Past eight rows, the long networks of odd counts spill at any width.
    constexpr int kBytes = IsPowerOfTwo(Ways) || Ways < 8 ? kWidestVector : kLane;
    return MoveNetwork<Interleave, Width, Ways, LanePass<Interleave, Width, Ways, kBytes>>;
  }
}

template <bool Interleave, int Width = 1, int Ways = kLane / Width>
MoveBlocks ChooseNetwork(const Nest& nest) {
  if constexpr (Width < 8 && Ways == kLane / Width) {
    if (nest.width > Width) return ChooseNetwork<Interleave, 2 * Width>(nest);
  }
  if constexpr (Ways > 2) {
    if (nest.rows.size < Ways) return ChooseNetwork<Interleave, Width, Ways - 1>(nest);
  }
  return ChoosePass<Interleave, Width, Ways>(nest);
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_NETWORK_H_
