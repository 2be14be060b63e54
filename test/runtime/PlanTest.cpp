#include "test/runtime/Support.h"

#include "runtime/formats/Binary.h"
#include "tools/dump/Report.h"

#include <elf.h>
#include <random>

namespace zerocc::test {
namespace {

using namespace plan;
using PlanFiles = ScratchTest;

template <typename Record>
std::string bytesOf(const Record &record) {
  return {reinterpret_cast<const char *>(&record), sizeof record};
}

std::string binaryHolding(std::string_view plan) {
  std::string names = fmt::format("{}{}{}", '\0', ZEROCC_PLAN_SECTION, '\0');
  Elf64_Ehdr header{.e_ident = ELFMAG, .e_shoff = sizeof header, .e_shnum = 2, .e_shstrndx = 0};
  Elf64_Shdr namesSection{.sh_offset = sizeof header + 2 * sizeof namesSection,
                          .sh_size = names.size()};
  Elf64_Shdr planSection{
      .sh_name = 1, .sh_offset = namesSection.sh_offset + names.size(), .sh_size = plan.size()};
  return bytesOf(header) + bytesOf(namesSection) + bytesOf(planSection) + names + std::string(plan);
}

TEST_F(PlanFiles, APlanIsReadAloneOrFromABinary) {
  PlanBuilder builder = toyPlan(3);
  builder.finish();
  std::string binary = binaryHolding(builder.bytes());
  EXPECT_EQ(PlanFile(write("plan", builder.bytes()))->world_size(), 3);
  EXPECT_EQ(PlanFile(write("train", binary))->world_size(), 3);

  EXPECT_THAT([&] { PlanFile(write("cut", binary.substr(0, 300))); }, failsWith("cut short"));
  EXPECT_THAT([&] { PlanFile(write("cut", builder.bytes().substr(0, 300))); },
              failsWith("cut short"));
  EXPECT_THAT([&] { PlanFile(write("notes", "some words")); }, failsWith("notes: is not a plan"));
  EXPECT_THAT([&] { PlanFile("/proc/self/exe"); }, failsWith("holds no plan"));
}

TEST(Plan, WhatCouldNotRunIsRefused) {
  auto expectRefusal = [](const char *words, const std::function<void(PlanBuilder &, Span)> &harm) {
    PlanBuilder builder(4);
    Span span = builder.allocate(256);
    builder.addEntry("step");
    harm(builder, span);
    EXPECT_THAT([&] { builder.finish(); }, failsWith("test.plan", words));
  };
  expectRefusal("version 4", [](PlanBuilder &b, Span) { b.spec.version = 4; });
  expectRefusal("mesh does not hold",
                [](PlanBuilder &b, Span) { b.setMesh({{AxisKind::Data, 2}}); });
  expectRefusal("first stream is not for compute",
                [](PlanBuilder &b, Span) { b.spec.streams = {}; });
  expectRefusal("two streams are for collectives",
                [](PlanBuilder &b, Span) { b.spec.streams.push_back(StreamKind::Collectives); });
  expectRefusal("on the stream for collectives", [](PlanBuilder &b, Span span) {
    b.collective(CollectiveKind::AllReduce, span, span, {1, 2}).stream = kHostStream;
  });
  expectRefusal("a type for each moment",
                [](PlanBuilder &b, Span span) { b.addBucket({1, 1}).moments = {span}; });
  expectRefusal("moment is too small", [](PlanBuilder &b, Span span) {
    b.addParameter("weight", {256});
    BucketT &bucket = b.addBucket({1, 1});
    bucket.moments = {span};
    bucket.moment_types = {DType::Q8};
  });
  expectRefusal("op 0 (Launch) of 'step': a buffer lies outside",
                [](PlanBuilder &b, Span) { b.launch(0, {{8, 256, Place::Device}}); });
  expectRefusal("outside", [](PlanBuilder &b, Span) { b.launch(0, {{0, 8, Place::Host}}); });
  expectRefusal("source lies outside", [](PlanBuilder &b, Span span) {
    b.addSection(2);
    b.copy(span, span, 4);
  });
  expectRefusal("source lies outside", [](PlanBuilder &b, Span span) {
    b.copy(span, span).command.AsCopy()->parts = std::make_unique<Group>(1, 2);
  });
  expectRefusal("wrong arena",
                [](PlanBuilder &b, Span) { b.launch(0, {b.allocate(8, Place::Host)}); });
  expectRefusal("host cannot run it",
                [](PlanBuilder &b, Span) { b.launch(0, {}).place = Place::Host; });
  expectRefusal("has no folder", [](PlanBuilder &b, Span) { b.allocate(8, Place::Disk); });
  expectRefusal("only the host can reach the disk", [](PlanBuilder &b, Span span) {
    b.spec.memory->disk_path = "swap";
    b.copy(span, b.allocate(256, Place::Disk));
  });
  expectRefusal("row length", [](PlanBuilder &b, Span) { b.spec.entries[0]->row_length = 1; });
  expectRefusal("row length", [](PlanBuilder &b, Span) {
    b.addEntry("step");
    b.spec.entries[1]->row_length = b.spec.training->row_length + 1;
  });
  expectRefusal("kernel is out of range", [](PlanBuilder &b, Span) { b.add(LaunchT{}); });
  expectRefusal("stream is out of range", [](PlanBuilder &b, Span) { b.launch(0, {}, 5); });
  expectRefusal("not recorded earlier", [](PlanBuilder &b, Span) {
    b.order(0, 1);
    b.addSection();
    b.add(WaitT{});
  });
  expectRefusal("does not divide", [](PlanBuilder &b, Span span) {
    b.collective(CollectiveKind::AllReduce, span, span, {1, 3});
  });
  expectRefusal("do not fit the group", [](PlanBuilder &b, Span span) {
    b.collective(CollectiveKind::AllGather, span, span, {1, 2});
  });
  expectRefusal("every rank must run it", [](PlanBuilder &b, Span span) {
    b.collective(CollectiveKind::AllReduce, span, span, {1, 2}).rank = 0;
  });
}

TEST(Plan, ACallThatCouldNotRunIsRefused) {
  using enum kernels::ElementType;
  const kernels::Call matmul{"matmul",
                             {{"lhs", F32, {2, 9}}, {"rhs", F32, {9, 9}}, {"result", F32, {2, 9}}}};
  const kernels::Call scatter{"scatter_add",
                              {{"destination", F32, {5, 3}},
                               {"indices", I32, {2}},
                               {"updates", F32, {2, 3}},
                               {"result", F32, {5, 3}}}};
  kernels::Call gradient{"attention_grad", {{"log_sum_exp", F32, {1, 1, 4}}}, {{"scale", 1}}};
  for (std::string name : {"query", "key", "value", "output"})
    for (const char *prefix : {"", "d_"})
      gradient.operands.push_back({prefix + name, F32, {1, 4, 1, 512}});

  auto expectRefusal = [](const char *words, const kernels::Call &call,
                          const std::function<void(CallT &, PlanT &)> &harm) {
    PlanBuilder builder;
    builder.addEntry("step");
    harm(builder.call(call), builder.spec);
    EXPECT_THAT([&] { builder.finish(); }, failsWith("test.plan", words));
  };
  expectRefusal("(Matmul) of 'step': rhs is too small", matmul,
                [](CallT &call, PlanT &) { *call.operands[1]->span = *call.operands[0]->span; });
  expectRefusal("(Call) of 'step': 'fft' is not a kernel", matmul,
                [](CallT &call, PlanT &) { call.kernel = "fft"; });
  expectRefusal("it needs the operand `result`", matmul,
                [](CallT &call, PlanT &) { call.operands.pop_back(); });
  expectRefusal("lhs has a type that is quantised", matmul,
                [](CallT &call, PlanT &) { call.operands[0]->type = DType::Q8; });
  expectRefusal("workspace is not aligned", matmul,
                [](CallT &call, PlanT &) { *call.workspace = {8, 8, Place::Device}; });
  expectRefusal("destination is not where the result is", scatter, [](CallT &, PlanT &) {});
  expectRefusal("workspace is too small", gradient,
                [](CallT &call, PlanT &) { call.workspace.reset(); });
  expectRefusal("heads of up to 256", gradient,
                [](CallT &, PlanT &plan) { plan.target = Target::Cuda; });
}

TEST(Plan, ADamagedPlanIsRefusedOrStillReadable) {
  PlanBuilder builder = toyPlan(2);
  builder.finish();
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed)
  int refused = 0;
  for (int attempt = 0; attempt < 2000; ++attempt) {
    std::vector<uint8_t> bytes(builder.bytes().begin(), builder.bytes().end());
    bytes[random() % bytes.size()] ^= 1U << random() % 8;
    try {
      EXPECT_NE(report::formatTables(loadPlan(bytes, "plan")), "");
    } catch (const Error &) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
}

} // namespace
} // namespace zerocc::test
