#include "patterns.h"

#include <algorithm>

namespace jaxpack {
namespace {

bool HasDensePieces(const Nest& nest, int64_t ways) {
  const int64_t* piece = nest.pieces.data;
  const int64_t size = std::max<int64_t>(kLane, nest.rows.size * nest.width);
  for (int64_t at = 0; at < nest.length; at += kLane) {
    const int64_t first = std::min(at, nest.length - kLane) * nest.rows.size;
    for (int64_t i = 0; i < ways; ++i) {
      if (*piece++ != first + i * size) return false;
    }
  }
  return true;
}

bool HasPairedPieces(const Nest& nest, int64_t ways) {
  if (ways % 2) return false;
  for (int64_t i = 0; i < nest.pieces.size; i += 2) {
    if (nest.pieces.data[i] + kLane != nest.pieces.data[i + 1]) return false;
  }
  return true;
}

bool IsTall(const Nest& nest, int64_t ways) {
  const int64_t rows = nest.rows.size, column = rows * nest.width;
  if (rows % 2 == 0 || rows <= ways || rows > kTallest || nest.length % kLane) return false;
  for (int64_t first = 0; first < nest.pieces.size; first += ways) {
    const int64_t* lane = nest.pieces.data + first;
    for (int64_t i = 1; i < ways; ++i) {
      if (lane[i] - lane[i - 1] != column) return false;
    }
  }
  return true;
}

// Whether the first `side` of `count` offsets double, and each later set lies as they do. The last
// set may overlap the one before it.
template <typename F>
bool RepeatsDoubling(F offset, int64_t count, int64_t side) {
  auto gap = [&](int64_t from, int64_t to) { return offset(to) - offset(from); };
  for (int64_t i = 1; i < side; ++i) {
    if (gap(i & (i - 1), i) != gap(0, i & -i)) return false;
  }
  for (int64_t next = side; next < count; next += side) {
    const int64_t first = std::min(next, count - side);
    for (int64_t i = 1; i < side; ++i) {
      if (gap(first, first + i) != gap(0, i)) return false;
    }
  }
  return true;
}

int AlikePasses(const Nest& nest) {
  const Table rows = nest.rows, pieces = nest.pieces;
  const int64_t per_lane = kLane / nest.width, columns = nest.length / nest.width;
  if (nest.has_padding_rows || columns < 2 * per_lane) return 0;
  // The table's last lane overlaps the one before it.
  const int64_t whole = columns / per_lane * per_lane;
  auto column = [&](int64_t i) { return pieces.data[i < whole ? i : pieces.size - columns + i]; };
  if (!RepeatsDoubling(column, columns, 2 * per_lane)) return 0;
  int heights = 0;
  for (int height = 2; height <= std::min<int64_t>(rows.size, 1 << kMostDoublings); height *= 2) {
    if (!RepeatsDoubling([&](int64_t i) { return rows.data[i]; }, rows.size, height)) break;
    heights += height;
  }
  return heights;
}

// A row that starts inside a line keeps two lines open.
int64_t UncrowdedRows(Table rows) {
  constexpr int kSets = 64, kWays = 8;
  uint8_t lines[kSets] = {};
  for (int64_t i = 0; i < rows.size; ++i) {
    if (rows.data[i] < 0) continue;
    const int64_t first = rows.data[i] / kCacheLine;
    if (++lines[first % kSets] > kWays) return i;
    if (rows.data[i] % kCacheLine && ++lines[(first + 1) % kSets] > kWays) return i;
  }
  return rows.size;
}

}  // namespace

void FindNetworkPatterns(Nest& nest) {
  const int64_t ways = std::min(nest.rows.size, kLane / nest.width);
  nest.uncrowded_rows = UncrowdedRows(nest.rows);
  nest.has_dense_pieces = HasDensePieces(nest, ways);
  nest.has_paired_pieces = HasPairedPieces(nest, ways);
  nest.is_tall = IsTall(nest, ways);
  nest.alike_passes = AlikePasses(nest);
}

bool DoublesFromZero(Table table) {
  auto offset = [&](int64_t i) { return table.data[i]; };
  return offset(0) == 0 && RepeatsDoubling(offset, table.size, table.size);
}

}  // namespace jaxpack
