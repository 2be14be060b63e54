// Turns the options and a bucket's policy into the attributes that the applying passes read.

#include "passes/planner/Declare.h"

#include <set>

using namespace mlir;

namespace zerocc::planner {
namespace {

constexpr unsigned kWeightBits = 8, kGradientBits = 4;

/// The sizes of the groups of adjacent ranks that collectives run in, smallest first.
std::set<int64_t> groupSizes(const Problem &problem) {
  int64_t world = problem.options.worldSize, node = problem.costs.ranksPerNode;
  std::set<int64_t> sizes{world, shardGroup(problem), secondaryGroup(problem).value_or(world)};
  if (problem.sequenceRanks > 1)
    sizes.insert(problem.sequenceRanks);
  if (problem.expertRanks > 1)
    sizes.insert(problem.expertBoundary());

  // A node is worth an axis only if no group cuts across it.
  if (llvm::all_of(sizes, [&](int64_t size) { return size % node == 0 || node % size == 0; }))
    sizes.insert(node);
  return sizes;
}

/// The axes with the most traffic are innermost, where the links are fastest.
zero::AxisKind kindOfAxis(const Problem &problem, int64_t ranksSpanned) {
  if (problem.sequenceRanks > 1 && ranksSpanned <= problem.sequenceRanks)
    return zero::AxisKind::Sequence;
  bool isExpert = problem.hasExpertsOutermost()
                      ? ranksSpanned > problem.options.worldSize / problem.expertRanks
                      : ranksSpanned <= problem.expertRanks;
  if (problem.expertRanks > 1 && isExpert)
    return zero::AxisKind::Expert;
  return ranksSpanned <= problem.costs.ranksPerNode ? zero::AxisKind::Data : zero::AxisKind::Node;
}

/// Whether groups of neighbours may have all the experts, but no two ranks the same ones.
bool lacksPeersOfExperts(const Problem &problem) {
  return problem.expertRanks > 1 && !problem.hasExpertsOutermost() &&
         shardGroup(problem) <= problem.expertRanks;
}

/// The hpZ group, if it has some of the ranks with this bucket's shards, and not all or only one.
std::optional<int64_t> secondaryGroup(const Problem &problem, const Bucket &bucket) {
  std::optional<int64_t> ranks = planner::secondaryGroup(problem);
  int64_t peers = peersWithin(problem, ranks.value_or(1), bucket.distinct);
  bool gains = peers > 1 && peers < peersWithin(problem, shardGroup(problem), bucket.distinct);
  return gains ? ranks : std::nullopt;
}

/// The adjacent ranks among which the bucket's storage is divided.
int64_t shardRanks(const Problem &problem, const Bucket &bucket, const BucketPolicy &policy) {
  if (!policy.sharded)
    return 1;
  // Frozen weights never change, so the secondary copy is the only one that they need.
  if (bucket.kind == TensorKind::Frozen && policy.secondary)
    if (std::optional<int64_t> ranks = secondaryGroup(problem, bucket))
      return *ranks;
  if (bucket.distinct && lacksPeersOfExperts(problem))
    return problem.expertRanks;
  return shardGroup(problem);
}

zero::FlatType wholeType(const Problem &problem, const Bucket &bucket) {
  zero::AxesAttr mesh = meshFor(problem);
  auto layouts = llvm::map_to_vector(mesh.getAxes(), [&](zero::Axis axis) {
    bool differs = bucket.distinct && axis.kind == zero::AxisKind::Expert;
    return differs ? zero::Layout::Distinct : zero::Layout::Replicated;
  });
  return zero::FlatType::get(mesh.getContext(), bucket.elements, problem.weightType, mesh, layouts,
                             Place::Device);
}

void setQuantization(zero::BucketOp op, const Extensions &extensions, bool frozen, int64_t shards) {
  bool isGathered = op.getResidency() != Residency::Always;
  bool storesQuantized = isGathered && frozen && extensions.quantizedFrozen;

  if (storesQuantized || (isGathered && extensions.quantizedWeights))
    op.setQuantizedWeights(zero::BlocksType::getIntegers(op.getContext(), kWeightBits));
  op.setQuantizedStorage(storesQuantized);

  if (extensions.quantizedGradients && !frozen && shards > 1)
    op.setQuantizedGradients(zero::BlocksType::getIntegers(op.getContext(), kGradientBits));
}

/// Such weights are smaller than ZeRO++'s already. FP8 ones that will be saved keep their own type
/// too.
void setStoredType(zero::BucketOp op, const Problem &problem, bool frozen) {
  op.setStored(problem.storedType);
  op.removeQuantizedWeightsAttr();
  op.setQuantizedStorage(op.getFetchedType().isQuantized() || (frozen && problem.options.lora));
}

void declareScales(OpBuilder &builder, zero::BucketOp op, const Bucket &bucket,
                   ArrayRef<Weight> weights) {
  auto blocks = dyn_cast<zero::BlocksType>(op.getFetchedType().getElementType());
  if (blocks && !blocks.isNested())
    return;

  SmallVector<int64_t> scaled;
  for (auto [weight, begin] : llvm::zip_equal(weights, bucket.offsets))
    scaled.append({begin, begin + weight.type.getNumElements(), weight.groupElements()});
  op.setScaled(scaled);

  zero::ScaledTensor last = op.getScaledTensors().back();
  zero::FlatType whole = op.getType();
  auto type =
      zero::FlatType::get(op.getContext(), last.firstScale + last.scales, builder.getF32Type(),
                          whole.getMesh(), whole.getLayouts(), Place::Device);
  zero::StateOp::create(builder, op.getLoc(), (op.getName() + ".scales").str(), zero::Role::Scales,
                        op.getName(), type);
}

} // namespace

zero::AxesAttr meshFor(const Problem &problem) {
  SmallVector<zero::Axis> axes;
  int64_t inner = 1;
  for (int64_t size : groupSizes(problem)) {
    if (size < 1 || size % inner != 0 || problem.options.worldSize % size != 0)
      return {};
    axes.insert(axes.begin(), {kindOfAxis(problem, size), size / inner});
    inner = size;

    // Experts' buckets then have an axis to be gathered and reduced along, as any bucket on one
    // rank.
    if (size == problem.expertRanks && lacksPeersOfExperts(problem))
      axes.insert(axes.begin(), {zero::AxisKind::Data, 1});
  }
  return zero::AxesAttr::get(problem.weightType.getContext(), axes);
}

zero::BucketOp declareBucket(OpBuilder &builder, const Problem &problem, StringRef name,
                             const Bucket &bucket, const BucketPolicy &policy,
                             ArrayRef<Weight> weights) {
  SmallVector<Attribute> names;
  SmallVector<int64_t> offsets;
  for (auto [weight, start] : llvm::zip_equal(weights, bucket.offsets)) {
    int64_t offset = start;
    for (graph::ParameterOp parameter : weight.parameters) {
      names.push_back(FlatSymbolRefAttr::get(parameter.getSymNameAttr()));
      offsets.push_back(offset);
      offset += parameter.getType().getNumElements();
    }
  }

  auto op =
      zero::BucketOp::create(builder, weights.front().first().getLoc(), TypeRange(), ValueRange());
  op.setSymName(name);
  op.setType(wholeType(problem, bucket));
  op.setParametersAttr(builder.getArrayAttr(names));
  op.setOffsets(offsets);
  op.setMuon(bucket.kind == TensorKind::Muon);

  bool frozen = bucket.kind == TensorKind::Frozen;
  int64_t shards = shardRanks(problem, bucket, policy);
  op.setResidency(policy.residency);
  op.setSharded(policy.sharded);
  op.setDeferred(policy.deferred);
  if (policy.sharded && shards < problem.options.worldSize)
    op.setShardGroup(shards);
  if (policy.secondary && !frozen && policy.residency == Residency::Fetch)
    op.setSecondaryGroup(secondaryGroup(problem, bucket));
  setQuantization(op, problem.options.extensions, frozen, shards);
  if (bucket.format.smallMoments)
    op.setQuantizedMoments(zero::BlocksType::getMoment(op.getContext(), zero::Codebook::Signed));
  if (bucket.format.stored) {
    setStoredType(op, problem, frozen);
    declareScales(builder, op, bucket, weights);
  }

  if (policy.state != Place::Device)
    op.setStatePlace(policy.state);
  if (policy.weights != Place::Device)
    op.setWeightsPlace(policy.weights);
  op.setHostUpdate(policy.hostUpdate);
  op.setHostGradient(policy.hostGradient);
  return op;
}

} // namespace zerocc::planner
