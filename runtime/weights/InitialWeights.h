// Provides the weights that a run starts from.

#ifndef ZEROCC_RUNTIME_WEIGHTS_INITIALWEIGHTS_H
#define ZEROCC_RUNTIME_WEIGHTS_INITIALWEIGHTS_H

#include "runtime/weights/FourBitWeight.h"
#include "runtime/weights/GrownTensor.h"
#include "runtime/weights/TensorMatcher.h"

namespace zerocc::runtime {

/// Where each parameter of a plan starts from. Making it reads the files through, and checks
/// them against the plan.
class InitialWeights {
public:
  /// `source` is a folder or an archive; with none, the model's parameters are random. An
  /// adapter's are random unless the plan names one to continue; its trained tokens and its copies
  /// start as the model's. Unless it `continuesAdapter`, the adapter is new, and changes nothing.
  InitialWeights(const plan::Plan &plan, const std::optional<std::filesystem::path> &source,
                 uint64_t seed, bool continuesAdapter = true);
  /// Its 4-bit weights read through it.
  InitialWeights(const InitialWeights &) = delete;
  InitialWeights &operator=(const InitialWeights &) = delete;

  /// A parameter's values from element `first` on.
  void read(size_t parameter, int64_t first, std::span<float> values) const;
  void read(size_t parameter, int64_t first, plan::DType type, std::span<std::byte> elements) const;

  /// For a parameter that its bucket stores in 4 bits, and for one in FP8.
  const FourBitWeight &fourBit(size_t parameter) const { return fourBitWeights.at(parameter); }
  float largestMagnitude(size_t parameter) const { return largestMagnitudes.at(parameter); }

  /// Of all a parameter's values, however its file stores them. None for a new adapter's.
  std::optional<uint64_t> checksum(size_t parameter) const;
  /// Of all parameters.
  uint64_t checksum() const;

  /// The parameter with this name or alias.
  std::optional<size_t> find(std::string_view name) const;
  /// None for one that is random, or stored in pieces.
  const std::optional<StoredTensor> &storedTensor(size_t parameter) const {
    return stored[parameter];
  }

  /// Where the weights come from, for messages.
  const std::string &origin() const { return sources; }

private:
  struct Norms {
    size_t matrix;
    bool isOfRows;
  };

  void addStart(const plan::Start &start);
  TensorNames namesInModel(size_t index) const;
  bool mayGrow(size_t index) const;
  TensorMatcher matcherOf(const StoredTensors &tensors) const;
  void matchModel(const StoredTensors &tensors);
  void matchAdapter(const StoredTensors &tensors);
  void grow(const ExtendedTokenizer &tokenizer);
  uint64_t scan(size_t index) const;
  void quantize(size_t index, plan::DType type);
  void measure(size_t index);
  void readNorms(Norms of, int64_t first, std::span<float> values) const;
  void startTrainedRows(const plan::TrainedRows &rows, StoredTensors &adapter);

  const plan::Plan &plan;
  uint64_t seed;
  std::vector<std::optional<StoredTensor>> stored; // by parameter
  std::vector<uint64_t> storedChecksums;           // likewise
  /// Of each parameter that the files hold in pieces, and so is not among those.
  std::map<size_t, std::vector<StoredTensor>> pieces;
  /// The values of each parameter that stands in for rows of another.
  std::map<size_t, std::vector<float>> trainedRows;
  /// An adapter's parameters that start as the model's, and DoRA's that start as their lengths.
  std::map<size_t, const plan::Start *> copies;
  std::map<size_t, Norms> norms;
  std::map<size_t, GrownTensor> grown;
  std::map<size_t, FourBitWeight> fourBitWeights;
  std::map<size_t, float> largestMagnitudes;
  std::string sources;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_WEIGHTS_INITIALWEIGHTS_H
