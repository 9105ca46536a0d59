// Compiled once for each instruction set, with JAXPACK_SIMD as its name.

#include "gather.h"
#include "network.h"
#include "run.h"
#include "shuffle.h"

namespace jaxpack::JAXPACK_SIMD {

MoveBlocks Choose(const Nest& nest) {
  switch (nest.kind) {
    case kInterleave:
      return ChooseNetwork<true>(nest);
    case kDeinterleave:
      return ChooseNetwork<false>(nest);
    case kShuffle:
      return ChooseShuffles(nest);
    case kGather:
      return ChooseGathers(nest);
    default:
      return ChooseRuns(nest);
  }
}

}  // namespace jaxpack::JAXPACK_SIMD
