// A seeded grouped matmul for any target, with its float64 reference.

#ifndef ZEROCC_TEST_KERNELS_GROUPEDPROBLEM_H
#define ZEROCC_TEST_KERNELS_GROUPEDPROBLEM_H

#include "kernels/calls/GroupedMatmul.h"
#include "test/kernels/Calls.h"
#include "test/kernels/Problems.h"
#include "test/kernels/Reference.h"

#include <functional>

namespace zerocc::kernels::test {

using GroupSizes = std::vector<int32_t>;

enum class GroupedForm { Plain, TransposedStack, IntoStack };

struct GroupedCase {
  int64_t groups, rows, k, n;
  GroupedForm form;
  FloatType input, output;
  Addend addend = Addend::None;
};

/// A call that is prepared once, and then run with any sizes.
class GroupedProblem : Pinned {
public:
  using Task = std::function<void()>;

  GroupedProblem(const GroupedCase &c, Target target,
                 const std::function<Task(const Call &)> &prepare)
      : c(c), target(target), intoStack(c.form == GroupedForm::IntoStack), sizes(c.groups),
        lhs(Tensor::random(c.input, c.rows * c.k, 1)),
        rhs(Tensor::random(c.input, intoStack ? c.rows * c.n : c.groups * c.k * c.n, 2)),
        addend(Tensor::random(c.output, intoStack ? c.groups * c.k * c.n : c.rows * c.n, 3)),
        result(c.output, addend.size() + kGuard) {
    Shape rows = {c.rows, c.n}, stack = {c.groups, c.k, c.n};
    if (c.form == GroupedForm::TransposedStack)
      std::swap(stack[1], stack[2]);

    call.options = {{"transpose_lhs", 1.0 * intoStack},
                    {"transpose_rhs", 1.0 * (c.form == GroupedForm::TransposedStack)}};
    call.operands = {{"lhs", elementType(c.input), {c.rows, c.k}, lhs.data()},
                     {"rhs", elementType(c.input), intoStack ? rows : stack, rhs.data()},
                     {"sizes", ElementType::I32, {c.groups}, sizes.data()},
                     {"result", elementType(c.output), intoStack ? stack : rows, result.data()}};
    if (c.addend != Addend::None)
      call.operands.push_back({"addend", elementType(c.output), call["result"].shape,
                               c.addend == Addend::InPlace ? result.data() : addend.data()});

    const CallDefinition &definition = *findCall(call.kernel);
    EXPECT_EQ(definition.check(call), "");
    int64_t bytes = definition.workspaceBytes(call, target);
    workspace.resize(bytes + kGuard);
    call.workspace = {workspace.data(), bytes};
    task = prepare(call);
  }

  /// The result and the workspace start as NaN, and what follows each must stay so.
  Tensor run(const GroupSizes &given) {
    std::ranges::copy(given, sizes.begin());
    std::ranges::fill(workspace, 0xff);
    std::fill_n(static_cast<uint8_t *>(result.data()), result.size() * byteWidth(c.output), 0xff);
    for (int64_t index = 0; c.addend == Addend::InPlace && index < addend.size(); ++index)
      result.set(index, addend[index]);

    task();

    EXPECT_EQ(std::count(workspace.end() - kGuard, workspace.end(), 0xff), kGuard);
    Values values = valuesOf(result.data(), c.output, result.size());
    EXPECT_TRUE(std::all_of(values.end() - kGuard, values.end(), [](double x) { return x != x; }));
    values.resize(addend.size());
    return {c.output, values};
  }

  Values reference(const GroupSizes &given) const {
    const void *added = c.addend == Addend::None ? nullptr : addend.data();
    Values out = valuesOf(added, c.output, addend.size());
    Values a = valuesOf(lhs.data(), c.input, lhs.size());
    Values b = valuesOf(rhs.data(), c.input, rhs.size());

    int64_t row = 0;
    for (int64_t group = 0; group < c.groups; ++group) {
      for (int64_t taken = 0; taken < given[group] && row < c.rows; ++taken, ++row) {
        for (int64_t i = 0; i < c.k; ++i) {
          for (int64_t j = 0; j < c.n; ++j) {
            int64_t inRows = row * c.n + j;
            int64_t inStack = group * c.k * c.n +
                              (c.form == GroupedForm::TransposedStack ? j * c.k + i : i * c.n + j);
            out[intoStack ? inStack : inRows] += a[row * c.k + i] * b[intoStack ? inRows : inStack];
          }
        }
      }
    }
    return out;
  }

  testing::AssertionResult isRight(const GroupSizes &given) { return isRight(run(given), given); }

  /// As for a matmul whose sums are as long as the longest here. Tensor cores truncate theirs.
  testing::AssertionResult isRight(const Tensor &actual, const GroupSizes &given) const {
    double ofTerm = target == Target::Cuda ? 0x1p-21 : 0x1p-23;
    double slack = ofTerm * static_cast<double>((intoStack ? c.rows : c.k) + 4);
    return isClose(actual, reference(given), slack)
           << "; sizes " << testing::PrintToString(given) << ", form " << int(c.form) << ", types "
           << int(c.input) << int(c.output) << ", addend " << int(c.addend);
  }

  void spoilRowsFrom(int64_t row) {
    for (int64_t index = row * c.k; index < lhs.size(); ++index)
      lhs.set(index, NAN);
    for (int64_t index = row * c.n; intoStack && index < rhs.size(); ++index)
      rhs.set(index, NAN);
  }

  void spoilMatrix(int64_t group) {
    for (int64_t index = 0; !intoStack && index < c.k * c.n; ++index)
      rhs.set(group * c.k * c.n + index, NAN);
  }

private:
  static constexpr int64_t kGuard = 1024;

  GroupedCase c;
  Target target;
  bool intoStack;
  GroupSizes sizes;
  Tensor lhs, rhs, addend, result;
  std::vector<uint8_t> workspace;
  Call call{"grouped_matmul"};
  Task task;
};

constexpr GroupedForm kGroupedForms[] = {GroupedForm::Plain, GroupedForm::TransposedStack,
                                         GroupedForm::IntoStack};

/// Each form and result for which CUTLASS has a kernel.
constexpr std::pair<GroupedForm, FloatType> kCutlassVariants[] = {
    {GroupedForm::Plain, FloatType::BF16},
    {GroupedForm::TransposedStack, FloatType::BF16},
    {GroupedForm::IntoStack, FloatType::BF16},
    {GroupedForm::IntoStack, FloatType::F32}};

} // namespace zerocc::kernels::test

#endif // ZEROCC_TEST_KERNELS_GROUPEDPROBLEM_H
