#include "test/runtime/Support.h"

#include "runtime/launch/LocalChannel.h"
#include "runtime/launch/Processes.h"
#include "runtime/train/Feeder.h"

#include <cmath>
#include <csignal>
#include <fstream>
#include <sys/resource.h>

namespace {
std::atomic<size_t> allocations = 0;
} // namespace

void *operator new(size_t bytes) {
  ++allocations;
  if (void *memory = std::malloc(std::max<size_t>(bytes, 1)))
    return memory;
  throw std::bad_alloc();
}
void operator delete(void *memory) noexcept { std::free(memory); }
void operator delete(void *memory, size_t) noexcept { std::free(memory); }

namespace zerocc::test {
namespace {

using namespace runtime;
using plan::Span;

float &floatAt(void *const *buffers, int index) { return *static_cast<float *>(buffers[index]); }

enum Kernel : uint32_t { SetToOne, AppendDigit, Number };
const cpu::GeneratedKernel kKernels[] = {
    [](void *const *buffers, int64_t, int64_t) { floatAt(buffers, 0) = 1; },
    [](void *const *buffers, int64_t, int64_t) {
      floatAt(buffers, 1) = 10 * floatAt(buffers, 1) + floatAt(buffers, 0);
    },
    [](void *const *buffers, int64_t begin, int64_t end) {
      for (int64_t item = begin; item < end; ++item)
        static_cast<float *>(buffers[0])[item] = static_cast<float>(item);
    }};

/// One rank of a plan, over memory filled with NaN.
struct Rank {
  Rank(const plan::Plan &plan, Backend &backend, int rank = 0)
      : plan(plan), resources(backend.openRank(rank, channel)), device(*resources.device),
        arena(*plan.memory(), device),
        executor(plan, device, *resources.communicator, arena, [this](const plan::Op &op) {
          saved.push_back(at(*op.command_as_Save()->weights()));
        }) {
    arena.poison();
  }

  void run(std::string_view entry) {
    Program program = executor.prepare(plan::findEntry(plan, entry));
    Event end = device.createEvent(false);
    Task record = device.prepare(0, RecordArguments{end});
    program.issue();
    record();
    device.await(end);
  }

  float &at(Span span, int index = 0) const { return arena.address<float>(&span)[index]; }

  const plan::Plan &plan;
  LocalChannel channel{1, 1};
  RankResources resources;
  Device &device;
  Arena arena;
  Executor executor;
  std::vector<float> saved;
};

std::unique_ptr<Backend> backendFor(const plan::Plan &plan, std::optional<uint64_t> scramble,
                                    int threads = 1) {
  return cpu::createCpuBackend(plan, {.threads = threads, .scramble = scramble}, kKernels);
}

/// The seeds out of 40 for which stream 2 copies a value before stream 0 has written it.
int seedsThatReadTooEarly(bool withWait) {
  PlanBuilder builder;
  Span value = builder.allocate(4), copied = builder.allocate(4), other = builder.allocate(4);
  builder.addEntry("step");
  for (int filler = 0; filler < 200; ++filler)
    builder.launch(SetToOne, {other});
  builder.launch(SetToOne, {value});
  if (withWait)
    builder.order(0, 2);
  for (int filler = 0; filler < 400; ++filler)
    builder.copy(copied, copied, 0, 2);
  builder.copy(value, copied, 0, 2);
  const plan::Plan &plan = builder.finish();

  int failures = 0;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    auto backend = backendFor(plan, seed);
    Rank rank(plan, *backend);
    rank.run("step");
    failures += std::isnan(rank.at(copied));
  }
  return failures;
}

TEST(Executor, ScramblingCatchesAMissingWait) {
  EXPECT_EQ(seedsThatReadTooEarly(true), 0);
  EXPECT_GE(seedsThatReadTooEarly(false), 4);
}

TEST(Executor, TripsStrideAndFollowOneAnother) {
  PlanBuilder builder;
  Span digits = builder.allocate(12), digit = builder.allocate(4), number = builder.allocate(4);
  builder.addEntry("step");
  builder.launch(SetToOne, {number});
  builder.addSection(3);
  builder.copy({digits.offset(), 4, plan::Place::Device}, digit, 4);
  builder.order(0, 2);
  builder.launch(AppendDigit, {digit, number}, 2);
  const plan::Plan &plan = builder.finish();
  for (std::optional<uint64_t> seed : {std::optional<uint64_t>(), {1}, {2}, {3}, {4}, {5}}) {
    auto backend = backendFor(plan, seed);
    Rank rank(plan, *backend);
    for (int index = 0; index < 3; ++index)
      rank.at(digits, index) = static_cast<float>(7 + index);
    rank.run("step");
    EXPECT_EQ(rank.at(number), 1789);
  }
}

TEST(Executor, APredicateChoosesTheRankAndAHostOpWaitsForItsStream) {
  PlanBuilder builder(2);
  builder.addParameter("weight", {1});
  Span weights = *builder.addBucket({1, 1}).storage;
  builder.addEntry("export");
  builder.launch(SetToOne, {weights}).rank = 1;
  builder.save(weights);
  builder.launch(AppendDigit, {weights, weights});
  const plan::Plan &plan = builder.finish();
  auto backend = backendFor(plan, 3);
  Rank first(plan, *backend, 0), second(plan, *backend, 1);
  first.run("export");
  second.run("export");
  EXPECT_THAT(first.saved, testing::ElementsAre(testing::IsNan()));
  EXPECT_THAT(second.saved, testing::ElementsAre(1));
}

TEST(Executor, ThreadsCoverEveryWorkItem) {
  constexpr int kItems = 1001;
  PlanBuilder builder;
  Span numbers = builder.allocate(4 * (kItems + 1));
  builder.addEntry("step");
  builder.launch(Number, {numbers});
  builder.spec.kernels[Number]->work_items = kItems;
  const plan::Plan &plan = builder.finish();
  auto backend = backendFor(plan, std::nullopt, 3);
  Rank rank(plan, *backend);
  rank.run("step");
  for (int item = 0; item < kItems; ++item)
    ASSERT_EQ(rank.at(numbers, item), item);
  EXPECT_TRUE(std::isnan(rank.at(numbers, kItems)));
}

TEST(Executor, ReplicasShareOutANormAndShardsKnowTheirPlace) {
  PlanBuilder builder(4);
  Span gradient = builder.allocate(2048);
  plan::PartialNormT norm;
  norm.gradient = own(gradient);
  norm.statistics = own(builder.allocate(1024));
  norm.elements = 1024;
  norm.type = plan::DType::BF16;
  norm.replicas = std::make_unique<plan::Group>(2, 2);
  plan::UpdateT update;
  update.algorithm = plan::Algorithm::MuonApply;
  for (auto *span : {&update.gradient, &update.master, &update.hyperparameters, &update.decision})
    *span = own(gradient);
  update.elements = 256;
  update.shards = std::make_unique<plan::Group>(1, 4);
  builder.addEntry("step");
  builder.add(std::move(norm));
  builder.add(std::move(update));
  const plan::Plan &plan = builder.finish();
  const auto &ops = *plan.entries()->Get(0)->sections()->Get(0)->ops();

  auto backend = backendFor(plan, std::nullopt);
  Rank rank(plan, *backend);
  for (int index = 0; index < 4; ++index) {
    Operands operands(plan, rank.arena, index);
    kernels::PartialNormArguments slice = operands.of(*ops[0]->command_as_PartialNorm());
    EXPECT_EQ(slice.elements, 512);
    EXPECT_EQ(slice.gradient, rank.arena.address(&gradient) + index / 2 * 1024);
    EXPECT_EQ(operands.of(*ops[1]->command_as_Update()).firstElement, 256 * index);
  }
}

using Step = ScratchTest;

TEST_F(Step, AllocatesNothing) {
  PlanBuilder builder = toyPlan(2);
  const plan::Plan &plan = builder.finish();
  Dataset data(write("rows.jsonl", R"({"input_ids": [1, 2, 3]})"), {kToyRowLength, 0}, {});
  auto backend = cpu::createCpuBackend(plan, {.threads = 2}, kToyKernels);
  runRanks(2, [&](int index) {
    Rank rank(plan, *backend, index);
    rank.arena.fill({0, plan.memory()->device_bytes(), plan::Place::Device}, 0);
    Feeder feeder(plan, rank.device, rank.arena, index);
    Batches batches(data, *plan.training(), 2, 0, true);
    size_t atStart = allocations;
    Program program = rank.executor.prepare(plan::findEntry(plan, "step"));
    size_t prepared = allocations;
    for (int64_t step = 0; step < 3; ++step) {
      batches.select(step);
      feeder.issue(program, batches);
      require(feeder.take(true)->decision.count == 2, "the step ran");
    }
    require(prepared > atStart && allocations == prepared, "only preparing allocates");
  });
}

using Offload = ScratchTest;

TEST_F(Offload, ARanksPartGoesToTheDiskAndBackWithoutBlocking) {
  using enum plan::Place;
  PlanBuilder builder(4);
  builder.spec.memory->disk_path = folder;
  Span whole = builder.allocate(16), part = builder.allocate(8), back = builder.allocate(12);
  Span host = builder.allocate(8, Host), disk = builder.allocate(12, Disk);
  Span staged = builder.allocate(12, Host);
  builder.addEntry("step");
  builder.copy({whole.offset(), 8, Device}, part, 0, 1).command.AsCopy()->parts =
      std::make_unique<plan::Group>(2, 2);
  builder.copy(part, host, 0, 1);
  builder.copy(host, disk, 0, 1).place = Host;
  for (Span span : {host, Span(disk.offset(), 4, Disk)}) {
    plan::ClearT clear;
    clear.span = own(span);
    builder.add(std::move(clear), 1).place = Host;
  }
  builder.copy(disk, staged, 0, 1).place = Host;
  builder.copy(staged, back, 0, 1);
  const plan::Plan &plan = builder.finish();

  for (int index : {1, 2}) {
    auto backend = backendFor(plan, 1);
    Rank rank(plan, *backend, index);
    for (int element = 0; element < 4; ++element)
      rank.at(whole, element) = static_cast<float>(10 + element);
    rank.executor.prepare(plan::findEntry(plan, "step")).issue();
    EXPECT_TRUE(std::isnan(rank.at(host))) << "a scrambled task runs only once the host waits";
    rank.run("step");
    EXPECT_EQ(rank.at(host, 1), 0);
    EXPECT_THAT((std::vector{rank.at(back, 0), rank.at(back, 1), rank.at(back, 2)}),
                testing::ElementsAre(0, index == 1 ? 11 : 13, testing::IsNan()));
  }
}

TEST_F(Offload, WhatTheMachineCannotHoldIsNamed) {
  PlanBuilder builder;
  auto check = [&] { Arena::checkRoom(*builder.finish().memory(), 2); };
  builder.spec.memory->disk_path = folder;
  builder.allocate(uint64_t{1} << 55, plan::Place::Disk);
  EXPECT_THAT(check, failsWith("'nvme_path'", "free, and the ranks need"));
  builder.allocate(uint64_t{1} << 50, plan::Place::Host);
  EXPECT_THAT(check, failsWith("to the host from each of 2 ranks", "nvme"));
}

TEST_F(Offload, ADiskThatFailsIsNamed) {
  SwapFile file(folder, 8192);
  std::array<std::byte, 8> bytes{};
  EXPECT_THAT([&] { file.read(8190, bytes); }, failsWith("'nvme_path'", "cannot be read"));
  auto whenFull = [](const std::function<void()> &action) {
    return [action] {
      runInChild("a full disk", [&] {
        std::signal(SIGXFSZ, SIG_IGN);
        rlimit limit{4096, 4096};
        setrlimit(RLIMIT_FSIZE, &limit);
        action();
      });
    };
  };
  EXPECT_THAT(whenFull([&] { SwapFile(folder, 8192); }), failsWith("8.00 KiB cannot be reserved"));
  EXPECT_THAT(whenFull([&] { file.fill(0, 8192, 1); }), failsWith("cannot be written"));
}

TEST(CpuBackend, RefusesAProcessorThatLacksAFeature) {
  PlanBuilder builder;
  builder.spec.cpu = "future";
  builder.spec.cpu_features = {"avx4096"};
  auto backend = backendFor(builder.finish(), std::nullopt);
  EXPECT_THAT([&] { backend->checkMachine(); }, failsWith("'future'", "avx4096", "--cpu"));
}

TEST(CpuBackend, FeaturesAgreeWithTheKernel) {
  std::ifstream stream("/proc/cpuinfo");
  std::set<std::string> listed{std::istream_iterator<std::string>(stream), {}};
  for (const auto &[llvm, kernel] :
       std::map<std::string, std::string>{{"sse4.2", "sse4_2"},
                                          {"avx2", "avx2"},
                                          {"f16c", "f16c"},
                                          {"bmi", "bmi1"},
                                          {"avx512f", "avx512f"},
                                          {"avx512bf16", "avx512_bf16"}})
    EXPECT_EQ(cpu::hasFeature(llvm), listed.contains(kernel)) << llvm;
}

} // namespace
} // namespace zerocc::test
