// How long things take. The planner and the simulator of the finished schedule share it.

#ifndef ZEROCC_PASSES_COSTMODEL_H
#define ZEROCC_PASSES_COSTMODEL_H

#include "dialects/sched/Streams.h"
#include "dialects/zero/Mesh.h"
#include "kernels/Call.h"
#include "runtime/formats/Rates.h"

namespace zerocc {

/// The time for which a transfer holds each link, and its fixed cost.
struct TransferTime {
  double withinNode = 0, betweenNodes = 0, latency = 0;

  /// The two links work as a pipeline.
  double seconds() const { return latency + std::max(withinNode, betweenNodes); }
};

struct CostModel {
  Rates rates;
  int64_t ranksPerNode = 1;
  kernels::Target target = kernels::Target::Cpu;

  double seconds(const kernels::Work &work) const;

  /// What `hostLimit` leaves for offload. A CPU rank's device arena is in the same memory.
  int64_t roomOnHost(int64_t hostLimit, int64_t deviceBytes) const {
    return std::max<int64_t>(0, hostLimit - (target == kernels::Target::Cpu ? deviceBytes : 0));
  }

  /// Every group of this shape runs its collective at the same time.
  TransferTime collective(zero::CollectiveKind kind, double wholeBytes,
                          zero::RankGroup group) const;

  /// Point-to-point transfers, given the most that any rank moves within its node and that any
  /// node moves to or from others.
  TransferTime exchange(double rankBytes, double nodeBytes) const;
};

/// The bytes that one rank sends in a collective.
int64_t sentBytes(zero::CollectiveKind kind, int64_t wholeBytes, int64_t ranks);

/// The time that each of a rank's streams has reached.
class Clocks {
public:
  explicit Clocks(const Rates &rates) : penalty(rates.overlapPenalty) {}

  /// When compute has done all that it was given.
  double now() const { return reached[sched::Stream::Compute]; }
  double of(sched::Stream stream) const { return reached[stream]; }
  /// How long compute has waited in all.
  double exposed() const { return waited; }

  /// Compute is slower while another stream is busy.
  void compute(double seconds) {
    double overlap = busyUntil - now();
    if (overlap > 0)
      seconds += penalty * std::min(overlap, seconds);
    reached[sched::Stream::Compute] += seconds;
  }

  /// Queues work on another stream, which first waits for compute. Returns when it ends.
  double transfer(sched::Stream stream, double seconds) {
    double end = reached[stream] = std::max(reached[stream], now()) + seconds;
    busyUntil = std::max(busyUntil, end);
    if (penalty >= 1)
      await(end);
    return end;
  }

  /// Holds a stream until `time`.
  void await(double time, sched::Stream stream = sched::Stream::Compute) {
    if (stream == sched::Stream::Compute)
      waited += std::max(0.0, time - now());
    reached[stream] = std::max(reached[stream], time);
  }

  void awaitAll() { await(busyUntil); }

private:
  double penalty;
  sched::PerStream<double> reached;
  double busyUntil = 0, waited = 0;
};

} // namespace zerocc

#endif // ZEROCC_PASSES_COSTMODEL_H
