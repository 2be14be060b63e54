// Builds a probe, as `zero-bucket` would leave a model of one bucket.

#include "dialects/graph/Parameters.h"
#include "dialects/graph/TensorBuilder.h"
#include "kernels/Layout.h"
#include "passes/Costs.h"
#include "passes/Utilities.h"
#include "passes/planner/Declare.h"
#include "passes/planner/Probe.h"

using namespace mlir;

namespace zerocc::planner {
namespace {

/// So many that the few small operands of a command do not count.
constexpr int64_t kLeastUnits = int64_t{1} << 14;

/// The probe's one parameter. Only Muon looks at its shape.
SmallVector<int64_t> parameterShape(const Problem &problem, TensorKind kind) {
  if (kind == TensorKind::Muon)
    return {problem.muonRows, problem.muonColumns};
  return {1, kernels::kBlockElements};
}

class ProbeBuilder {
public:
  ProbeBuilder(const Problem &problem, ModuleOp module)
      : problem(problem), symbols(module), b(module.getLoc(), module.getContext()) {
    b.setInsertionPointToEnd(module.getBody());
  }

  void declare(const Bucket &shape, const BucketPolicy &policy, ArrayRef<int64_t> parameterShape) {
    auto parameter = graph::declareParameter(
        b, b.getLoc(), "parameter", RankedTensorType::get(parameterShape, problem.weightType),
        graph::Initializer::Constant, 0);
    parameter.setFrozen(shape.kind == TensorKind::Frozen);
    if (shape.format.stored)
      parameter.setStored(problem.storedType);

    zero::MeshOp::create(b, meshFor(problem), /*stage=*/3);
    bucket = declareBucket(b, problem, "bucket", shape, policy,
                           Weight{parameter.getSymNameAttr(), parameter.getType(), {parameter}});
  }

  /// Returns the time of the kernels that write the gradient.
  double addMicroBatch(bool trains, GradientMix mix) {
    Type scalar = RankedTensorType::get({1}, b.getF32Type());
    auto train = func::FuncOp::create(b, kTrainFunction, b.getFunctionType({}, {scalar, scalar}));
    b.setInsertionPointToEnd(train.addEntryBlock());

    Value sum = gatherAndUse(scalar), count = gatherAndUse(scalar);

    // In a reproducible run, the tokens of each rank give experts a gradient of their own.
    int64_t terms =
        problem.options.reproducible ? bucket.getType().count(zero::Layout::Distinct) : 1;
    double seconds = 0;
    for (int64_t term = 0; trains && term < terms; ++term)
      seconds += writeAndReduceGradient(mix);
    if (trains)
      zero::AwaitGradientOp::create(b, bucket.getName());

    locate(kUseLocation);
    func::ReturnOp::create(b, ValueRange{sum, count});
    return seconds;
  }

private:
  void locate(StringRef name) { b.setLoc(NameLoc::get(b.getStringAttr(name))); }

  /// Stands for any kernel of the model.
  Value launch(ValueRange inputs, Type result) {
    ImplicitLocOpBuilder inside(b.getLoc(), b.getContext());
    auto kernel = graph::KernelOp::create(inside, "kernel");
    inside.createBlock(&kernel.getRegion(), {}, inputs.getTypes(),
                       SmallVector<Location>(inputs.size(), b.getLoc()));
    Value zeros = arith::ConstantOp::create(inside, inside.getZeroAttr(result));
    graph::YieldOp::create(inside, zeros);

    StringAttr name = symbols.insert(kernel);
    return graph::LaunchOp::create(b, result, name.getValue(), inputs).getResult(0);
  }

  Value gatherAndUse(Type result) {
    locate(kGatherLocation);
    Value whole = zero::FetchOp::create(b, bucket.getFetchedType(), bucket.getName());

    locate(kUseLocation);
    Type block = RankedTensorType::get({kernels::kBlockElements}, problem.weightType);
    return launch(zero::ViewOp::create(b, block, whole, uint64_t{0}).getResult(), result);
  }

  /// A lookup and a matmul write the parts that can accumulate in place, and a kernel the rest.
  double writeAndReduceGradient(GradientMix mix) {
    int64_t elements = bucket.getType().getElements();
    int64_t inPlaceElements = elements / GradientMix::kShares * mix.inPlaceShares;
    int64_t lookupElements = elements / GradientMix::kShares * mix.lookupShares;

    constexpr int64_t kWidth = kernels::kBlockElements;
    auto matrix = [&](int64_t rows, int64_t columns) {
      return RankedTensorType::get({rows, columns}, problem.gradientType);
    };

    SmallVector<Value> parts;
    SmallVector<int64_t> offsets;
    if (lookupElements > 0) {
      locate(kUseLocation);
      Value index = launch({}, RankedTensorType::get({1}, b.getI32Type()));
      Value row = launch({}, matrix(1, kWidth));

      locate(kGradientLocation);
      parts.push_back(graph::LookupGradOp::create(b, matrix(lookupElements / kWidth, kWidth), index,
                                                  row, /*addend=*/Value()));
      offsets.push_back(0);
    }
    if (int64_t multiplied = inPlaceElements - lookupElements; multiplied > 0) {
      locate(kUseLocation);
      Value column = launch({}, matrix(multiplied / kWidth, 1));
      Value row = launch({}, matrix(1, kWidth));

      locate(kGradientLocation);
      graph::TensorBuilder tensors(b.getLoc(), b.getInsertionBlock(), b.getInsertionPoint());
      parts.push_back(tensors.matmul(column, row, {}));
      offsets.push_back(lookupElements);
    }
    if (int64_t rest = elements - inPlaceElements; rest > 0 && !mix.restIsPadding) {
      locate(kGradientLocation);
      parts.push_back(launch({}, matrix(rest / kWidth, kWidth)));
      offsets.push_back(inPlaceElements);
    }

    locate(kReduceLocation);
    zero::FlatType partial = bucket.getType()
                                 .with(problem.gradientType)
                                 .replace(zero::Layout::Replicated, zero::Layout::Partial);
    Value packed = zero::PackOp::create(b, partial, parts, offsets);
    zero::ContributeOp::create(b, bucket.getName(), packed);

    double seconds = 0;
    for (Value part : parts)
      seconds += problem.costs.seconds(workOf(part.getDefiningOp(), symbols));
    return seconds;
  }

  const Problem &problem;
  SymbolTable symbols;
  ImplicitLocOpBuilder b;
  zero::BucketOp bucket;
};

} // namespace

Probe buildProbe(const Problem &problem, const Bucket &like, const BucketPolicy &policy,
                 GradientMix mix) {
  TensorKind kind = like.kind;
  SmallVector<int64_t> shape = parameterShape(problem, kind);
  int64_t unit = bucketUnit(problem);
  int64_t units = llvm::alignTo(llvm::divideCeil(llvm::product_of(shape), unit), kLeastUnits);
  Bucket bucket{.offsets = {0},
                .elements = units * unit,
                .kind = kind,
                .distinct = like.distinct,
                .format = like.format};

  Probe probe{ModuleOp::create(UnknownLoc::get(problem.weightType.getContext())), units};
  setCostModel(*probe.module, problem.costs);

  ProbeBuilder builder(problem, *probe.module);
  builder.declare(bucket, policy, shape);
  probe.gradientSeconds = builder.addMicroBatch(kind != TensorKind::Frozen, mix);
  return probe;
}

} // namespace zerocc::planner
