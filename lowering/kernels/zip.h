// The zip and unzip blocks: a few whole cache lines become as many others.
//
// A network comes back to each line for every vector of it. With strides of a power of two,
// the line has often left the L1 cache by then. These blocks touch each line once.

#ifndef JAXPACK_KERNELS_ZIP_H_
#define JAXPACK_KERNELS_ZIP_H_

#include "places.h"
#include "weave.h"

namespace jaxpack {
namespace {

constexpr int kLanesInLine = kCacheLine / kLane;

// Lane `First` of one register, then lane `Second` of another.
template <int First, int Second>
struct TwoLanes {
  static constexpr int Source(int i, int per_vector) {
    const int per_lane = per_vector / 2;
    return i < per_lane ? First * per_lane + i : per_vector + (Second - 1) * per_lane + i;
  }
};

// Each of `Sets` sets of `Ways` rows is interleaved. The sets then take turns, `Turn` lanes
// at a time. Lanes are numbered through the lines of one side.
template <bool Zip, int Ways, int Sets, int Turn>
struct Zipping {
  // Where a lane of the pieces lies in the rows, once each set is interleaved lane by lane.
  static constexpr int InRows(int lane) {
    const int set = lane / Turn % Sets, in_set = lane / (Turn * Sets) * Turn + lane % Turn;
    return (set * Ways + in_set % Ways) * kLanesInLine + in_set / Ways;
  }

  // Which lane that is read becomes this one that is written.
  static constexpr int Source(int lane) {
    if (Zip) return InRows(lane);
    int found = 0;
    while (InRows(found) != lane) ++found;
    return found;
  }
};

// The vector that starts with lane `First` of `all` and, if it has two, ends with lane `Last`.
template <int First, int Last, typename V>
JAXPACK_INLINE V Picked(const V* all) {
  if constexpr (sizeof(V) == kLane) {
    return all[First];
  } else {
    using Words = Vector<8, sizeof(V)>;  // Compilers find the one instruction for these.
    return (V)Shuffle<TwoLanes<First % 2, Last % 2>>((Words)all[First / 2], (Words)all[Last / 2]);
  }
}

template <bool Zip, int Width, int Ways, int Sets, int Turn, bool Streams>
void MoveZips(const Nest& original, const Buffers& buffers, int64_t begin, int64_t end) {
  using V = Vector<Width, kWidestVector>;
  using Order = Zipping<Zip, Ways, Sets, Turn>;
  constexpr int kLines = Ways * Sets, kLanes = kWidestVector / kLane;
  constexpr int kParts = kCacheLine / kWidestVector;
  const Nest nest = original;  // A store through char* could alias the original.
  const Table read_table = Zip ? nest.rows : nest.pieces;
  const Table write_table = Zip ? nest.pieces : nest.rows;
  if (Streams && !WritesAlignedLines(original, write_table, buffers.result)) {
    return MoveZips<Zip, Width, Ways, Sets, Turn, false>(original, buffers, begin, end);
  }
  const Doublings reads(read_table, kLines), writes(write_table, kLines);

  Walk(nest, buffers, begin, end, [&](const char* from, char* to, Distances ahead) JAXPACK_LAMBDA {
    const DoubledPlaces read = reads.From(Address(from)), written = writes.From(Address(to));
    Vector<Width, kWidestVector> all[Ways * Sets * kParts];  // GCC 12 crashes on V and kLines.
    Unroll<Sets>([&](auto set) JAXPACK_LAMBDA {
      // A test would cost more than prefetching the very lines that are read.
      const Prefetcher<false> for_reads{ahead.read, Streams && nest.reads_near};
      read.PrefetchFrom<Ways>(set * Ways, for_reads);
      Unroll<kParts>([&](auto part) JAXPACK_LAMBDA {
        V w[Ways];
        Unroll<Ways>([&](auto i) JAXPACK_LAMBDA {
          w[i] = Load<V>(read[set * Ways + i] + part * kWidestVector);
        });
        if constexpr (Zip) Weave<true>(w);
        Unroll<Ways>([&](auto i) JAXPACK_LAMBDA { all[(set * Ways + i) * kParts + part] = w[i]; });
      });
    });
    Unroll<Sets>([&](auto set) JAXPACK_LAMBDA {
      if (const Prefetcher<true> for_writes(nest, ahead); !Streams && for_writes.distance) {
        written.PrefetchFrom<Ways>(set * Ways, for_writes);
      }
      V w[kParts][Ways];
      Unroll<kParts>([&](auto part) JAXPACK_LAMBDA {
        Unroll<Ways>([&](auto i) JAXPACK_LAMBDA {
          constexpr int kLine = decltype(set)::value * Ways + decltype(i)::value;
          constexpr int kFirst = kLine * kLanesInLine + decltype(part)::value * kLanes;
          w[part][i] = Picked<Order::Source(kFirst), Order::Source(kFirst + kLanes - 1)>(all);
        });
        if constexpr (!Zip) Weave<false>(w[part]);
      });
      Unroll<Ways * kParts>([&](auto i) JAXPACK_LAMBDA {
        char* const place = written[set * Ways + i / kParts] + i % kParts * kWidestVector;
        const V vector = w[i % kParts][i / kParts];
        Streams ? StoreStreamed(place, vector) : Store(place, vector);
      });
    });
  });
}

template <bool Zip, int Width, int Ways, int Sets, int Turn>
MoveBlocks ZipsIfFewLines(const Nest& nest) {
  if constexpr (Ways * Sets > kMostWindows) {
    return nullptr;  // Not reached: the plan's check refuses these.
  } else {
    if (nest.streams) return MoveZips<Zip, Width, Ways, Sets, Turn, kWidestVector == 32>;
    return MoveZips<Zip, Width, Ways, Sets, Turn, false>;
  }
}

template <bool Zip, int Width = 1, int Ways = kLane / Width>
MoveBlocks ChooseZips(const Nest& nest) {
  if constexpr (kWidestVector == 64) {
    return Narrower(nest);  // Plans for AVX-512 have permutes instead.
  } else {
    if constexpr (Width < kLane) {
      if (nest.width > Width) return ChooseZips<Zip, 2 * Width>(nest);
    }
    if constexpr (Ways > 2) {
      if (nest.rows.size < Ways * nest.tail) return ChooseZips<Zip, Width, Ways / 2>(nest);
    }
    if (nest.tail == 1) return ZipsIfFewLines<Zip, Width, Ways, 1, 1>(nest);
    if (nest.tail == 4) return ZipsIfFewLines<Zip, Width, Ways, 4, 1>(nest);
    if (nest.length == kLane) return ZipsIfFewLines<Zip, Width, Ways, 2, 1>(nest);
    return ZipsIfFewLines<Zip, Width, Ways, 2, 2>(nest);
  }
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_ZIP_H_
