// The permute block: up to 16 windows of the operand become up to 16 of the result,
// through rounds of two-register permutes whose indices come from the plan.
//
// With N registers, a round makes registers 2i and 2i + 1 from registers i and
// i + N/2. After log2(N) rounds, window j of the result is in the register whose
// number is j with its bits reversed.

#ifndef JAXPACK_KERNELS_PERMUTE_H_
#define JAXPACK_KERNELS_PERMUTE_H_

#include "transpose.h"
#include "walk.h"

namespace jaxpack {
namespace {

constexpr int Reversed(int number, int count) {
  return count > 1 ? number % 2 * count / 2 + Reversed(number / 2, count / 2) : 0;
}

// For a plan that was made on a CPU with more instructions than this one.
inline void MovePermutesByBytes(const Nest& nest, const Buffers& buffers, int64_t begin,
                                int64_t end) {
  const int count = nest.registers, tables = nest.tables, width = nest.width;
  const auto* indices = reinterpret_cast<const uint8_t*>(nest.indices.data);
  int sources[kMostWindows][kWindow];  // Each as kWindow * window + byte.
  for (int64_t piece = 0; piece < nest.pieces.size; ++piece) {
    for (int i = 0; i < kWindow; ++i) {
      int at = i, reg = Reversed(piece, count);
      for (int round = Log2(count) - 1; round >= 0; --round) {
        const uint8_t* table = indices + (round * tables + reg % tables) * kWindow;
        at = table[at - at % width] * width + at % width;
        reg = reg / 2 + at / kWindow % 2 * count / 2;
        at %= kWindow;
      }
      sources[piece][i] = reg * kWindow + at;
    }
  }
  Walk(nest, buffers, begin, end, [&](const char* from, char* to, Distances) {
    for (int64_t piece = 0; piece < nest.pieces.size; ++piece) {
      for (int i = 0; i < nest.length; ++i) {
        const int row = sources[piece][i] / kWindow, at = sources[piece][i] % kWindow;
        const int64_t start = row < nest.rows.size ? nest.rows.data[row] : kPaddingRow;
        const bool is_read = start != kPaddingRow && at < nest.tail;
        to[nest.pieces.data[piece] + i] = is_read ? from[start + at] : buffers.padding[at % kLane];
      }
    }
  });
}

#if defined(__AVX512BW__)

template <int Width>
JAXPACK_INLINE __m512i Permute(__m512i a, __m512i indices, __m512i b) {
  if constexpr (Width == 1) return _mm512_permutex2var_epi8(a, indices, b);
  if constexpr (Width == 2) return _mm512_permutex2var_epi16(a, indices, b);
  return _mm512_permutex2var_epi32(a, indices, b);
}

template <int Width, int N, Ahead Sides, int Tables = N == kMostWindows ? kSharedTables : N>
void MovePermutes(const Nest& nest, const Buffers& buffers, int64_t begin, int64_t end) {
  const int64_t writes = nest.pieces.size;
  const __mmask64 read_mask = ~uint64_t{0} >> (kWindow - nest.tail);
  const __mmask64 write_mask = ~uint64_t{0} >> (kWindow - nest.length);
  // Beyond the caches of Zen 5, a move with a mask is slower even if the mask is full.
  const bool reads_whole = nest.tail == kWindow, writes_whole = nest.length == kWindow;
  const bool streams =
      nest.streams && writes_whole && WritesAlignedLines(nest, nest.pieces, buffers.result);
  const __m512i padding = _mm512_broadcast_i32x4(Load<__m128i>(buffers.padding));
  // Local copies can stay in registers, unless there are too many.
  __m512i indices[Log2(N) * Tables];
  int64_t local_rows[N], local_pieces[N];
  Unroll<Log2(N) * Tables>([&](auto i) JAXPACK_LAMBDA {
    indices[i] = Load<__m512i>(nest.indices.data + i * kWindow / sizeof(int64_t));
  });
  Unroll<N>([&](auto i) JAXPACK_LAMBDA {
    local_rows[i] = i < nest.rows.size ? nest.rows.data[i] : kPaddingRow;
    local_pieces[i] = i < writes ? nest.pieces.data[i] : 0;
  });

  Walk(nest, buffers, begin, end, [&](const char* from, char* to, Distances ahead) JAXPACK_LAMBDA {
    const int64_t* const rows = Opaque<N == kMostWindows>(local_rows);
    const int64_t* const pieces = Opaque<N == kMostWindows>(local_pieces);
    const __m512i* const tables = Opaque<Tables == kMostWindows>(indices);
    const uintptr_t later_from = Opaque<(N > 2)>(Address(from) + ahead.read);
    const uintptr_t later_to = Opaque<(N > 2)>(Address(to) + ahead.write);
    __m512i v[N];
    auto load = [&](auto is_whole) JAXPACK_LAMBDA {
      Unroll<N>([&](auto i) JAXPACK_LAMBDA {
        v[i] = padding;
        if (rows[i] == kPaddingRow) return;
        const char* const row = from + rows[i];
        Prefetch<false, Sides>(reinterpret_cast<const char*>(later_from), rows[i]);
        v[i] = is_whole ? Load<__m512i>(row) : _mm512_maskz_loadu_epi8(read_mask, row);
      });
    };
    reads_whole ? load(std::true_type{}) : load(std::false_type{});
    Unroll<Log2(N)>([&](auto round) JAXPACK_LAMBDA {
      __m512i next[N];
      Unroll<N>([&](auto i) JAXPACK_LAMBDA {
        const __m512i table = tables[round * Tables + i % Tables];
        next[i] = Permute<Width>(v[i / 2], table, v[i / 2 + N / 2]);
      });
      Unroll<N>([&](auto i) JAXPACK_LAMBDA { v[i] = next[i]; });
    });
    auto store = [&](auto is_whole, auto is_streamed) JAXPACK_LAMBDA {
      Unroll<N>([&](auto i) JAXPACK_LAMBDA {
        if (i >= writes) return;
        constexpr int kRegister = Reversed(i, N);
        char* const to_piece = to + pieces[i];
        if (is_streamed) return StoreStreamed(to_piece, v[kRegister]);
        Prefetch<true, Sides>(reinterpret_cast<const char*>(later_to), pieces[i]);
        if (is_whole) return Store(to_piece, v[kRegister]);
        _mm512_mask_storeu_epi8(to_piece, write_mask, v[kRegister]);
      });
    };
    constexpr std::true_type yes;
    constexpr std::false_type no;
    if (Sides == kStreamingAhead && streams) return store(yes, yes);
    writes_whole ? store(yes, no) : store(no, no);
  });
}

template <int Width, int N = kMostWindows>
MoveBlocks ChoosePermutesOf(const Nest& nest) {
  if constexpr (N > 2) {
    if (nest.registers < N) return ChoosePermutesOf<Width, N / 2>(nest);
  }
  if constexpr (N == kMostWindows) {
    // These are slow to compile, and their shuffles hide a needless prefetch.
    if (nest.tables == N) {
      if (nest.streams || nest.ahead.write) return MovePermutes<Width, N, kStreamingAhead, N>;
      return MovePermutes<Width, N, Ahead::kReads, N>;
    }
  }
  if (nest.streams) return MovePermutes<Width, N, kStreamingAhead>;
  return ChooseAhead(nest, [](auto sides) { return MovePermutes<Width, N, sides()>; });
}

#endif

inline MoveBlocks ChoosePermutes([[maybe_unused]] const Nest& nest) {
#if defined(__AVX512VBMI__)
  return nest.width == 1 ? ChoosePermutesOf<1>(nest) : avx512::Choose(nest);
#elif defined(__AVX512BW__)
  if (nest.width == 1) return MovePermutesByBytes;
  return nest.width == 2 ? ChoosePermutesOf<2>(nest) : ChoosePermutesOf<4>(nest);
#else
  return MovePermutesByBytes;
#endif
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_PERMUTE_H_
