// Choosing between a plan and its streaming rival, by timing the calls that are made anyway.
//
// Streaming halves the time if the result's lines come from memory, and loses if they lie in the
// L3 cache. No size tells which, because other programs and other machines share that cache.

#ifndef JAXPACK_KERNELS_RACE_H_
#define JAXPACK_KERNELS_RACE_H_

#include <algorithm>
#include <chrono>
#include <limits>
#include <mutex>
#include <unordered_map>

namespace jaxpack {

// One plan runs until it is slower than the other last was, or until that figure is stale.
class Race {
 public:
  bool rival_leads() const { return rival_leads_; }

  void Record(bool was_rival, double cost) {
    if (was_rival != rival_leads_) return;  // Another thread has ended that heat.
    ++calls_;
    steady_calls_ = cost < kClearGain * best_ ? 0 : steady_calls_ + 1;
    best_ = std::min(best_, cost);
    // The rival need not fill the caches first, so one call can show that it is slower.
    if (steady_calls_ < kPatience && !(was_rival && calls_ == 1)) return;
    if (best_ > to_beat_ || calls_ >= kLongestLead) {
      rival_leads_ = !rival_leads_;
      to_beat_ = best_;
      calls_ = 0;
    }
    best_ = kNone;
  }

 private:
  // A plan is judged by its best call in a heat, which lasts until so many calls have gained
  // nothing on that. The L3 cache can take a dozen to fill.
  static constexpr int kPatience = 3;
  static constexpr double kClearGain = 0.97;
  // Trying the slower plan this seldom costs about 3%.
  static constexpr int kLongestLead = 128;
  static constexpr double kNone = std::numeric_limits<double>::infinity();

  bool rival_leads_ = false;
  int calls_ = 0, steady_calls_ = 0;
  double best_ = kNone, to_beat_ = -1;
};

// Returns run(is_rival) for the plan that leads the race of `op`, which all threads share.
// The rival's time counts `handicap` times.
template <typename F>
auto RunLeader(const void* op, double handicap, F run) {
  constexpr size_t kMostRaces = 4096;  // Nothing tells when an executable has gone.
  static std::mutex mutex;
  static auto& races = *new std::unordered_map<const void*, Race>;  // Calls may outlast exit().

  std::unique_lock lock(mutex);
  if (races.size() > kMostRaces) races.clear();
  const bool is_rival = races[op].rival_leads();
  lock.unlock();

  const auto start = std::chrono::steady_clock::now();
  auto outcome = run(is_rival);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;

  lock.lock();
  races[op].Record(is_rival, taken.count() * (is_rival ? handicap : 1));
  return outcome;
}

}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_RACE_H_
