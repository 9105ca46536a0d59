// The library's exports: the XLA FFI handler, and what the planner asks of the CPU.

#include <atomic>
#include <cstring>
#include <string>

#include "execute.h"
#include "pages.h"
#include "plan_cache.h"
#include "race.h"
#include "xla/ffi/api/ffi.h"

#define JAXPACK_EXPORT extern "C" __attribute__((visibility("default")))

namespace jaxpack {
namespace {

namespace ffi = xla::ffi;

using Words = ffi::Span<const int64_t>;

std::atomic<size_t> simd_level{SimdLevels().size() - 1};

// XLA packs narrower types into bits, while size_bytes() counts a byte for each.
bool HasWholeBytes(ffi::DataType type) {
  using T = ffi::DataType;
  return type != T::S1 && type != T::S2 && type != T::S4 && type != T::U1 &&
         type != T::U2 && type != T::U4 && type != T::F4E2M1FN;
}

// A call carries only the attributes that it needs, or that its release knew.
template <typename T>
T AttributeOrEmpty(ffi::Dictionary attributes, std::string_view name) {
  const auto value = attributes.get<T>(name);
  return value.has_value() ? *value : T{};
}

ffi::Error Copy(ffi::ThreadPool pool, ffi::AnyBuffer operand, ffi::RemainingArgs rest,
                ffi::Result<ffi::AnyBuffer> result, ffi::Dictionary attributes) {
  auto refuse = [](const char* why) {
    return ffi::Error::InvalidArgument(std::string("jaxpack: ") + why);
  };
  const ffi::DataType type = operand.element_type();
  if (type != result->element_type() || !HasWholeBytes(type)) {
    return refuse("the buffers must share one type of whole bytes");
  }
  Buffers buffers{static_cast<const char*>(operand.untyped_data()),
                  static_cast<char*>(result->untyped_data()), {}};
  if (!rest.empty()) {
    auto value = rest.get<ffi::AnyBuffer>(0);
    if (!value.has_value() || value->element_type() != type || value->element_count() != 1) {
      return refuse("the padding value must be one element of the operand's type");
    }
    const size_t width = value->size_bytes();
    for (size_t at = 0; width && at + width <= kLane; at += width) {
      std::memcpy(buffers.padding + at, value->untyped_data(), width);
    }
  }
  const int64_t result_bytes = result->size_bytes();
  auto run = [&](Words words) {
    ParsedPlan& parsed =
        CachedPlan(words.begin(), words.size(), operand.size_bytes(), result_bytes);
    if (parsed.error) return refuse(parsed.error);
    const Threads threads{parsed.plan.workers > 1 ? pool.num_threads() : 1,
                          [&](std::function<void()> task) { pool.Schedule(std::move(task)); },
                          parsed.solo_race};
    Execute(parsed.plan, buffers, result_bytes, SimdLevels()[simd_level], threads);
    return ffi::Error::Success();
  };
  const auto usual_plan = AttributeOrEmpty<Words>(attributes, "plan");
  // Each look-up adds 1% to the call of a small array.
  if (attributes.size() == 1) return run(usual_plan);
  const auto fresh_plan = AttributeOrEmpty<Words>(attributes, "fresh_plan");
  const auto rival_plan = AttributeOrEmpty<Words>(attributes, "rival_plan");
  if (fresh_plan.size() > 0 && IsUntouched(buffers.result, result_bytes)) return run(fresh_plan);
  if (rival_plan.size() == 0) return run(usual_plan);
  // Each op of an executable keeps its words in a place of its own.
  ffi::Error outcome;
  RunLeader(rival_plan.begin(), AttributeOrEmpty<double>(attributes, "handicap"),
            [&](bool is_rival) { outcome = run(is_rival ? rival_plan : usual_plan); });
  return outcome;
}

}  // namespace

JAXPACK_EXPORT XLA_FFI_Error* jaxpack_copy(XLA_FFI_CallFrame* frame) {
  static auto* handler = ffi::Ffi::Bind()
                             .Ctx<ffi::ThreadPool>()
                             .Arg<ffi::AnyBuffer>()
                             .RemainingArgs()
                             .Ret<ffi::AnyBuffer>()
                             .Attrs<ffi::Dictionary>()
                             .To(Copy)
                             .release();
  return handler->Call(frame);
}

// The name of the index-th level that this CPU has, or null past the last.
JAXPACK_EXPORT const char* jaxpack_simd_name(size_t index) {
  return index < SimdLevels().size() ? SimdLevels()[index].name : nullptr;
}

JAXPACK_EXPORT size_t jaxpack_simd_level() { return simd_level; }

JAXPACK_EXPORT void jaxpack_set_simd_level(size_t index) {
  if (index < SimdLevels().size()) simd_level = index;
}

JAXPACK_EXPORT int jaxpack_narrowest_permute() {
  return SimdLevels()[simd_level].narrowest_permute;
}

JAXPACK_EXPORT int jaxpack_amd_family() { return AmdFamily(); }

JAXPACK_EXPORT const char* jaxpack_jaxlib_version() { return JAXPACK_JAXLIB_VERSION; }

}  // namespace jaxpack
