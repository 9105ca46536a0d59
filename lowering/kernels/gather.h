// The gather block: short runs from a table of places, written end to end.

#ifndef JAXPACK_KERNELS_GATHER_H_
#define JAXPACK_KERNELS_GATHER_H_

#include "gather_columns.h"
#include "walk.h"

namespace jaxpack {
namespace {

// Prefetches for `Steps` blocks at a time. If they step along their lines, those take turns.
template <int Steps>
class GatherPrefetcher {
 public:
  explicit GatherPrefetcher(const Nest& nest)
      : lines_(nest.lines), inner_(nest.loops[nest.depth - 1]), block_bytes_(nest.block_bytes) {
    const int64_t fresh = inner_.read < kCacheLine / Steps ? Steps * inner_.read : kCacheLine;
    due_ = nest.ahead.read ? (lines_.size * fresh + kCacheLine - 1) / kCacheLine : 0;
  }

  JAXPACK_INLINE void operator()(const char* from, char* to, Distances ahead) {
    for (int64_t i = 0; i < due_; ++i) {
      Prefetch<false>(from, static_cast<uint64_t>(lines_.data[turn_]) + ahead.read);
      if (++turn_ == lines_.size) turn_ = 0;
    }
    // If the first line starts before the block, an earlier one had it.
    const uint64_t distance = static_cast<uint64_t>(ahead.write) + kCacheLine - 1;
    for (int64_t at = 0; ahead.write && at < block_bytes_; at += kCacheLine) {
      Unroll<Steps>([&](auto step) JAXPACK_LAMBDA {
        Prefetch<true, Ahead::kFarBoth>(to + step * inner_.write + at, distance);
      });
    }
  }

 private:
  const Table lines_;
  const Loop inner_;
  const int64_t block_bytes_;
  int64_t due_, turn_ = 0;
};

// Each run but the last is one move of a power of two, and the next run overwrites what that
// wrote too much.
template <int Length>
JAXPACK_INLINE void GatherRuns(const char* from, const int64_t* row, const int64_t* last,
                               char* to) {
  constexpr int kWide = Length > 8 ? 16 : Length > 4 ? 8 : Length > 2 ? 4 : Length;
  constexpr int kHalf = (kWide + 1) / 2;
  auto move = [&](auto count) JAXPACK_LAMBDA {
    Unroll<count>([&](auto i) JAXPACK_LAMBDA { Move<kWide>(from + row[i], to + i * Length); });
    row += count;
    to += count * Length;
  };
  while (last - row >= 8) move(std::integral_constant<int, 8>{});
  const int64_t left = last - row;
  if (left & 4) move(std::integral_constant<int, 4>{});
  if (left & 2) move(std::integral_constant<int, 2>{});
  if (left & 1) move(std::integral_constant<int, 1>{});
  Move<kHalf>(from + *last, to);
  Move<kHalf>(from + *last + Length - kHalf, to + Length - kHalf);
}

template <int Length>
void MoveGathers(const Nest& nest, const Buffers& buffers, int64_t begin, int64_t end) {
  const int64_t *const rows = nest.rows.data, *const last = rows + nest.rows.size - 1;
  GatherPrefetcher<1> prefetch(nest);
  Walk(nest, buffers, begin, end, [&](const char* from, char* to, Distances ahead) JAXPACK_LAMBDA {
    prefetch(from, to, ahead);
    GatherRuns<Length>(from, rows, last, to);
  });
}

// The last pass overlaps, both down the rows and along them.
template <int Length>
void MoveGatherColumns(const Nest& nest, const Buffers& buffers, int64_t begin, int64_t end) {
  using Columns = GatherColumns<Length>;
  const int64_t *const rows = nest.rows.data, count = nest.rows.size;
  GatherPrefetcher<Columns::kColumns> prefetch(nest);
  auto sweep = [&](const char* from, char* to, Loop steps, Distances ahead) JAXPACK_LAMBDA {
    if (steps.size < Columns::kColumns) {
      return Repeat(from, to, steps, [&](const char* from, char* to) JAXPACK_LAMBDA {
        GatherRuns<Length>(from, rows, rows + count - 1, to);
      });
    }
    auto at_most = [](int64_t at, int64_t most) { return at < most ? at : most; };
    for (int64_t done = 0; done < steps.size; done += Columns::kColumns) {
      const int64_t column = at_most(done, steps.size - Columns::kColumns);
      const char* const first = from + column * Length;
      char* const place = to + column * steps.write;
      prefetch(first, place, ahead);
      for (int64_t next = 0; next < count; next += Columns::kRows) {
        const int64_t row = at_most(next, count - Columns::kRows);
        Columns::Move(first, rows + row, place + row * Length, steps.write);
      }
    }
  };
  WalkSweeps(nest, buffers, begin, end, sweep);
}

template <int Length = 1>
MoveBlocks ChooseGathers(const Nest& nest) {
  if constexpr (kWidestVector > 2 * kLane) {
    return Narrower(nest);
  } else {
    if constexpr (Length < kLane) {
      if (nest.length > Length) return ChooseGathers<Length + 1>(nest);
    }
    using Columns = GatherColumns<Length>;
    if constexpr (Columns::kExists) {
      const Loop& inner = nest.loops[nest.depth - 1];
      const bool has_columns = inner.read == Length && inner.size >= Columns::kColumns;
      if (has_columns && nest.rows.size >= Columns::kRows) return MoveGatherColumns<Length>;
    }
    if constexpr (kWidestVector > kLane) {
      return Narrower(nest);  // No run needs a wider vector.
    } else {
      return MoveGathers<Length>;
    }
  }
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_GATHER_H_
