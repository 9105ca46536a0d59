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

// Returns `value`, and hides where it came from. GCC would otherwise keep every address that
// it can work out early, until it runs out of registers.
template <bool When = true, typename T>
JAXPACK_INLINE T Opaque(T value) {
  if constexpr (When) asm volatile("" : "+r"(value));
  return value;
}

// The same, but equal values may still share a register. It keeps a compiler from summing steps
// ahead of their loop, and then spilling the sums.
JAXPACK_INLINE uintptr_t Unfolded(uintptr_t place) {
  asm("" : "+r"(place));
  return place;
}

template <typename Indices>
struct Unroller;

template <int... I>
struct Unroller<std::integer_sequence<int, I...>> {
  template <typename F>
  JAXPACK_INLINE void operator()([[maybe_unused]] F f) const {
    (f(std::integral_constant<int, I>{}), ...);
  }
};

// Unroll<N>(f) calls f(0) .. f(N - 1) with constants, so that arrays stay in registers. It is no
// function: a compiler copies the whole body at each level of inlining, which is most of its time.
template <int N>
constexpr Unroller<std::make_integer_sequence<int, N>> Unroll{};

template <int Bytes>
JAXPACK_INLINE void Move(const char* from, char* to) {
  constexpr int kStep = Bytes < kWidestVector ? Bytes : kWidestVector;
  Unroll<Bytes / kStep>([&](auto i) JAXPACK_LAMBDA {
    Store(to + i * kStep, Load<Vector<1, kStep>>(from + i * kStep));
  });
}

// Stores past the caches, where that can be asked for. `to` must be aligned.
template <typename V>
JAXPACK_INLINE void StoreStreamed(char* to, V vector) {
#if defined(__AVX2__)
  if constexpr (sizeof(V) == 64) {
    _mm512_stream_si512(reinterpret_cast<__m512i*>(to), (__m512i)vector);
  } else {
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to), (__m256i)vector);
  }
#else
  Store(to, vector);
#endif
}

JAXPACK_INLINE void StreamLine(const char* from, char* to) {
  Unroll<kCacheLine / kWidestVector>([&](auto i) JAXPACK_LAMBDA {
    StoreStreamed(to + i * kWidestVector, Load<Vector<1, kWidestVector>>(from + i * kWidestVector));
  });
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

// The halves of a vector of 64 bytes.
#if defined(__AVX512BW__)
template <typename V>
JAXPACK_INLINE V LoadHalves(const char* low, const char* high) {
  return (V)_mm512_inserti64x4(_mm512_castsi256_si512(Load<__m256i>(low)), Load<__m256i>(high), 1);
}

template <bool High, typename V>
JAXPACK_INLINE void StoreHalf(char* to, V vector) {
  const auto whole = (__m512i)vector;
  Store(to, High ? _mm512_extracti64x4_epi64(whole, 1) : _mm512_castsi512_si256(whole));
}
#endif

template <typename Pattern, typename V, int... I>
JAXPACK_INLINE V ShuffleOver(V a, V b, std::integer_sequence<int, I...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, Pattern::Source(I, sizeof...(I))...);
#else
  constexpr V kIndices{Pattern::Source(I, sizeof...(I))...};
  return __builtin_shuffle(a, b, kIndices);
#endif
}

// Element i is element Pattern::Source(i, per_vector) of the concatenation of `a` and `b`.
template <typename Pattern, typename V>
JAXPACK_INLINE V Shuffle(V a, V b) {
  return ShuffleOver<Pattern>(a, b, std::make_integer_sequence<int, sizeof(V) / sizeof(a[0])>{});
}

// In each lane, bytes[indices[i]], or 0 where the index has its top bit set.
template <typename V>
JAXPACK_INLINE V LookUp(V bytes, V indices) {
#if defined(__SSSE3__)
  if constexpr (sizeof(V) == 32) {
    return (V)_mm256_shuffle_epi8((__m256i)bytes, (__m256i)indices);
  } else {
    return (V)_mm_shuffle_epi8((__m128i)bytes, (__m128i)indices);
  }
#elif defined(__aarch64__)
  return (V)vqtbl1q_u8((uint8x16_t)bytes, (uint8x16_t)indices);
#else
  V found{};
  for (int i = 0; i < kLane; ++i) found[i] = bytes[indices[i] % kLane];
  return found & (V)(indices < 128);
#endif
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_VECTOR_H_
