// How fast one rank's hardware is: what calibration measures and the cost model assumes.

#ifndef ZEROCC_RUNTIME_FORMATS_RATES_H
#define ZEROCC_RUNTIME_FORMATS_RATES_H

#include "kernels/Work.h"

#include <string_view>

namespace zerocc {

/// Rates are sustained ones, with every rank of the node busy. Times are seconds, and bandwidths
/// are bytes a second. A kernel takes `launchSeconds + flops / rate + bytes / memoryBandwidth`,
/// where a matmul's flops are those of its `MatmulLoad`.
struct Rates {
  /// Floating-point operations a second, on float32 and on 16-bit operands.
  double matmulF32 = 1, matmulHalf = 1;
  /// Attention counts only the pairs that its mask leaves; backward is 2.5 times forward.
  double attentionF32 = 1, attentionHalf = 1;
  /// What MFU is a share of: the datasheet's figure, or the best that was measured.
  double peakF32 = 1, peakHalf = 1;
  /// Bytes read plus written.
  double memoryBandwidth = 1;
  double launchSeconds = 0;

  /// The bytes that a rank sends to others of its node, and a collective's fixed cost there.
  double intraNodeBandwidth = 1, intraNodeLatency = 0;
  /// The bytes that leave one node, whose ranks share the link, and the cost of each doubling of
  /// the nodes in a collective.
  double interNodeBandwidth = 1, interNodeLatency = 0;
  /// The share of compute that is lost while a transfer runs. At 1, as on CPU ranks, nothing
  /// overlaps.
  double overlapPenalty = 0;

  /// For each rank: copies to or from the host, the host's own memory, and its disk.
  double hostLinkBandwidth = 1, hostMemoryBandwidth = 1, diskBandwidth = 1;

  /// 16-bit attention on a GPU by zerocc's own kernels; `attentionHalf` is cuDNN's.
  double attentionTiled = 1;
  /// The tiles of a matmul that run at once; 0 on a CPU, where none waits for a wave to end.
  double multiprocessors = 0;
  /// Starting and finishing a tile takes as long as this much more depth would.
  double matmulStartDepth = 0;
  /// On a GPU with FP8; 0 if it is not known.
  double matmulFp8 = 0;
};

/// The flops that a matmul takes the time of, counting partial tiles and the idle part of a wave.
struct MatmulLoad {
  double flops = 0;
  /// What each unit of `Rates::matmulStartDepth` adds.
  double flopsPerStartDepth = 0;
};

MatmulLoad loadOf(kernels::MatmulShape shape, double multiprocessors);

/// Each rate under the name that it has in hardware files and in the IR.
struct RateField {
  std::string_view name;
  double Rates::*member;
  /// Whether a hardware file may leave it out.
  bool optional = false;
};

inline constexpr RateField kRateFields[] = {
    {"matmul_f32", &Rates::matmulF32},
    {"matmul_half", &Rates::matmulHalf},
    {"attention_f32", &Rates::attentionF32},
    {"attention_half", &Rates::attentionHalf},
    {"peak_f32", &Rates::peakF32},
    {"peak_half", &Rates::peakHalf},
    {"memory_bandwidth", &Rates::memoryBandwidth},
    {"launch_seconds", &Rates::launchSeconds},
    {"intra_node_bandwidth", &Rates::intraNodeBandwidth},
    {"intra_node_latency", &Rates::intraNodeLatency},
    {"inter_node_bandwidth", &Rates::interNodeBandwidth},
    {"inter_node_latency", &Rates::interNodeLatency},
    {"overlap_penalty", &Rates::overlapPenalty},
    {"host_link_bandwidth", &Rates::hostLinkBandwidth},
    {"host_memory_bandwidth", &Rates::hostMemoryBandwidth},
    {"disk_bandwidth", &Rates::diskBandwidth},
    {"attention_tiled", &Rates::attentionTiled, true},
    {"multiprocessors", &Rates::multiprocessors, true},
    {"matmul_start_depth", &Rates::matmulStartDepth, true},
    {"matmul_fp8", &Rates::matmulFp8, true},
};

} // namespace zerocc

#endif // ZEROCC_RUNTIME_FORMATS_RATES_H
