#include "plan.h"

#include <algorithm>

namespace jaxpack {
namespace {

constexpr int64_t kFormat = 1;
// No word may pass this, so a product of two fits 128 bits with room for sums.
constexpr int64_t kMaxWord = int64_t{1} << 53;

class Reader {
 public:
  Reader(const int64_t* words, size_t count) : next_(words), left_(count) {}

  bool failed() const { return failed_; }
  bool done() const { return left_ == 0; }

  int64_t Word() {
    const int64_t* word = Take(1);
    failed_ |= word && (*word < 0 || *word > kMaxWord);
    return failed_ ? 0 : *word;
  }

  Table Records(int64_t words_each) {
    int64_t size = Word();
    return {Take(size * words_each), size};
  }

 private:
  const int64_t* Take(int64_t count) {
    failed_ |= static_cast<uint64_t>(count) > left_;
    if (failed_) return nullptr;
    left_ -= count;
    next_ += count;
    return next_ - count;
  }

  const int64_t* next_;
  size_t left_;
  bool failed_ = false;
};

// How far one block reaches into each buffer, and how much it writes.
struct Reach {
  Wide read = 0, write = 0, written = 0;
};

// The end of the furthest `span` bytes that a table points at, or -1.
Wide TableEnd(Table table, Wide span, bool has_padding_rows) {
  Wide end = 0;
  for (int64_t i = 0; i < table.size; ++i) {
    int64_t offset = table.data[i];
    if (has_padding_rows && offset == kPaddingRow) continue;
    if (offset < 0) return -1;
    end = std::max(end, offset + span);
  }
  return end;
}

bool MeasureNetwork(const Nest& nest, Reach& reach) {
  const int64_t width = nest.width;
  if (width != 1 && width != 2 && width != 4 && width != 8) return false;
  if (nest.rows.size < 2 || nest.length < kLane || nest.length % width) return false;
  const int64_t ways = std::min(nest.rows.size, kLane / width);
  if (nest.pieces.size != (nest.length + kLane - 1) / kLane * ways) return false;
  const int64_t column = nest.rows.size * width;
  if (nest.staged && (column < kCacheLine || Wide{column} * nest.pieces.size > kStageBytes)) {
    return false;
  }
  const Wide rows_end = TableEnd(nest.rows, nest.length, true);
  const Wide pieces_end =
      TableEnd(nest.pieces, kLane + (nest.rows.size - ways) * width, false);
  if (nest.kind == kInterleave) {
    reach = {rows_end, pieces_end, Wide{nest.length} * nest.rows.size};
  } else {
    const int64_t* rows = nest.rows.data;
    int64_t dropped = std::count(rows, rows + nest.rows.size, kPaddingRow);
    reach = {pieces_end, rows_end, Wide{nest.length} * (nest.rows.size - dropped)};
  }
  return rows_end >= 0 && pieces_end >= 0;
}

bool Measure(const Nest& nest, Reach& reach) {
  switch (nest.kind) {
    case kRun:
      reach = {nest.length, nest.length + nest.tail, nest.length + nest.tail};
      return true;
    case kInterleave:
    case kDeinterleave:
      return MeasureNetwork(nest, reach);
    case kShuffle:
      reach = {TableEnd(nest.rows, kLane, false), nest.length, nest.length};
      return reach.read > 0 && nest.length >= kLane &&
             nest.rows.size == Wide{(nest.length + kLane - 1) / kLane} * nest.width &&
             nest.pieces.size == 2 * nest.rows.size;
  }
  return false;
}

const char* CheckNest(Nest& nest, int64_t operand_bytes, int64_t result_bytes) {
  Reach reach;
  if (!Measure(nest, reach) || reach.written < 1) return "a block is malformed";
  if (nest.depth < 1 || nest.depth > kMaxLoops) return "a nest has a bad depth";
  if (reach.written > result_bytes) return "a block is larger than the result";
  Wide blocks = 1;
  for (int64_t i = 0; i < nest.depth; ++i) {
    const Loop& loop = nest.loops[i];
    if (loop.size < 1 || std::min(loop.read, loop.write) < 0 ||
        std::max({loop.size, loop.read, loop.write}) > kMaxWord) {
      return "a loop is malformed";
    }
    blocks *= loop.size;
    if (blocks > result_bytes / reach.written) return "a nest writes too much";
    reach.read += Wide{loop.size - 1} * loop.read;
    reach.write += Wide{loop.size - 1} * loop.write;
  }
  if (nest.read + reach.read > operand_bytes) return "a nest reads past the operand";
  if (nest.write + reach.write > result_bytes) return "a nest writes past the result";
  nest.blocks = static_cast<int64_t>(blocks);
  nest.block_bytes = static_cast<int64_t>(reach.written);
  return nullptr;
}

}  // namespace

const char* ParsePlan(const int64_t* words, size_t count, int64_t operand_bytes,
                      int64_t result_bytes, Plan& plan) {
  Reader reader(words, count);
  if (reader.Word() != kFormat) return "the plan has an unknown format";
  plan.workers = std::max<int64_t>(reader.Word(), 1);
  plan.tasks = std::clamp<int64_t>(reader.Word(), 1, result_bytes + 1);
  plan.huge_pages = reader.Word() != 0;
  Wide written = 0;
  while (!reader.failed() && !reader.done()) {
    Nest nest{};
    nest.kind = static_cast<Kind>(reader.Word());
    for (int64_t* field : {&nest.width, &nest.length, &nest.tail, &nest.staged,
                           &nest.read, &nest.write, &nest.read_ahead, &nest.write_ahead}) {
      *field = reader.Word();
    }
    nest.rows = reader.Records(1);
    nest.pieces = reader.Records(1);
    nest.lines = reader.Records(1);
    Table loops = reader.Records(3);
    if (reader.failed()) break;
    nest.loops = reinterpret_cast<const Loop*>(loops.data);
    nest.depth = loops.size;
    if (const char* error = CheckNest(nest, operand_bytes, result_bytes)) return error;
    written += Wide{nest.blocks} * nest.block_bytes;
    plan.nests.push_back(nest);
  }
  if (reader.failed()) return "the plan is cut short or holds a word out of range";
  return written == result_bytes ? nullptr : "the plan does not cover the result";
}

}  // namespace jaxpack
