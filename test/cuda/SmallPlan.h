#ifndef ZEROCC_TEST_CUDA_SMALLPLAN_H
#define ZEROCC_TEST_CUDA_SMALLPLAN_H

#include "runtime/formats/Plan.h"

#include <gmock/gmock.h>

namespace zerocc::runtime::test {

/// As much of a plan as a backend reads: 10 GiB, a stream of each kind and, if there is any
/// architecture, the kernel `scale` on 3 blocks of 32. A cubin's image is its architecture, as one
/// byte, and the PTX is "P".
class SmallPlan {
public:
  explicit SmallPlan(uint32_t ranks, const std::vector<uint8_t> &architectures = {}) {
    plan::PlanT plan;
    plan.world_size = ranks;
    plan.memory = std::make_unique<plan::MemoryT>();
    plan.memory->device_bytes = uint64_t{10} << 30;
    plan.streams = {plan::StreamKind::Compute, plan::StreamKind::Collectives,
                    plan::StreamKind::CopiesIn, plan::StreamKind::CopiesOut,
                    plan::StreamKind::Host};
    for (uint8_t architecture : architectures)
      plan.cubins.push_back(std::make_unique<plan::CubinT>(
          plan::CubinT{.architecture = architecture, .image = {architecture}}));
    plan.ptx = "P";
    if (!architectures.empty())
      plan.kernels.push_back(std::make_unique<plan::KernelT>(
          plan::KernelT{.name = "scale", .blocks = 3, .threads = 32}));
    builder.Finish(plan::Plan::Pack(builder, &plan));
  }

  const plan::Plan &operator*() const { return *plan::GetPlan(builder.GetBufferPointer()); }

private:
  flatbuffers::FlatBufferBuilder builder;
};

/// Matches a function that fails with one line, which holds `cause` and `remedy`.
inline auto failsWith(const std::string &cause, const std::string &remedy = "") {
  using namespace testing;
  return ThrowsMessage<std::runtime_error>(
      AllOf(HasSubstr(cause), HasSubstr(remedy), Not(HasSubstr("\n"))));
}

} // namespace zerocc::runtime::test

#endif // ZEROCC_TEST_CUDA_SMALLPLAN_H
