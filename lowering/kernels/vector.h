// Vectors of 16, 32 or 64 bytes, seen as lanes of 16, on the compiler's own
// vector extensions. Names are internal to each instruction set's object file.

#ifndef JAXPACK_KERNELS_VECTOR_H_
#define JAXPACK_KERNELS_VECTOR_H_

#include <cstdint>
#include <type_traits>
#include <utility>

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "nest.h"

// Unoptimised builds, which the sanitizers use, would take minutes to inline it all.
#if defined(__OPTIMIZE__)
#define JAXPACK_LAMBDA __attribute__((always_inline))
#else
#define JAXPACK_LAMBDA
#endif
#define JAXPACK_INLINE inline JAXPACK_LAMBDA

namespace jaxpack {
namespace {

#if defined(__AVX512BW__)
constexpr int kWidestVector = 64;
#elif defined(__AVX2__)
constexpr int kWidestVector = 32;
#else
constexpr int kWidestVector = 16;
#endif

template <int Width>
using Element = std::conditional_t<
    Width == 1, uint8_t,
    std::conditional_t<Width == 2, uint16_t,
                       std::conditional_t<Width == 4, uint32_t, uint64_t>>>;

template <int Width, int Bytes>
struct VectorOf {
  typedef Element<Width> Type __attribute__((vector_size(Bytes)));
};

template <int Width, int Bytes>
using Vector = typename VectorOf<Width, Bytes>::Type;

template <typename V>
JAXPACK_INLINE V Load(const void* from) {
  V vector;
  __builtin_memcpy(&vector, from, sizeof(V));
  return vector;
}

template <typename V>
JAXPACK_INLINE void Store(void* to, V vector) {
  __builtin_memcpy(to, &vector, sizeof(V));
}

template <typename F, int... I>
JAXPACK_INLINE void UnrollOver(F f, std::integer_sequence<int, I...>) {
  (f(std::integral_constant<int, I>{}), ...);
}

// Calls f(0) .. f(N - 1) with constants, so that arrays stay in registers.
template <int N, typename F>
JAXPACK_INLINE void Unroll(F f) {
  UnrollOver(f, std::make_integer_sequence<int, N>{});
}

template <int Bytes>
JAXPACK_INLINE void Move(const char* from, char* to) {
  constexpr int kStep = Bytes < kWidestVector ? Bytes : kWidestVector;
  Unroll<Bytes / kStep>([&](auto i) JAXPACK_LAMBDA {
    Store(to + i * kStep, Load<Vector<1, kStep>>(from + i * kStep));
  });
}

// Moves a cache line past the caches, where that can be asked for. `to` must be aligned.
JAXPACK_INLINE void StreamLine(const char* from, char* to) {
#if defined(__AVX512BW__)
  _mm512_stream_si512(reinterpret_cast<__m512i*>(to), Load<__m512i>(from));
#elif defined(__AVX2__)
  Unroll<2>([&](auto i) JAXPACK_LAMBDA {
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to) + i, Load<__m256i>(from + 32 * i));
  });
#else
  Move<kCacheLine>(from, to);
#endif
}

// Makes this thread's streamed lines visible before its later stores.
JAXPACK_INLINE void FinishStreams() {
#if defined(__SSE2__)
  _mm_sfence();
#endif
}

// A vector whose lane i is loaded from address(i).
template <typename V, typename F>
JAXPACK_INLINE V LoadLanes(F address) {
#if defined(__AVX2__)
  auto lane = [&](int i) JAXPACK_LAMBDA { return Load<__m128i>(address(i)); };
  if constexpr (sizeof(V) == 32) {
    return (V)_mm256_inserti128_si256(_mm256_castsi128_si256(lane(0)), lane(1), 1);
  } else if constexpr (sizeof(V) == 64) {
    __m512i v = _mm512_inserti32x4(_mm512_castsi128_si512(lane(0)), lane(1), 1);
    return (V)_mm512_inserti32x4(_mm512_inserti32x4(v, lane(2), 2), lane(3), 3);
  } else
#endif
    return Load<V>(address(0));
}

template <int Lane, typename V>
JAXPACK_INLINE void StoreLane(char* to, V vector) {
#if defined(__AVX2__)
  if constexpr (sizeof(V) == 32) {
    Store(to, _mm256_extracti128_si256((__m256i)vector, Lane));
  } else if constexpr (sizeof(V) == 64 && Lane > 0) {
    Store(to, _mm512_extracti32x4_epi32((__m512i)vector, Lane));
  } else if constexpr (sizeof(V) == 64) {
    Store(to, _mm512_castsi512_si128((__m512i)vector));
  } else
#endif
    Store(to, vector);
}

enum Pairing { kZipLow, kZipHigh, kEvens, kOdds, kEvenLanes, kOddLanes };

// Which element of the concatenation of two vectors lands at `i`.
constexpr int PairedIndex(Pairing pairing, int i, int per_lane, int per_vector) {
  const int lane_start = i - i % per_lane, j = i % per_lane;
  if (pairing == kZipLow || pairing == kZipHigh) {
    return j % 2 * per_vector + lane_start + j / 2 + (pairing == kZipHigh) * per_lane / 2;
  }
  if (pairing == kEvenLanes || pairing == kOddLanes) {
    return 2 * lane_start + (pairing == kOddLanes) * per_lane + j;
  }
  const int k = 2 * j + (pairing == kOdds);
  return k / per_lane * per_vector + lane_start + k % per_lane;
}

template <Pairing P, typename V, int... I>
JAXPACK_INLINE V PairOver(V a, V b, std::integer_sequence<int, I...>) {
  constexpr int kPerLane = kLane / sizeof(a[0]), kPerVector = sizeof...(I);
#if defined(__clang__)
  return __builtin_shufflevector(a, b, PairedIndex(P, I, kPerLane, kPerVector)...);
#else
  constexpr V kIndices{PairedIndex(P, I, kPerLane, kPerVector)...};
  return __builtin_shuffle(a, b, kIndices);
#endif
}

// Zips or unzips each lane of `a` with the same lane of `b`, or unzips whole lanes.
template <Pairing P, typename V>
JAXPACK_INLINE V Pair(V a, V b) {
  return PairOver<P>(a, b, std::make_integer_sequence<int, sizeof(V) / sizeof(a[0])>{});
}

using Bytes16 = Vector<1, kLane>;

// bytes[indices[i]], or 0 where the index has its top bit set.
JAXPACK_INLINE Bytes16 LookUp(Bytes16 bytes, Bytes16 indices) {
#if defined(__SSSE3__)
  return (Bytes16)_mm_shuffle_epi8((__m128i)bytes, (__m128i)indices);
#elif defined(__aarch64__)
  return (Bytes16)vqtbl1q_u8((uint8x16_t)bytes, (uint8x16_t)indices);
#else
  Bytes16 found{};
  for (int i = 0; i < kLane; ++i) found[i] = bytes[indices[i] % kLane];
  return found & (Bytes16)(indices < 128);
#endif
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_VECTOR_H_
