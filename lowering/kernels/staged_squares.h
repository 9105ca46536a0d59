// Staged deinterleave blocks of AVX2, for rows and pieces that crowd the cache's sets.
//
// A pass would have more lines open than a set holds. Here a few pieces at a time are read whole,
// and their elements joined into words on a stage. Then one or two rows at a time are written
// whole, from those words.

#ifndef JAXPACK_KERNELS_STAGED_SQUARES_H_
#define JAXPACK_KERNELS_STAGED_SQUARES_H_

#include "places.h"
#include "weave.h"

namespace jaxpack {
namespace {

// For pieces of `Piece` bytes and rows of `Length`.
template <int Width, int Piece, int Length>
struct StagedSquare {
  static constexpr int kVector = 2 * kLane, kPerLane = kLane / Width;
  // Sixteen pieces of bytes would not fit a cache set.
  static constexpr int kWays = Width == 1 ? 8 : kPerLane, kWord = kWays * Width;
  static constexpr int kRowsAtOnce = kLane / kWord, kWords = Length / kWord;
  using V = Vector<Width, kVector>;
  // The same word of every row. A spare line keeps a row's words in different cache sets.
  using Words = V[Piece / kVector * kWays + kCacheLine / kVector];

  static JAXPACK_INLINE void Fill(ListedPlaces places, int64_t ahead, V* to) {
    constexpr int kParts = Piece < kCacheLine ? 1 : 2;
    const char* pieces[kWays];
    Unroll<kWays>([&](auto i) JAXPACK_LAMBDA { pieces[i] = places[i]; });
    for (int at = 0; at < Piece; at += kParts * kVector) {
      if (ahead) {
        Unroll<kWays>([&](auto i) JAXPACK_LAMBDA { Prefetch<false>(pieces[i] + at, ahead); });
      }
      V v[kParts][kWays];
      Unroll<kWays * kParts>([&](auto i) JAXPACK_LAMBDA {
        v[i % kParts][i / kParts] = Load<V>(pieces[i / kParts] + at + i % kParts * kVector);
      });
      Unroll<kParts>([&](auto part) JAXPACK_LAMBDA {
        Weave<true>(v[part]);
        Unroll<kWays>([&](auto i) JAXPACK_LAMBDA { *to++ = v[part][i]; });
      });
    }
  }

  template <bool Streams, Ahead Sides>
  static JAXPACK_INLINE void Drain(const Words* stage, unsigned row, ListedPlaces places,
                                   int64_t ahead) {
    using Pairs = Vector<8, kVector>;
    const unsigned vector = row / (2 * kPerLane) * kWays + row % kPerLane / kRowsAtOnce;
    const char* from = reinterpret_cast<const char*>(*stage + vector) + row / kPerLane % 2 * kLane;
    char* rows[kRowsAtOnce];
    Unroll<kRowsAtOnce>([&](auto i) JAXPACK_LAMBDA { rows[i] = places[row + i]; });
    Unroll<Length / kCacheLine>([&](auto line) JAXPACK_LAMBDA {
      Pairs v[2][kRowsAtOnce];
      Unroll<2>([&](auto part) JAXPACK_LAMBDA {
        Unroll<kRowsAtOnce>([&](auto i) JAXPACK_LAMBDA {
          v[part][i] = LoadLanes<Pairs>([&](int lane) JAXPACK_LAMBDA {
            return from + ((4 * line + 2 * part + lane) * kRowsAtOnce + i) * sizeof(Words);
          });
        });
        Weave<true>(v[part]);
      });
      Unroll<2 * kRowsAtOnce>([&](auto i) JAXPACK_LAMBDA {
        char* const to = rows[i / 2] + line * kCacheLine + i % 2 * kVector;
        if (i % 2 == 0) Prefetch<true, Sides>(to, ahead);
        Streams ? StoreStreamed(to, v[i % 2][i / 2]) : Store(to, v[i % 2][i / 2]);
      });
    });
  }
};

template <int Width, int Piece, int Length>
void MoveStagedSquares(const Nest& nest, const Buffers& buffers, int64_t begin, int64_t end) {
  using Square = StagedSquare<Width, Piece, Length>;
  const int64_t *const pieces = nest.pieces.data, *const rows = nest.rows.data;
  const bool streams = nest.streams && WritesAlignedLines(nest, nest.rows, buffers.result);
  alignas(kCacheLine) typename Square::Words stage[Square::kWords];
  Walk(nest, buffers, begin, end, [&](const char* from, char* to, Distances ahead) JAXPACK_LAMBDA {
    for (int word = 0; word < Square::kWords; ++word) {
      Square::Fill({Address(from), pieces + word * Square::kWays}, ahead.read, stage[word]);
    }
    auto drain = [&](auto streamed, auto sides) JAXPACK_LAMBDA {
      for (unsigned row = 0; row < Piece / Width; row += Square::kRowsAtOnce) {
        Square::template Drain<streamed(), sides()>(stage, row, {Address(to), rows}, ahead.write);
      }
    };
    if (streams) return drain(std::true_type{}, AheadConstant<Ahead::kNone>{});
    if (ahead.write) return drain(std::false_type{}, AheadConstant<Ahead::kFarBoth>{});
    drain(std::false_type{}, AheadConstant<Ahead::kNone>{});
  });
}

// Null if the block has another shape; lowering/staging.py makes those that fit.
template <int Width>
MoveBlocks ChooseStagedSquares([[maybe_unused]] const Nest& nest) {
  if constexpr (kWidestVector == 2 * kLane && Width <= 4) {
    auto is = [&](int piece, int length) {
      return nest.rows.size * Width == piece && nest.length == length && !nest.has_padding_rows;
    };
    if (is(128, 256)) return MoveStagedSquares<Width, 128, 256>;
    if constexpr (Width == 1) {
      if (is(32, 256)) return MoveStagedSquares<Width, 32, 256>;
    } else {
      if (is(64, 512)) return MoveStagedSquares<Width, 64, 512>;
    }
    if constexpr (Width <= 2) {
      if (is(64, 256)) return MoveStagedSquares<Width, 64, 256>;
      if (is(256, 64)) return MoveStagedSquares<Width, 256, 64>;
    }
  }
  return nullptr;
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_STAGED_SQUARES_H_
