#include "simd.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace jaxpack {

const std::vector<SimdLevel>& SimdLevels() {
  static const auto* levels = [] {
    auto* found = new std::vector<SimdLevel>;
#if defined(__x86_64__)
    found->push_back({"sse4.1", baseline::Choose});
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

int AmdFamily() {
#if defined(__x86_64__)
  unsigned signature, other;
  if (__builtin_cpu_is("amd") && __get_cpuid(1, &signature, &other, &other, &other)) {
    return (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
  }
#endif
  return 0;
}

}  // namespace jaxpack
