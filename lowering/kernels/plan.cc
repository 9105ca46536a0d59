#include "plan.h"

#include <algorithm>

#include "patterns.h"

namespace jaxpack {
namespace {

constexpr int64_t kFormat = 2;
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
  int64_t least = 0, most = kPaddingRow;
  for (int64_t i = 0; i < table.size; ++i) {
    least = std::min(least, table.data[i]);
    most = std::max(most, table.data[i]);
  }
  if (least < (has_padding_rows ? kPaddingRow : 0) || most > kMaxWord) return -1;
  return most == kPaddingRow ? 0 : most + span;
}

bool MeasureNetwork(Nest& nest, Reach& reach) {
  const int64_t width = nest.width;
  if (width < 1 || kLane % width) return false;
  if (nest.rows.size < 2 || nest.length < kLane || nest.length % width) return false;
  const int64_t ways = std::min(nest.rows.size, kLane / width);
  if (nest.pieces.size != (nest.length + kLane - 1) / kLane * ways) return false;
  const Wide rows_end = TableEnd(nest.rows, nest.length, true);
  const Wide pieces_end =
      TableEnd(nest.pieces, kLane + (nest.rows.size - ways) * width, false);
  if (rows_end < 0 || pieces_end < 0) return false;
  const int64_t padded = std::count(nest.rows.data, nest.rows.data + nest.rows.size, kPaddingRow);
  nest.has_padding_rows = padded > 0;
  FindNetworkPatterns(nest);
  if (nest.kind == kInterleave) {
    reach = {rows_end, pieces_end, Wide{nest.length} * nest.rows.size};
  } else {
    reach = {pieces_end, rows_end, Wide{nest.length} * (nest.rows.size - padded)};
  }
  return true;
}

bool MeasureGather(const Nest& nest, Reach& reach) {
  const Table rows = nest.rows;
  if (rows.size < 1 || nest.length < 1 || nest.length > kLane) return false;
  const Wide wide_end = TableEnd({rows.data, rows.size - 1}, 2 * nest.length, false);
  const Wide last_end = TableEnd({rows.data + rows.size - 1, 1}, nest.length, false);
  const Wide written = Wide{nest.length} * rows.size;
  reach = {std::max(wide_end, last_end), written, written};
  return wide_end >= 0 && last_end >= 0;
}

bool MeasurePermute(Nest& nest, Reach& reach) {
  const Table rows = nest.rows, pieces = nest.pieces;
  const int64_t windows = std::max(rows.size, pieces.size);
  if (nest.width != 1 && nest.width != 2 && nest.width != 4) return false;
  if (std::min(nest.length, nest.tail) < 1 || std::max(nest.length, nest.tail) > kWindow) {
    return false;
  }
  if (windows > kMostWindows) return false;
  int rounds = 1;
  while (1 << rounds < windows) ++rounds;
  nest.registers = 1 << rounds;
  auto holds = [&](int tables) { return nest.indices.size == rounds * tables * kWindow / 8; };
  const bool shares = nest.registers == kMostWindows && holds(kSharedTables);
  nest.tables = shares ? kSharedTables : nest.registers;
  if (!holds(nest.tables)) return false;
  reach = {TableEnd(rows, nest.tail, true), TableEnd(pieces, nest.length, false), 0};
  if (reach.read < 0 || reach.write < 0) return false;
  // Windows ascend, and each may overlap the one before it.
  for (int64_t i = 0; i < pieces.size; ++i) {
    const int64_t fresh = i ? pieces.data[i] - pieces.data[i - 1] : nest.length;
    if (fresh < 1) return false;
    reach.written += std::min(fresh, nest.length);
  }
  return true;
}

bool MeasureZip(const Nest& nest, Reach& reach) {
  const int64_t lines = nest.rows.size, sets = nest.tail;
  auto divides = [](int64_t part, int64_t whole) { return part > 0 && whole % part == 0; };
  if (!divides(nest.width, kLane) || !divides(lines, kMostWindows) || !divides(sets, 4)) {
    return false;
  }
  const int64_t ways = lines / sets, per_lane = kLane / nest.width;
  if (ways < std::min<int64_t>(per_lane, 2) || ways > per_lane) return false;
  if (nest.length != kLane && (nest.length != 2 * kLane || sets != 2)) return false;
  reach = {TableEnd(nest.rows, kCacheLine, false), TableEnd(nest.pieces, kCacheLine, false),
           lines * kCacheLine};
  if (nest.kind == kUnzip) std::swap(reach.read, reach.write);
  return nest.pieces.size == lines && reach.read > 0 && reach.write > 0 &&
         DoublesFromZero(nest.rows) && DoublesFromZero(nest.pieces);
}

// Its moves overlap, so only `length` says how many bytes they write. They must have that many.
bool MeasureList(const Nest& nest, Reach& reach) {
  if (nest.pieces.size != 2 * kMoveSizes) return false;
  int64_t next = 0, most_written = 0;
  for (int group = 0; group < 2 * kMoveSizes; ++group) {
    const int64_t count = nest.pieces.data[group], bytes = kLongestMove >> group % kMoveSizes;
    if (count < 0 || count > nest.rows.size - next) return false;
    for (const int64_t end = next + count; next < end; ++next) {
      const uint64_t places = nest.rows.data[next];
      const Wide read = group < kMoveSizes ? static_cast<uint32_t>(places) + bytes : 0;
      reach.read = std::max(reach.read, read);
      reach.write = std::max<Wide>(reach.write, (places >> 32) + bytes);
    }
    most_written += count * bytes;
  }
  reach.written = nest.length;
  return next == nest.rows.size && nest.length <= most_written;
}

bool Measure(Nest& nest, Reach& reach) {
  switch (nest.kind) {
    case kRun:
    case kStream:
      reach = {nest.length, nest.length + nest.tail, nest.length + nest.tail};
      return true;
    case kInterleave:
    case kDeinterleave:
      return MeasureNetwork(nest, reach);
    case kGather:
      return MeasureGather(nest, reach);
    case kPermute:
      return MeasurePermute(nest, reach);
    case kZip:
    case kUnzip:
      return MeasureZip(nest, reach);
    case kList:
      return MeasureList(nest, reach);
    case kShuffle:
      reach = {TableEnd(nest.rows, kLane, false), nest.length, nest.length};
      return reach.read > 0 && nest.length >= kLane &&
             nest.rows.size == Wide{(nest.length + kLane - 1) / kLane} * nest.width &&
             nest.pieces.size == 2 * nest.rows.size;
    case kRelay:
      break;  // Relays do not nest.
  }
  return false;
}

constexpr const char* kCutShort = "the plan is cut short or holds a word out of range";

bool Read(Reader& reader, Nest& nest) {
  nest.kind = static_cast<Kind>(reader.Word());
  int64_t hints;
  for (int64_t* field : {&nest.width, &nest.length, &nest.tail, &hints, &nest.read,
                         &nest.write, &nest.leap_loop, &nest.leap}) {
    *field = reader.Word();
  }
  nest.reads_near = hints & 1;
  nest.stores_few_rows = hints & 2;
  nest.streams = hints & 32;
  nest.is_staged = hints & 64;
  nest.writes_near = !(hints & 4);
  nest.rows = reader.Records(1);
  nest.pieces = reader.Records(1);
  nest.lines = reader.Records(1);
  if (nest.kind == kPermute) nest.indices = reader.Records(1);
  const Table loops = reader.Records(3);
  nest.loops = reinterpret_cast<const Loop*>(loops.data);
  nest.depth = loops.size;
  if (reader.failed() || nest.leap_loop >= nest.depth) return false;
  const Loop& leaping = nest.loops[nest.leap_loop];
  // A zip prefetches once for each line. If that straddles two, the block before had the first.
  const int64_t last = nest.leap && (nest.kind == kZip || nest.kind == kUnzip) ? kCacheLine - 1 : 0;
  // CheckLoops has yet to bound these products. A loop that it refuses may wrap them.
  auto distance = [&](int64_t stride) -> int64_t { return Wide{nest.leap} * stride + last; };
  nest.ahead = {hints & 8 ? distance(leaping.read) : 0, hints & 16 ? distance(leaping.write) : 0};
  return nest.leap < leaping.size;
}

// Extends the reach of one block to that of the nest, which must stay inside both buffers.
const char* CheckLoops(Nest& nest, int64_t operand_bytes, int64_t result_bytes, Reach& reach) {
  if (reach.written < 1) return "a block is malformed";
  if (nest.depth > kMaxLoops) return "a nest has a bad depth";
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
  nest.blocks = static_cast<int64_t>(blocks);
  nest.block_bytes = static_cast<int64_t>(reach.written);
  reach = {nest.read + reach.read, nest.write + reach.write, blocks * reach.written};
  if (reach.read > operand_bytes) return "a nest reads past the operand";
  return reach.write > result_bytes ? "a nest writes past the result" : nullptr;
}

// Reads one side of a relay: `count` plain nests, and how far they reach together.
const char* ReadLeg(Reader& reader, int64_t count, int64_t operand_bytes, int64_t result_bytes,
                    std::vector<Nest>& nests, Reach& all) {
  for (; count > 0; --count) {
    Nest& nest = nests.emplace_back();
    Reach reach;
    if (!Read(reader, nest)) return kCutShort;
    if (!Measure(nest, reach)) return "a block is malformed";
    if (const char* error = CheckLoops(nest, operand_bytes, result_bytes, reach)) return error;
    all = {std::max(all.read, reach.read), std::max(all.write, reach.write),
           all.written + reach.written};
  }
  return nullptr;
}

const char* ReadPart(Reader& reader, int64_t operand_bytes, int64_t result_bytes, Part& part,
                     Reach& reach) {
  Nest& nest = part.nest;
  if (!Read(reader, nest)) return kCutShort;
  if (nest.kind == kRelay) {
    if (nest.length > kScratchBytes) return "a relay is larger than its scratch buffer";
    Reach in, out;
    const char* error = ReadLeg(reader, nest.width, operand_bytes, nest.length, part.fill, in);
    if (!error) error = ReadLeg(reader, nest.tail, nest.length, result_bytes, part.drain, out);
    if (error) return error;
    if (in.written != nest.length) return "a relay does not fill its scratch buffer";
    reach = {in.read, out.write, out.written};
  } else if (!Measure(nest, reach)) {
    return "a block is malformed";
  }
  return CheckLoops(nest, operand_bytes, result_bytes, reach);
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
    Part& part = plan.parts.emplace_back();
    Reach reach;
    if (const char* error = ReadPart(reader, operand_bytes, result_bytes, part, reach)) {
      return error;
    }
    written += reach.written;
  }
  if (reader.failed()) return kCutShort;
  return written == result_bytes ? nullptr : "the plan does not cover the result";
}

}  // namespace jaxpack
