// How long things take. The planner and the simulator of the finished schedule share it.

#ifndef ZEROCC_PASSES_PLANNER_COSTMODEL_H
#define ZEROCC_PASSES_PLANNER_COSTMODEL_H

#include "kernels/Work.h"
#include "runtime/formats/Rates.h"

#include <algorithm>
#include <cstdint>

namespace zerocc::planner {

using kernels::Work;
using kernels::WorkKind;

enum class Collective { AllGather, ReduceScatter, AllReduce, AllToAll };

enum class Place { Device, Host, Disk };

/// Ranks `stride` apart. Every such group of the world runs its collective at the same time.
struct Group {
  int64_t stride = 1, size = 1;
};

/// The time for which a transfer holds each link, and its fixed cost.
struct TransferTime {
  double withinNode = 0, betweenNodes = 0, latency = 0;

  /// The two links work as a pipeline.
  double seconds() const { return latency + std::max(withinNode, betweenNodes); }
};

struct CostModel {
  Rates rates;
  int64_t ranksPerNode = 1;

  double seconds(const Work &work) const;
  double streamingSeconds(double bytes) const { return seconds({.bytes = bytes}); }
  /// A copy over the host's link to the device, or to the disk.
  double moveSeconds(double bytes, Place furthest) const {
    return rates.launchSeconds +
           bytes / (furthest == Place::Disk ? rates.diskBandwidth : rates.hostLinkBandwidth);
  }
  double hostSeconds(double bytes) const { return bytes / rates.hostMemoryBandwidth; }
  TransferTime collective(Collective kind, double wholeBytes, Group group) const;
  /// Point-to-point transfers, given the most that any rank moves within its node and that any
  /// node moves to or from others.
  TransferTime exchange(double rankBytes, double nodeBytes) const;
};

/// One rank's compute stream, and the queue of its transfers.
class Clocks {
public:
  explicit Clocks(const Rates &rates) : penalty(rates.overlapPenalty) {}

  void compute(double seconds) {
    now += seconds + penalty * std::clamp(linkFree - now, 0.0, seconds);
  }

  /// Queues a transfer behind compute and the earlier transfers, and returns when it ends.
  double transfer(double seconds) {
    linkFree = std::max(linkFree, now) + seconds;
    if (penalty >= 1)
      await(linkFree);
    return linkFree;
  }

  void await(double time) {
    exposed += std::max(0.0, time - now);
    now = std::max(now, time);
  }

  double now = 0, linkFree = 0, exposed = 0;

private:
  double penalty;
};

} // namespace zerocc::planner

#endif // ZEROCC_PASSES_PLANNER_COSTMODEL_H
