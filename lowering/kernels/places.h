// Where a network finds its rows or its pieces. Addresses are integers here, because
// padding rows and prefetches lie outside the buffers, where pointers may not go.

#ifndef JAXPACK_KERNELS_PLACES_H_
#define JAXPACK_KERNELS_PLACES_H_

#include "walk.h"

namespace jaxpack {
namespace {

// Prefetches for one side of a nest.
template <bool ForWrite>
struct Prefetcher {
  const int64_t distance;
  const bool near;

  Prefetcher(int64_t distance, bool near) : distance(distance), near(near) {}
  Prefetcher(const Nest& nest, Distances ahead)
      : distance(ForWrite ? ahead.write : ahead.read),
        near(ForWrite ? nest.writes_near : nest.reads_near) {}

  // Ahead of base + offset(i) for i below Count, with one test for them all.
  template <int Count, typename F>
  JAXPACK_INLINE void Each(uintptr_t base, F offset) const {
    const char* const ahead = reinterpret_cast<const char*>(base + distance);
    auto prefetch = [&](auto sides) JAXPACK_LAMBDA {
      Unroll<Count>([&](auto i) JAXPACK_LAMBDA {
        Prefetch<ForWrite, decltype(sides)::value>(ahead, offset(i));
      });
    };
    if (near) return prefetch(AheadConstant<ForWrite ? Ahead::kBoth : Ahead::kNearReads>{});
    prefetch(AheadConstant<Ahead::kFarBoth>{});
  }
};

struct ListedPlaces {
  uintptr_t base;
  const int64_t* offsets;

  JAXPACK_INLINE char* operator[](int i) const {
    return reinterpret_cast<char*>(base + offsets[i]);
  }

  template <int Count, bool ForWrite>
  JAXPACK_INLINE void PrefetchFrom(int first, Prefetcher<ForWrite> prefetcher) const {
    const int64_t* const table = Opaque(offsets);
    prefetcher.template Each<Count>(
        base, [&](int i) JAXPACK_LAMBDA { return Opaque(table[first + i]); });
  }

  // For the places from here to the end of their table.
  template <bool ForWrite>
  JAXPACK_INLINE void PrefetchRest(Table table, Prefetcher<ForWrite> prefetcher) const {
    for (ListedPlaces rest = *this; rest.offsets < table.data + table.size; ++rest.offsets) {
      rest.PrefetchFrom<1>(0, prefetcher);
    }
  }
};

// Place i lies steps[k] further for each bit k of i. These few steps stay in registers, and an
// addition is far cheaper than loading each offset beside each vector.
struct DoubledPlaces {
  uintptr_t base;
  const int64_t* steps;

  JAXPACK_INLINE char* operator[](int i) const {
    uintptr_t place = base;
    if (i & 16) place = Unfolded(place + steps[4]);
    if (i & 8) place = Unfolded(place + steps[3]);
    if (i & 4) place = Unfolded(place + steps[2]);
    if (i & 2) place = Unfolded(place + steps[1]);
    return reinterpret_cast<char*>(i & 1 ? place + steps[0] : place);
  }

  template <int Count, bool ForWrite>
  JAXPACK_INLINE void PrefetchFrom(int first, Prefetcher<ForWrite> prefetcher) const {
    prefetcher.template Each<Count>(
        0, [&](int i) JAXPACK_LAMBDA { return Address((*this)[first + i]); });
  }
};

// The steps between the first `count` places of a table that doubles.
class Doublings {
 public:
  JAXPACK_INLINE Doublings(Table table, int count) {
    for (int k = 0; 1 << k < count; ++k) steps_[k] = table.data[1 << k] - table.data[0];
  }

  JAXPACK_INLINE DoubledPlaces From(uintptr_t base) const { return {base, steps_}; }

 private:
  int64_t steps_[kMostDoublings] = {};
};

// As many prefetches as a pass has rows, which it issues in parts between its shuffles. In one
// burst they would stall it, and then leave memory idle while it works.
template <bool ForWrite>
struct Prefetches {
  bool are_due;
  ListedPlaces places;
  Prefetcher<ForWrite> prefetcher;

  template <int Count>
  JAXPACK_INLINE void Issue(int part) const {
    if (are_due) places.PrefetchFrom<Count>(part * Count, prefetcher);
  }
};

struct NoPrefetches {
  template <int Count>
  JAXPACK_INLINE void Issue(int) const {}
};

template <int Stride>
struct EvenPlaces {
  uintptr_t base;

  JAXPACK_INLINE char* operator[](int i) const {
    return reinterpret_cast<char*>(base + i * Stride);
  }
};

// What padding rows read, or write in vain. It spares each row a test.
template <int Bytes>
class SpareRow {
 public:
  explicit SpareRow(const Buffers& buffers) {
    for (int at = 0; at < Bytes; at += kLane) Move<kLane>(buffers.padding, bytes_ + at);
  }

  // Copies the offsets of `rows`, with the padding rows led here.
  template <int Count>
  JAXPACK_INLINE void Substitute(ListedPlaces rows, int64_t (&offsets)[Count]) {
    const int64_t here = Address(bytes_) - rows.base;
    Unroll<Count>([&](auto i) JAXPACK_LAMBDA {
      offsets[i] = rows.offsets[i] == kPaddingRow ? here : rows.offsets[i];
    });
  }

 private:
  alignas(kCacheLine) char bytes_[Bytes];
};

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_PLACES_H_
