// Walking a range of a nest's loops.

#ifndef JAXPACK_KERNELS_WALK_H_
#define JAXPACK_KERNELS_WALK_H_

#include "position.h"
#include "vector.h"

namespace jaxpack {
namespace {

// The sides that a block prefetches. A small one has no time to ask in its loop
// whether its writes have a distance.
enum class Ahead { kNone, kReads, kNearReads, kBoth, kFarBoth, kAsk };

// Only this variant of a permute or a staged network can stream. It suits lines from memory.
constexpr Ahead kStreamingAhead = Ahead::kFarBoth;

JAXPACK_INLINE uintptr_t Address(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

// A prefetch may point outside its buffer, which pointer arithmetic may not.
template <bool ForWrite, Ahead Sides = Ahead::kAsk>
JAXPACK_INLINE void Prefetch(const char* address, uint64_t ahead) {
  const bool writes = Sides == Ahead::kAsk ? ahead != 0 : Sides >= Ahead::kBoth;
  if (ForWrite ? !writes : Sides == Ahead::kNone) return;
  constexpr bool kIsNear = ForWrite ? Sides != Ahead::kFarBoth : Sides == Ahead::kNearReads;
  __builtin_prefetch(reinterpret_cast<const char*>(Address(address) + ahead), ForWrite && kIsNear,
                     kIsNear ? 3 : 2);
}

template <Ahead Sides>
using AheadConstant = std::integral_constant<Ahead, Sides>;

// The kernel that choose(sides) gives for what `nest` prefetches.
template <typename F>
MoveBlocks ChooseAhead(const Nest& nest, F choose) {
  if (nest.ahead.write && !nest.writes_near) return choose(AheadConstant<Ahead::kFarBoth>{});
  if (nest.ahead.write) return choose(AheadConstant<Ahead::kBoth>{});
  if (!nest.ahead.read) return choose(AheadConstant<Ahead::kNone>{});
  if (nest.reads_near) return choose(AheadConstant<Ahead::kNearReads>{});
  return choose(AheadConstant<Ahead::kReads>{});
}

// Whether every line that `nest` writes at `places` starts where one of the caches' does.
inline bool WritesAlignedLines(const Nest& nest, Table places, const char* result) {
  uint64_t bits = Address(result) | nest.write;
  for (int64_t i = 0; i < places.size; ++i) bits |= places.data[i];
  for (int64_t i = 0; i < nest.depth; ++i) bits |= nest.loops[i].write;
  return bits % kCacheLine == 0;
}

// The kernel of the instruction set below this one.
inline MoveBlocks Narrower(const Nest& nest) {
  if constexpr (kWidestVector == 64) return avx2::Choose(nest);
  return baseline::Choose(nest);
}

// Calls move(from, to) at each step of `loop`, which has at least one.
template <typename F>
JAXPACK_INLINE void Repeat(const char* from, char* to, Loop loop, F move) {
  for (;; from += loop.read, to += loop.write) {
    move(from, to);
    if (--loop.size == 0) return;
  }
}

// Calls sweep(from, to, steps, ahead) for each stretch of the innermost loop in blocks
// [begin, end). That loop may have only two steps, so the next one also stays in registers.
template <typename F>
JAXPACK_INLINE void WalkSweeps(const Nest& nest, const Buffers& buffers, int64_t begin,
                               int64_t end, F sweep) {
  for (Position position(nest, buffers, begin, end); !position.done();) {
    const Plane plane = position.TakePlane();
    Repeat(plane.from, plane.to, plane.sweeps, [&](const char* from, char* to) JAXPACK_LAMBDA {
      sweep(from, to, plane.steps, plane.ahead);
    });
  }
}

// Calls move(from, to, ahead) for blocks [begin, end). Built on WalkSweeps, each kernel would be
// inlined through four more levels, and compile more slowly.
template <typename F>
JAXPACK_INLINE void Walk(const Nest& nest, const Buffers& buffers, int64_t begin,
                         int64_t end, F move) {
  for (Position position(nest, buffers, begin, end); !position.done();) {
    const Plane plane = position.TakePlane();
    const char* first_from = plane.from;
    char* first_to = plane.to;
    for (Loop sweeps = plane.sweeps;; first_from += sweeps.read, first_to += sweeps.write) {
      const char* from = first_from;
      char* to = first_to;
      for (Loop steps = plane.steps;; from += steps.read, to += steps.write) {
        move(from, to, plane.ahead);
        if (--steps.size == 0) break;
      }
      if (--sweeps.size == 0) break;
    }
  }
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_WALK_H_
