#include "execute.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace jaxpack {
namespace {

// A fresh result costs a page fault for every 4 KB, far more than the copy.
void AskForHugePages([[maybe_unused]] char* result, [[maybe_unused]] int64_t bytes) {
#if defined(MADV_HUGEPAGE)
  constexpr uintptr_t kHugePage = 2 << 20;
  const uintptr_t start = reinterpret_cast<uintptr_t>(result);
  const uintptr_t first = (start + kHugePage - 1) / kHugePage * kHugePage;
  const uintptr_t last = (start + bytes) / kHugePage * kHugePage;
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
#endif
}

// Each worker owns one slice of every nest, so that it keeps to its own pages,
// and then takes tasks from the slices of workers that are late.
class Job {
 public:
  Job(Plan plan, const Buffers& buffers, const SimdLevel& simd, int64_t workers)
      : plan_(std::move(plan)), buffers_(buffers), simd_(simd),
        slices_(workers * plan_.nests.size()) {
    Slice* slice = slices_.data();
    for (int64_t worker = 0; worker < workers; ++worker) {
      for (const Nest& nest : plan_.nests) {
        const int64_t share = (nest.blocks + workers - 1) / workers;
        slice->next = worker * share;
        slice->end = std::min(nest.blocks, (worker + 1) * share);
        slice->task = std::max<int64_t>(1, plan_.task_bytes / nest.block_bytes);
        if (worker == 0) unfinished_ += nest.blocks;
        ++slice;
      }
    }
  }

  // Safe to call after the job is done: it then touches only `slices_`.
  void Work(int64_t worker) {
    const size_t nests = plan_.nests.size();
    int64_t finished = 0;
    for (size_t i = 0; i < slices_.size(); ++i) {
      Slice& slice = slices_[(worker * nests + i) % slices_.size()];
      const Nest& nest = plan_.nests[i % nests];
      while (slice.next.load(std::memory_order_relaxed) < slice.end) {
        const int64_t begin = slice.next.fetch_add(slice.task, std::memory_order_relaxed);
        const int64_t end = std::min(begin + slice.task, slice.end);
        if (begin >= end) break;
        simd_.choose(nest)(nest, buffers_, begin, end);
        finished += end - begin;
      }
    }
    unfinished_.fetch_sub(finished, std::memory_order_release);
  }

  void Wait() const {
    while (unfinished_.load(std::memory_order_acquire) > 0) std::this_thread::yield();
  }

 private:
  struct alignas(64) Slice {
    std::atomic<int64_t> next;
    int64_t end, task;
  };

  const Plan plan_;
  const Buffers buffers_;
  const SimdLevel simd_;
  std::vector<Slice> slices_;
  std::atomic<int64_t> unfinished_{0};
};

}  // namespace

void Execute(Plan plan, const Buffers& buffers, int64_t result_bytes,
             const SimdLevel& simd, const Threads& threads) {
  if (plan.huge_pages) AskForHugePages(buffers.result, result_bytes);
  const int64_t workers = std::min(plan.workers, threads.count);
  if (workers <= 1) {
    for (const Nest& nest : plan.nests) simd.choose(nest)(nest, buffers, 0, nest.blocks);
    return;
  }
  auto job = std::make_shared<Job>(std::move(plan), buffers, simd, workers);
  for (int64_t worker = 1; worker < workers; ++worker) {
    threads.schedule([job, worker] { job->Work(worker); });
  }
  job->Work(0);
  job->Wait();
}

}  // namespace jaxpack
