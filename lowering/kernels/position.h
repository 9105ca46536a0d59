// Cutting a range of a nest's blocks into planes of its two innermost loops.

#ifndef JAXPACK_KERNELS_POSITION_H_
#define JAXPACK_KERNELS_POSITION_H_

#include "nest.h"

namespace jaxpack {
namespace {

// Sweeps of the innermost loop, along the loop outside it.
struct Plane {
  const char* from;
  char* to;
  Loop sweeps, steps;
  Distances ahead;
};

// The blocks of a range that have yet to be moved. Hundreds of kernels share this code.
class Position {
 public:
  [[gnu::noinline]] Position(const Nest& nest, const Buffers& buffers, int64_t begin, int64_t end)
      : loops_(nest.loops), last_(static_cast<int>(nest.depth) - 1),
        leap_loop_(static_cast<int>(nest.leap_loop)),
        turn_(loops_[leap_loop_].size - nest.leap), ahead_(nest.ahead), buffers_(buffers),
        left_(end - begin), read_(nest.read), write_(nest.write) {
    for (int i = last_; i >= 0; --i) {
      index_[i] = begin % loops_[i].size;
      begin /= loops_[i].size;
      read_ += index_[i] * loops_[i].read;
      write_ += index_[i] * loops_[i].write;
    }
  }

  // Whole sweeps if there are any, or else a part of one.
  [[gnu::noinline]] Plane TakePlane() {
    Plane plane{buffers_.operand + read_, buffers_.result + write_, {1, 0, 0}, loops_[last_],
                index_[leap_loop_] < turn_ ? ahead_ : AheadInNextSweep()};
    if (last_ > 0 && StepsLeft(last_) == plane.steps.size && left_ >= plane.steps.size) {
      plane.sweeps = Take(last_ - 1, plane.steps.size);
    } else {
      plane.steps = Take(last_, 1);
    }
    return plane;
  }

  bool done() const { return left_ == 0; }

 private:
  // For a leap that passes the end of its loop, and lands where that loop starts again.
  Distances AheadInNextSweep() const {
    Distances ahead = ahead_;
    for (int level = leap_loop_; level > 0; --level) {
      const Loop &ended = loops_[level], &outer = loops_[level - 1];
      if (ahead_.read) ahead.read += outer.read - ended.size * ended.read;
      if (ahead_.write) ahead.write += outer.write - ended.size * ended.write;
      if (index_[level - 1] + 1 < outer.size) return ahead;
    }
    return ahead_;  // The nest ends first.
  }

  // Until a loop ends, or its prefetches turn to its next sweep.
  int64_t StepsLeft(int level) const {
    const bool turns = level == leap_loop_ && index_[level] < turn_;
    return (turns ? turn_ : loops_[level].size) - index_[level];
  }

  // As many of those steps as remain in the range, at `blocks` for each.
  Loop Take(int level, int64_t blocks) {
    Loop taken = loops_[level];
    taken.size = StepsLeft(level);
    if (taken.size * blocks > left_) taken.size = left_ / blocks;
    left_ -= taken.size * blocks;
    for (int64_t steps = taken.size; left_ > 0; --level, steps = 1) {
      const Loop& loop = loops_[level];
      const bool wraps = index_[level] + steps == loop.size;
      if (wraps) steps -= loop.size;
      index_[level] += steps;
      read_ += steps * loop.read;
      write_ += steps * loop.write;
      if (!wraps) break;
    }
    return taken;
  }

  const Loop* const loops_;
  const int last_, leap_loop_;
  const int64_t turn_;
  const Distances ahead_;
  const Buffers& buffers_;
  int64_t left_, read_, write_, index_[kMaxLoops];
};

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_POSITION_H_
