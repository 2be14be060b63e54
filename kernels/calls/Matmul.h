// result = alpha * lhs * rhs + beta * addend, over the last two axes; any others are a batch.

#ifndef ZEROCC_KERNELS_CALLS_MATMUL_H
#define ZEROCC_KERNELS_CALLS_MATMUL_H

#include "kernels/Call.h"
#include "kernels/CudaLimits.h"
#include "kernels/Error.h"

#include <algorithm>

namespace zerocc::kernels {

class MatmulCall final : public CallDefinition {
public:
  MatmulCall()
      : CallDefinition({.inputs = {{"lhs"}, {"rhs"}, {.name = "addend", .optional = true}},
                        .outputs = {{"result"}},
                        .options = {{"transpose_lhs"},
                                    {"transpose_rhs"},
                                    {"alpha", OptionKind::Real, 1},
                                    {"beta", OptionKind::Real, 1}},
                        .accumulates = true}) {}

  static MatmulArguments arguments(const Call &call) {
    const Operand &lhs = call["lhs"], &result = call["result"];
    auto [m, k] = matrixOf(lhs, call.flag("transpose_lhs"));
    const void *addend = call.address("addend");

    return {.a = lhs.address,
            .b = call.address("rhs"),
            .addend = hasBias(call) ? nullptr : addend,
            .out = result.address,
            .batch = productOf(batchOf(result)),
            .m = m,
            .n = result.shape.back(),
            .k = k,
            .transposeA = call.flag("transpose_lhs"),
            .transposeB = call.flag("transpose_rhs"),
            .inputType = floatType(lhs.type),
            .outputType = floatType(result.type),
            .alpha = static_cast<float>(call.real("alpha")),
            .beta =
                call.find("addend") && !hasBias(call) ? static_cast<float>(call.real("beta")) : 0,
            .bias = hasBias(call) ? addend : nullptr};
  }

  Work work(const Call &call) const override {
    MatmulArguments args = arguments(call);
    return {.kind = WorkKind::Matmul,
            .flops = 2.0 * args.k * call["result"].elements(),
            .bytes = call.operandBytes(),
            .half = call["lhs"].type != ElementType::F32,
            .shape = {args.batch, args.m, args.n, args.k}};
  }

  int64_t workspaceBytes(const Call &call, Target target) const override {
    if (target == Target::Cpu)
      return 0;
    return cuda::matmulWorkspace(call["result"].elements(), arguments(call).k);
  }

  std::string describe(const Call &call) const override {
    MatmulArguments args = arguments(call);
    const char *added = hasBias(call) ? " +bias" : call.find("addend") ? " +addend" : "";
    return fmt::format("{}x m={} n={} k={} {}{} {}->{}{}", args.batch, args.m, args.n, args.k,
                       args.transposeA ? 'T' : 'N', args.transposeB ? 'T' : 'N',
                       typeName(call["lhs"].type), typeName(call["result"].type), added);
  }

private:
  static std::span<const int64_t> batchOf(const Operand &operand) {
    return std::span(operand.shape).first(operand.shape.size() - 2);
  }

  /// The rows and columns after transposing.
  static std::pair<int64_t, int64_t> matrixOf(const Operand &operand, bool transposed) {
    std::span<const int64_t> stored = std::span(operand.shape).last(2);
    return {stored[transposed], stored[!transposed]};
  }

  /// A bias is an addend of one row, which is added to every row.
  static bool hasBias(const Call &call) {
    const Operand *addend = call.find("addend");
    return addend && addend->shape.size() == 1;
  }

  Refusal checkShapes(const Call &call) const override {
    const Operand &lhs = call["lhs"], &rhs = call["rhs"], &result = call["result"];
    for (const Operand *operand : {&result, &lhs, &rhs})
      if (operand->shape.size() < 2 || !std::ranges::equal(batchOf(*operand), batchOf(result)))
        return "needs matrices with equal batch axes";

    auto [m, k] = matrixOf(lhs, call.flag("transpose_lhs"));
    auto [depth, n] = matrixOf(rhs, call.flag("transpose_rhs"));
    if (k != depth || matrixOf(result, false) != std::pair(m, n))
      return fmt::format("cannot multiply {} x {} by {} x {} into {}", m, k, depth, n,
                         typeName(result));

    if (lhs.type != rhs.type)
      return "needs `lhs` and `rhs` of one element type";
    if (result.type != ElementType::F32 && result.type != lhs.type)
      return "must give f32 or its operands' element type";

    const Operand *addend = call.find("addend");
    if (!addend || haveSameType(*addend, result))
      return {};
    if (addend->type != result.type || addend->shape != Shape{n} || call.real("beta") != 1)
      return "needs an addend of the result's type, or one row of it and a beta of 1";
    return {};
  }
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_CALLS_MATMUL_H
