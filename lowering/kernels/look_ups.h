// The tables of a shuffle block for one vector of the result, in registers.

#ifndef JAXPACK_KERNELS_LOOK_UPS_H_
#define JAXPACK_KERNELS_LOOK_UPS_H_

#include "nest.h"
#include "vector.h"

namespace jaxpack {
namespace {

// `Windows` look-ups for each lane of a vector.
template <typename V, int Windows>
class LookUps {
 public:
  LookUps() = default;

  // `first` is where the tables list the first lane's first window.
  JAXPACK_INLINE LookUps(const Nest& nest, int64_t first, int64_t per_lane) {
    Unroll<Windows>([&](auto i) JAXPACK_LAMBDA {
      indices_[i] = LoadLanes<V>([&](int lane) JAXPACK_LAMBDA {
        const int64_t entry = first + lane * per_lane + i;
        starts_[i][lane] = nest.rows.data[entry];
        return nest.pieces.data + 2 * entry;
      });
    });
  }

  // A missing byte has index 0xff in every window; a found one is below 16 in one.
  JAXPACK_INLINE V Missing() const {
    V missing = indices_[0];
    Unroll<Windows>([&](auto i) JAXPACK_LAMBDA { missing &= indices_[i]; });
    return (V)(missing == 0xff);
  }

  JAXPACK_INLINE V Found(const char* from) const {
    V found{};
    Unroll<Windows>([&](auto i) JAXPACK_LAMBDA {
      auto window = [&](int lane) JAXPACK_LAMBDA { return from + starts_[i][lane]; };
      found |= LookUp(LoadLanes<V>(window), indices_[i]);
    });
    return found;
  }

 private:
  V indices_[Windows];
  int64_t starts_[Windows][sizeof(V) / kLane];
};

}  // namespace
}  // namespace jaxpack

#endif  // JAXPACK_KERNELS_LOOK_UPS_H_
