// Runs the plans on standard input, and prints a line for each: a verdict, then for
// each instruction set the address of the kernel that moved the first nest.
//
// A record is the plan, the operand, 16 bytes of padding and the expected result,
// each after its size in bytes. Every buffer is allocated at its exact size, so a
// sanitizer sees any stray byte.

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <thread>

#include "execute.h"
#include "plan_cache.h"
#include "walk.h"

template <typename T>
bool Read(std::vector<T>& field) {
  int64_t bytes;
  if (fread(&bytes, sizeof bytes, 1, stdin) != 1) return false;
  field = std::vector<T>(bytes / sizeof(T));
  return bytes == 0 || fread(field.data(), bytes, 1, stdin) == 1;
}

// Whether each block prefetches for the one that runs a leap later. A zip names its lines' ends.
bool PrefetchesLaterBlocks(const jaxpack::Nest& nest, const jaxpack::Buffers& buffers) {
  using namespace jaxpack;
  struct Visit {
    const char *from, *to;
    Distances ahead;
  };
  std::vector<Visit> visits;
  auto visit = [&](const char* from, char* to, Distances ahead) {
    visits.push_back({from, to, ahead});
  };
  Walk(nest, buffers, 0, nest.blocks / 3, visit);
  Walk(nest, buffers, nest.blocks / 3, nest.blocks, visit);
  size_t leap = nest.leap;
  for (int64_t i = nest.leap_loop + 1; i < nest.depth; ++i) leap *= nest.loops[i].size;
  const int64_t end = leap && (nest.kind == kZip || nest.kind == kUnzip) ? kCacheLine - 1 : 0;
  for (size_t i = 0; i + leap < visits.size(); ++i) {
    const Visit &now = visits[i], &later = visits[i + leap];
    if (now.ahead.read != (nest.ahead.read ? later.from - now.from + end : 0)) return false;
    if (now.ahead.write != (nest.ahead.write ? later.to - now.to + end : 0)) return false;
  }
  return true;
}

// Whether a sound plan is parsed only once, and again if a word or a buffer's size changes.
bool IsCached(std::vector<int64_t>& words, int64_t operand_bytes, int64_t result_bytes) {
  auto find = [&](int64_t spare_bytes) -> const jaxpack::ParsedPlan& {
    return jaxpack::CachedPlan(words.data(), words.size(), operand_bytes,
                               result_bytes + spare_bytes);
  };
  const_cast<jaxpack::Plan&>(find(0).plan).workers = -1;  // No parse gives that.
  const bool is_kept = find(0).plan.workers == -1;
  const bool heeds_sizes = find(1).error && !find(0).error;
  ++words[0];
  const bool heeds_words = find(0).error;
  --words[0];
  return is_kept && heeds_sizes && heeds_words;
}

// Whether repeated calls of an op are run both with a helper and without.
bool TriesOneThread() {
  using namespace jaxpack;
  const Plan plan{{}, 2, 2};
  SoloRace race;
  int helped = 0, calls = 0;
  const Threads threads{2, [&](std::function<void()>) { ++helped; }, race};
  while (helped == calls && calls < 1000) {
    Execute(plan, {}, 0, SimdLevels()[0], threads);
    ++calls;
  }
  return 0 < helped && helped < calls;
}

// How many of seven helpers are woken, if each does all that it can at once, or nothing.
int HelpersWoken(bool are_quick) {
  using namespace jaxpack;
  SoloRace race;
  int woken = 0;
  auto wake = [&](std::function<void()> task) {
    ++woken;
    if (are_quick) task();
  };
  Execute({{}, 8, 16}, {}, 0, SimdLevels()[0], {8, wake, race});
  return woken;
}

int main() {
  using namespace jaxpack;
  if (!TriesOneThread()) return fputs("an op never left its helper out", stderr), 1;
  if (HelpersWoken(true) != 1) return fputs("helpers were woken for no work", stderr), 1;
  if (HelpersWoken(false) != 7) return fputs("helpers were left asleep", stderr), 1;
  for (const SimdLevel& simd : SimdLevels()) printf("%s ", simd.name);
  puts("");
  std::vector<int64_t> words;
  std::vector<char> operand, padding, expected;
  while (Read(words) && Read(operand) && Read(padding) && Read(expected)) {
    Plan plan;
    if (ParsePlan(words.data(), words.size(), operand.size(), expected.size(), plan)) {
      puts("refused");
      continue;
    }
    bool is_right = IsCached(words, operand.size(), expected.size());
    for (const Part& part : plan.parts) {
      is_right &= PrefetchesLaterBlocks(part.nest, {operand.data(), expected.data(), {}});
    }
    for (const SimdLevel& simd : SimdLevels()) {
      for (int64_t workers : {1, 3}) {
        // Expected bytes are all below 0x80, so one that is not written shows.
        std::vector<char> result(expected.size(), '\xee');
        Buffers buffers{operand.data(), result.data(), {}};
        std::memcpy(buffers.padding, padding.data(), kLane);
        Plan split = plan;
        split.workers = workers;
        // Uneven ranges, from which a worker claims several tasks at once.
        split.tasks = std::max<int64_t>(plan.tasks, workers > 1 ? 41 : 1);
        std::vector<std::thread> threads;
        auto start = [&](std::function<void()> task) { threads.emplace_back(task); };
        SoloRace race;
        Execute(split, buffers, result.size(), simd, {workers, start, race});
        is_right &= result == expected && threads.empty() == (workers == 1);
        for (std::thread& thread : threads) thread.join();
      }
    }
    printf(is_right ? "right" : "wrong");
    for (const SimdLevel& simd : SimdLevels()) {
      const bool has_kernel = !plan.parts.empty() && plan.parts[0].nest.kind != kRelay;
      if (has_kernel) printf(" %p", reinterpret_cast<void*>(simd.choose(plan.parts[0].nest)));
    }
    puts("");
  }
}
