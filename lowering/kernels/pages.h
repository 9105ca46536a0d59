// The pages of a result. Only Linux is asked about them.

#ifndef JAXPACK_KERNELS_PAGES_H_
#define JAXPACK_KERNELS_PAGES_H_

#include <cstdint>

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace jaxpack {

constexpr uintptr_t kHugePage = 2 << 20;

// A fresh result costs a page fault for every 4 KB, far more than the copy.
inline void AskForHugePages([[maybe_unused]] char* result, [[maybe_unused]] int64_t bytes) {
#if defined(MADV_HUGEPAGE)
  const uintptr_t start = reinterpret_cast<uintptr_t>(result);
  const uintptr_t first = (start + kHugePage - 1) / kHugePage * kHugePage;
  const uintptr_t last = (start + bytes) / kHugePage * kHugePage;
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
#endif
}

// Whether the system has yet to give memory to the middle of `result`. The allocator may
// have written next to its ends.
inline bool IsUntouched([[maybe_unused]] char* result, [[maybe_unused]] int64_t bytes) {
#if defined(__linux__)
  const uintptr_t middle = reinterpret_cast<uintptr_t>(result + bytes / 2) / kHugePage * kHugePage;
  unsigned char state;
  return mincore(reinterpret_cast<void*>(middle), 1, &state) == 0 && !(state & 1);
#else
  return false;
#endif
}

}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_PAGES_H_
