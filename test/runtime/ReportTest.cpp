#include "test/runtime/Support.h"

#include "runtime/base/Json.h"
#include "runtime/profile/Comparison.h"
#include "runtime/profile/Trace.h"
#include "tools/dump/Report.h"

#include <cmath>

namespace zerocc::test {
namespace {

using namespace plan;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using Profiles = ScratchTest;

constexpr const char *kMarkup = R"(</script><!--<img src=x> "a" 'b' \ &amp; PLAN_DATA {})";

/// A step of 2 s: three trips of 0.5 s, each a gather and a clear, then a copy on a third stream.
PlanBuilder predictedPlan(const std::string &name = "layers.0") {
  PlanBuilder builder(2);
  builder.spec.hardware = "h100-sxm";
  builder.spec.memory->kinds = {"weights", name};
  builder.spec.prediction = std::make_unique<PredictionT>();
  PredictionT &prediction = *builder.spec.prediction;
  prediction.step_seconds = 2;
  prediction.exposed_seconds = 0.875;
  prediction.compute_seconds = 1.125;
  prediction.link_seconds = 0.375;
  prediction.model_flops = 5e12;
  prediction.peak_flops = 1e13;
  prediction.decisions.emplace_back(new DecisionT{{}, "recomputation", name, "It fits."});
  builder.addParameter(name, {512});

  Span piece = builder.allocate(1024), whole = builder.allocate(2048);
  auto predict = [&](OpT &op, double start, double seconds, uint64_t live) -> OpT & {
    op.name = name;
    op.start = start;
    op.seconds = seconds;
    op.live_bytes = {1024, live};
    builder.spec.entries.back()->sections.back()->trip_seconds = start + seconds;
    return op;
  };
  builder.addEntry("step");
  builder.spec.streams.resize(3);
  builder.spec.entries.back()->sections.back()->trips = 3;
  predict(builder.collective(CollectiveKind::AllGather, piece, whole, {1, 2}), 0, 0.125, 2048)
      .command.AsCollective()
      ->parameters = {0};
  builder.order(1, 0);
  builder.copy(piece, whole).rank = 1;
  ClearT clear;
  clear.span = own(piece);
  predict(builder.add(std::move(clear)), 0.125, 0.375, 0);
  builder.addSection();
  predict(builder.copy(piece, whole, 0, 2), 0, 0.5, 0).phase = Phase::Update;
  return builder;
}

/// As if everything had taken twice as long as predicted.
report::Timeline twiceAsSlow(const Plan &plan) {
  report::Timeline timeline = report::predictedTimeline(plan);
  timeline.measuredSteps = 4;
  timeline.stepSeconds *= 2;
  for (report::Loop &loop : timeline.loops) {
    loop.tripSeconds *= 2;
    for (report::TimedOp &op : loop.ops) {
      op.start *= 2;
      op.seconds *= 2;
    }
  }
  return timeline;
}

std::string traceOf(const Plan &plan, const std::vector<report::Timeline> &timelines) {
  return report::formatTrace(plan, timelines);
}

/// The values of `keys` in each event of one type.
std::vector<std::string> events(const std::string &trace, const char *type,
                                const std::vector<const char *> &keys) {
  json::value parsed = parseJson(trace, "trace");
  std::vector<std::string> lines;
  for (const json::value &event : parsed.at("traceEvents").as_array()) {
    if (event.at("ph") != type)
      continue;
    std::string &line = lines.emplace_back();
    for (const char *key : keys) {
      const json::value &value = event.at(key);
      line += (line.empty() ? "" : " ") +
              (value.is_double() ? fmt::format("{}", value.get_double()) : json::serialize(value));
    }
  }
  return lines;
}

json::value dump(PlanBuilder &builder) {
  return parseJson(report::formatJson(builder.finish()), "dump");
}

TEST(Report, TrafficIsCountedForARankAndForANode) {
  struct Case {
    CollectiveKind kind;
    Group group;
    int sent, leavingNode;
  };
  // Two nodes of four ranks, and whole buffers of 800 bytes.
  for (Case c : {Case{CollectiveKind::AllGather, {1, 8}, 700, 400},
                 Case{CollectiveKind::AllGather, {1, 4}, 600, 0},
                 Case{CollectiveKind::AllGather, {4, 2}, 400, 4 * 400},
                 Case{CollectiveKind::AllReduce, {1, 8}, 1400, 800},
                 Case{CollectiveKind::AllToAll, {1, 8}, 700, 4 * 400}}) {
    PlanBuilder builder(8);
    builder.spec.ranks_per_node = 4;
    builder.addEntry("step");
    builder.addSection(3);
    uint64_t source = c.kind == CollectiveKind::AllGather ? 800 / c.group.size() : 800;
    builder.collective(c.kind, builder.allocate(source), builder.allocate(800), c.group);
    json::value figures = dump(builder);
    EXPECT_EQ(figures.at("collectives_per_step"), 3);
    EXPECT_EQ(figures.at("sent_bytes_per_step"), 3 * c.sent);
    EXPECT_EQ(figures.at("inter_node_bytes_per_step"), 3 * c.leavingNode);
    EXPECT_EQ(figures.at("host_syncs_per_step"), 0);
  }
}

TEST(Report, LinksAreToldApartAndOptionsShowWhatTheySaved) {
  constexpr uint64_t kQ8 = 260, kQ4 = 132, kF32 = 1024; // a block
  PlanBuilder builder(4);
  builder.spec.ranks_per_node = 2;
  builder.spec.memory->disk_path = "swap";
  builder.addParameter("weight", {256});
  BucketT &bucket = builder.addBucket({1, 1}, DType::F32);
  Span device = *bucket.storage, host = builder.allocate(kF32, Place::Host);
  bucket.moments = {host, builder.allocate(kF32, Place::Disk), builder.allocate(kF32, Place::Disk)};
  bucket.moment_types.assign(3, DType::F32);
  builder.addEntry("step");
  builder.collective(CollectiveKind::AllGather, builder.allocate(kQ8), builder.allocate(2 * kQ8),
                     {1, 2}, DType::Q8);
  builder.collective(CollectiveKind::AllToAll, builder.allocate(2 * kQ4), builder.allocate(2 * kQ4),
                     {2, 2}, DType::Q4);
  builder.copy(device, host, 0, 1);
  builder.addSection(3);
  builder.copy(bucket.moments[1], host, 0, 1);
  builder.copy({host.offset(), 8, Place::Host}, device, 0, 1);
  const Plan &plan = builder.finish();

  json::value dump = parseJson(report::formatJson(plan), "dump");
  std::map<std::string, uint64_t> expected{{"intra_node", 2 * kQ8}, {"inter_node", 2 * kQ4},
                                           {"to_host", kF32},       {"from_host", 24},
                                           {"to_disk", 0},          {"from_disk", 3 * kF32}},
      saved;
  for (const auto &[link, bytes] : expected)
    EXPECT_EQ(dump.at(link + "_bytes_per_step"), bytes) << link;
  EXPECT_EQ(dump.at("disk_bytes"), 2 * kF32);
  for (const json::value &saving : dump.at("savings").as_array())
    saved[fmt::format("{} {}", saving.at("option").as_string().c_str(),
                      saving.at("of").as_string().c_str())] =
        saving.at("bytes").to_number<uint64_t>();
  expected = {{"quantized_weights intra_node_bytes_per_step", 2 * (kF32 - kQ8)},
              {"quantized_gradients inter_node_bytes_per_step", 2 * (kF32 - kQ4)},
              {"group_gathers inter_node_bytes_per_step", kQ8},
              {"host_offload device_bytes", kF32},
              {"disk_offload device_bytes", 2 * kF32}};
  EXPECT_EQ(saved, expected);
  EXPECT_THAT(report::formatTables(plan), AllOf(ContainsRegex("from the disk +3.0 KiB"),
                                                ContainsRegex("state on the disk +2.0 KiB")));
}

TEST(Report, ExchangesAreListedForTheBusiestRank) {
  PlanBuilder builder(2);
  builder.spec.ranks_per_node = 1;
  builder.addParameter("weight", {2, 3});
  Span weights = *builder.addBucket({1, 1}).storage;
  builder.addEntry("step");
  for (auto [sender, bytes] : {std::pair(0U, 40U), {1U, 100U}}) {
    Span span = builder.allocate(bytes);
    builder.add(ExchangeT{{}, {{span, span, sender, 0}, {span, span, sender, 1}}, DType::BF16, {0}},
                kCollectiveStream);
  }
  builder.save(weights);
  json::value figures = dump(builder);
  EXPECT_EQ(figures.at("parameters"), 6);
  EXPECT_EQ(figures.at("sent_bytes_per_step"), 100);
  EXPECT_EQ(figures.at("inter_node_bytes_per_step"), 100);
  EXPECT_EQ(figures.at("host_syncs_per_step"), 1);
  EXPECT_EQ(figures.at("collectives").at(0).at("sent_bytes"), 0);
  EXPECT_EQ(json::serialize(figures.at("collectives").at(1)),
            R"({"kind":"all_to_all","phase":"forward","dtype":"bf16","group_size":2,)"
            R"("sent_bytes":100,"runs_per_step":1,"tensors":["weight"]})");
}

TEST(Report, LayersFoldIntoOneRow) {
  PlanBuilder builder(2);
  Span piece = builder.allocate(1024), whole = builder.allocate(2048);
  builder.addEntry("step");
  for (uint32_t layer = 0; layer < 80; ++layer) {
    builder.addParameter(fmt::format("layers.{}.up", layer), {512});
    builder.collective(CollectiveKind::AllGather, piece, whole, {1, 2})
        .command.AsCollective()
        ->parameters = {layer};
  }
  EXPECT_THAT(
      report::formatTables(builder.finish()),
      testing::ContainsRegex("tensors\n +forward +all_gather +f32 +2 +80 +1.0 KiB +80.0 KiB "
                             "+layers.\\*.up \\(80 tensors\\)\n$"));
}

TEST(Report, BucketsThatStartAnywhereInALayerShareARow) {
  PlanBuilder builder(2);
  Span piece = builder.allocate(1024), whole = builder.allocate(2048);
  builder.addEntry("step");
  for (const char *name :
       {"embed", "layers.0.q", "layers.0.up", "layers.1.q", "layers.1.up", "norm"})
    builder.addParameter(name, {8});
  for (const std::vector<uint32_t> &bucket : {std::vector<uint32_t>{0}, {1}, {2, 3}, {4, 5}})
    builder.collective(CollectiveKind::AllGather, piece, whole, {1, 2})
        .command.AsCollective()
        ->parameters = bucket;
  std::string text = report::formatTables(builder.finish());
  EXPECT_THAT(text, ContainsRegex("  embed\n[^\n]* 3 [^\n]*  layers.\\*, norm \\(5 tensors\\)\n$"));
  EXPECT_THAT(text, HasSubstr("1 row of 4 tokens x 1 accumulation step on"));
  EXPECT_THAT(text, testing::Not(HasSubstr("Predicted")));
  EXPECT_FALSE(dump(builder).as_object().contains("predicted_step_seconds"));
}

TEST(Report, PredictionsAreLabelledWithTheirHardware) {
  PlanBuilder builder = predictedPlan();
  json::value figures = dump(builder);
  EXPECT_EQ(figures.at("predicted_step_seconds"), 2.0);
  EXPECT_EQ(figures.at("predicted_exposed_seconds"), 0.875);
  EXPECT_EQ(figures.at("predicted_compute_bound_seconds"), 1.125);
  EXPECT_EQ(figures.at("predicted_link_bound_seconds"), 0.375);
  EXPECT_EQ(figures.at("predicted_tokens_per_second"), 4.0);
  EXPECT_EQ(figures.at("predicted_mfu"), 0.25);
  EXPECT_EQ(figures.at("decisions").at(0).at("reason"), "It fits.");
  std::string text = report::formatTables(builder.finish());
  EXPECT_THAT(text, ContainsRegex("Predicted for h100-sxm, not measured\n +step time +2.00 s\n"));
  EXPECT_THAT(text, ContainsRegex("exposed communication +875.0 ms +43.8% of the step"));
  EXPECT_THAT(text, ContainsRegex("recomputation: layers.0\n +It fits."));
}

TEST(Report, ThePageHoldsNamesOnlyAsData) {
  PlanBuilder builder = predictedPlan(kMarkup);
  std::string page = report::formatHtml(builder.finish());
  constexpr std::string_view kOpening = R"(type="application/json">)";
  size_t begin = page.find(kOpening) + kOpening.size(), end = page.find('<', begin);
  EXPECT_EQ(page.find("</script>"), end);
  json::value data = parseJson(page.substr(begin, end - begin), "page");
  EXPECT_EQ(data.at_pointer("/dump/collectives/0/tensors/0"), kMarkup);
  EXPECT_EQ(data.at_pointer("/dump/decisions/0/choice"), kMarkup);
  EXPECT_EQ(data.at_pointer("/view/loops/0/ops/0/3"), kMarkup);
  EXPECT_EQ(data.at_pointer("/view/memoryKinds/1"), kMarkup);
  EXPECT_THAT(page.erase(begin, end - begin),
              testing::Not(ContainsRegex("innerHTML|insertAdjacentHTML|https?:|src=|href=")));
}

TEST(Report, OutputsDoNotGrowWithTheTrips) {
  PlanBuilder builder = predictedPlan();
  auto bytes = [&](int64_t trips) {
    builder.spec.entries.back()->sections.front()->trips = trips;
    const Plan &plan = builder.finish();
    return report::formatHtml(plan).size() +
           traceOf(plan, {report::predictedTimeline(plan)}).size();
  };
  EXPECT_LT(bytes(100000), bytes(3) + 100);
}

TEST(Trace, ALoopsTripAppearsOnceAtItsTrueTime) {
  PlanBuilder builder = predictedPlan();
  const Plan &plan = builder.finish();
  std::string trace = traceOf(plan, {report::predictedTimeline(plan)});
  EXPECT_THAT(events(trace, "X", {"name", "tid", "ts", "dur"}),
              ElementsAre(R"("forward" 1001 0 500000)", R"("AllGather" 1003 0 125000)",
                          R"("Clear" 1002 125000 375000)", R"("2 more trips" 1001 500000 1000000)",
                          R"("update" 1001 1500000 500000)", R"("Copy" 1004 1500000 500000)"));
  EXPECT_THAT(events(trace, "M", {"tid", "args"}),
              testing::Contains(R"(1004 {"name":"copies in"})"));
  // The peak is at the gather, which is issued before the clear.
  EXPECT_THAT(events(trace, "C", {"ts", "args"}),
              ElementsAre(R"(125000 {"weights":1024,"layers.0":2048})"));
}

TEST(Trace, ATimeThatIsNoNumberIsRefused) {
  PlanBuilder builder = predictedPlan();
  builder.spec.entries.back()->sections.front()->ops.front()->seconds = NAN;
  EXPECT_THAT([&] { report::predictedTimeline(builder.finish()); }, failsWith("compile it again"));
}

TEST_F(Profiles, MeasuredTimesStandBesidePredictedOnes) {
  PlanBuilder builder = predictedPlan(kMarkup);
  const Plan &plan = builder.finish();
  std::string trace = traceOf(plan, {twiceAsSlow(plan)});
  std::string both = traceOf(plan, {report::predictedTimeline(plan), twiceAsSlow(plan)});
  for (const std::string &file : {trace, both, "\xEF\xBB\xBF" + trace})
    EXPECT_EQ(traceOf(plan, {report::readProfile(plan, write("profile", file))}), trace);

  report::Timeline measured = report::readProfile(plan, folder / "profile");
  std::string text = report::formatComparison(plan, measured);
  EXPECT_THAT(text, ContainsRegex("2000.000 +4000.000 +-50.0% +the step"));
  EXPECT_THAT(text, ContainsRegex("375.000 +750.000 +-50.0% +3 [ .0]+AllGather\n"));
  json::value figures = parseJson(report::formatJson(plan, &measured), "dump");
  EXPECT_EQ(figures.at("measured_step_seconds"), 4.0);
  EXPECT_EQ(figures.at_pointer("/op_kinds/0/kind"), "Clear");
  EXPECT_EQ(figures.at_pointer("/op_kinds/0/measured_seconds"), 2.25);
  EXPECT_THAT(report::formatHtml(plan, &measured), HasSubstr("measured, mean of 4 steps"));
}

TEST_F(Profiles, AProfileBelongsToItsOpsWhateverIsPredictedOfThem) {
  PlanBuilder builder = predictedPlan();
  const Plan &plan = builder.finish();
  fs::path path = write("profile", traceOf(plan, {twiceAsSlow(plan)}));
  builder.spec.prediction->step_seconds = 3;
  EXPECT_EQ(report::readProfile(builder.finish(), path).stepSeconds, 4);
  builder.spec.entries.back()->sections.front()->trips = 4;
  EXPECT_THAT([&] { report::readProfile(builder.finish(), path); }, failsWith("another plan"));
}

TEST_F(Profiles, AnythingButAWholeProfileIsRefused) {
  PlanBuilder builder = predictedPlan();
  const Plan &plan = builder.finish();
  auto expectRefusal = [&](const std::string &text, const char *words) {
    EXPECT_THAT([&] { report::readProfile(plan, write("profile", text)); },
                failsWith("profile:", words));
  };
  std::string trace = traceOf(plan, {twiceAsSlow(plan)});
  auto changed = [&](const char *pointer, const json::value &value) {
    json::value parsed = parseJson(trace, "trace");
    parsed.at_pointer(pointer) = value;
    return json::serialize(parsed);
  };
  expectRefusal(trace.substr(0, trace.size() / 2), "not valid JSON");
  expectRefusal("{}", "'otherData'");
  expectRefusal(traceOf(plan, {report::predictedTimeline(plan)}), "'measured_step_seconds'");
  expectRefusal(changed("/otherData/zerocc_trace_version", 2), "version 2");
  expectRefusal(changed("/traceEvents", json::array()), "'traceEvents'");
  expectRefusal(changed("/traceEvents/6/dur", -1), "'dur'");
  expectRefusal(changed("/traceEvents/6/name", "Matmul"), "'name'");
}

} // namespace
} // namespace zerocc::test
