// result = alpha * lhs_scale * rhs_scale * lhs * rhs' + beta * addend, for factors in FP8.

#ifndef ZEROCC_KERNELS_CALLS_SCALEDMATMUL_H
#define ZEROCC_KERNELS_CALLS_SCALEDMATMUL_H

#include "kernels/Call.h"
#include "kernels/CudaLimits.h"
#include "kernels/Error.h"
#include "kernels/Float8Arguments.h"

namespace zerocc::kernels {

class ScaledMatmulCall final : public CallDefinition {
public:
  ScaledMatmulCall()
      : CallDefinition({.inputs = {{"lhs", Accepts::Fp8},
                                   {"rhs", Accepts::Fp8},
                                   {"lhs_scale", Accepts::Float32},
                                   {"rhs_scale", Accepts::Float32},
                                   {.name = "addend", .optional = true}},
                        .outputs = {{"result"}},
                        .options = {{"alpha", OptionKind::Real, 1},
                                    {"beta", OptionKind::Real, 1},
                                    {"fast_accumulation"}},
                        .accumulates = true}) {}

  static ScaledMatmulArguments arguments(const Call &call) {
    const Operand &lhs = call["lhs"], &rhs = call["rhs"], &result = call["result"];
    const void *addend = call.address("addend");
    bool hasAddend = call.find("addend") && !hasBias(call);

    return {
        .product = {.a = lhs.address,
                    .b = rhs.address,
                    .addend = hasAddend ? addend : nullptr,
                    .out = result.address,
                    .batch = 1,
                    .m = lhs.shape[0],
                    .n = rhs.shape[0],
                    .k = lhs.shape[1],
                    .transposeA = false,
                    .transposeB = true,
                    .inputType = result.type == ElementType::F16 ? FloatType::F16 : FloatType::BF16,
                    .outputType = floatType(result.type),
                    .alpha = static_cast<float>(call.real("alpha")),
                    .beta = hasAddend ? static_cast<float>(call.real("beta")) : 0,
                    .bias = hasAddend ? nullptr : addend},
        .typeA = lhs.type,
        .typeB = rhs.type,
        .scaleA = call.address<float>("lhs_scale"),
        .scaleB = call.address<float>("rhs_scale"),
        .fastAccumulation = call.flag("fast_accumulation")};
  }

  Work work(const Call &call) const override {
    MatmulArguments args = arguments(call).product;
    return {.kind = WorkKind::Matmul,
            .flops = 2.0 * args.k * call["result"].elements(),
            .bytes = call.operandBytes(),
            .half = true,
            .shape = {1, args.m, args.n, args.k},
            .fp8 = true};
  }

  /// The CPU cannot do without its 16-bit copies of the factors, and checks for them itself. A GPU
  /// gets what a matmul does.
  int64_t workspaceBytes(const Call &call, Target target) const override {
    if (target == Target::Cpu)
      return 2 * (call["lhs"].elements() + call["rhs"].elements());
    return cuda::matmulWorkspace(call["result"].elements(), call["lhs"].shape[1]);
  }

  std::string describe(const Call &call) const override {
    ScaledMatmulArguments args = arguments(call);
    const char *added = hasBias(call) ? " +bias" : call.find("addend") ? " +addend" : "";
    return fmt::format("m={} n={} k={} {}*{}->{}{}{}", args.product.m, args.product.n,
                       args.product.k, typeName(args.typeA), typeName(args.typeB),
                       typeName(call["result"].type), added, args.fastAccumulation ? " fast" : "");
  }

private:
  static bool hasBias(const Call &call) {
    const Operand *addend = call.find("addend");
    return addend && addend->shape.size() == 1;
  }

  Refusal checkShapes(const Call &call) const override {
    const Operand &lhs = call["lhs"], &rhs = call["rhs"], &result = call["result"];
    if (lhs.shape.size() != 2 || rhs.shape.size() != 2 || lhs.elements() == 0 ||
        rhs.elements() == 0)
      return "needs matrices that are not empty";

    int64_t m = lhs.shape[0], n = rhs.shape[0], k = lhs.shape[1];
    if (rhs.shape[1] != k || result.shape != Shape{m, n})
      return fmt::format("cannot multiply {} by the transpose of {} into {}", typeName(lhs),
                         typeName(rhs), typeName(result));
    if (n % kFp8Multiple != 0 || k % kFp8Multiple != 0)
      return fmt::format("needs both sides of `rhs` to be multiples of {}", kFp8Multiple);

    if (lhs.type == ElementType::F8E5M2 && rhs.type == ElementType::F8E5M2)
      return "cannot multiply two operands in f8E5M2";
    if (call["lhs_scale"].shape != Shape{1} || call["rhs_scale"].shape != Shape{1})
      return "needs scales of one element";

    const Operand *addend = call.find("addend");
    if (!addend || haveSameType(*addend, result))
      return {};
    if (addend->type != result.type || addend->shape != Shape{n} || call.real("beta") != 1)
      return "needs an addend of the result's type, or one row of it and a beta of 1";

    // cuBLASLt has no float32 bias for FP8 factors.
    return result.type == ElementType::F32 ? "cannot add a bias to a result in f32" : "";
  }
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_CALLS_SCALEDMATMUL_H
