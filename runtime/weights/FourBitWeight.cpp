// Quantises weights to the values that bitsandbytes gives, and lays them out in blocks.

#include "runtime/weights/FourBitWeight.h"

#include "kernels/Codebooks.h"

#include <cmath>
#include <cstring>
#include <numeric>

namespace zerocc::runtime {
namespace {

using kernels::kFourBitRun;

constexpr int64_t kRunsInGroup = kernels::kGroupElements / kFourBitRun;
constexpr int64_t kRunsInBlock = kernels::kBlockElements / kFourBitRun;

float largestMagnitude(std::span<const float> values) {
  float largest = 0;
  for (float value : values)
    largest = std::max(largest, std::abs(value));
  return largest;
}

/// Finds the nearest value of a table. A tie goes to the lower.
template <size_t Size>
class Nearest {
public:
  explicit Nearest(const std::array<float, Size> &table) {
    std::iota(codes.begin(), codes.end(), 0);
    std::ranges::sort(codes, {}, [&](uint8_t code) { return std::pair(table[code], code); });
    for (size_t place = 0; place + 1 < Size; ++place)
      middles[place] = (table[codes[place]] + table[codes[place + 1]]) / 2;
  }

  /// Counting has no branch to mispredict.
  uint8_t codeOf(float unit) const {
    int place = 0;
    for (float middle : middles)
      place += middle < unit;
    return codes[place];
  }

private:
  /// In ascending order of their values.
  std::array<uint8_t, Size> codes;
  std::array<float, Size - 1> middles;
};

class QuantizedOnRead final : public FourBitMatrix {
public:
  QuantizedOnRead(kernels::StoredType type, int64_t elements, plan::DType training,
                  FloatSource source)
      : FourBitMatrix(type, elements), training(training), source(std::move(source)) {
    if (isNested())
      findGroups();
  }

  void read(int64_t first, std::span<FourBitRun> runs) const override {
    static const Nearest nearestScale(kernels::kSignedTable);
    Nearest nearest(kernels::fourBitTable(type.codebook));
    std::vector<float> values = readRounded(first, std::ssize(runs));

    for (int64_t index = 0; index < std::ssize(runs); ++index) {
      FourBitRun &run = runs[index];
      std::span<const float> weights = std::span(values).subspan(index * kFourBitRun, kFourBitRun);
      run.scale = largestMagnitude(weights);

      float reciprocal = kernels::reciprocalOfScale(run.scale);
      for (size_t pair = 0; pair < run.codes.size(); ++pair)
        run.codes[pair] = nearest.codeOf(weights[2 * pair] * reciprocal) << 4 |
                          nearest.codeOf(weights[2 * pair + 1] * reciprocal);
      if (!isNested())
        continue;

      kernels::ScaleGroup group = groups[(first + index) / kRunsInGroup];
      run.scaleCode =
          nearestScale.codeOf((run.scale - group.offset) * kernels::reciprocalOfScale(group.scale));
      run.scale = group.decode(kernels::kSignedTable[run.scaleCode]);
    }
  }

private:
  /// Zeros fill the last run.
  std::vector<float> readRounded(int64_t firstRun, int64_t runs) const {
    std::vector<float> values(runs * kFourBitRun);
    int64_t first = firstRun * kFourBitRun, count = std::min(std::ssize(values), elements - first);
    source(first, std::span(values).first(count));
    roundFloats(values, training);
    return values;
  }

  void findGroups() {
    constexpr int64_t kChunkRuns = kChunkElements / kFourBitRun;
    std::vector<float> scales;
    for (int64_t first = 0; first < runCount(); first += kChunkRuns) {
      std::vector<float> values = readRounded(first, std::min(kChunkRuns, runCount() - first));
      for (size_t at = 0; at < values.size(); at += kFourBitRun)
        scales.push_back(largestMagnitude(std::span(values).subspan(at, kFourBitRun)));
    }

    double sum = std::accumulate(scales.begin(), scales.end(), 0.0);
    auto offset = static_cast<float>(sum / static_cast<double>(runCount()));
    for (int64_t run = 0; run < runCount(); ++run) {
      if (run % kRunsInGroup == 0)
        groups.push_back({0, offset});
      groups.back().scale = std::max(groups.back().scale, std::abs(scales[run] - offset));
    }
  }

  plan::DType training;
  FloatSource source;
};

/// The transpose of a matrix of `inputs` x `outputs`.
FloatSource transposing(FloatSource source, int64_t inputs, int64_t outputs) {
  return [=, source = std::move(source)](int64_t first, std::span<float> values) {
    readTransposed(source, inputs, outputs, first, values);
  };
}

template <typename Scale>
std::vector<std::byte> layOut(std::span<const FourBitRun> runs, Scale FourBitRun::*scale) {
  std::vector<kernels::FourBitBlock<Scale>> blocks((runs.size() + kRunsInBlock - 1) / kRunsInBlock);
  for (size_t index = 0; const FourBitRun &run : runs) {
    kernels::FourBitBlock<Scale> &block = blocks[index / kRunsInBlock];
    size_t place = index++ % kRunsInBlock;
    std::ranges::copy(run.codes, &block.codes[place * run.codes.size()]);
    block.scales[place] = run.*scale;
  }

  std::span<const std::byte> bytes = std::as_bytes(std::span(blocks));
  return {bytes.begin(), bytes.end()};
}

} // namespace

FourBitWeight::FourBitWeight(const plan::Parameter &parameter, kernels::StoredType type,
                             plan::DType training, const FloatSource &source) {
  auto shape = plan::items(parameter.shape());
  int64_t pieces = std::max<int64_t>(1, std::ssize(plan::items(parameter.pieces())));
  int64_t count = pieces * (shape.size() == 3 ? shape[0] : 1);
  int64_t elements = plan::elementCount(parameter) / count;

  for (int64_t matrix = 0; matrix < count; ++matrix) {
    FloatSource own = [=](int64_t first, std::span<float> values) {
      source(matrix * elements + first, values);
    };
    matrices.push_back(std::make_shared<QuantizedOnRead>(
        type, elements, training,
        parameter.transposed() ? transposing(own, shape[0], shape[1]) : own));
  }
}

FourBitWeight::FourBitWeight(std::span<const StoredTensor> tensors) {
  for (const StoredTensor &tensor : tensors)
    matrices.push_back(tensor.packed);
}

std::vector<std::byte> FourBitWeight::blocks(int64_t first, int64_t count) const {
  std::vector<FourBitRun> runs((count + kFourBitRun - 1) / kFourBitRun);
  int64_t runsInMatrix = matrices.front()->runCount(), next = first / kFourBitRun;

  for (std::span rest(runs); !rest.empty();) {
    int64_t taken = std::min(std::ssize(rest), runsInMatrix - next % runsInMatrix);
    matrices[next / runsInMatrix]->read(next % runsInMatrix, rest.first(taken));
    next += taken;
    rest = rest.subspan(taken);
  }
  return matrices.front()->isNested() ? layOut(runs, &FourBitRun::scaleCode)
                                      : layOut(runs, &FourBitRun::scale);
}

kernels::ScaleGroup FourBitWeight::groupOf(int64_t element) const {
  const FourBitMatrix &matrix = *matrices[element / matrixElements()];
  return matrix.groups[element % matrixElements() / kernels::kGroupElements];
}

void FourBitWeight::decode(int64_t first, std::span<float> values) const {
  matrices[first / matrixElements()]->decode(first % matrixElements(), values);
}

} // namespace zerocc::runtime
