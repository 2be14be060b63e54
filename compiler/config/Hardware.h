// Descriptions of the machines that a plan may be for.

#ifndef ZEROCC_COMPILER_CONFIG_HARDWARE_H
#define ZEROCC_COMPILER_CONFIG_HARDWARE_H

#include "runtime/formats/Plan_generated.h"
#include "runtime/formats/Rates.h"

#include <string>
#include <vector>

namespace zerocc {

/// One node of a cluster.
struct Hardware {
  std::string name;
  plan::Target target = plan::Target::Cpu;
  /// The GPUs, or the number of CPU ranks that `rates` hold for.
  int64_t devices = 1;
  /// The GPU's, such as 90 for sm_90; 0 if it is not known.
  int64_t architecture = 0;
  /// What the driver calls such a GPU.
  std::vector<std::string> deviceNames;
  /// CPU ranks have no device memory, and share the host's.
  int64_t deviceBytes = 0, hostBytes = 0;
  /// What a rank uses outside its plan: code, stacks and the vendor libraries' own buffers.
  int64_t reserveBytes = 0;
  Rates rates;

  /// A rank's rates when the node runs that many. CPU ranks divide the node among them.
  Rates ratesFor(int64_t ranksPerNode) const;
};

/// The descriptions in `compiler/config/hardware`.
std::vector<Hardware> builtInHardware();

/// A built-in description by its name, or else the description in that file.
Hardware loadHardware(const std::string &nameOrFile);

} // namespace zerocc

#endif // ZEROCC_COMPILER_CONFIG_HARDWARE_H
