// Holds what the planner expects of a step to what the passes then make of it.

#include "compiler/emit/Emit.h"
#include "compiler/import/Model.h"
#include "passes/Costs.h"
#include "passes/Passes.h"
#include "passes/Pipelines.h"
#include "runtime/formats/Calls.h"
#include "runtime/formats/Traffic.h"
#include "test/passes/Draw.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

namespace zerocc {
namespace {

using namespace mlir;

std::string drawConfig(Draw &draw) {
  int64_t width = draw.among({512, 1008, 2048});
  return fmt::format(R"({{"model_type": "{}", "vocab_size": {}, "hidden_size": {},
      "intermediate_size": {}, "num_hidden_layers": {}, "num_attention_heads": 8,
      "num_key_value_heads": 2, "max_position_embeddings": 4096, "tie_word_embeddings": {}}})",
                     draw.among({"llama", "qwen2"}), draw.among({1000, 32000}), width, 3 * width,
                     draw.between(1, 3), draw.among({false, true}));
}

Rates drawRates(Draw &draw) {
  return {.matmulF32 = 50e12,
          .matmulHalf = 500e12,
          .attentionF32 = 20e12,
          .attentionHalf = 300e12,
          .memoryBandwidth = 2e12,
          .launchSeconds = 1e-6,
          .intraNodeBandwidth = 300e9,
          .intraNodeLatency = 10e-6,
          .interNodeBandwidth = draw.among({5e9, 100e9}),
          .interNodeLatency = 10e-6,
          .overlapPenalty = draw.among({0.1, 0.1, 1.0}),
          .hostLinkBandwidth = 25e9,
          .hostMemoryBandwidth = draw.among({10e9, 200e9}),
          .diskBandwidth = 3e9};
}

void drawExtensions(Draw &draw, Options &options) {
  Extensions &extensions = options.extensions;
  auto sometimes = [&] { return draw.between(0, 3) == 0; };

  if (options.stage > 0 && sometimes())
    extensions.optimizer = draw.among({Offload::Host, Offload::Disk});
  extensions.diskPath = "/disk";
  if (options.stage != 3)
    return;

  if (sometimes())
    extensions.parameters = draw.among({Offload::Host, Offload::Disk});
  if (options.worldSize >= 4 && sometimes())
    extensions.shardGroup = options.worldSize / 2;
  if (options.worldSize >= 8 && sometimes())
    extensions.secondaryGroup = 2;

  extensions.quantizedWeights = sometimes();
  extensions.quantizedFrozen = options.lora && sometimes();
  extensions.quantizedGradients = sometimes();
  if (extensions.quantizedGradients && draw.among({false, true}))
    extensions.feedback.emplace();
}

Options drawOptions(Draw &draw) {
  using enum plan::DType;
  Options options;
  options.target = draw.among({plan::Target::Cpu, plan::Target::Cuda});
  options.rates = drawRates(draw);
  options.ranksPerNode = draw.among({1, 2, 4});
  options.worldSize = options.ranksPerNode * draw.among({1, 2, 4});

  options.rowLength = draw.among({128, 2048});
  options.accumulation = draw.among({1, 2, 3, 7});
  options.type = draw.among({F32, BF16, F16});
  options.wireType = draw.among({options.type, options.type, F32});
  options.accumulationType = draw.among({F32, F32, options.type});

  options.optimizer =
      draw.among({Optimizer::AdamW, Optimizer::AdamW, Optimizer::Lion, Optimizer::Muon});
  if (draw.between(0, 4) == 0)
    options.lora.emplace();

  options.stage = draw.among({0, 1, 2, 3, 3, 3});
  options.reproducible = draw.between(0, 4) == 0;
  options.memoryLimit = draw.among({int64_t{0}, kUnlimited});
  drawExtensions(draw, options);

  if (draw.between(0, 4) == 0)
    options.objective =
        draw.among({plan::Objective::Dpo, plan::Objective::Kto, plan::Objective::Rm});
  if (draw.between(0, 4) == 0) {
    options.longRows = true;
    options.tiles = draw.among({2, 4});
  }
  if (options.worldSize > 1 && draw.between(0, 4) == 0)
    options.sequenceRanks = 2;
  return options;
}

std::string describe(const std::string &config, const Options &options) {
  return fmt::format(
      "{} on {} {} ranks at stage {}: {} x {} tokens, {} sent as {} and added as {}, "
      "optimizer {}, offload {} and {}, LoRA {}, reproducible {}, limit {}, {}, {} tiles, split by "
      "{}",
      config, options.worldSize, EnumNameTarget(options.target), *options.stage,
      options.accumulation, options.rowLength, EnumNameDType(options.type),
      EnumNameDType(options.wireType), EnumNameDType(options.accumulationType),
      fmt::underlying(options.optimizer), fmt::underlying(options.extensions.optimizer),
      fmt::underlying(options.extensions.parameters), options.lora.has_value(),
      options.reproducible, options.memoryLimit != kUnlimited, EnumNameObjective(options.objective),
      options.tiles, options.sequenceRanks.value_or(1));
}

struct Outcome {
  zero::PlanAttr expected;
  plan::PlanT plan;
};

/// With no second attempt, which could hide a wrong estimate.
Outcome compileOnce(MLIRContext &context, const std::string &config, const Options &options) {
  OwningOpRef<ModuleOp> module =
      importConfig(config, "config.json", context, {.objective = options.objective})
          .build(options.microBatch, options.rowLength);
  setCostModel(*module, {.rates = options.rates,
                         .ranksPerNode = options.ranksPerNode,
                         .target = plan::kernelTarget(options.target)});

  PassManager passes(&context);
  passes.enableVerifier(false);
  addGraphPasses(passes, options);
  passes.addPass(createZeroPlan(options));
  addApplyingPasses(passes, options);
  addCheckingPasses(passes, StepOptions());

  if (failed(passes.run(*module)))
    throw std::runtime_error("the passes failed");
  return {.expected = zero::kPlanAttr.get(*module), .plan = emitPlan(*module, options)};
}

const plan::EntryT &stepOf(const plan::PlanT &plan) {
  return **std::ranges::find_if(plan.entries, [](auto &entry) { return entry->name == "step"; });
}

/// How often a step clears, copies or sums something.
int64_t countHousekeeping(const plan::PlanT &plan) {
  int64_t count = 0;
  for (const auto &section : stepOf(plan).sections)
    for (const auto &op : section->ops)
      if (op->stream == 0 && (op->command.AsClear() || op->command.AsCopy() || op->command.AsSum()))
        count += section->trips;
  return count;
}

plan::Traffic trafficOfStep(const plan::PlanT &plan) {
  plan::Traffic traffic;
  for (const auto &section : stepOf(plan).sections) {
    for (const auto &op : section->ops) {
      const plan::CollectiveT *collective = op->command.AsCollective();
      if (!collective)
        continue;

      uint64_t whole = std::max(collective->source->bytes(), collective->destination->bytes());
      traffic.collectives += section->trips;
      traffic.sentBytes +=
          section->trips * plan::sentBytes(collective->kind, whole, collective->group->size());
    }
  }
  return traffic;
}

class Estimate : public testing::TestWithParam<int> {};

TEST_P(Estimate, MatchesTheEmittedSchedule) {
  Draw draw(GetParam());
  std::string config = drawConfig(draw);
  Options options = drawOptions(draw);
  SCOPED_TRACE(describe(config, options));
  MLIRContext context(MLIRContext::Threading::DISABLED);
  auto [expected, plan] = compileOnce(context, config, options);

  plan::Traffic traffic = trafficOfStep(plan);
  EXPECT_EQ(expected.getCollectives(), traffic.collectives);
  EXPECT_EQ(expected.getSent(), traffic.sentBytes);

  // The planner may count a buffer for a little longer than it lives, but never for less.
  auto live = static_cast<double>(plan.memory->live_bytes_bound);
  EXPECT_GE(expected.getBytes(), live);
  EXPECT_LE(expected.getBytes(), 1.05 * live);

  // The estimate leaves out Muon's rounds, and the launches of what copies inputs and fills in the
  // gaps between a bucket's tensors.
  double seconds = expected.getSeconds().getValueAsDouble();
  double small = countHousekeeping(plan) * options.rates.launchSeconds;
  EXPECT_LE(seconds, 1.02 * plan.prediction->step_seconds);
  if (options.optimizer != Optimizer::Muon)
    EXPECT_GE(seconds + small, 0.96 * plan.prediction->step_seconds);
}

INSTANTIATE_TEST_SUITE_P(Seeds, Estimate, testing::Range(0, 200));

} // namespace
} // namespace zerocc
