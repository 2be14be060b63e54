// Plans that earlier versions of zerocc wrote. The JSON beside them is what those versions dumped.

#include "test/runtime/Support.h"

#include "runtime/base/Json.h"
#include "runtime/formats/Calls.h"
#include "runtime/formats/Mesh.h"
#include "runtime/formats/PlanV2_generated.h"
#include "runtime/profile/Timeline.h"
#include "tools/dump/Report.h"

#include <random>

namespace zerocc::test {
namespace {

using namespace plan;
using testing::ElementsAre;

const fs::path kTests = ZEROCC_TEST_FOLDER;
const fs::path kVersion1 = kTests / "fuzz/seeds/plan/muon-offload.plan";
const fs::path kVersion2 = kTests / "runtime/plans/version-2.plan";

class Upgrade : public ScratchTest {
protected:
  /// The stored record of the step's first call of that kind.
  template <typename Record>
  const Record &first(v2::CallKind kind) const {
    for (const Section *section : items(findEntry(*GetPlan(bytes.data()), "step")->sections()))
      for (const Op *op : items(section->ops()))
        if (static_cast<v2::CallKind>(op->command_type()) == kind)
          return *static_cast<const Record *>(op->command());
    throw std::logic_error("the stored plan has no such call");
  }

  /// Changes a part of `bytes`, and opens the result.
  template <typename Part>
  void openWith(const Part *part, const Part &replacement) const {
    std::string changed = bytes;
    changed.replace(reinterpret_cast<const char *>(part) - bytes.data(), sizeof(Part),
                    reinterpret_cast<const char *>(&replacement), sizeof(Part));
    PlanFile opened(write("old.plan", changed));
  }

  std::string bytes{MappedFile(kVersion2).bytes()};
};

TEST_F(Upgrade, AStoredPlanDumpsAsItDid) {
  for (const auto &[path, dump, hash] :
       {std::tuple(kVersion1, "version-1.json", "240d091b0bed5abb"),
        {kVersion2, "version-2.json", "92427f24502d604b"}}) {
    PlanFile plan(path);
    json::object expected = readJsonObject(kTests / "runtime/plans" / dump);
    // The report has gained these since.
    expected["active_parameters"] = expected["parameters"].as_int64();
    expected["expert_parallel_size"] = 1;
    expected["sequence_parallel_size"] = 1;
    EXPECT_EQ(parseJson(report::formatJson(*plan), dump), expected);
    // It covers the stream, kind, shape and size of every op, and ties old profiles to the plan.
    EXPECT_EQ(report::stepHash(*plan), hash);
  }
}

TEST_F(Upgrade, WhatWasTakenForGrantedIsSaid) {
  PlanFile plan(kVersion2);
  std::unique_ptr<PlanT> unpacked(plan->UnPack());

  EXPECT_THAT(unpacked->streams, ElementsAre(StreamKind::Compute, StreamKind::Collectives));
  EXPECT_EQ(batchRanks(*plan), 16);
  EXPECT_THAT(axesOf(*plan, {1, plan->ranks_per_node()}), ElementsAre(AxisKind::Data));
  EXPECT_THAT(axesOf(*plan, {1, 16}), ElementsAre(AxisKind::Node, AxisKind::Data));
  EXPECT_THAT(unpacked->buckets.front()->moment_types, ElementsAre(DType::F32, DType::F32));
}

TEST_F(Upgrade, ACallKeepsItsBuffersAndOptions) {
  const auto &old = first<v2::AttentionGrad>(v2::CallKind::AttentionGrad);
  PlanFile plan(kVersion2);
  const Call *record = nullptr;
  for (const report::Loop &loop : report::predictedTimeline(*plan).loops)
    for (const report::TimedOp &timed : loop.ops)
      if (!record && timed.what.kind == "AttentionGrad")
        record = timed.op->command_as_Call();
  ASSERT_NE(record, nullptr);

  std::map<std::string_view, uint64_t> offsets;
  for (const Operand *operand : items(record->operands()))
    offsets[text(operand->name())] = operand->span()->offset();
  const v2::Attention &forward = *old.forward();
  for (auto [name, span] : {std::pair("query", forward.q()),
                            {"key", forward.k()},
                            {"value", forward.v()},
                            {"output", forward.out()},
                            {"log_sum_exp", forward.log_sum_exp()},
                            {"d_output", old.d_out()},
                            {"d_query", old.dq()},
                            {"d_key", old.dk()},
                            {"d_value", old.dv()}})
    EXPECT_EQ(offsets.at(name), span->offset()) << name;

  EXPECT_EQ(record->workspace()->offset(), old.delta()->offset());
  EXPECT_EQ(callOf(*record).real("scale"), forward.scale());
  EXPECT_TRUE(callOf(*record).flag("causal"));
}

TEST_F(Upgrade, AMalformedOldCallIsRefusedByName) {
  const Span *b = first<v2::Matmul>(v2::CallKind::Matmul).b();
  EXPECT_THAT([&] { openWith(b, Span(b->offset(), 1, Place::Device)); },
              failsWith("old.plan", "(Matmul) of 'step': rhs is too small"));
  EXPECT_THAT([&] { openWith(b, Span()); }, failsWith("needs the operand `rhs`"));

  const Span *indices = first<v2::ScatterAdd>(v2::CallKind::ScatterAdd).indices();
  EXPECT_THAT([&] { openWith(indices, Span(uint64_t{1} << 50, indices->bytes(), Place::Device)); },
              failsWith("(ScatterAdd)", "indices lies outside its arena"));
}

TEST_F(Upgrade, ADamagedOldPlanIsRefusedOrStillReadable) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed)
  int refused = 0;
  for (int attempt = 0; attempt < 500; ++attempt) {
    std::string damaged = bytes;
    damaged[random() % damaged.size()] ^= static_cast<char>(1U << random() % 8);
    try {
      PlanFile plan(write("damaged.plan", damaged));
      EXPECT_NE(report::formatTables(*plan), "");
    } catch (const Error &) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 50);
}

} // namespace
} // namespace zerocc::test
