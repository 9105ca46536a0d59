// The plans that a thread has parsed. For a small array, parsing can take as long as the copy.

#ifndef JAXPACK_KERNELS_PLAN_CACHE_H_
#define JAXPACK_KERNELS_PLAN_CACHE_H_

#include <algorithm>

#include "plan.h"
#include "solo.h"

namespace jaxpack {

struct ParsedPlan {
  std::vector<int64_t> words;
  int64_t operand_bytes = -1, result_bytes = -1;
  Plan plan;
  const char* error = nullptr;
  SoloRace solo_race;
};

// What ParsePlan makes of these arguments. It lasts until this thread's next call.
inline ParsedPlan& CachedPlan(const int64_t* words, size_t count, int64_t operand_bytes,
                              int64_t result_bytes) {
  constexpr size_t kEntries = 61;  // A prime, which spreads aligned addresses.
  thread_local ParsedPlan entries[kEntries];
  // An executable keeps its words in one place, but a later one may get that place.
  ParsedPlan& entry = entries[reinterpret_cast<uintptr_t>(words) % kEntries];
  if (entry.operand_bytes != operand_bytes || entry.result_bytes != result_bytes ||
      !std::equal(words, words + count, entry.words.begin(), entry.words.end())) {
    entry = {{words, words + count}, operand_bytes, result_bytes};
    entry.error = ParsePlan(entry.words.data(), count, operand_bytes, result_bytes, entry.plan);
  }
  return entry;
}

}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_PLAN_CACHE_H_
