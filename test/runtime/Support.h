// What the runtime's tests share: scratch folders, plans built by hand, and a small model.

#ifndef ZEROCC_TEST_RUNTIME_SUPPORT_H
#define ZEROCC_TEST_RUNTIME_SUPPORT_H

#include "kernels/Call.h"
#include "runtime/base/Error.h"
#include "runtime/cpu/Backend.h"

#include <gmock/gmock.h>

namespace zerocc::test {

namespace fs = std::filesystem;

/// Matches a function that throws an `Error` with all these words.
template <typename... Words>
auto failsWith(Words... words) {
  return testing::ThrowsMessage<Error>(testing::AllOf(testing::HasSubstr(words)...));
}

/// In a forked process, where GoogleTest's own assertions would go unseen.
void require(bool holds, std::string_view what);

class ScratchTest : public testing::Test {
protected:
  ScratchTest();
  ~ScratchTest() override;

  fs::path write(const fs::path &name, std::string_view contents) const;
  std::string read(const fs::path &name) const;

  fs::path folder;
};

struct Tensor {
  std::string name;
  std::vector<int64_t> shape;
  std::vector<float> values;
  plan::DType type = plan::DType::F32;
};

std::string safetensors(const std::vector<Tensor> &tensors);

std::unique_ptr<plan::Span> own(plan::Span span);

/// The streams of a `PlanBuilder`, after stream 0.
constexpr int kCollectiveStream = 1, kCopyInStream = 2, kCopyOutStream = 3, kHostStream = 4;

/// A valid plan to add to: float32, one row of 4 tokens a micro-batch, and a vocabulary of 100.
class PlanBuilder {
public:
  explicit PlanBuilder(int worldSize = 1);

  void setMesh(const std::vector<std::pair<plan::AxisKind, uint32_t>> &axes);
  plan::Span allocate(uint64_t bytes, plan::Place place = plan::Place::Device);
  plan::ParameterT &addParameter(const std::string &name, std::vector<int64_t> shape);
  /// Holds all parameters so far, each aligned to a block.
  plan::BucketT &addBucket(plan::Group shards, plan::DType type = plan::DType::F32);
  void addEntry(const std::string &name);
  void addSection(int64_t trips = 1);

  /// Appends to the last section.
  template <typename Command>
  plan::OpT &add(Command command, int stream = 0) {
    auto &op = spec.entries.back()->sections.back()->ops.emplace_back(new plan::OpT);
    op->command.Set(std::move(command));
    op->stream = stream;
    return *op;
  }
  plan::OpT &launch(uint32_t kernel, std::vector<plan::Span> buffers, int stream = 0);
  plan::OpT &copy(plan::Span source, plan::Span destination, uint64_t stride = 0, int stream = 0);
  plan::OpT &collective(plan::CollectiveKind kind, plan::Span source, plan::Span destination,
                        plan::Group group, plan::DType type = plan::DType::F32);
  /// Gives each operand and the least workspace memory of their own.
  plan::CallT &call(const kernels::Call &call);
  void save(plan::Span weights);
  /// Makes stream `then` wait for what stream `first` holds so far.
  void order(int first, int then);

  /// Encodes and loads the plan. It is valid until the next call.
  const plan::Plan &finish();
  std::string_view bytes() const;

  plan::PlanT spec;

private:
  flatbuffers::FlatBufferBuilder encoded;
};

/// The toy model has a weight for each token, and its loss is (weight - target / 100)^2 / 2.
constexpr int64_t kToyVocabulary = 100, kToyRowLength = 4, kToyRowsPerStep = 6;
extern const runtime::cpu::GeneratedKernel kToyKernels[];

/// Trains the toy model at stage 3 with AdamW, `kToyRowsPerStep` rows a step. With a `diskPath`,
/// its state lies on the disk and is updated on the host. If fewer than all ranks have rows of
/// their own, `batchRanks` says how many.
PlanBuilder toyPlan(int worldSize, const std::string &diskPath = "", int batchRanks = 0);

} // namespace zerocc::test

#endif // ZEROCC_TEST_RUNTIME_SUPPORT_H
