// Detects this machine's GPUs, and finds stored or built-in rates for its hardware.

#include "compiler/config/Machine.h"

#include "runtime/base/Error.h"
#include "runtime/base/HostMemory.h"
#include "runtime/base/Paths.h"
#include "runtime/formats/HardwareFile.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Threading.h"
#include "llvm/TargetParser/Host.h"

#include <dlfcn.h>

namespace fs = std::filesystem;

namespace zerocc {
namespace {

constexpr const char *kThisMachine = "this machine", *kDefaultGpu = "h100-sxm";

/// Asks the driver, if one is installed. These entry points return 0 on success.
void detectGpus(Machine &machine) {
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
  if (!driver)
    return;
  auto call = [&]<typename... Args>(const char *name, Args... args) {
    auto *function = reinterpret_cast<int (*)(Args...)>(dlsym(driver, name));
    return function && function(args...) == 0;
  };
  int count = 0;
  if (!call("cuInit", 0U) || !call("cuDeviceGetCount", &count))
    return;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    int device = 0;
    size_t bytes = 0;
    std::array<char, 256> name{};
    if (!call("cuDeviceGet", &device, ordinal) || !call("cuDeviceTotalMem_v2", &bytes, device) ||
        !call("cuDeviceGetName", name.data(), static_cast<int>(name.size() - 1), device))
      fail("the driver cannot describe GPU {}; give --target and --hardware", ordinal);
    machine.gpuBytes = ordinal == 0 ? bytes : std::min<int64_t>(machine.gpuBytes, bytes);
    if (ordinal > 0)
      continue;

    constexpr int kMajorAttribute = 75, kMinorAttribute = 76;
    int major = 0, minor = 0;
    machine.gpuName = name.data();
    if (call("cuDeviceGetAttribute", &major, kMajorAttribute, device) &&
        call("cuDeviceGetAttribute", &minor, kMinorAttribute, device))
      machine.gpuArchitecture = 10 * major + minor;
  }
  machine.gpus = count;
}

/// Round figures for a rank on each core.
Hardware genericCpu(const Machine &machine) {
  constexpr double kPeakPerLane = 12e9, kBandwidthPerCore = 12e9, kMostBandwidth = 200e9;
  auto cores = static_cast<double>(machine.cores);
  double peak = kPeakPerLane * static_cast<double>(machine.vectorLanes);
  double halfPeak = machine.multipliesBf16 ? 2 * peak : peak;
  double bandwidth = std::min(kBandwidthPerCore, kMostBandwidth / cores);
  return {.devices = machine.cores,
          .reserveBytes = kCpuReserveBytes,
          .rates = {.matmulF32 = 0.75 * peak,
                    .matmulHalf = 0.75 * halfPeak,
                    .attentionF32 = 0.5 * peak,
                    .attentionHalf = 0.5 * peak,
                    .peakF32 = peak,
                    .peakHalf = halfPeak,
                    .memoryBandwidth = bandwidth,
                    .launchSeconds = 2e-6,
                    .intraNodeBandwidth = bandwidth / 4,
                    .intraNodeLatency = 20e-6,
                    .interNodeBandwidth = kAssumedInterNodeBandwidth,
                    .interNodeLatency = kAssumedInterNodeLatency,
                    .overlapPenalty = 1,
                    .hostLinkBandwidth = bandwidth / 2,
                    .hostMemoryBandwidth = bandwidth,
                    .diskBandwidth = kAssumedNodeDiskBandwidth / cores}};
}

Hardware builtInGpu(const std::string &gpuName) {
  for (const Hardware &hardware : builtInHardware())
    if (llvm::is_contained(hardware.deviceNames, gpuName))
      return hardware;
  warn("no built-in hardware describes the GPU '{}', so times are predicted for {}; run `zerocc "
       "calibrate`, or give '--hardware'",
       gpuName, kDefaultGpu);
  return loadHardware(kDefaultGpu);
}

std::optional<Hardware> storedCalibration(const Machine &machine, plan::Target target) {
  if (!machine.cacheFolder)
    return std::nullopt;
  fs::path file = *machine.cacheFolder / machine.calibrationFile(target);
  if (std::error_code error; !fs::exists(file, error))
    return std::nullopt;
  try {
    return loadHardware(file);
  } catch (const Error &error) {
    fail("{}; to replace this stored calibration, run `zerocc calibrate`", error.what());
  }
}

} // namespace

Machine Machine::detect(bool withGpus) {
  llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  Machine machine{.hostBytes = static_cast<int64_t>(usableHostBytes()),
                  .processor = llvm::sys::getHostCPUName().str(),
                  .cores = llvm::hardware_concurrency().compute_thread_count(),
                  .vectorLanes = features.lookup("avx512f") ? 16
                                 : features.lookup("avx2")  ? 8
                                                            : 4,
                  .multipliesBf16 = features.lookup("avx512bf16"),
                  .cacheFolder = userCacheFolder()};
  if (withGpus)
    detectGpus(machine);
  return machine;
}

Hardware Machine::hardware(plan::Target target) const {
  if (common)
    return *common;
  bool cuda = target == plan::Target::Cuda;
  if (cuda && gpus == 0)
    return loadHardware(kDefaultGpu);
  std::optional<Hardware> stored = storedCalibration(*this, target);
  Hardware hardware = stored ? *stored : cuda ? builtInGpu(gpuName) : genericCpu(*this);
  hardware.name = fmt::format("{} ({} rates)", kThisMachine,
                              stored ? "calibrated"
                              : cuda ? hardware.name
                                     : "generic");
  hardware.hostBytes = hostBytes;
  if (cuda) {
    hardware.devices = gpus;
    hardware.architecture = gpuArchitecture;
    hardware.deviceBytes = gpuBytes;
  }
  return hardware;
}

fs::path Machine::calibrationFile(plan::Target target) const {
  std::string name = target == plan::Target::Cuda ? fmt::format("{}-x{}", gpuName, gpus)
                                                  : fmt::format("{}-x{}", processor, cores);
  std::ranges::replace_if(name, std::not_fn(llvm::isAlnum), '-');
  return fs::path(fmt::format("hardware-v{}", kHardwareVersion)) / (name + ".json");
}

} // namespace zerocc
