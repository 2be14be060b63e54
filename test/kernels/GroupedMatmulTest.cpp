// The grouped matmul on the CPU, against float64.

#include "kernels/cpu/Calls.h"
#include "test/kernels/CpuTest.h"

#include <climits>

namespace zerocc::kernels::test {
namespace {

ZEROCC_TEST_EACH_ISA(GroupedMatmul);

using Sizes = std::vector<int32_t>;

enum class Form { Plain, TransposedStack, IntoStack };
enum class Addend { None, Apart, InPlace };

struct Case {
  int64_t groups, rows, k, n;
  Form form;
  FloatType input, output;
  Addend addend = Addend::None;
};

/// A call that is prepared once, and then run with any sizes.
class Problem : Pinned {
public:
  Problem(const Case &c, cpu::CallContext &context)
      : c(c), intoStack(c.form == Form::IntoStack), sizes(c.groups),
        lhs(Tensor::random(c.input, c.rows * c.k, 1)),
        rhs(Tensor::random(c.input, intoStack ? c.rows * c.n : c.groups * c.k * c.n, 2)),
        addend(Tensor::random(c.output, intoStack ? c.groups * c.k * c.n : c.rows * c.n, 3)),
        result(c.output, addend.size() + kGuard) {
    Shape rows = {c.rows, c.n}, stack = {c.groups, c.k, c.n};
    if (c.form == Form::TransposedStack)
      std::swap(stack[1], stack[2]);

    call.options = {{"transpose_lhs", 1.0 * intoStack},
                    {"transpose_rhs", 1.0 * (c.form == Form::TransposedStack)}};
    call.operands = {{"lhs", elementType(c.input), {c.rows, c.k}, lhs.data()},
                     {"rhs", elementType(c.input), intoStack ? rows : stack, rhs.data()},
                     {"sizes", ElementType::I32, {c.groups}, sizes.data()},
                     {"result", elementType(c.output), intoStack ? stack : rows, result.data()}};
    if (c.addend != Addend::None)
      call.operands.push_back({"addend", elementType(c.output), call["result"].shape,
                               c.addend == Addend::InPlace ? result.data() : addend.data()});

    const CallDefinition &definition = *findCall(call.kernel);
    EXPECT_EQ(definition.check(call), "");
    int64_t bytes = definition.workspaceBytes(call, Target::Cpu);
    workspace.resize(bytes + kGuard);
    call.workspace = {workspace.data(), bytes};
    task = cpu::prepare(context, call);
  }

  /// The result and the workspace start as NaN, and what follows each must stay so.
  Tensor run(const Sizes &given) {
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

  Values reference(const Sizes &given) const {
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
            int64_t inStack =
                group * c.k * c.n + (c.form == Form::TransposedStack ? j * c.k + i : i * c.n + j);
            out[intoStack ? inStack : inRows] += a[row * c.k + i] * b[intoStack ? inRows : inStack];
          }
        }
      }
    }
    return out;
  }

  /// As for a matmul whose sums are as long as the longest here.
  testing::AssertionResult isRight(const Sizes &given) {
    double slack = 0x1p-23 * static_cast<double>((intoStack ? c.rows : c.k) + 4);
    return isClose(run(given), reference(given), slack)
           << "; sizes " << testing::PrintToString(given) << ", form " << int(c.form) << ", types "
           << int(c.input) << int(c.output) << ", addend " << int(c.addend);
  }

  void spoilRowsFrom(int64_t row) {
    for (int64_t index = row * c.k; index < lhs.size(); ++index)
      lhs.set(index, NAN);
    for (int64_t index = row * c.n; intoStack && index < rhs.size(); ++index)
      rhs.set(index, NAN);
  }

private:
  static constexpr int64_t kGuard = 1024;

  Case c;
  bool intoStack;
  Sizes sizes;
  Tensor lhs, rhs, addend, result;
  std::vector<uint8_t> workspace;
  Call call{"grouped_matmul"};
  cpu::Task task;
};

constexpr Form kForms[] = {Form::Plain, Form::TransposedStack, Form::IntoStack};

TEST_P(GroupedMatmul, EveryFormTypeAndAddend) {
  cpu::Workspace workspace(3, GetParam());
  cpu::CallContext context(workspace);
  const Sizes cases[] = {{0, 0, 0, 0},   {1, 0, 17, 3},     {16, 32, 0, 384},
                         {0, 805, 0, 0}, {385, 5, 400, 15}, {200, 201, 202, 202}};

  for (Form form : kForms) {
    for (FloatType input : kFloatTypes) {
      for (FloatType output : {input, FloatType::F32}) {
        for (Addend addend : {Addend::None, Addend::Apart, Addend::InPlace}) {
          Problem problem({4, 805, 9, 21, form, input, output, addend}, context);
          for (const Sizes &sizes : cases)
            EXPECT_TRUE(problem.isRight(sizes));
        }
      }
    }
  }
}

TEST_P(GroupedMatmul, BadSizesStayWithinTheBuffers) {
  cpu::Workspace workspace(2, GetParam());
  cpu::CallContext context(workspace);
  const Sizes cases[] = {
      {-5, 7, INT_MIN}, {INT_MAX, INT_MAX, INT_MAX}, {30, 30, 30}, {36, -36, 2}, {-1, -1, 38}};

  for (Form form : kForms) {
    Problem problem({3, 37, 5, 6, form, FloatType::F32, FloatType::F32}, context);
    for (const Sizes &sizes : cases)
      EXPECT_TRUE(problem.isRight(sizes));
  }
}

TEST_P(GroupedMatmul, RowsInNoGroupDoNotReachTheResult) {
  cpu::Workspace workspace(2, GetParam());
  cpu::CallContext context(workspace);
  for (Form form : kForms) {
    Problem problem({3, 64, 5, 6, form, FloatType::BF16, FloatType::BF16}, context);
    problem.spoilRowsFrom(23);
    EXPECT_TRUE(problem.isRight({20, 0, 3}));
  }
}

/// A matmul that has not been prepared throws, and only preparing grows the scratch.
TEST_P(GroupedMatmul, IsPreparedForEverySize) {
  for (Form form : kForms) {
    for (FloatType output : {FloatType::BF16, FloatType::F32}) {
      cpu::Workspace workspace(1, GetParam());
      cpu::CallContext context(workspace);
      Problem problem({1, 790, 2, 3, form, FloatType::BF16, output}, context);
      size_t scratch = workspace.scratchBytesPerThread();

      for (int32_t size = 0; size <= 790; size += 5)
        ASSERT_TRUE(problem.isRight({size}));
      EXPECT_EQ(workspace.scratchBytesPerThread(), scratch);
    }
  }
}

TEST_P(GroupedMatmul, ThreadsChangeNoBitIfReproducible) {
  auto runOn = [&](int threads, Form form, FloatType type) {
    cpu::Workspace workspace(threads, GetParam());
    cpu::CallContext context(workspace, /*reproducible=*/true);
    return Problem({3, 500, 270, 300, form, type, type}, context).run({70, 401, 19});
  };
  for (Form form : kForms)
    for (FloatType type : {FloatType::F32, FloatType::BF16})
      EXPECT_TRUE(runOn(1, form, type) == runOn(3, form, type));
}

TEST(GroupedMatmulDefinition, CostsWhatAMatmulOfAllItsRowsDoes) {
  Call call{"grouped_matmul",
            {{"lhs", ElementType::BF16, {10, 3}},
             {"rhs", ElementType::BF16, {4, 3, 5}},
             {"sizes", ElementType::I32, {4}},
             {"result", ElementType::BF16, {10, 5}}}};
  Work work = findCall(call.kernel)->work(call);
  EXPECT_EQ(work.kind, WorkKind::Matmul);
  EXPECT_EQ(work.flops, 300);
  EXPECT_EQ(work.bytes, 2 * (30 + 60 + 50) + 16);
  EXPECT_TRUE(work.half);

  // Only a stored plan can hold this; the types of the IR have no empty axis.
  call.operands[0].shape = {0, 3};
  EXPECT_EQ(findCall(call.kernel)->check(call), "needs at least one group, row and column");
}

TEST(GroupedMatmulDefinition, IsPricedByTheExpectedRowsButWritesAll) {
  Call call{"grouped_matmul",
            {{"lhs", ElementType::BF16, {80, 3}},
             {"rhs", ElementType::BF16, {4, 3, 5}},
             {"sizes", ElementType::I32, {4}},
             {"result", ElementType::BF16, {80, 5}}},
            {{"expected_rows", 8}}};
  const CallDefinition &definition = *findCall(call.kernel);
  auto sizesOf = [](MatmulShape shape) { return Shape{shape.batch, shape.m, shape.n, shape.k}; };

  Work work = definition.work(call);
  EXPECT_EQ(work.flops, 240);
  EXPECT_EQ(work.bytes, 2 * (8 * 3 + 60 + 80 * 5) + 16);
  EXPECT_EQ(sizesOf(work.shape), (Shape{4, 2, 5, 3}));

  std::swap(call.operands[1].shape, call.operands[3].shape);
  call.options.push_back({"transpose_lhs", 1});
  work = definition.work(call);
  EXPECT_EQ(work.bytes, 2 * (8 * 3 + 8 * 5 + 60) + 16);
  EXPECT_EQ(sizesOf(work.shape), (Shape{4, 3, 5, 2}));

  call.options[0].value = 81;
  EXPECT_EQ(definition.check(call), "cannot expect 81 of 80 rows");
}

} // namespace
} // namespace zerocc::kernels::test
