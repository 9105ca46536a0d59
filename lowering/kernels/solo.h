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
    if (workers < 2 || result_bytes >= kLargeResult) return run(workers < 2);
    const bool is_solo = race_.rival_leads();
    race_.Record(is_solo, CostOf<Clock>(is_solo, kHandicap, run));
  }

 private:
  // From here those delays are small, and a wrong choice costs more than they do.
  static constexpr int64_t kLargeResult = 1 << 20;
  // Helpers that save less do not repay the delay after the call.
  static constexpr double kHandicap = 0.85;
  // During the first, a helper still spins, and holds some of the lines.
  static constexpr int kTrialCalls = 2;
  // One heat of the helpers on cold caches is enough to win it, so it ends with the trial.
  static constexpr int kFirstLead = kTrialCalls;

  Race race_{kTrialCalls, kFirstLead};
};

}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_SOLO_H_
