// The instruction sets that this build and this CPU share.

#ifndef JAXPACK_KERNELS_SIMD_H_
#define JAXPACK_KERNELS_SIMD_H_

#include <vector>

#include "nest.h"

namespace jaxpack {

struct SimdLevel {
  const char* name;
  MoveBlocks (*choose)(const Nest&);
};

// Narrowest first; never empty.
const std::vector<SimdLevel>& SimdLevels();

}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_SIMD_H_
