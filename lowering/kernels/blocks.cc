// Compiled once for each instruction set, with JAXPACK_SIMD as its name.

#include "gather.h"
#include "list.h"
#include "network.h"
#include "permute.h"
#include "run.h"
#include "shuffle.h"
#include "stream.h"
#include "zip.h"

namespace jaxpack::JAXPACK_SIMD {

MoveBlocks Choose(const Nest& nest) {
#if defined(__AVX512VBMI__)
  return nest.kind == kPermute ? ChoosePermutes(nest) : avx512::Choose(nest);
#else
  switch (nest.kind) {
    case kInterleave:
      return ChooseNetwork<true>(nest);
    case kDeinterleave:
      return ChooseNetwork<false>(nest);
    case kShuffle:
      return ChooseShuffles(nest);
    case kGather:
      return ChooseGathers(nest);
    case kPermute:
      return ChoosePermutes(nest);
    case kStream:
      return MoveStreams;
    case kZip:
      return ChooseZips<true>(nest);
    case kUnzip:
      return ChooseZips<false>(nest);
    case kList:
      return ChooseLists(nest);
    default:
      return ChooseRuns(nest);
  }
#endif
}

}  // namespace jaxpack::JAXPACK_SIMD
