// Patterns in a block's tables, which let a kernel do without reading them.

#ifndef JAXPACK_KERNELS_PATTERNS_H_
#define JAXPACK_KERNELS_PATTERNS_H_

#include "nest.h"

namespace jaxpack {

// Sets the fields that describe them. Here and below, the tables' sizes and offsets must have been
// checked. This runs on every call, and a small array is moved in a few microseconds.
void FindNetworkPatterns(Nest& nest);

// Whether offset i is the sum of those at the bits of i.
bool DoublesFromZero(Table table);

}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_PATTERNS_H_
