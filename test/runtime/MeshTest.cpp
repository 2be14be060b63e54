// What follows from a plan's mesh: who shares a micro-batch, and how reports name groups.

#include "test/runtime/ToyRuns.h"

#include "runtime/formats/Mesh.h"
#include "tools/dump/Report.h"

namespace zerocc::test {
namespace {

using enum plan::AxisKind;
using testing::ElementsAre;
using MeshRuns = ToyRuns;

TEST(Mesh, RanksAlongSequenceAxesShareABatch) {
  PlanBuilder builder(12);
  builder.setMesh({{Node, 2}, {Sequence, 2}, {Expert, 3}});
  builder.spec.training->micro_batch = 5;
  const plan::Plan &plan = builder.finish();

  std::vector<int> indices(12);
  for (int rank = 0; rank < 12; ++rank)
    indices[rank] = plan::batchIndex(plan, rank);
  EXPECT_THAT(indices, ElementsAre(0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5));
  EXPECT_EQ(plan::batchRanks(plan), 6);
  EXPECT_EQ(plan::globalBatchRows(plan), 30);

  EXPECT_THAT(plan::axesOf(plan, {3, 2}), ElementsAre(Sequence));
  EXPECT_THAT(plan::axesOf(plan, {3, 4}), ElementsAre(Node, Sequence));
  EXPECT_THAT(plan::axesOf(plan, {1, 1}), ElementsAre());
}

// The toy does not split its rows, so two ranks that share them count each one twice. The mean loss
// is then that of one rank alone, if both were dealt that rank's rows.
TEST_F(MeshRuns, RanksThatShareABatchAreDealtTheSameRows) {
  flags.learningRate = 0;
  run(toyPlan(1));
  std::vector<double> alone = column("loss");

  PlanBuilder shared = toyPlan(2, "", /*batchRanks=*/1);
  shared.setMesh({{Sequence, 2}});
  flags.outputDir = folder / "shared";
  run(std::move(shared));
  EXPECT_THAT(column("loss"), testing::Pointwise(testing::DoubleNear(1e-6), alone));
}

TEST(Mesh, AnActivationsCollectiveGoesByItsOpsNameAndItsAxes) {
  PlanBuilder builder(4);
  builder.setMesh({{Data, 2}, {Expert, 2}});
  builder.spec.prediction = std::make_unique<plan::PredictionT>();
  builder.spec.prediction->step_seconds = 1;
  builder.addEntry("step");
  for (const char *name : {"layers.0.dispatch", "layers.1.dispatch"})
    builder
        .collective(plan::CollectiveKind::AllToAll, builder.allocate(64), builder.allocate(64),
                    {1, 2})
        .name = name;
  const plan::Plan &plan = builder.finish();

  EXPECT_THAT(report::formatTables(plan),
              testing::HasSubstr("layers.*.dispatch (2 tensors), over expert\n"));
  EXPECT_EQ(parseJson(report::formatJson(plan), "dump").at("collectives").at(1).at("activation"),
            "layers.1.dispatch");
  EXPECT_THAT(report::formatHtml(plan),
              testing::HasSubstr(R"("collectiveAxes":["expert","expert"])"));
}

} // namespace
} // namespace zerocc::test
