// A product for each group of rows, where the groups' sizes are known only when it runs.
//
//   result[rows of g] = lhs[rows of g] * rhs[g] + addend[rows of g], or with `transpose_lhs`
//   result[g] = lhs[rows of g]' * rhs[rows of g] + addend[g]
//
// `expected_rows` is how many rows are in a group in a usual step, or 0 for all. It changes only
// the price. `tiled` keeps a GPU off CUTLASS. Without it, a GPU that CUTLASS does not suit still
// takes zerocc's own kernels, but the price does not know.

#ifndef ZEROCC_KERNELS_CALLS_GROUPEDMATMUL_H
#define ZEROCC_KERNELS_CALLS_GROUPEDMATMUL_H

#include "kernels/Call.h"
#include "kernels/Error.h"
#include "kernels/Groups.h"

#include <algorithm>

namespace zerocc::kernels {

class GroupedMatmulCall final : public CallDefinition {
public:
  /// On oneDNN, the CPU takes a group in pieces of at most `kMostRows`, each padded to a multiple
  /// of `kRowMultiple`. So it needs matmuls of only a few shapes, which it can prepare beforehand.
  static constexpr int64_t kMostRows = 384, kRowMultiple = 16;

  /// Offsets in the CPU's workspace, which starts with a padded piece of `lhs`.
  struct WorkspaceLayout {
    /// A padded piece of the rows that are n wide.
    int64_t otherRows;
    /// A float32 matrix, in which the pieces of a 16-bit result are summed.
    int64_t total;
    int64_t end;
  };

  GroupedMatmulCall()
      : CallDefinition({.inputs = {{"lhs"},
                                   {"rhs"},
                                   {"sizes", Accepts::Int32},
                                   {.name = "addend", .optional = true}},
                        .outputs = {{"result"}},
                        .options = {{"transpose_lhs"},
                                    {"transpose_rhs"},
                                    {"expected_rows", OptionKind::Integer},
                                    {"tiled"},
                                    {"skips_rest"}},
                        .accumulates = true}) {}

  static GroupedMatmulArguments arguments(const Call &call) {
    const Operand &lhs = call["lhs"], &result = call["result"];
    return {.lhs = lhs.address,
            .rhs = call.address("rhs"),
            .addend = call.address("addend"),
            .sizes = call.address<int32_t>("sizes"),
            .result = result.address,
            .groups = call["sizes"].elements(),
            .rows = lhs.shape[0],
            .k = lhs.shape[1],
            .n = result.shape.back(),
            .transposeLhs = call.flag("transpose_lhs"),
            .transposeRhs = call.flag("transpose_rhs"),
            .inputType = floatType(lhs.type),
            .outputType = floatType(result.type),
            .tiled = call.flag("tiled"),
            .workspace = call.workspace,
            .skipsRest = call.flag("skips_rest")};
  }

  static int64_t paddedRows(int64_t rows) { return roundUp(rows, kRowMultiple); }

  static WorkspaceLayout workspaceLayout(const Call &call) {
    GroupedMatmulArguments args = arguments(call);
    auto bytes = [](ElementType type, int64_t elements) {
      return roundUp(StoredType{type}.bytesFor(elements), kBufferAlignment);
    };
    int64_t tallest = paddedRows(std::min(args.rows, kMostRows));
    bool hasTotal = args.transposeLhs && args.rows > kMostRows && args.outputType != FloatType::F32;

    // Room for float32 rows in any case, since accumulating widens a result after this is asked.
    int64_t otherRows = bytes(call["lhs"].type, tallest * args.k);
    int64_t total = otherRows + bytes(ElementType::F32, tallest * args.n);
    return {otherRows, total, total + (hasTotal ? bytes(ElementType::F32, args.k * args.n) : 0)};
  }

  Refusal whyNotVendorKernel(const Call &call, int architecture, bool reproducible) const override {
    return Refusal(cuda::whyNotCutlass(arguments(call), architecture, reproducible));
  }

  /// The groups share the expected rows evenly. Rows in no group are not read, but may be written.
  Work work(const Call &call) const override {
    GroupedMatmulArguments args = arguments(call);
    int64_t rows = expectedRows(call);
    int64_t groups = std::min(args.groups, rows), height = (rows + groups - 1) / groups;

    int64_t rowBytes = call["lhs"].bytes() / args.rows;
    if (const Operand *other = call.find(args.transposeLhs ? "rhs" : "addend"))
      rowBytes += other->bytes() / args.rows;
    if (args.skipsRest && !args.transposeLhs)
      rowBytes += call["result"].bytes() / args.rows;

    return {.kind = WorkKind::Matmul,
            .flops = 2.0 * rows * args.k * args.n,
            .bytes = call.operandBytes() - 1.0 * rowBytes * (args.rows - rows),
            .half = args.inputType != FloatType::F32,
            .tiled = args.tiled,
            .shape = args.transposeLhs ? MatmulShape{groups, args.k, args.n, height}
                                       : MatmulShape{groups, height, args.n, args.k}};
  }

  int64_t workspaceBytes(const Call &call, Target target) const override {
    return target == Target::Cpu ? workspaceLayout(call).end
                                 : cuda::groupedWorkspaceBytes(arguments(call));
  }

  /// The targets' needs have nothing in common, so each kernel also calls `requireWorkspace`.
  int64_t leastWorkspaceBytes(const Call &call) const override {
    return std::min(workspaceBytes(call, Target::Cpu), workspaceBytes(call, Target::Cuda));
  }

  void requireWorkspace(const Call &call, Target target) const {
    if (int64_t needed = workspaceBytes(call, target); call.workspace.bytes < needed)
      fail("the plan gives grouped_matmul a workspace of {} bytes, but it needs {}; compile it "
           "again",
           call.workspace.bytes, needed);
  }

  std::string describe(const Call &call) const override {
    GroupedMatmulArguments args = arguments(call);
    int64_t rows = expectedRows(call);
    std::string expected = rows < args.rows ? fmt::format(" ({} expected)", rows) : "";
    return fmt::format("{} groups of {} rows in all{}, n={} k={} {}{} {}->{}{}", args.groups,
                       args.rows, expected, args.n, args.k, args.transposeLhs ? 'T' : 'N',
                       args.transposeRhs ? 'T' : 'N', typeName(call["lhs"].type),
                       typeName(call["result"].type), call.find("addend") ? " +addend" : "");
  }

private:
  static int64_t expectedRows(const Call &call) {
    int64_t given = call.integer("expected_rows");
    return given > 0 ? given : call["lhs"].shape[0];
  }

  static int64_t roundUp(int64_t value, int64_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
  }

  Refusal checkShapes(const Call &call) const override {
    const Operand &lhs = call["lhs"], &rhs = call["rhs"], &result = call["result"];
    if (lhs.shape.size() != 2 || call["sizes"].shape.size() != 1 || result.shape.empty())
      return "needs a matrix of rows, and sizes with one axis";
    int64_t groups = call["sizes"].shape[0], rows = lhs.shape[0];
    int64_t k = lhs.shape[1], n = result.shape.back();
    if (groups == 0 || rows == 0 || k == 0 || n == 0)
      return "needs at least one group, row and column";
    if (int64_t expected = call.integer("expected_rows"); expected < 0 || expected > rows)
      return fmt::format("cannot expect {} of {} rows", expected, rows);

    if (call.flag("transpose_lhs")) {
      if (call.flag("transpose_rhs"))
        return "cannot transpose both operands";
      if (rhs.shape != Shape{rows, n} || result.shape != Shape{groups, k, n})
        return fmt::format("needs an `rhs` of {} x {} and a result of {} x {} x {}", rows, n,
                           groups, k, n);
    } else {
      Shape stack = call.flag("transpose_rhs") ? Shape{groups, n, k} : Shape{groups, k, n};
      if (rhs.shape != stack || result.shape != Shape{rows, n})
        return fmt::format("needs an `rhs` of {} x {} x {} and a result of {} x {}", groups,
                           stack[1], stack[2], rows, n);
    }

    if (lhs.type != rhs.type)
      return "needs `lhs` and `rhs` of one element type";
    if (result.type != ElementType::F32 && result.type != lhs.type)
      return "must give f32 or its operands' element type";
    if (const Operand *addend = call.find("addend"); addend && !haveSameType(*addend, result))
      return "needs an addend of the result's type";
    return {};
  }

  Refusal checkCudaLimits(const Call &call) const override {
    GroupedMatmulArguments args = arguments(call);
    if (std::max({args.groups, args.rows, args.k, args.n}) <= cuda::kMaxGroupedSide)
      return {};
    return fmt::format("grouped_matmul on a GPU takes up to {} groups, rows and columns; lower "
                       "--per_device_train_batch_size",
                       cuda::kMaxGroupedSide);
  }
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_CALLS_GROUPEDMATMUL_H
