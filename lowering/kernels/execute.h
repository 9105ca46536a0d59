// Running a checked plan, on one thread or several.

#ifndef JAXPACK_KERNELS_EXECUTE_H_
#define JAXPACK_KERNELS_EXECUTE_H_

#include <functional>

#include "plan.h"
#include "simd.h"
#include "solo.h"

namespace jaxpack {

struct Threads {
  int64_t count;
  std::function<void(std::function<void()>)> schedule;
  SoloRace& solo_race;
};

// Returns when the result is complete. The caller works too, and waits only for
// tasks that a running thread has taken, so a busy pool cannot deadlock it.
void Execute(const Plan& plan, const Buffers& buffers, int64_t result_bytes,
             const SimdLevel& simd, const Threads& threads);

}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_EXECUTE_H_
