// Checks the keys that bitsandbytes saves for a weight, and reads its codes and scales as they are.

#include "runtime/formats/PackedMatrix.h"

#include "kernels/Codebooks.h"
#include "runtime/base/Error.h"
#include "runtime/base/Json.h"

#include <cmath>
#include <cstring>
#include <set>

namespace zerocc::runtime {
namespace {

using kernels::Codebook;
using kernels::kFourBitRun;

constexpr std::string_view kState = ".quant_state.bitsandbytes__";
constexpr std::string_view kCompanions[] = {".absmax",
                                            ".quant_map",
                                            ".nested_absmax",
                                            ".nested_quant_map",
                                            ".quant_state.bitsandbytes__nf4",
                                            ".quant_state.bitsandbytes__fp4"};
constexpr int64_t kRunsInGroup = kernels::kGroupElements / kFourBitRun;

/// Its bytes are never taken as numbers of the type that the file calls them.
class PackedMatrix final : public FourBitMatrix {
public:
  /// `place` is for messages.
  PackedMatrix(kernels::StoredType type, int64_t elements, StoredTensor codes, StoredTensor scales,
               std::string place)
      : FourBitMatrix(type, elements), codes(std::move(codes)), scales(std::move(scales)),
        place(std::move(place)) {}

  void read(int64_t first, std::span<FourBitRun> runs) const override {
    constexpr int64_t kRunBytes = kFourBitRun / 2;
    std::vector<std::byte> bytes(runs.size() * kRunBytes);
    int64_t present = std::min<int64_t>(std::ssize(bytes), (elements + 1) / 2 - first * kRunBytes);
    codes.read(first * kRunBytes, 1, std::span(bytes).first(present));

    int64_t width = isNested() ? 1 : sizeof(float);
    std::vector<std::byte> stored(runs.size() * width);
    scales.read(first, width, stored);

    for (int64_t index = 0; FourBitRun &run : runs) {
      std::memcpy(run.codes.data(), &bytes[index * kRunBytes], kRunBytes);
      std::memcpy(isNested() ? static_cast<void *>(&run.scaleCode) : &run.scale,
                  &stored[index * width], width);
      if (isNested())
        run.scale =
            groups[(first + index) / kRunsInGroup].decode(kernels::kSignedTable[run.scaleCode]);
      if (!std::isfinite(run.scale))
        fail("{} has a scale that is not finite; download the model again", place);
      ++index;
    }
  }

private:
  StoredTensor codes, scales;
  std::string place;
};

/// What `quant_state` says.
struct State {
  std::string type, floats;
  std::vector<int64_t> shape;
  int64_t runElements = 0, groupRuns = 0;
  /// Only under double quantisation.
  std::optional<float> offset;
};

/// Throws whatever Boost.JSON does if the document has the wrong form.
State parseState(const json::value &document) {
  State state{.type = std::string(document.at("quant_type").as_string()),
              .floats = std::string(document.at("dtype").as_string()),
              .runElements = document.at("blocksize").to_number<int64_t>()};
  for (const json::value &size : document.at("shape").as_array())
    state.shape.push_back(size.to_number<int32_t>());

  if (const json::value *offset = document.as_object().if_contains("nested_offset")) {
    state.offset = static_cast<float>(offset->to_number<double>());
    state.groupRuns = document.at("nested_blocksize").to_number<int64_t>();
  }
  return state;
}

/// Takes the keys of one weight out of the tensors.
class Joiner {
public:
  Joiner(StoredTensors &tensors, std::string name) : tensors(tensors), name(std::move(name)) {}

  StoredTensor join(bool isTransposed) {
    State state = takeState();
    Codebook codebook = state.type == "nf4" ? Codebook::NF4 : Codebook::FP4;
    checkTable(".quant_map", kernels::fourBitTable(codebook));

    int64_t elements = state.shape[0] * state.shape[1];
    int64_t runs = (elements + kFourBitRun - 1) / kFourBitRun;
    StoredTensor codes = take("");
    if (std::cmp_less(codes.bytes, (elements + 1) / 2) ||
        std::cmp_greater(codes.bytes, elements / 2 + 4))
      refuse("", fmt::format("has {} bytes, which are not {} weights", codes.bytes, elements));

    bool isNested = state.offset.has_value();
    auto matrix =
        std::make_shared<PackedMatrix>(kernels::fourBitType(codebook, isNested), elements, codes,
                                       take(".absmax", isNested ? "U8" : "F32", runs),
                                       fmt::format("{}: '{}'", tensors.origin.string(), name));
    if (state.offset) {
      checkTable(".nested_quant_map", kernels::kSignedTable);
      for (float scale : takeFloats(".nested_absmax", (runs + kRunsInGroup - 1) / kRunsInGroup))
        matrix->groups.push_back({scale, *state.offset});
    }

    StoredTensor joined = codes;
    joined.typeName = state.floats == "bfloat16"  ? "BF16"
                      : state.floats == "float16" ? "F16"
                                                  : "F32";
    joined.bytes = elements * (joined.typeName == "F32" ? 4 : 2);
    joined.shape = state.shape;
    joined.packed = matrix;
    if (isTransposed) {
      joined.shape = {state.shape[1], state.shape[0]};
      joined.strides = {1, state.shape[1]};
    }
    return joined;
  }

private:
  [[noreturn]] void refuse(std::string_view ending, std::string_view problem) const {
    fail("{}: '{}{}' {}; download the model again, or use the original one with "
         "'--quantization_bit 4'",
         tensors.origin.string(), name, ending, problem);
  }

  StoredTensor take(std::string_view ending) {
    auto entry = tensors.byName.extract(name + std::string(ending));
    if (!entry)
      refuse(ending, "is missing");
    return std::move(entry.mapped());
  }

  StoredTensor take(std::string_view ending, std::string_view type, int64_t count) {
    StoredTensor tensor = take(ending);
    if (tensor.typeName != type || tensor.shape != std::vector{count} || !tensor.holdsNumbers())
      refuse(ending, fmt::format("is not {} numbers of {}", count, type));
    return tensor;
  }

  std::vector<float> takeFloats(std::string_view ending, int64_t count) {
    StoredTensor tensor = take(ending, "F32", count);
    std::vector<float> values(count);
    readFloats(tensor, 0, values);
    return values;
  }

  /// Versions of bitsandbytes differ in the last places.
  void checkTable(std::string_view ending, std::span<const float> table) {
    auto isNear = [](float one, float other) {
      return std::abs(one - other) <= 1e-5F * std::abs(other);
    };
    if (!std::ranges::equal(takeFloats(ending, std::ssize(table)), table, isNear))
      refuse(ending, "is not the table of its format");
  }

  State takeState() {
    bool isFp4 = tensors.byName.contains(fmt::format("{}{}fp4", name, kState));
    if (!isFp4 && !tensors.byName.contains(fmt::format("{}{}nf4", name, kState)))
      refuse(kState, "with nf4 or fp4 is missing");

    std::string ending = fmt::format("{}{}", kState, isFp4 ? "fp4" : "nf4");
    StoredTensor tensor = take(ending);
    constexpr uint64_t kLongest = 4096;
    std::string text(std::min(tensor.bytes, kLongest), ' ');
    tensor.read(0, 1, std::as_writable_bytes(std::span(text)));

    State state;
    try {
      state = parseState(parseJson(text, ending));
    } catch (const std::exception &) {
      refuse(ending, "is malformed");
    }

    if (!ending.ends_with("__" + state.type) || state.shape.size() != 2 ||
        std::ranges::min(state.shape) < 1)
      refuse(ending, "does not describe a matrix in that format");
    if (state.floats != "float32" && state.floats != "bfloat16" && state.floats != "float16")
      refuse(ending, "has a 'dtype' that is not float32, bfloat16 or float16");
    if (state.runElements != kFourBitRun || (state.offset && state.groupRuns != kRunsInGroup))
      fail("{}: '{}{}' has another 'blocksize' than {}, or 'nested_blocksize' than {}; use the "
           "original model with '--quantization_bit 4'",
           tensors.origin.string(), name, ending, kFourBitRun, kRunsInGroup);
    return state;
  }

  StoredTensors &tensors;
  std::string name;
};

/// GPT-2's layers are inputs x outputs, and transformers transposes them to quantise them.
bool hasTransposedLayers(const std::filesystem::path &config) {
  return std::filesystem::exists(config) && readJsonObject(config)["model_type"] == "gpt2";
}

} // namespace

float FourBitRun::decode(int64_t index, Codebook codebook) const {
  return kernels::fourBitTable(codebook)[codes[index / 2] >> (index % 2 == 0 ? 4 : 0) & 0xf] *
         scale;
}

void FourBitMatrix::decode(int64_t first, std::span<float> values) const {
  int64_t within = first % kFourBitRun;
  std::vector<FourBitRun> runs((within + values.size() + kFourBitRun - 1) / kFourBitRun);
  read(first / kFourBitRun, runs);

  for (float &value : values) {
    value = runs[within / kFourBitRun].decode(within % kFourBitRun, type.codebook);
    ++within;
  }
}

void joinPackedMatrices(StoredTensors &tensors) {
  std::set<std::string> names;
  for (const std::string &key : std::views::keys(tensors.byName))
    for (std::string_view ending : kCompanions)
      if (key.ends_with(fmt::format(".weight{}", ending)))
        names.insert(key.substr(0, key.size() - ending.size()));
  if (names.empty())
    return;

  bool isTransposed = hasTransposedLayers(tensors.origin.parent_path() / "config.json");
  for (const std::string &name : names) {
    StoredTensor joined =
        Joiner(tensors, name).join(isTransposed && !name.ends_with("lm_head.weight"));
    tensors.byName.emplace(name, std::move(joined));
  }
}

void readUnpacked(const StoredTensor &tensor, int64_t first, std::span<float> values) {
  if (values.empty())
    return;
  if (tensor.strides.empty())
    return tensor.packed->decode(first, values);

  auto decode = [&](int64_t at, std::span<float> strip) { tensor.packed->decode(at, strip); };
  readTransposed(decode, tensor.shape[1], tensor.shape[0], first, values);
}

} // namespace zerocc::runtime
