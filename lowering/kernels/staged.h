// Deinterleave blocks in two halves, for rows that crowd one cache set or are streamed.
//
// A whole square would store one line to each of its rows. Here the shuffles within lanes go to a
// stage, and those across lanes then finish up to four rows at a time. They run between the steps
// of the next block's first half, whose work hides their misses. That takes AVX-512; for AVX2, see
// staged_squares.h.

#ifndef JAXPACK_KERNELS_STAGED_H_
#define JAXPACK_KERNELS_STAGED_H_

#include "places.h"
#include "staged_squares.h"
#include "weave.h"

namespace jaxpack {
namespace {

constexpr int kStagedLines = 4;  // Of each row. With more, the stages crowd the L1 cache.
constexpr int kFewestStagedRows = 16;

#if defined(__AVX512BW__)

// For pieces of `Sets` lanes and rows of `Lines`. Either half takes kSteps steps of kWays vectors.
template <int Width, int Sets, int Lines, Ahead Sides>
struct Halves {
  using V = Vector<Width, kCacheLine>;
  static constexpr int kWays = kLane / Width, kSteps = Lines * Sets;
  static constexpr int kPiecesInVector = kCacheLine / kLane / Sets;
  using Stage = V[kSteps][kWays];

  static JAXPACK_INLINE void Fill(ListedPlaces pieces, int64_t ahead, int step, Stage& stage) {
    pieces.offsets += step * kPiecesInVector * kWays;
    V v[kWays];
    Unroll<kWays>([&](auto i) JAXPACK_LAMBDA {
      auto piece = [&](int nth) JAXPACK_LAMBDA { return pieces[nth * kWays + i]; };
      if constexpr (Sets == 1) v[i] = LoadLanes<V>(piece);
      if constexpr (Sets == 2) v[i] = LoadHalves<V>(piece(0), piece(1));
      if constexpr (Sets == 4) v[i] = Load<V>(piece(0));
      Prefetch<false, Sides>(pieces[i * kPiecesInVector], ahead);
    });
    Weave<false>(v);
    Unroll<kWays>([&](auto i) JAXPACK_LAMBDA { stage[step][i] = v[i]; });
  }

  static JAXPACK_INLINE void Drain(ListedPlaces rows, int64_t ahead, unsigned step,
                                   const Stage& stage, bool streams) {
    Unroll<kWays / Sets>([&](auto nth) JAXPACK_LAMBDA {
      const unsigned at = step * (kWays / Sets) + nth, row = at / Lines, line = at % Lines;
      V v[Sets];
      Unroll<Sets>([&](auto set) JAXPACK_LAMBDA { v[set] = stage[line * Sets + set][row]; });
      TransposeLanes(v);
      Unroll<Sets>([&](auto set) JAXPACK_LAMBDA {
        char* const to = rows[set * kWays + row] + line * kCacheLine;
        if (Sides == kStreamingAhead && streams) return StoreStreamed(to, v[set]);
        Prefetch<true, Sides>(to, ahead);
        Store(to, v[set]);
      });
    });
  }
};

template <typename Half>
void MoveStaged(const Nest& nest, const Buffers& buffers, int64_t begin, int64_t end) {
  const int64_t* const pieces = nest.pieces.data;
  const bool streams = nest.streams && WritesAlignedLines(nest, nest.rows, buffers.result);
  typename Half::Stage stages[2];
  auto *filled = &stages[0], *empty = &stages[1];
  ListedPlaces waiting{0, nest.rows.data};  // The rows of the block before, if there is one.
  Walk(nest, buffers, begin, end, [&](const char* from, char* to, Distances ahead) JAXPACK_LAMBDA {
    for (int step = 0; step < Half::kSteps; ++step) {
      if (waiting.base) Half::Drain(waiting, Address(to) - waiting.base, step, *filled, streams);
      Half::Fill({Address(from), pieces}, ahead.read, step, *empty);
    }
    std::swap(filled, empty);
    waiting.base = Address(to);
  });
  for (int step = 0; step < Half::kSteps; ++step) Half::Drain(waiting, 0, step, *filled, streams);
}

// Null if the block has another shape; lowering/staging.py makes those that fit.
template <int Width, int Sets = kCacheLine / kLane>
MoveBlocks ChooseStaged(const Nest& nest) {
  if constexpr (Sets * kLane / Width < kFewestStagedRows) {
    return nullptr;
  } else {
    if (nest.rows.size != Sets * kLane / Width) return ChooseStaged<Width, Sets / 2>(nest);
    if (nest.has_padding_rows) return nullptr;
    if (nest.length == kCacheLine) return MoveStaged<Halves<Width, Sets, 1, kStreamingAhead>>;
    if (nest.length != kStagedLines * kCacheLine) return nullptr;
    if (nest.streams) return MoveStaged<Halves<Width, Sets, kStagedLines, kStreamingAhead>>;
    return ChooseAhead(nest, [](auto sides) {
      return MoveStaged<Halves<Width, Sets, kStagedLines, sides()>>;
    });
  }
}

#else

template <int Width>
MoveBlocks ChooseStaged(const Nest& nest) {
  return ChooseStagedSquares<Width>(nest);
}

#endif

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_STAGED_H_
