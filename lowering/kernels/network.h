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
                                 int64_t ahead) {
    V v[Ways * kPerRow];
    if constexpr (Interleave) {
      Unroll<Ways * kPerRow>([&](auto i) JAXPACK_LAMBDA {
        const int64_t row = rows[i / kPerRow];
        const char* source = padding;
        if (row != kPaddingRow) {
          source = from + row + at + i % kPerRow * kSecond;
          Prefetch<false>(source, ahead);
        }
        v[i] = Load<V>(source);
      });
      Transpose<Ways, kColumns>(v);
      Unroll<kLanes>([&](auto lane) JAXPACK_LAMBDA {
        Unroll<Ways * kPerRow>([&](auto i) JAXPACK_LAMBDA {
          StoreLane<decltype(lane)::value>(to + pieces[Piece(i, lane)], v[i]);
        });
      });
    } else {
      Unroll<Ways * kPerRow>([&](auto i) JAXPACK_LAMBDA {
        v[i] = LoadLanes<V>([&](int lane) JAXPACK_LAMBDA {
          return from + pieces[Piece(i, lane)];
        });
      });
      Transpose<kColumns, Ways>(v);
      Unroll<Ways * kPerRow>([&](auto i) JAXPACK_LAMBDA {
        const int64_t row = rows[i / kPerRow];
        if (row == kPaddingRow) return;
        char* target = to + row + at + i % kPerRow * kSecond;
        Prefetch<true>(target, ahead);
        Store(target, v[i]);
      });
    }
  }
};

struct Stage {
  alignas(kCacheLine) char bytes[kStageBytes];
  int64_t places[kStageBytes / kCacheLine];
};

// Moves at least a cache line, to or from the stage.
template <bool Out>
JAXPACK_INLINE void MoveColumn(const char* from, char* to, int64_t bytes, int64_t ahead) {
  auto move = [&](int64_t at) JAXPACK_LAMBDA {
    Prefetch<Out>((Out ? to : from) + at, ahead);
    Move<kCacheLine>(from + at, to + at);
  };
  for (int64_t at = 0; at < bytes - kCacheLine; at += kCacheLine) move(at);
  move(bytes - kCacheLine);
}

template <bool Interleave, int Width, int Ways>
void MoveNetwork(const Nest& nest, const Buffers& buffers, int64_t begin, int64_t end) {
  // Past eight rows, the long networks of odd counts spill at any width.
  constexpr int kBytes = IsPowerOfTwo(Ways) || Ways < 8 ? kWidestVector : kLane;
  const int64_t length = nest.length;
  const int64_t row_ahead = Interleave ? nest.read_ahead : nest.write_ahead;
  const int64_t piece_ahead = Interleave ? nest.write_ahead : nest.read_ahead;
  const Table rows = nest.rows, pieces = nest.pieces, lines = nest.lines;
  Stage stage;
  char padding[kWidestVector];
  for (int i = 0; i < kWidestVector; ++i) padding[i] = buffers.padding[i % kLane];

  // Several sets of rows each visit a piece's cache line, which strides of a
  // power of two evict between visits. A stage gives the sets compact lines.
  const bool staged = Ways * Width == kLane && nest.staged;
  const int64_t column = rows.size * Width;
  const int64_t* const places = staged ? stage.places : pieces.data;
  if (staged) {
    for (int64_t i = 0; i < pieces.size; ++i) stage.places[i] = i * column;
  }

  Walk(nest, buffers, begin, end, [&](const char* from, char* to) JAXPACK_LAMBDA {
    if (!Interleave && staged) {
      for (int64_t i = 0; i < pieces.size; ++i) {
        MoveColumn<false>(from + pieces.data[i], stage.bytes + i * column, column, piece_ahead);
      }
      from = stage.bytes;
    }
    char* const landing = Interleave && staged ? stage.bytes : to;
    const int64_t* line = lines.data;
    for (int64_t next_row = 0; next_row < rows.size; next_row += Ways) {
      // A last, partial set of rows or bytes overlaps the one before it.
      const int64_t row = next_row + Ways > rows.size ? rows.size - Ways : next_row;
      const char* const source = from + (Interleave ? 0 : row * Width);
      char* const target = landing + (Interleave ? row * Width : 0);
      int64_t done = 0;
      auto run = [&](auto pass, int64_t at) JAXPACK_LAMBDA {
        // Each pass prefetches as many lines as it moves, which spreads the misses.
        constexpr int kLines = (Ways * decltype(pass)::kAdvance + kCacheLine - 1) / kCacheLine;
        for (int i = 0; i < kLines && line < lines.data + lines.size; ++i) {
          Prefetch<Interleave>(Interleave ? to : from, static_cast<uint64_t>(*line++) + piece_ahead);
        }
        pass.Run(source, target, rows.data + row, places + done / kLane * Ways, at, padding,
                 row_ahead);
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
    if (Interleave && staged) {
      for (int64_t i = 0; i < pieces.size; ++i) {
        MoveColumn<true>(stage.bytes + i * column, to + pieces.data[i], column, piece_ahead);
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
  if constexpr (kWidestVector == 64 && !IsPowerOfTwo(Ways)) {
    return avx2::Choose(nest);  // AVX-512 gains nothing here, and is slow to compile.
  } else {
    if constexpr (kWidestVector == 64) {
      if (nest.length % 64 >= 32 && nest.length < 128) return avx2::Choose(nest);
    }
    return MoveNetwork<Interleave, Width, Ways>;
  }
}

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_NETWORK_H_
