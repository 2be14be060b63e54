// The work that calibration times.

#ifndef ZEROCC_RUNTIME_CALIBRATE_PROBES_H
#define ZEROCC_RUNTIME_CALIBRATE_PROBES_H

#include "runtime/Communicator.h"
#include "runtime/calibrate/Fit.h"

namespace zerocc::runtime {

/// The streams of the plan that calibration runs under.
constexpr Stream kComputeProbes = 0, kCollectiveProbes = 1;

/// The sizes of the work, which are those of the models that a target trains.
struct Workload {
  struct Layer {
    int64_t hidden, rows, rowLength;
  };
  std::vector<Layer> layers;
  int64_t headSize = 0;
  /// Whole buffers, for collectives and for kernels that only stream through memory.
  std::vector<int64_t> bufferBytes;
  /// Operands take turns in one pool of this size and results in another, so that, as in a step,
  /// they are seldom in a cache. It holds the largest buffer, and all results of one attention.
  int64_t poolBytes = 0;
  /// How long to go on repeating it all, once it is warm.
  double seconds = 0;
  plan::Target target = plan::Target::Cpu;

  /// The calls take turns in one workspace, which is as large as any of them wants.
  int64_t workspaceBytes() const { return poolBytes / 2; }

  static Workload typical(plan::Target target);
};

struct Probe {
  /// Lacks only its time.
  Sample sample;
  Stream stream = kComputeProbes;
  std::vector<Task> tasks;
};

/// Every rank gets the same list.
std::vector<Probe> prepareProbes(const Workload &workload, int ranks, Device &device,
                                 Communicator &communicator);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_CALIBRATE_PROBES_H
