// output = dropout(softmax(scale * query * key')) * value, without storing the scores.
// With a `softcap` c, each scaled score s becomes c * tanh(s / c) before it is masked.
// Tensors are rows x length x heads x head size.

#ifndef ZEROCC_KERNELS_CALLS_ATTENTION_H
#define ZEROCC_KERNELS_CALLS_ATTENTION_H

#include "kernels/Call.h"
#include "kernels/CudnnLimits.h"
#include "kernels/Error.h"

#include <algorithm>
#include <cmath>

namespace zerocc::kernels {

/// Its gradient takes the same operands and options, and so builds on this class.
class AttentionCall : public CallDefinition {
public:
  AttentionCall()
      : AttentionCall({{"query"}, {"key"}, {"value"}},
                      {{"output"}, {"log_sum_exp", Accepts::Float32}}) {}

  static AttentionArguments arguments(const Call &call) {
    const Operand &query = call["query"], &key = call["key"];
    return {.q = query.address,
            .k = key.address,
            .v = call.address("value"),
            .segments = call.address<int32_t>("segments"),
            .rowKeys = call.address<uint32_t>("keys"),
            .out = call.address("output"),
            .logSumExp = call.address<float>("log_sum_exp"),
            .batch = query.shape[0],
            .queryLength = query.shape[1],
            .keyLength = key.shape[1],
            .heads = query.shape[2],
            .kvHeads = key.shape[2],
            .headSize = query.shape[3],
            .type = floatType(query.type),
            .scale = static_cast<float>(call.real("scale")),
            .causal = call.flag("causal"),
            .window = call.integer("window"),
            .dropout = static_cast<float>(call.real("dropout")),
            .salt = static_cast<uint32_t>(call.integer("salt")),
            .softcap = static_cast<float>(call.real("softcap"))};
  }

  /// Whether a GPU runs it on zerocc's own kernels. Otherwise it must run on cuDNN.
  static bool isTiled(const Call &call) {
    return call.flag("tiled") || call["query"].type == ElementType::F32;
  }

  static cuda::CudnnAttention onCudnn(const Call &call) {
    return {arguments(call), /*packed=*/call.find("segments") != nullptr, isGradient(call)};
  }

  /// The option `tiled` makes no difference.
  Refusal whyNotVendorKernel(const Call &call, int architecture, bool reproducible) const override {
    const char *reason = onCudnn(call).whyNotOn(architecture, reproducible);
    return reason ? reason : "";
  }

  /// Two products, each with a multiplication and an addition for every key that a query sees.
  Work work(const Call &call) const override {
    AttentionArguments args = arguments(call);
    double keys = std::max<int64_t>(args.keyLength, 1);
    double window = args.window > 0 ? std::min<double>(args.window, keys) : keys;
    double meanKeysSeen = args.causal ? window - window * (window - 1) / (2 * keys) : keys;

    // Our gradient visits each pair twice: for the queries, and for the keys.
    bool tiled = call.flag("tiled");
    double visits = tiled ? (isGradient(call) ? 2 : 1) : 0;
    double perVisit =
        (args.dropout > 0 ? kFlopsPerDraw : 0) + (args.softcap > 0 ? kFlopsPerCap : 0);
    double pairs = meanKeysSeen * call["log_sum_exp"].elements();

    return {.kind = WorkKind::Attention,
            .flops = productsOverForward() * 4 * meanKeysSeen * call["query"].elements(),
            .bytes = call.operandBytes(),
            .half = args.type != FloatType::F32,
            .tiled = tiled,
            .overheadFlops = visits * perVisit * pairs};
  }

  int64_t workspaceBytes(const Call &call, Target target) const override {
    int64_t least = leastWorkspaceBytes(call);
    if (target != Target::Cuda || isTiled(call))
      return least;
    return std::max(least, onCudnn(call).workspaceBytes());
  }

  std::string describe(const Call &call) const override {
    AttentionArguments args = arguments(call);
    return fmt::format("{}x {} heads, {} by {}, size {} {}", args.batch, args.heads,
                       args.queryLength, args.keyLength, args.headSize,
                       typeName(call["query"].type));
  }

  /// Only the tensors with a head size count: no mask and no statistics.
  Work reportedWork(const Call &call) const override {
    Work reported;
    for (const Operand &operand : call.operands)
      if (operand.shape.size() == 4)
        reported.bytes += static_cast<double>(operand.bytes());
    return reported;
  }

protected:
  /// The masks follow `tensors` among the inputs.
  AttentionCall(std::vector<OperandRule> tensors, std::vector<OperandRule> outputs)
      : CallDefinition({.inputs = withMasks(std::move(tensors)),
                        .outputs = std::move(outputs),
                        .options = {{.name = "scale", .kind = OptionKind::Real, .required = true},
                                    {"causal"},
                                    {"window", OptionKind::Integer},
                                    {"dropout", OptionKind::Real},
                                    {"salt", OptionKind::Integer},
                                    {"softcap", OptionKind::Real},
                                    {"tiled"}}}) {}

  Refusal checkShapes(const Call &call) const override {
    const Shape &query = call["query"].shape, &key = call["key"].shape;
    if (query.size() != 4 || key.size() != 4 || query[0] != key[0] || query[3] != key[3])
      return "needs rows x length x heads x size, with equal rows and sizes";
    int64_t rows = query[0], length = query[1], heads = query[2];

    if (key[2] == 0 || heads % key[2] != 0)
      return "needs a number of key heads that divides the query's";
    if (call["query"].type != call["key"].type)
      return "needs `query` and `key` of one element type";
    if (!haveSameType(call["value"], call["key"]) || !haveSameType(call["output"], call["query"]))
      return "needs a `value` of the key's type and an `output` of the query's";
    if (call["log_sum_exp"].shape != Shape{rows, heads, length})
      return "needs a log_sum_exp of rows x heads x length";

    const Operand *segments = call.find("segments"), *keys = call.find("keys");
    if (segments && (segments->shape != Shape{rows, length} || length != key[1]))
      return "needs segments of rows x length, for queries and keys alike";
    if (call.integer("window") < 0)
      return "needs a window that is positive, or 0 for none";

    // The kernels multiply by its inverse, which a subnormal lacks.
    double softcap = call.real("softcap");
    if (softcap < 0 || (softcap != 0 && !std::isnormal(static_cast<float>(softcap))))
      return "needs a softcap that is positive and in float32's range, or 0 for none";

    auto dropout = static_cast<float>(call.real("dropout"));
    if (dropout != 0 && !(keys && keys->shape == Shape{rows, 2}))
      return "needs keys of rows x 2 for dropout";
    return dropout >= 0 && dropout < 1 ? "" : "needs a dropout rate in [0, 1)";
  }

private:
  /// What tensor cores get done in the time of one pair's hash, and of its tanh.
  static constexpr double kFlopsPerDraw = 200, kFlopsPerCap = 200;

  static bool isGradient(const Call &call) { return call.kernel == "attention_grad"; }

  static std::vector<OperandRule> withMasks(std::vector<OperandRule> inputs) {
    for (const char *mask : {"segments", "keys"})
      inputs.push_back({.name = mask, .types = Accepts::Int32, .optional = true});
    return inputs;
  }

  /// How many products it takes for each one of the forward pass.
  virtual double productsOverForward() const { return 1; }

  Refusal checkCudaLimits(const Call &call) const override {
    return cuda::whyNoAttentionKernel(arguments(call));
  }
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_CALLS_ATTENTION_H
