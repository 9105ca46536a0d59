// A copy plan: what lowering/plan.py writes and the kernels run.

#ifndef JAXPACK_KERNELS_PLAN_H_
#define JAXPACK_KERNELS_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "nest.h"

namespace jaxpack {

using Wide = __int128;

// A nest, and if it is a relay, the nests that fill and then drain its scratch buffer.
struct Part {
  Nest nest;
  std::vector<Nest> fill, drain;
};

struct Plan {
  std::vector<Part> parts;  // They point into the words that were parsed.
  int64_t workers = 1;      // How many threads the copy is worth.
  int64_t tasks = 1;        // Into how many parts the work is cut.
  bool huge_pages = false;
};

// Parses `words`, and checks that no nest leaves either buffer and that the
// nests write as many bytes as the result holds. Returns null, or what is wrong.
const char* ParsePlan(const int64_t* words, size_t count, int64_t operand_bytes,
                      int64_t result_bytes, Plan& plan);

}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_PLAN_H_
