#include "simd.h"

namespace jaxpack {

const std::vector<SimdLevel>& SimdLevels() {
  static const auto* levels = [] {
    auto* found = new std::vector<SimdLevel>;
#if defined(__x86_64__)
    found->push_back({"sse2", baseline::Choose});
    if (__builtin_cpu_supports("avx2")) found->push_back({"avx2", avx2::Choose});
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512dq")) {
      found->push_back({"avx512", avx512::Choose, 2});
      if (__builtin_cpu_supports("avx512vbmi")) {
        found->push_back({"avx512vbmi", avx512vbmi::Choose, 1});
      }
    }
#elif defined(__aarch64__)
    found->push_back({"neon", baseline::Choose});
#else
    found->push_back({"generic", baseline::Choose});
#endif
    return found;
  }();
  return *levels;
}

bool IsAmd() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

}  // namespace jaxpack
