// Checks each stored tensor's shape and type, and that tied ones agree.

#include "runtime/weights/TensorMatcher.h"

#include "runtime/base/Error.h"
#include "runtime/formats/NumberType.h"
#include "runtime/formats/Pieces.h"

#include <fmt/format.h>

#include <cstring>
#include <numeric>

namespace zerocc::runtime {
namespace {

void checkTensor(const StoredTensor &tensor, std::string_view name,
                 const std::vector<int64_t> &needed, bool mayGrow) {
  std::string file = tensor.file->path();
  std::vector<int64_t> shape = needed;
  int64_t elements = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  if (mayGrow && !shape.empty() && !tensor.shape.empty() && tensor.shape[0] > 0 &&
      tensor.shape[0] < shape[0]) {
    elements = elements / shape[0] * tensor.shape[0];
    shape[0] = tensor.shape[0];
  }

  if (tensor.shape != shape)
    fail("{}: '{}' has shape [{}], but the model needs [{}]; compile with the config that belongs "
         "to these weights",
         file, name, fmt::join(tensor.shape, ", "), fmt::join(needed, ", "));
  if (!tensor.floatType())
    fail("{}: '{}' has type {}; save the weights as F32, BF16 or F16", file, name, tensor.typeName);
  uint64_t bytes = elements * plan::byteWidth(*tensor.floatType());
  if (tensor.bytes != bytes)
    fail("{}: '{}' has {} bytes, but its shape needs {}; download or copy the file again", file,
         name, tensor.bytes, bytes);
}

bool holdSameValues(const StoredTensor &one, const StoredTensor &other) {
  if (one.shape != other.shape)
    return false;

  std::vector<float> left, right;
  for (int64_t first = 0, elements = one.floatCount(); first < elements; first += kChunkElements) {
    left.resize(std::min(kChunkElements, elements - first));
    right.resize(left.size());
    readFloats(one, first, left);
    readFloats(other, first, right);
    if (std::memcmp(left.data(), right.data(), left.size() * sizeof(float)) != 0)
      return false;
  }
  return true;
}

/// Up to the rounding of a model that was saved in 16 bits.
bool holdsValuesOf(const StoredTensor &tensor, const plan::Buffer &buffer) {
  const NumberType *own = NumberType::named(plan::text(buffer.type()));
  if (!own || !tensor.holdsNumbers() ||
      !std::ranges::equal(tensor.shape, plan::items(buffer.shape())))
    return false;
  const NumberType &type = *NumberType::named(tensor.typeName);
  size_t count = tensor.bytes / type.bytes;
  if (count * own->bytes != plan::items(buffer.bytes()).size())
    return false;
  std::vector<std::byte> bytes(tensor.bytes);
  tensor.read(0, type.bytes, bytes);
  double tolerance = type.isFloat && type.bytes == 2 ? 0x1p-8 : 0;
  for (size_t index = 0; index < count; ++index) {
    double found = 0, expected = 0;
    type.load(&bytes[index * type.bytes], {&found, 1});
    own->load(buffer.bytes()->data() + index * own->bytes, {&expected, 1});
    if (std::abs(found - expected) > tolerance * std::abs(found))
      return false;
  }
  return true;
}

/// Masks and rotary frequencies, which older transformers saved and every model recomputes.
bool isDerivedBuffer(std::string_view name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
         name.ends_with(".inv_freq");
}

} // namespace

StoredTensor TensorMatcher::take(const TensorNames &names, const plan::Parameter &parameter,
                                 bool mayGrow) {
  std::optional<StoredTensor> first;
  std::string_view firstName;
  for (std::string_view name : names) {
    auto found = tensors.byName.find(name);
    if (found == tensors.byName.end() || name == firstName)
      continue;
    known.insert(name);
    auto shape = plan::items(parameter.shape());
    checkTensor(found->second, name, {shape.begin(), shape.end()}, mayGrow);

    if (!first) {
      first = found->second;
      firstName = name;
    } else if (!holdSameValues(*first, found->second)) {
      fail("{}: '{}' and '{}' differ, but the model ties them; set 'tie_word_embeddings' to false "
           "in config.json and compile again",
           tensors.origin.string(), firstName, name);
    }
  }

  if (!first)
    fail("{}: has no tensor '{}'; compile with the config that belongs to these weights",
         tensors.origin.string(), names.front());
  return *first;
}

std::vector<StoredTensor> TensorMatcher::takePieces(const plan::Parameter &parameter) {
  auto isStored = [&](std::string_view name) { return tensors.byName.contains(name); };
  if (std::ranges::any_of(namesOf(parameter), isStored))
    return {};

  std::vector<StoredTensor> taken;
  for (const auto &[name, shape] : plan::piecesOf(parameter)) {
    // A checkpoint of the model without its head lacks the first part of each name.
    auto found = tensors.byName.find(isStored(name) ? name : name.substr(name.find('.') + 1));
    if (found == tensors.byName.end())
      fail("{}: has no tensor '{}'; compile with the config that belongs to these weights",
           tensors.origin.string(), name);

    checkTensor(found->second, found->first, shape, /*mayGrow=*/false);
    known.insert(found->first);
    taken.push_back(found->second);
  }
  return taken;
}

void TensorMatcher::takeBuffers(const plan::Model &model) {
  for (const plan::Buffer *buffer : plan::items(model.buffers()))
    for (std::string_view name : namesOf(*buffer)) {
      known.insert(name);
      if (auto found = tensors.byName.find(name);
          found != tensors.byName.end() && !holdsValuesOf(found->second, *buffer))
        fail("{}: the buffer '{}' differs from the one that was compiled in; export the model with "
             "these weights loaded, and compile that",
             tensors.origin.string(), name);
    }
}

void TensorMatcher::passOver(std::string_view module) {
  for (const auto &[name, tensor] : tensors.byName)
    if (("." + name).find(fmt::format(".{}.", module)) != std::string::npos)
      known.insert(name);
}

void TensorMatcher::refuseRest() const {
  TensorNames unused;
  for (const auto &[name, tensor] : tensors.byName)
    if (!known.contains(name) && !isDerivedBuffer(name))
      unused.push_back(name);

  if (!unused.empty())
    fail("{}: the model has no place for '{}'{}; compile with the config that belongs to these "
         "weights, or save them without what it lacks",
         tensors.origin.string(), unused.front(),
         unused.size() > 1 ? fmt::format(" and {} more", unused.size() - 1) : "");
}

} // namespace zerocc::runtime
