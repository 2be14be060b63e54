// Reads hardware descriptions, from a file or built in.

#include "compiler/config/Hardware.h"

#include "compiler/config/Field.h"
#include "compiler/config/Units.h"
#include "runtime/formats/HardwareFile.h"

#include <fmt/format.h>

namespace zerocc {
namespace {

constexpr std::string_view kBuiltInFiles[] = {
#include "compiler/config/BuiltInHardware.inc"
};

constexpr int64_t kOldestArchitecture = 80;

void refuseUnknownKeys(const Field &object, const std::vector<std::string_view> &known) {
  for (const std::string &key : object.keys())
    if (std::ranges::find(known, key) == known.end())
      fail("{} is not a known key; {}", object[key].place(), adviceOnUnknown(key, known));
}

int64_t readSize(const Field &field) {
  return field.value().is_string() ? parseSize(field.string(), field.place())
                                   : field.integer(0, int64_t{1} << 60);
}

double readRate(const Field &field, std::string_view name) {
  if (name.ends_with("_bandwidth") && field.value().is_string())
    return parseRate(field.string(), field.place());
  if (name == "multiprocessors" || name.ends_with("_depth"))
    return field.number(0, 1e5);
  if (name == "matmul_fp8" && field.number(0, 1e20) == 0)
    return 0;
  bool isFraction =
      name.ends_with("_seconds") || name.ends_with("_latency") || name.ends_with("_penalty");
  // The floor catches a figure that was meant in giga or tera.
  return isFraction ? field.number(0, 1) : field.number(1e6, 1e20);
}

Rates readRates(const Field &object) {
  if (!object)
    object.reject("write them with `zerocc calibrate -o FILE`, or see docs/reference/formats.md");
  std::vector<std::string_view> names;
  for (const RateField &field : kRateFields)
    names.push_back(field.name);
  refuseUnknownKeys(object, names);
  Rates rates;
  for (auto [name, member, optional] : kRateFields)
    if (!optional || object[name])
      rates.*member = readRate(object[name], name);

  if (!object["attention_tiled"])
    rates.attentionTiled = kAssumedTiledShare * rates.attentionHalf;
  return rates;
}

Hardware readHardware(const Field &file) {
  if (file["version"].integer(1, INT32_MAX) != kHardwareVersion)
    file["version"].reject("this zerocc reads hardware files of version {}", kHardwareVersion);
  refuseUnknownKeys(file, {"version", "name", "target", "architecture", "device_names",
                           "devices_per_node", "device_memory", "host_memory", "reserve", "rates",
                           "sources"});

  Hardware hardware{.name = file["name"].string(),
                    .devices = file["devices_per_node"].integer(1, 4096),
                    .hostBytes = readSize(file["host_memory"]),
                    .reserveBytes = readSize(file["reserve"]),
                    .rates = readRates(file["rates"])};
  if (file["target"].choice({"cpu", "cuda"}) == 1) {
    hardware.target = plan::Target::Cuda;
    hardware.deviceBytes = readSize(file["device_memory"]);
    if (file["architecture"])
      hardware.architecture = file["architecture"].integer(kOldestArchitecture, 999);
  }
  for (const Field &name : file["device_names"].elements())
    hardware.deviceNames.push_back(name.string());
  return hardware;
}

} // namespace

Rates Hardware::ratesFor(int64_t ranksPerNode) const {
  Rates shared = rates;
  if (target == plan::Target::Cpu)
    for (double Rates::*member :
         {&Rates::matmulF32, &Rates::matmulHalf, &Rates::attentionF32, &Rates::attentionHalf,
          &Rates::peakF32, &Rates::peakHalf, &Rates::memoryBandwidth, &Rates::intraNodeBandwidth,
          &Rates::hostLinkBandwidth, &Rates::hostMemoryBandwidth, &Rates::diskBandwidth})
      shared.*member *= static_cast<double>(devices) / static_cast<double>(ranksPerNode);
  return shared;
}

std::vector<Hardware> builtInHardware() {
  constexpr const char *kOrigin = "built-in hardware";
  std::vector<Hardware> all;
  for (std::string_view text : kBuiltInFiles)
    all.push_back(readHardware({parseJson(text, kOrigin), kOrigin}));
  return all;
}

Hardware loadHardware(const std::string &nameOrFile) {
  std::vector<std::string> names;
  for (const Hardware &hardware : builtInHardware()) {
    if (hardware.name == nameOrFile)
      return hardware;
    names.push_back(hardware.name);
  }
  if (std::error_code error; !std::filesystem::exists(nameOrFile, error))
    fail("'--hardware' is '{}'; give the path of a hardware file, or one of {}", nameOrFile,
         fmt::join(names, ", "));
  return readHardware({readJsonObject(nameOrFile, kMaxConfigBytes), nameOrFile});
}

} // namespace zerocc
