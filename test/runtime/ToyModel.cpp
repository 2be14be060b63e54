#include "test/runtime/Support.h"

#include "runtime/data/Dataset.h"

namespace zerocc::test {
namespace {

using namespace plan;

/// Takes ids, targets, weights, the seed or null, the gradient to add to, a sum and a count.
void lossAndGradient(void *const *buffers, int64_t, int64_t) {
  auto *ids = static_cast<int32_t *>(buffers[0]), *targets = static_cast<int32_t *>(buffers[1]);
  auto floats = [&](int index) { return static_cast<float *>(buffers[index]); };
  float *weights = floats(2), *seed = floats(3), *gradient = floats(4);
  float &sum = *floats(5) = 0, &count = *floats(6) = 0;
  for (int64_t position = 0; position < kToyRowLength; ++position) {
    if (targets[position] == runtime::kIgnoredLabel)
      continue;
    float error = weights[ids[position]] - static_cast<float>(targets[position]) / kToyVocabulary;
    sum += error * error / 2;
    count += 1;
    if (seed)
      gradient[ids[position]] += *seed * error;
  }
}

class ToyBuilder : public PlanBuilder {
public:
  ToyBuilder(int worldSize, const std::string &diskPath, int batchRanks)
      : PlanBuilder(worldSize), everyone(1, worldSize) {
    spec.training->stage = 3;
    spec.training->accumulation = trips = kToyRowsPerStep / batchRanks;
    spec.model->config = R"({"model_type": "toy", "torch_dtype": "bfloat16"})";
    addParameter("weight", {kToyVocabulary});
    bucket = &addBucket(everyone);
    uint64_t shardBytes = bucket->storage->bytes();
    spec.memory->disk_path = diskPath;
    Place home = offloads() ? Place::Disk : Place::Device;
    bucket->storage = own(allocate(shardBytes, home));
    bucket->moments = {allocate(shardBytes, home), allocate(shardBytes, home)};
    bucket->moment_types = {DType::F32, DType::F32};
    weights = allocate(shardBytes * worldSize);
    gradient = allocate(shardBytes * worldSize);
    statistics = allocate(kernels::statisticsWords(worldSize, trips) * sizeof(int64_t));
    for (auto *record : {&spec.hyperparameters, &spec.state, &spec.decision})
      *record = own(allocate(kernels::kRecordBytes));
    ids = addInput(InputKind::InputIds, trips * kRowBytes);
    targets = addInput(InputKind::Targets, trips * kRowBytes);
    expectedCount = addInput(InputKind::ExpectedCount, sizeof(float));

    addEntry("init");
    gatherWeights();
    addStep();
    addEntry("eval");
    addMicroBatches({});
    decide({});
    addEntry("export");
    gatherWeights();
    save(weights);
  }

private:
  static constexpr uint64_t kRowBytes = kToyRowLength * sizeof(int32_t);

  Span addInput(InputKind kind, uint64_t bytes) {
    InputT &input = *spec.inputs.emplace_back(new InputT);
    input.kind = kind;
    input.span = own(allocate(bytes));
    return *input.span;
  }

  void communicate(CollectiveKind kind, Span source, Span destination, DType type = DType::F32) {
    order(0, 1);
    collective(kind, source, destination, everyone, type);
    order(1, 0);
  }

  bool offloads() const { return !spec.memory->disk_path.empty(); }

  Span moved(Span span, Place place) {
    Span result = allocate(span.bytes(), place);
    int stream = span.place() == Place::Disk ? kHostStream
                 : place == Place::Host      ? kCopyOutStream
                                             : kCopyInStream;
    order(0, stream);
    copy(span, result, 0, stream);
    order(stream, 0);
    return result;
  }

  void gatherWeights() {
    Span shard = *bucket->storage;
    communicate(CollectiveKind::AllGather,
                offloads() ? moved(moved(shard, Place::Host), Place::Device) : shard, weights);
  }

  void updateOnHost(UpdateT update) {
    for (auto *input : {&update.gradient, &update.hyperparameters, &update.decision})
      **input = moved(**input, Place::Host);
    std::vector<std::pair<Span, Span>> stores;
    for (auto *state : {&update.master, &update.first_moment, &update.second_moment})
      **state = stores.emplace_back(moved(**state, Place::Host), **state).first;
    order(0, kHostStream);
    add(std::move(update), kHostStream).place = Place::Host;
    for (auto [staged, home] : stores)
      copy(staged, home, 0, kHostStream).place = Place::Host;
  }

  void addMicroBatches(Span seed) {
    BeginStepT begin;
    begin.state = own(*spec.state);
    begin.expected_count = own(expectedCount);
    begin.seed = own(seed);
    begin.statistics = own(statistics);
    add(std::move(begin));

    addSection(trips);
    Span row = allocate(kRowBytes), rowTargets = allocate(kRowBytes);
    copy({ids.offset(), kRowBytes, Place::Device}, row, kRowBytes, 2);
    copy({targets.offset(), kRowBytes, Place::Device}, rowTargets, kRowBytes);
    order(2, 0);
    RecordLossT loss;
    loss.sum = own(allocate(sizeof(float)));
    loss.count = own(allocate(sizeof(float)));
    loss.statistics = own(statistics);
    launch(0, {row, rowTargets, weights, seed, gradient, *loss.sum, *loss.count});
    add(std::move(loss));
    addSection();
  }

  void decide(Span state) {
    communicate(CollectiveKind::AllReduce, statistics, statistics, DType::I64);
    DecideStepT decide;
    decide.statistics = own(statistics);
    decide.hyperparameters = own(*spec.hyperparameters);
    decide.state = own(state);
    decide.expected_count = own(expectedCount);
    decide.decision = own(*spec.decision);
    add(std::move(decide));
  }

  void addStep() {
    addEntry("step");
    ClearT clear;
    clear.span = own(gradient);
    add(std::move(clear));
    addMicroBatches(allocate(sizeof(float)));

    Span reduced = allocate(bucket->storage->bytes());
    communicate(CollectiveKind::ReduceScatter, gradient, reduced);
    PartialNormT norm;
    norm.gradient = own(reduced);
    norm.statistics = own(statistics);
    norm.elements = bucket->elements / everyone.size();
    add(std::move(norm));
    decide(*spec.state);

    UpdateT update;
    update.gradient = own(reduced);
    update.master = own(*bucket->storage);
    update.first_moment = own(bucket->moments[0]);
    update.second_moment = own(bucket->moments[1]);
    update.hyperparameters = own(*spec.hyperparameters);
    update.decision = own(*spec.decision);
    update.elements = bucket->elements / everyone.size();
    update.shards = std::make_unique<Group>(everyone);
    if (offloads())
      updateOnHost(std::move(update));
    else
      add(std::move(update));
    gatherWeights();
  }

  Group everyone;
  int64_t trips;
  BucketT *bucket;
  Span weights, gradient, statistics, ids, targets, expectedCount;
};

} // namespace

const runtime::cpu::GeneratedKernel kToyKernels[] = {lossAndGradient};

PlanBuilder toyPlan(int worldSize, const std::string &diskPath, int batchRanks) {
  return ToyBuilder(worldSize, diskPath, batchRanks > 0 ? batchRanks : worldSize);
}

} // namespace zerocc::test
