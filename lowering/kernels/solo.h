// Whether an op that is worth several threads is faster on the calling one alone.
//
// In a virtual machine, waking a helper costs the caller 15 microseconds. One that is awake may
// share the caller's core, which the host changes from one second to the next. It then saves
// nothing, and as it spins for more work, it delays whatever the caller does next.

#ifndef JAXPACK_KERNELS_SOLO_H_
#define JAXPACK_KERNELS_SOLO_H_

#include <cstdint>

#include "race.h"

namespace jaxpack {

class SoloRace {
 public:
  // Calls run(is_solo).
  template <typename Clock = std::chrono::steady_clock, typename F>
  void Run(int64_t workers, int64_t result_bytes, F run) {
    if (workers < 2 || result_bytes > kLargestResult) return run(workers < 2);
    const bool is_solo = race_.rival_leads();
    race_.Record(is_solo, CostOf<Clock>(is_solo, kHandicap, run));
  }

 private:
  // Beside a larger one, those delays are small.
  static constexpr int64_t kLargestResult = 4 << 20;
  // Helpers that save less do not repay the delay after the call.
  static constexpr double kHandicap = 0.85;
  // During the first, a helper still spins, and holds some of the lines.
  static constexpr int kTrialCalls = 2;
  // Short, because one slow heat of the helpers is enough to win it.
  static constexpr int kFirstLead = 32;

  Race race_{kTrialCalls, kFirstLead};
};

}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_SOLO_H_
