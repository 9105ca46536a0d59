#include "execute.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>

#include "pages.h"
#include "walk.h"

namespace jaxpack {
namespace {

// Each claim starts every nest again. After more tasks, an edge would not find its lines in cache.
constexpr int64_t kMostTasksAtOnce = 16;
// About as long as a last task takes. A system call would add up to 7% for a small array.
constexpr int64_t kLooksBeforeYielding = 1 << 13;

void Relay(const Part& part, const Buffers& buffers, const SimdLevel& simd, int64_t begin,
           int64_t end) {
  alignas(kCacheLine) char scratch[kScratchBytes];
  // Each leg prefetches for a later tile.
  auto run = [&](const std::vector<Nest>& legs, const Buffers& sides, Distances ahead) {
    for (Nest leg : legs) {
      leg.ahead = ahead;
      simd.choose(leg)(leg, sides, 0, leg.blocks);
    }
  };
  Buffers filling = buffers;
  filling.result = scratch;
  Walk(part.nest, buffers, begin, end, [&](const char* from, char* to, Distances ahead) {
    filling.operand = from;
    run(part.fill, filling, {ahead.read, 0});
    run(part.drain, {scratch, to, {}}, {0, ahead.write});
  });
}

// Task t moves the t-th fraction of every nest. Nests share their outermost loop,
// so edge tiles are moved while the interior beside them is still in cache.
void RunTasks(const Plan& plan, const Buffers& buffers, const SimdLevel& simd, int64_t first,
              int64_t count) {
  for (const Part& part : plan.parts) {
    const Nest& nest = part.nest;
    auto cut = [&](int64_t at) -> int64_t {
      if (at == 0 || at == plan.tasks) return at ? nest.blocks : 0;  // Wide division is a call.
      return Wide{nest.blocks} * at / plan.tasks;
    };
    const int64_t begin = cut(first), end = cut(first + count);
    if (begin == end) continue;
    if (nest.kind == kRelay) {
      Relay(part, buffers, simd, begin, end);
    } else {
      simd.choose(nest)(nest, buffers, begin, end);
    }
  }
}

// Each worker owns a range of tasks, so that it keeps to its own pages. It then takes tasks
// from workers that are late, at the far end: the owner has prefetched for the near one.
class Job {
 public:
  Job(const Plan& plan, const Buffers& buffers, const SimdLevel& simd, int64_t workers)
      : plan_(plan), buffers_(buffers), simd_(simd), ranges_(workers), unfinished_(plan_.tasks) {
    for (int64_t i = 0; i < workers; ++i) {
      Range& range = ranges_[i];
      range.begin = plan_.tasks / workers * i;
      range.end = i + 1 < workers ? plan_.tasks / workers * (i + 1) : plan_.tasks;
      range.unclaimed = range.end - range.begin;
    }
  }

  // Safe to call after the job is done: it then touches neither the plan nor a buffer.
  void Work(size_t worker) {
    int64_t finished = 0;
    for (size_t i = 0; i < ranges_.size(); ++i) {
      Range& range = ranges_[(worker + i) % ranges_.size()];
      while (const int64_t count = range.Claim()) {
        const int64_t first = i == 0 ? (range.begin += count) - count : range.end -= count;
        RunTasks(plan_, buffers_, simd_, first, count);
        finished += count;
      }
    }
    FinishStreams();
    unfinished_ -= finished;
  }

  bool HasTasksFor(size_t worker) const { return ranges_[worker].unclaimed > 0; }

  void Wait() const {
    for (int64_t looks = 0; unfinished_ > 0; ++looks) {
      if (looks > kLooksBeforeYielding) std::this_thread::yield();
    }
  }

 private:
  struct alignas(kCacheLine) Range {
    int64_t begin;  // Only the owner moves it.
    std::atomic<int64_t> end, unclaimed;

    // How many tasks the caller may take. They get fewer, so that the workers end together.
    int64_t Claim() {
      for (int64_t left = unclaimed; left > 0;) {
        const int64_t count = std::clamp<int64_t>(left / 4, 1, kMostTasksAtOnce);
        if (unclaimed.compare_exchange_weak(left, left - count)) return count;
      }
      return 0;
    }
  };

  const Plan& plan_;
  const Buffers buffers_;
  const SimdLevel simd_;
  std::vector<Range> ranges_;
  std::atomic<int64_t> unfinished_;
};

void RunAlone(const Plan& plan, const Buffers& buffers, const SimdLevel& simd) {
  for (int64_t task = 0; task < plan.tasks; task += kMostTasksAtOnce) {
    RunTasks(plan, buffers, simd, task, std::min(kMostTasksAtOnce, plan.tasks - task));
  }
  FinishStreams();
}

}  // namespace

void Execute(const Plan& plan, const Buffers& buffers, int64_t result_bytes,
             const SimdLevel& simd, const Threads& threads) {
  if (plan.huge_pages) AskForHugePages(buffers.result, result_bytes);
  const int64_t workers = std::min(plan.workers, threads.count);
  threads.solo_race.Run(workers, result_bytes, [&](bool is_solo) {
    if (is_solo) return RunAlone(plan, buffers, simd);
    auto job = std::make_shared<Job>(plan, buffers, simd, workers);
    for (int64_t worker = 1; worker < workers; ++worker) {
      // Waking helpers is so slow that the first few may do the work of the rest meanwhile.
      if (job->HasTasksFor(worker)) threads.schedule([job, worker] { job->Work(worker); });
    }
    job->Work(0);
    job->Wait();
  });
}

}  // namespace jaxpack
