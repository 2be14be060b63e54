// Runs a calibration: times the probes on every rank, and fits rates to the slowest.

#include "runtime/calibrate/Calibrate.h"

#include "runtime/base/Error.h"
#include "runtime/base/HostMemory.h"
#include "runtime/calibrate/Rounds.h"
#include "runtime/formats/HardwareFile.h"
#include "runtime/launch/SharedMemory.h"

#include <fmt/format.h>

namespace zerocc::runtime {
namespace {

/// What rank 0 hands back to the parent process.
struct Measurement {
  Rates rates;
  std::array<bool, std::size(kRateFields)> isMeasured{};
  size_t deviceBytes = 0;
  int architecture = 0;
};

/// Each sample is its median on this rank.
std::vector<Sample> timeProbes(const std::vector<Probe> &probes, double seconds, Device &device,
                               HostChannel &channel) {
  Event first = device.createEvent(/*timed=*/true), last = device.createEvent(/*timed=*/true);
  std::vector<std::pair<Task, Task>> records;
  for (Stream stream = 0; stream <= kCollectiveProbes; ++stream)
    records.emplace_back(device.prepare(stream, RecordArguments{first}),
                         device.prepare(stream, RecordArguments{last}));
  device.finishPreparing();

  auto time = [&](size_t index) {
    const auto &[begin, end] = records[probes[index].stream];
    channel.barrier();
    begin();
    for (const Task &task : probes[index].tasks)
      task();
    end();
    device.await(last);
    return device.secondsBetween(first, last);
  };
  std::vector<double> medians = medianSeconds(probes.size(), time, seconds, channel);

  std::vector<Sample> samples;
  for (size_t index = 0; index < probes.size(); ++index)
    samples.emplace_back(probes[index].sample).seconds = medians[index];
  return samples;
}

/// A step goes at the pace of its slowest rank.
void takeSlowest(std::vector<Sample> &samples, int ranks, HostChannel &channel) {
  const std::vector<Sample> own = samples;
  for (int root = 0; root < ranks; ++root) {
    std::vector<Sample> theirs = own;
    channel.broadcast(std::as_writable_bytes(std::span(theirs)), root);
    for (size_t index = 0; index < samples.size(); ++index)
      samples[index].seconds = std::max(samples[index].seconds, theirs[index].seconds);
  }
}

Measurement fit(const std::vector<Sample> &samples, GpuTraits gpu, int ranks) {
  bool cuda = gpu.architecture > 0;
  Measurement measurement{.architecture = gpu.architecture};
  Rates &rates = measurement.rates;
  std::vector<double Rates::*> measured = fitRates(samples, rates);
  rates.interNodeBandwidth = kAssumedInterNodeBandwidth;
  rates.interNodeLatency = kAssumedInterNodeLatency;
  rates.diskBandwidth = kAssumedNodeDiskBandwidth / ranks;
  rates.overlapPenalty = cuda ? 0.1 : 1;
  rates.hostMemoryBandwidth = cuda ? 2 * rates.hostLinkBandwidth : rates.memoryBandwidth;
  rates.multiprocessors = gpu.multiprocessors;
  measured.push_back(cuda ? &Rates::multiprocessors : &Rates::hostMemoryBandwidth);
  if (!cuda)
    rates.attentionTiled = rates.attentionHalf;
  if (ranks == 1) {
    // As if each byte were copied out to the host and in again.
    rates.intraNodeBandwidth = rates.hostLinkBandwidth / 2;
    rates.intraNodeLatency = kAssumedInterNodeLatency;
  }
  std::ranges::transform(kRateFields, measurement.isMeasured.begin(), [&](RateField field) {
    return std::ranges::count(measured, field.member) > 0;
  });
  return measurement;
}

std::string describe(const Measurement &measurement, bool cuda, int ranks, int threads) {
  std::string measured = fmt::format("Measured with --world_size {}{}", ranks,
                                     cuda ? "" : fmt::format(" --threads {}", threads));
  std::vector<std::string> rates, sources{R"("reserve": "Assumed")"};
  for (size_t index = 0; auto [name, member, optional] : kRateFields) {
    rates.push_back(fmt::format(R"("{}": {:.4g})", name, measurement.rates.*member));
    sources.push_back(
        fmt::format(R"("{}": "{}")", name, measurement.isMeasured[index++] ? measured : "Assumed"));
  }
  return fmt::format(R"({{
  "version": {},
  "name": "calibrated",
  "target": "{}",{}
  "devices_per_node": {},
  "device_memory": {},
  "host_memory": {},
  "reserve": {},
  "rates": {{
    {}
  }},
  "sources": {{
    {}
  }}
}}
)",
                     kHardwareVersion, cuda ? "cuda" : "cpu",
                     cuda ? fmt::format("\n  \"architecture\": {},", measurement.architecture) : "",
                     ranks, measurement.deviceBytes, usableHostBytes(),
                     cuda ? kGpuReserveBytes : kCpuReserveBytes, fmt::join(rates, ",\n    "),
                     fmt::join(sources, ",\n    "));
}

} // namespace

plan::PlanT emptyPlan(plan::Target target, int ranks) {
  plan::PlanT empty;
  empty.version = plan::kPlanVersion;
  empty.target = target;
  empty.world_size = empty.ranks_per_node = ranks;
  empty.streams = {plan::StreamKind::Compute, plan::StreamKind::Collectives};
  empty.mesh.push_back(std::make_unique<plan::AxisT>(
      plan::AxisT{.kind = plan::AxisKind::Data, .size = empty.world_size}));
  empty.model = std::make_unique<plan::ModelT>();
  empty.memory = std::make_unique<plan::MemoryT>();
  empty.constants_span = std::make_unique<plan::Span>();
  empty.training = std::make_unique<plan::TrainingT>();
  empty.training->micro_batch = empty.training->accumulation = empty.training->row_length = 1;
  plan::EntryT &entry = *empty.entries.emplace_back(std::make_unique<plan::EntryT>());
  entry.row_length = 1;
  return empty;
}

std::string calibrate(plan::Target target, int ranks, const Workload &workload,
                      const RunFlags &flags, const BackendFactory &create) {
  plan::PlanT empty = emptyPlan(target, ranks);
  empty.memory->device_bytes = 2 * workload.poolBytes + workload.workspaceBytes();
  empty.memory->host_bytes = workload.bufferBytes.back();
  flatbuffers::FlatBufferBuilder encoded;
  plan::FinishPlanBuffer(encoded, plan::Plan::Pack(encoded, &empty));

  bool cuda = target == plan::Target::Cuda;
  Ranks node(*plan::GetPlan(encoded.GetBufferPointer()), flags, create);
  SharedArray<Measurement> result(1);
  int status = node.run([&](Device &device, Communicator &communicator, HostChannel &channel) {
    std::vector<Probe> probes = prepareProbes(workload, ranks, device, communicator);
    std::vector<Sample> samples = timeProbes(probes, workload.seconds, device, channel);
    takeSlowest(samples, ranks, channel);
    if (communicator.rank() == 0) {
      result[0] = fit(samples, device.gpuTraits(), ranks);
      result[0].deviceBytes = device.memoryBytes();
    }
  });
  if (status != 0)
    fail("SIGTERM stopped the calibration");
  return describe(result[0], cuda, ranks, node.threads());
}

void runCalibration(const plan::Plan &plan, const RunFlags &flags, const BackendFactory &create) {
  if (std::optional<Launch> launch = findLaunch(); launch && launch->worldSize > 1)
    fail("calibration measures one host with ranks of its own; run it without a launcher");
  std::string text = calibrate(plan.target(), static_cast<int>(plan.ranks_per_node()),
                               Workload::typical(plan.target()), flags, create);
  if (flags.calibrationFile.empty())
    fmt::print("{}", text);
  else
    writeFile(flags.calibrationFile, text);
}

} // namespace zerocc::runtime
