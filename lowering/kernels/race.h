// Choosing between an op's usual way and a rival, by timing the calls that are made anyway.
//
// It settles what no size tells, because it depends on other programs and other machines.

#ifndef JAXPACK_KERNELS_RACE_H_
#define JAXPACK_KERNELS_RACE_H_

#include <algorithm>
#include <chrono>
#include <limits>
#include <mutex>
#include <unordered_map>

namespace jaxpack {

// One way runs until it is slower than the other last was, or until that figure is stale.
class Race {
 public:
  // The rival need not fill the L3 cache first, so its `trial` calls can show that it is slower.
  // It leads for `first_lead` calls, and twice as long after each win in a row.
  explicit Race(int trial = 1, int first_lead = kLongestLead)
      : trial_(trial), first_lead_(first_lead), rival_lead_(first_lead) {}

  bool rival_leads() const { return rival_leads_; }

  void Record(bool was_rival, double cost) {
    if (was_rival != rival_leads_) return;  // Another thread has ended that heat.
    ++calls_;
    steady_calls_ = cost < kClearGain * best_ ? 0 : steady_calls_ + 1;
    best_ = std::min(best_, cost);
    if (steady_calls_ < kPatience && !(was_rival && calls_ == trial_)) return;
    const bool is_stale = calls_ >= (was_rival ? rival_lead_ : kLongestLead);
    if (best_ <= to_beat_ && !was_rival) rival_lead_ = first_lead_;
    if (is_stale && was_rival) rival_lead_ = std::min(2 * rival_lead_, kLongestLead);
    if (best_ > to_beat_ || is_stale) {
      rival_leads_ = !rival_leads_;
      to_beat_ = best_;
      calls_ = 0;
    }
    best_ = kNone;
  }

 private:
  // A way is judged by its best call in a heat, which lasts until so many calls have gained
  // nothing on that. The L3 cache can take a dozen to fill.
  static constexpr int kPatience = 3;
  static constexpr double kClearGain = 0.97;
  // Trying the slower way this seldom costs about 3%.
  static constexpr int kLongestLead = 128;
  static constexpr double kNone = std::numeric_limits<double>::infinity();

  int trial_, first_lead_, rival_lead_;
  bool rival_leads_ = false;
  int calls_ = 0, steady_calls_ = 0;
  double best_ = kNone, to_beat_ = -1;
};

// The seconds that run(is_rival) takes. The rival's count `handicap` times.
template <typename Clock = std::chrono::steady_clock, typename F>
double CostOf(bool is_rival, double handicap, F run) {
  const auto start = Clock::now();
  run(is_rival);
  const std::chrono::duration<double> taken = Clock::now() - start;
  return taken.count() * (is_rival ? handicap : 1);
}

// Calls run(is_rival) for the plan that leads the race of `op`, which all threads share.
template <typename F>
void RunLeader(const void* op, double handicap, F run) {
  constexpr size_t kMostRaces = 4096;  // Nothing tells when an executable has gone.
  static std::mutex mutex;
  static auto& races = *new std::unordered_map<const void*, Race>;  // Calls may outlast exit().

  std::unique_lock lock(mutex);
  if (races.size() > kMostRaces) races.clear();
  const bool is_rival = races[op].rival_leads();
  lock.unlock();
  const double cost = CostOf(is_rival, handicap, run);
  lock.lock();
  races[op].Record(is_rival, cost);
}

}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_RACE_H_
