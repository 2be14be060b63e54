#include "compiler/config/Resolve.h"
#include "compiler/config/Units.h"
#include "runtime/base/Paths.h"
#include "test/compiler/Helpers.h"

namespace zerocc {
namespace {

using testing::HasSubstr;

constexpr int64_t kGiB = int64_t{1} << 30, kMiB = 1 << 20;
const Machine kLaptop{.hostBytes = 16 * kGiB, .processor = "znver3", .cores = 8};
const std::filesystem::path kBuiltInFolder = ZEROCC_HARDWARE_FOLDER;

Options resolve(const CompileFlags &flags, const Machine &machine = kLaptop) {
  return resolveOptions(flags, {}, {.positions = 4096}, machine);
}

void expectRefused(const CompileFlags &flags, const std::vector<std::string> &mentions) {
  expectError([&] { resolve(flags); }, mentions);
}

/// The text of a100-80gb with the members of `changes` and of `rateChanges` replaced.
std::string edited(std::string_view changes, std::string_view rateChanges = "{}") {
  auto apply = [](json::object &object, std::string_view text) {
    json::value members = parseJson(text, "changes");
    for (const auto &member : members.as_object())
      object[member.key()] = member.value();
  };
  json::object file = readJsonObject(kBuiltInFolder / "a100-80gb.json");
  apply(file["rates"].as_object(), rateChanges);
  apply(file, changes);
  return json::serialize(file);
}

TEST(Hardware, TheWorldIsTheLaunchersOrTheVisibleGpus) {
  Machine server{
      .hostBytes = 512 * kGiB, .gpus = 4, .gpuBytes = 24 * kGiB, .gpuName = "NVIDIA H200"};
  Options options = resolve({}, server);
  EXPECT_EQ(options.target, plan::Target::Cuda);
  EXPECT_EQ(options.worldSize, 4);
  EXPECT_EQ(options.memoryLimit, 20 * kGiB);
  EXPECT_EQ(resolve({.target = "cpu"}, server).worldSize, 1);
  server.worldSize = 6;
  server.ranksPerNode = 2;
  options = resolve({}, server);
  EXPECT_EQ(options.worldSize, 6);
  EXPECT_EQ(options.ranksPerNode, 2);
  expectRefused({.worldSize = 6, .ranksPerNode = 4}, {"'--ranks_per_node'"});
  expectRefused({.worldSize = 0}, {"'--world_size' is 0"});
  expectRefused({.target = "tpu"}, {"'--target' is 'tpu'"});
}

TEST(Hardware, MemoryLimits) {
  Options options = resolve({.target = "cuda", .worldSize = 64});
  EXPECT_EQ(options.hardware, "h100-sxm");
  EXPECT_EQ(options.ranksPerNode, 8);
  EXPECT_EQ(options.memoryLimit, 76 * kGiB);
  EXPECT_EQ(resolve({.worldSize = 4}).memoryLimit, 4 * kGiB - 100 * kMiB);
  EXPECT_EQ(resolve({.memoryLimit = "1.5GiB"}).memoryLimit, 1536 * kMiB);
  EXPECT_EQ(parseSize("80 GB", ""), 80'000'000'000);
  EXPECT_EQ(parseSize("1572864000", ""), 1500 * kMiB);
  for (const char *size : {"", "GiB", "70G", "-1", "nan", "1e30", "0"})
    expectRefused({.memoryLimit = size}, {"'--memory_limit'"});
  expectRefused({.worldSize = 1024}, {"reserves 100 MiB", "'--memory_limit'"});
}

TEST(Hardware, EveryBuiltInFigureHasASource) {
  ASSERT_EQ(builtInHardware().size(), 6);
  for (const Hardware &hardware : builtInHardware()) {
    json::object file = readJsonObject(kBuiltInFolder / (hardware.name + ".json"));
    for (auto [name, member, optional] : kRateFields) {
      EXPECT_EQ(resolve({.hardware = hardware.name}).rates.*member,
                file["rates"].at(name).to_number<double>());
      EXPECT_TRUE(file["sources"].as_object().contains(name)) << hardware.name << " " << name;
    }
    EXPECT_LT(hardware.rates.matmulHalf, hardware.rates.peakHalf);
    EXPECT_LT(hardware.rates.matmulF32, hardware.rates.peakF32);
  }
}

TEST(Hardware, TheLinkBetweenNodes) {
  for (const char *rate : {"200Gbit", "200 Gbit/s", "200Gbps", "25GB", "25GB/s", "0.2Tbit"})
    EXPECT_EQ(resolve({.interNodeBandwidth = rate}).rates.interNodeBandwidth, 25e9) << rate;
  for (const char *rate : {"", "400", "400Gb", "400Gb/s", "0GB", "-1GB", "nanGB", "1GB/h", "fast"})
    expectRefused({.interNodeBandwidth = rate}, {"'--inter_node_bandwidth'", "100Gbit"});
}

TEST(Hardware, AVisibleGpuIsKnownByItsName) {
  Machine server{.gpus = 2, .gpuBytes = 80 * kGiB, .gpuName = "NVIDIA A100-SXM4-80GB"};
  testing::internal::CaptureStderr();
  EXPECT_EQ(resolve({}, server).rates.peakHalf, loadHardware("a100-80gb").rates.peakHalf);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");

  server.gpuName = "NVIDIA L4";
  testing::internal::CaptureStderr();
  EXPECT_EQ(resolve({}, server).rates.peakHalf, loadHardware("h100-sxm").rates.peakHalf);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("'NVIDIA L4'"));
}

TEST(Hardware, CpuRanksDivideTheirNode) {
  Rates one = resolve({}).rates, four = resolve({.worldSize = 4}).rates;
  EXPECT_EQ(one.overlapPenalty, 1);
  EXPECT_DOUBLE_EQ(one.matmulF32, 4 * four.matmulF32);
  EXPECT_EQ(one.launchSeconds, four.launchSeconds);
  EXPECT_EQ(one.interNodeBandwidth, four.interNodeBandwidth);
  Machine wider = kLaptop;
  wider.vectorLanes = 16;
  EXPECT_GT(resolve({}, wider).rates.matmulF32, one.matmulF32);
}

TEST(Hardware, AStoredCalibrationServesOnlyItsProcessor) {
  Scratch scratch;
  Machine machine = kLaptop;
  machine.cacheFolder = scratch.path;
  std::string file = machine.calibrationFile(plan::Target::Cpu);
  scratch.write(file, edited(R"({"target": "cpu", "devices_per_node": 2, "reserve": 0})",
                             R"({"matmul_f32": 7e9})"));
  Options options = resolve({.worldSize = 2}, machine);
  EXPECT_EQ(options.rates.matmulF32, 7e9);
  EXPECT_EQ(options.memoryLimit, 8 * kGiB);
  EXPECT_THAT(options.hardware, HasSubstr("calibrated"));

  scratch.write(file, "{");
  expectError([&] { resolve({}, machine); }, {file, "zerocc calibrate"});
  machine.processor = "skylake";
  EXPECT_THAT(resolve({}, machine).hardware, HasSubstr("generic"));
}

TEST(Hardware, TheCacheFolderMayStartFromHome) {
  setenv("HOME", "/home/ada", 1);
  setenv("ZEROCC_CACHE", "~/cache", 1);
  EXPECT_EQ(userCacheFolder(), "/home/ada/cache");
  unsetenv("ZEROCC_CACHE");
}

TEST(Hardware, Files) {
  Scratch scratch;
  std::string text = edited(R"({"devices_per_node": 2, "device_memory": "24GiB", "reserve": 1024})",
                            R"({"inter_node_bandwidth": "80Gbit"})");
  std::string file = scratch.write("box.json", "\xEF\xBB\xBF\r\n" + text + "\r\n");
  Options options = resolve({.hardware = file, .worldSize = 4});
  EXPECT_EQ(options.target, plan::Target::Cuda);
  EXPECT_EQ(options.ranksPerNode, 2);
  EXPECT_EQ(options.memoryLimit, 24 * kGiB - 1024);
  EXPECT_EQ(options.rates.interNodeBandwidth, 10e9);
  expectRefused({.target = "cpu", .hardware = file}, {"'--target'", "'--hardware'"});
  expectRefused({.hardware = "h100"}, {"'--hardware' is 'h100'", "h100-sxm", "a100-80gb"});

  const std::pair<std::string, std::vector<std::string>> faults[] = {
      {edited(R"({"version": 2})"), {"box.json: 'version' is 2"}},
      {edited(R"({"reserv": 1})"), {"'reserv'", "'reserve'"}},
      {edited(R"({"host_memory": "lots"})"), {"'host_memory' is 'lots'", "70GiB"}},
      {edited(R"({"rates": null})"), {"'rates'", "zerocc calibrate"}},
      {edited(R"({"rates": {}})"), {"'rates.matmul_f32' is missing"}},
      {edited("{}", R"({"matmul_f16": 1e12})"), {"'rates.matmul_f16'", "'matmul_f32'"}},
      {edited("{}", R"({"matmul_half": 794})"), {"'rates.matmul_half' is 794"}},
      {edited("{}", R"({"overlap_penalty": 2})"), {"'rates.overlap_penalty'", "0 to 1"}},
      {edited("{}", R"({"disk_bandwidth": "3G"})"), {"'rates.disk_bandwidth'", "400GB"}}};
  for (const auto &[contents, mentions] : faults)
    expectRefused({.hardware = scratch.write("box.json", contents)}, mentions);
}

} // namespace
} // namespace zerocc
