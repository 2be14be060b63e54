// Cuts the tensors into buckets, and names what the planner decides for each.

#ifndef ZEROCC_PASSES_PLANNER_BUCKETS_H
#define ZEROCC_PASSES_PLANNER_BUCKETS_H

#include "passes/planner/Problem.h"

namespace zerocc::planner {

using zero::Place;
using zero::Residency;

/// What the planner decides for each bucket. `zero.bucket` describes most of it.
struct BucketPolicy {
  Residency residency = Residency::Always;
  bool sharded = false, deferred = false;
  /// Under Residency::Fetch: whether one gather serves both the forward and the backward pass.
  bool keptForBackward = false;
  /// Whether gathers after a step's first stay within the secondary group.
  bool secondary = false;

  Place state = Place::Device, weights = Place::Device;
  bool hostUpdate = false, hostGradient = false;

  bool isOffloaded() const { return state != Place::Device || weights != Place::Device; }
};

struct Bucket {
  std::vector<int> tensors;
  std::vector<int64_t> offsets;
  /// With padding: a multiple of `bucketUnit`.
  int64_t elements = 0;
  /// Those of tensors that the chosen program accumulates in place, and of the other tensors.
  int64_t inPlaceElements = 0, otherElements = 0;
  /// Those among the former of tensors that are only looked up.
  int64_t lookupElements = 0;
  TensorKind kind = TensorKind::Elementwise;
  bool distinct = false;
  Format format = {};
  /// What its stage does with it when there is no memory to spare.
  BucketPolicy leanest;
};

/// A block for each rank: the least by which a bucket can grow.
int64_t bucketUnit(const Problem &problem);

/// The ranks that hold all the shards between them.
int64_t shardGroup(const Problem &problem);

/// The ranks of an hpZ group, if hpZ is possible. Unless the config says otherwise, it is a node.
std::optional<int64_t> secondaryGroup(const Problem &problem);

/// Among so many adjacent ranks, those that hold the same weights of a bucket that may be
/// `distinct`.
int64_t peersWithin(const Problem &problem, int64_t ranks, bool distinct);

/// Whether weights are stored as they are used, whatever the stage: one rank has nothing to gather.
bool hasOwnCopies(const Problem &problem, bool distinct = false);

struct BucketSize {
  int64_t elements;
  /// Starts with smaller buckets: nothing hides the first gather or the last reduction.
  bool ramps;
};

/// The tensors as the forward pass reads them, without the reads of later tiles, and then those
/// that only the backward pass reads.
std::vector<int> readOrderOf(const Program &program);

/// Cuts the tensors, in order of first use, into buckets of about that size, or as much less as the
/// bounds demand.
std::vector<Bucket> makeBuckets(const Problem &problem, int stage, BucketSize size);

/// The size that makes a bucket of each repeat of the model's tensors, which is to say each layer.
BucketSize layerSize(const Problem &problem);

/// The bucket of each tensor.
std::vector<int> bucketOfTensors(const Problem &problem, const std::vector<Bucket> &buckets);

} // namespace zerocc::planner

#endif // ZEROCC_PASSES_PLANNER_BUCKETS_H
