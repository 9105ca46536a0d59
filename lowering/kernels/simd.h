// This CPU: the instruction sets that it shares with this build, and its maker.

#ifndef JAXPACK_KERNELS_SIMD_H_
#define JAXPACK_KERNELS_SIMD_H_

#include <vector>

#include "nest.h"

namespace jaxpack {

struct SimdLevel {
  const char* name;
  MoveBlocks (*choose)(const Nest&);
  int narrowest_permute = 0;  // In bytes, or 0 if permute blocks go byte by byte.
};

// Narrowest first; never empty.
const std::vector<SimdLevel>& SimdLevels();

// 0 for a CPU of another maker.
int AmdFamily();

}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_SIMD_H_
