// What the compiler, which reads hardware files, shares with calibration, which writes them.

#ifndef ZEROCC_RUNTIME_FORMATS_HARDWAREFILE_H
#define ZEROCC_RUNTIME_FORMATS_HARDWAREFILE_H

#include <cstdint>

namespace zerocc {

constexpr int64_t kHardwareVersion = 1;

/// What a rank is taken to use outside its plan.
constexpr int64_t kCpuReserveBytes = int64_t{100} << 20, kGpuReserveBytes = int64_t{4} << 30;

/// The rate of zerocc's own 16-bit attention over cuDNN's, on a GPU where it was not measured.
constexpr double kAssumedTiledShare = 0.5;

/// For a node of which no more is known: a 100 Gbit/s link and one NVMe drive.
constexpr double kAssumedInterNodeBandwidth = 12.5e9, kAssumedInterNodeLatency = 20e-6,
                 kAssumedNodeDiskBandwidth = 2e9;

} // namespace zerocc

#endif // ZEROCC_RUNTIME_FORMATS_HARDWAREFILE_H
