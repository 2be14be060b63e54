// The commands and buffers that the passes after `zero-plan` make of one bucket.
//
// The planner does not know what those passes do. It runs them on a probe, a module with one large
// bucket, and reads the result. Every size there is proportional to the bucket's, so one trace
// prices all buckets with the same policy. Sizes are for one `bucketUnit`.

#ifndef ZEROCC_PASSES_PLANNER_BUCKETTRACE_H
#define ZEROCC_PASSES_PLANNER_BUCKETTRACE_H

#include "passes/CostModel.h"

#include <array>
#include <vector>

namespace zerocc::planner {

/// The device memory of some buffers.
struct Bytes {
  int64_t perUnit = 0;
  /// The most that aligning them can add.
  int64_t padding = 0;

  int64_t of(int64_t units) const { return perUnit * units + padding; }
};

struct Command {
  sched::Stream stream = sched::Stream::Compute;
  double fixedSeconds = 0, secondsPerUnit = 0;
  /// Positive for a collective.
  int64_t sentPerUnit = 0;
  /// The earlier commands of its list, on other streams, that it must wait for.
  std::vector<size_t> after;

  double seconds(int64_t units) const { return fixedSeconds + secondsPerUnit * units; }
};

using Commands = std::vector<Command>;

/// What brings the whole weights to a kernel.
struct GatherTrace {
  Commands commands;
  /// What the weights pass through on their way.
  Bytes scratch;
};

/// The points of a micro-batch at which a gradient's buffers come and go.
/// It is `Whole` while compute adds it to the total, and `Sent` once another stream has taken over.
/// `RestWritten` is the first write of a tensor that cannot be accumulated in place.
enum class Moment {
  MicroBatchStart,
  FirstWritten,
  RestWritten,
  Whole,
  Sent,
  Awaited,
  MicroBatchEnd
};

/// What becomes of one micro-batch's gradient once it is whole.
struct ReductionTrace {
  struct Buffer {
    Moment from, until;
    Bytes bytes;
  };

  Commands commands;
  std::vector<Buffer> buffers;
};

struct UpdateTrace {
  Commands commands;
  /// The buffers that it starts to use; and those that it is the last to use, by whether they are
  /// free at once or only when compute has waited for another stream.
  Bytes allocated, freed, freedWhenAwaited;
};

/// The parts of the update. Each runs for all buckets before the next starts.
enum UpdatePart : size_t {
  FirstUpdate,
  /// Muon's buckets are updated again after its rounds.
  AfterRounds,
  /// FP8 copies need the maxima of all buckets.
  Casts,
  UpdatePartCount
};

struct BucketTrace {
  /// Masters, moments, copies and feedback.
  Bytes state;
  /// The host's memory that it holds while micro-batches run.
  Bytes onHost;

  /// The step's first gather, and each later one.
  GatherTrace firstGather, laterGather;
  /// The whole weights, where they are no state; and the hpZ copy that later gathers read.
  Bytes gathered, secondary;

  /// For the first, a steady and the last micro-batch, as far as the step has them.
  std::vector<ReductionTrace> reductions;

  Commands norm;
  /// What a gradient on the host passes through for that.
  Bytes normScratch;
  /// A part in which the bucket does nothing has no commands.
  std::array<UpdateTrace, UpdatePartCount> updates;

  /// The most temporaries that `@init` or `@export` needs for it.
  Bytes outsideStep;

  // These two do not grow with the bucket.
  /// The commands that all buckets share, such as the all-reduce of the statistics.
  Commands oncePerStep;
  /// What a rank needs to orthogonalise the largest of Muon's matrices.
  int64_t orthogonalizationBytes = 0;
};

} // namespace zerocc::planner

#endif // ZEROCC_PASSES_PLANNER_BUCKETTRACE_H
