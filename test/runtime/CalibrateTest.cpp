#include "runtime/calibrate/Calibrate.h"
#include "compiler/config/Hardware.h"
#include "runtime/base/Json.h"
#include "runtime/calibrate/Rounds.h"
#include "runtime/launch/LocalChannel.h"
#include "test/runtime/Support.h"

namespace zerocc::test {
namespace {

using namespace runtime;

TEST(Fit, RecoversTheRatesThatMadeTheTimes) {
  const Rates truth{.matmulF32 = 80e9,
                    .attentionHalf = 30e9,
                    .memoryBandwidth = 10e9,
                    .launchSeconds = 5e-6,
                    .intraNodeBandwidth = 3e9,
                    .intraNodeLatency = 40e-6};
  std::vector<Sample> samples{{&Rates::launchSeconds, 32, 0, 0, 32 * truth.launchSeconds},
                              {&Rates::intraNodeLatency, 8, 0, 0, 8 * truth.intraNodeLatency}};
  for (double bytes : {1e5, 3e6, 5e7}) {
    double moving = 3 * truth.launchSeconds + bytes / truth.memoryBandwidth, flops = 2e7;
    samples.push_back({&Rates::memoryBandwidth, 3, 0, bytes, moving});
    flops += 20 * bytes;
    for (double Rates::*rate : {&Rates::matmulF32, &Rates::attentionHalf})
      samples.push_back({rate, 3, flops, bytes, moving + flops / truth.*rate});
    samples.push_back({&Rates::intraNodeBandwidth, 2, 0, bytes,
                       2 * truth.intraNodeLatency + bytes / truth.intraNodeBandwidth});
  }
  Rates rates;
  EXPECT_EQ(fitRates(samples, rates).size(), 8); // these six, and both peaks
  for (const Sample &sample : samples)
    EXPECT_NEAR(rates.*sample.rate / truth.*sample.rate, 1, 1e-9);
  EXPECT_EQ(rates.peakF32, rates.matmulF32);
  EXPECT_EQ(rates.matmulHalf, Rates().matmulHalf);
}

TEST(Fit, RecoversTheStartDepthAndARateThatNoShapeReached) {
  constexpr double kRate = 800e12, kStartDepth = 48;
  std::vector<Sample> samples;
  for (kernels::MatmulShape shape :
       {kernels::MatmulShape{1, 4096, 4096, 128}, {1, 2048, 8192, 4096}, {1, 1000, 900, 700}}) {
    MatmulLoad load = loadOf(shape, /*multiprocessors=*/132);
    samples.push_back({.rate = &Rates::matmulHalf,
                       .flops = 2.0 * shape.m * shape.n * shape.k,
                       .seconds = (load.flops + kStartDepth * load.flopsPerStartDepth) / kRate,
                       .load = load});
  }

  Rates rates;
  fitRates(samples, rates);
  EXPECT_EQ(rates.matmulStartDepth, kStartDepth);
  EXPECT_NEAR(rates.matmulHalf / kRate, 1, 1e-9);
}

TEST(Fit, ASampleFasterThanMemoryStillGivesAPositiveRate) {
  const Sample samples[] = {{&Rates::memoryBandwidth, 1, 0, 1e9, 1},
                            {&Rates::matmulF32, 1, 1e9, 1e9, 0.5}};
  Rates rates;
  fitRates(samples, rates);
  EXPECT_GT(rates.matmulF32, 2e9);
  EXPECT_TRUE(std::isfinite(rates.matmulF32));
}

TEST(Rounds, WithNoTimeLeftNeitherAColdNorADisturbedRoundCounts) {
  const std::vector<std::vector<double>> times{{900, 2, 70, 1}, {800, 60, 4, 5}};
  std::vector<size_t> calls(times.size());
  auto time = [&](size_t probe) { return times[probe].at(calls[probe]++); };

  LocalChannel channel(/*worldSize=*/1, /*timeoutSeconds=*/1);
  EXPECT_THAT(medianSeconds(times.size(), time, /*seconds=*/0, channel),
              testing::ElementsAre(2, 5));
  EXPECT_THAT(calls, testing::Each(4));
}

using Calibration = ScratchTest;

TEST_F(Calibration, WritesAHardwareFileThatSaysWhatWasMeasured) {
  const Workload small{.layers = {{128, 2, 64}, {256, 1, 64}},
                       .headSize = 32,
                       .bufferBytes = {1 << 20, 2 << 20},
                       .poolBytes = 4 << 20};
  for (int ranks : {1, 3}) {
    std::string text = calibrate(plan::Target::Cpu, ranks, small, {.threads = 1},
                                 [](const plan::Plan &plan, const BackendOptions &options) {
                                   return cpu::createCpuBackend(plan, options, nullptr);
                                 });
    Hardware hardware = loadHardware(write("hardware.json", text));
    EXPECT_EQ(hardware.target, plan::Target::Cpu);
    EXPECT_EQ(hardware.devices, ranks);
    EXPECT_EQ(hardware.rates.overlapPenalty, 1);
    EXPECT_GE(hardware.rates.peakHalf, hardware.rates.matmulHalf);

    json::value sources = parseJson(text, "hardware.json").at("sources");
    for (auto [name, member, optional] : kRateFields) {
      bool assumed = name.starts_with("inter_node") || name == "disk_bandwidth" ||
                     name == "overlap_penalty" || name == "attention_tiled" ||
                     name == "multiprocessors" || name == "matmul_fp8" ||
                     (ranks == 1 && name.starts_with("intra_node"));
      EXPECT_EQ(sources.at(name).as_string().starts_with("Measured"), !assumed) << name;
    }
  }
}

TEST(CalibrateFlag, TakesAFileOrNone) {
  auto parse = [](std::vector<const char *> words) {
    words.insert(words.begin(), "train");
    return parseRunFlags(static_cast<int>(words.size()), words.data()).value();
  };
  EXPECT_FALSE(parse({}).calibrate);
  RunFlags bare = parse({"--calibrate", "--threads", "2"});
  EXPECT_TRUE(bare.calibrate);
  EXPECT_EQ(bare.calibrationFile, "");
  EXPECT_EQ(parse({"--calibrate", "box.json"}).calibrationFile, "box.json");
}

} // namespace
} // namespace zerocc::test
