// The interleave and deinterleave blocks: register transposes of any number of
// rows, from one shuffle network.
//
// Read N registers as one list. A round of zips moves the element at p to 2p,
// modulo the length less one, and a round of unzips undoes that. Transposing an
// m x n matrix moves p to mp. So log2(m) zips do it when m is a power of two,
// and log2(n) unzips when n is, whatever the other side. Each lane of a wide
// vector runs the network on data of its own.

#ifndef JAXPACK_KERNELS_NETWORK_H_
#define JAXPACK_KERNELS_NETWORK_H_

#include "walk.h"

namespace jaxpack {
namespace {

constexpr bool IsPowerOfTwo(int n) { return (n & (n - 1)) == 0; }
constexpr int Log2(int n) { return n > 1 ? 1 + Log2(n / 2) : 0; }

template <int Rows, int Columns, typename V, int N>
JAXPACK_INLINE void Transpose(V (&v)[N]) {
  // x86 has no single instruction that unzips narrow elements.
  constexpr int kUnzipCost = sizeof(v[0][0]) < 4 ? 2 : 1;
  constexpr bool kZip = !IsPowerOfTwo(Columns) ||
                        (IsPowerOfTwo(Rows) && Log2(Rows) <= kUnzipCost * Log2(Columns));
  Unroll<Log2(kZip ? Rows : Columns)>([&](auto) JAXPACK_LAMBDA {
    V next[N];
    Unroll<N / 2>([&](auto i) JAXPACK_LAMBDA {
      if constexpr (kZip) {
        next[2 * i] = Pair<kZipLow>(v[i], v[i + N / 2]);
        next[2 * i + 1] = Pair<kZipHigh>(v[i], v[i + N / 2]);
      } else {
        next[i] = Pair<kEvens>(v[2 * i], v[2 * i + 1]);
        next[i + N / 2] = Pair<kOdds>(v[2 * i], v[2 * i + 1]);
      }
    });
    Unroll<N>([&](auto i) JAXPACK_LAMBDA { v[i] = next[i]; });
  });
}

// One pass of the network over `Ways` rows, from byte `at` of each.
template <bool Interleave, int Width, int Ways, int Bytes>
struct Pass {
  using V = Vector<Width, Bytes>;
  // The network pairs registers, so an odd number of rows gives two vectors each.
  static constexpr int kPerRow = 1 + Ways % 2;
  static constexpr int kLanes = Bytes / kLane;
  static constexpr int kColumns = kPerRow * kLane / Width;
  // A lone lane is the unit that finishes a row, so it runs its data twice.
  static constexpr int kSecond = kLanes > 1 ? Bytes : 0;
  static constexpr int kAdvance = Bytes + (kPerRow - 1) * kSecond;

  static constexpr int Piece(int vector, int lane) {
    return (vector / Ways * kSecond / kLane + lane) * Ways + vector % Ways;
  }

  static JAXPACK_INLINE void Run(const char* from, char* to, const int64_t* rows,
                                 const int64_t* pieces, int64_t at, const char* padding,
                                 int64_t read_ahead, int64_t write_ahead) {
    V v[Ways * kPerRow];
    if constexpr (Interleave) {
      Unroll<Ways * kPerRow>([&](auto i) JAXPACK_LAMBDA {
        const int64_t row = rows[i / kPerRow];
        const char* source = padding;
        if (row != kPaddingRow) source = from + row + at + i % kPerRow * kSecond;
        Prefetch<false>(source, read_ahead);
        v[i] = Load<V>(source);
      });
      Transpose<Ways, kColumns>(v);
      Unroll<kLanes>([&](auto lane) JAXPACK_LAMBDA {
        Unroll<Ways * kPerRow>([&](auto i) JAXPACK_LAMBDA {
          char* piece = to + pieces[Piece(i, lane)];
          if constexpr (i % 4 == 0) Prefetch<true>(piece, write_ahead);
          StoreLane<decltype(lane)::value>(piece, v[i]);
        });
      });
    } else {
      Unroll<Ways * kPerRow>([&](auto i) JAXPACK_LAMBDA {
        v[i] = LoadLanes<V>([&](int lane) JAXPACK_LAMBDA {
          const char* piece = from + pieces[Piece(i, lane)];
          if constexpr (i % 4 == 0) Prefetch<false>(piece, read_ahead);
          return piece;
        });
      });
      Transpose<kColumns, Ways>(v);
      Unroll<Ways * kPerRow>([&](auto i) JAXPACK_LAMBDA {
        const int64_t row = rows[i / kPerRow];
        if (row == kPaddingRow) return;
        char* target = to + row + at + i % kPerRow * kSecond;
        Prefetch<true>(target, write_ahead);
        Store(target, v[i]);
      });
    }
  }
};

template <bool Interleave, int Width, int Ways>
void MoveNetwork(const Nest& nest, const Buffers& buffers, int64_t begin, int64_t end) {
  // Uncommon row counts stop at 32 bytes, which halves the time to compile them.
  constexpr int kBytes = IsPowerOfTwo(Ways) || kWidestVector < 32 ? kWidestVector : 32;
  const int64_t length = nest.length;
  const int64_t read_ahead = nest.read_ahead, write_ahead = nest.write_ahead;
  const Table rows = nest.rows, pieces = nest.pieces;
  char padding[kWidestVector];
  for (int i = 0; i < kWidestVector; ++i) padding[i] = buffers.padding[i % kLane];

  Walk(nest, buffers, begin, end, [&](const char* from, char* to) JAXPACK_LAMBDA {
    for (int64_t next_row = 0; next_row < rows.size; next_row += Ways) {
      // A last, partial set of rows or bytes overlaps the one before it.
      const int64_t row = next_row + Ways > rows.size ? rows.size - Ways : next_row;
      const char* const source = from + (Interleave ? 0 : row * Width);
      char* const target = to + (Interleave ? row * Width : 0);
      int64_t done = 0;
      auto run = [&](auto pass, int64_t at) JAXPACK_LAMBDA {
        pass.Run(source, target, rows.data + row, pieces.data + done / kLane * Ways, at,
                 padding, read_ahead, write_ahead);
        done += pass.kAdvance;
      };
      if constexpr (kBytes > kLane) {
        constexpr Pass<Interleave, Width, Ways, kBytes> kWide;
        while (done + kWide.kAdvance <= length) run(kWide, done);
      }
      while (done < length) {
        run(Pass<Interleave, Width, Ways, kLane>{},
            done + kLane > length ? length - kLane : done);
      }
    }
  });
}

template <bool Interleave, int Width = 1, int Ways = kLane / Width>
MoveBlocks ChooseNetwork(const Nest& nest) {
  if constexpr (Width < 8 && Ways == kLane / Width) {
    if (nest.width > Width) return ChooseNetwork<Interleave, 2 * Width>(nest);
  }
  if constexpr (Ways > 2) {
    if (nest.rows.size < Ways) return ChooseNetwork<Interleave, Width, Ways - 1>(nest);
  }
  return MoveNetwork<Interleave, Width, Ways>;
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_NETWORK_H_
