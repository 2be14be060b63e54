// Creates the CPU backend, and tests the processor's features.

#include "runtime/cpu/Backend.h"

#include "runtime/base/Error.h"
#include "runtime/base/HostMemory.h"
#include "runtime/cpu/Communicator.h"
#include "runtime/cpu/Device.h"

#include <fmt/format.h>

#include <sys/sysinfo.h>
#include <utility>

namespace zerocc::runtime::cpu {
namespace {

class CpuBackend final : public Backend {
public:
  CpuBackend(const plan::Plan &plan, const BackendOptions &options,
             const GeneratedKernel *generated)
      : plan(plan), options(options), generated(generated),
        ranksHere(options.placement ? options.placement->ranksPerHost
                                    : static_cast<int>(plan.world_size())) {
    if (!options.placement)
      outboxes.emplace(ranksHere);
  }

  void checkMachine() const override {
    std::vector<std::string_view> missing;
    for (const flatbuffers::String *feature : plan::items(plan.cpu_features()))
      if (!hasFeature(plan::text(feature)))
        missing.push_back(plan::text(feature));
    if (!missing.empty())
      fail("this binary was compiled for the processor '{}', and this one lacks {}; compile it on "
           "this machine, or with a --cpu that both have, such as x86-64-v3",
           plan::text(plan.cpu()), fmt::join(missing, ", "));

    struct sysinfo machine{};
    sysinfo(&machine);
    double present = 0x1p-30 * (usableHostBytes() + machine.totalswap * machine.mem_unit);
    double needed =
        0x1p-30 * (plan.memory()->device_bytes() + plan.memory()->host_bytes()) * ranksHere;
    if (needed > present)
      fail("the plan's ranks need {:.1f} GiB together, and this machine has {:.1f} GiB for them; "
           "compile "
           "for a smaller batch or a higher ZeRO stage",
           needed, present);
  }

  RankResources openRank(int rank, HostChannel &channel) override {
    std::optional<uint64_t> seed = options.scramble;
    if (seed)
      seed = *seed * plan.world_size() + rank;
    auto device = std::make_unique<CpuDevice>(plan, generated, options.threads, seed);
    if (options.placement)
      outboxes.emplace(ranksHere, channel, *options.placement);
    std::unique_ptr<Network> network;
    if (spansHosts())
      network = std::make_unique<Network>(channel, *options.placement, plan.world_size(),
                                          options.timeoutSeconds);
    auto communicator = std::make_unique<CpuCommunicator>(
        device->streams(), *outboxes, ranksHere, rank, options.timeoutSeconds, std::move(network));
    return {std::move(device), std::move(communicator)};
  }

private:
  bool spansHosts() const { return std::cmp_less(ranksHere, plan.world_size()); }

  const plan::Plan &plan;
  BackendOptions options;
  const GeneratedKernel *generated;
  int ranksHere;
  std::optional<SharedArray<Outbox>> outboxes;
};

} // namespace

std::unique_ptr<Backend> createCpuBackend(const plan::Plan &plan, const BackendOptions &options,
                                          const GeneratedKernel *generated) {
  if (plan.target() != plan::Target::Cpu)
    fail("the plan is not for the CPU, but the binary holds the CPU runtime; compile it again");
  return std::make_unique<CpuBackend>(plan, options, generated);
}

bool hasFeature(std::string_view name) {
#ifdef __x86_64__
// The builtin takes only a literal.
#define HAS(feature) (name == (feature) && __builtin_cpu_supports(feature))
  return HAS("sse4.2") || HAS("avx") || HAS("avx2") || HAS("fma") || HAS("f16c") || HAS("bmi") ||
         HAS("bmi2") || HAS("avx512f") || HAS("avx512vl") || HAS("avx512bw") || HAS("avx512dq") ||
         HAS("avx512cd") || HAS("avx512vbmi") || HAS("avx512vnni") || HAS("avx512bf16") ||
         HAS("avx512fp16") || HAS("avxvnni") || HAS("amx-bf16");
#undef HAS
#else
  return false;
#endif
}

} // namespace zerocc::runtime::cpu
