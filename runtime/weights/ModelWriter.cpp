// Lays out the saved tensors, and writes them with the model's or the adapter's config.

#include "runtime/weights/ModelWriter.h"

#include "runtime/base/Error.h"
#include "runtime/data/Hub.h"
#include "runtime/formats/NumberType.h"
#include "runtime/formats/Pieces.h"

#include <boost/json/parse.hpp>

#include <fcntl.h>

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

std::string modelConfig(std::string_view text, plan::DType type) {
  if (text.empty())
    return "";
  json::object config = parsePlanConfig(text, "config.json");
  const char *name = type == plan::DType::F32    ? "float32"
                     : type == plan::DType::BF16 ? "bfloat16"
                                                 : "float16";
  config["dtype"] = name;
  if (config.contains("torch_dtype")) // as transformers 4 calls it
    config["torch_dtype"] = name;
  return json::serialize(config) + "\n";
}

bool isUtf8(std::string_view text) {
  json::error_code error;
  json::parse(json::serialize(json::string(text)), error);
  return !error;
}

std::string adapterConfig(std::string_view text, const fs::path &modelFolder) {
  json::object config = parsePlanConfig(text, "adapter_config.json");
  if (!modelFolder.empty()) {
    std::string name = portableName(modelFolder);
    config["base_model_name_or_path"] = isUtf8(name) ? json::value(name) : json::value();
    if (!isUtf8(name))
      warn("the path of the model is not valid UTF-8, so adapter_config.json will name no base "
           "model; load that first, and give it to PeftModel.from_pretrained");
  }
  return json::serialize(config) + "\n";
}

} // namespace

json::object parsePlanConfig(std::string_view text, std::string_view name) {
  json::parse_options options;
  options.allow_comments = options.allow_trailing_commas = true;
  options.allow_invalid_utf8 = true; // an adapter's has a path, which may be any bytes
  options.max_depth = kMaxJsonDepth;

  json::error_code error;
  json::value config = json::parse(withoutByteOrderMark(text), error, {}, options);
  if (!config.is_object())
    fail("the plan's {} is not a JSON object; compile it again", name);
  return std::move(config.get_object());
}

ModelWriter::ModelWriter(const plan::Plan &plan, fs::path output, fs::path model)
    : plan(plan), outputFolder(std::move(output)), modelFolder(std::move(model)),
      adapterOnly(std::ranges::any_of(plan::items(plan.parameters()), &plan::Parameter::adapter)) {
  config = adapterOnly ? adapterConfig(plan::text(plan.model()->adapter_config()), modelFolder)
                       : modelConfig(plan::text(plan.model()->config()), plan.training()->type());
  layOutTensors();
}

ModelWriter ModelWriter::into(const fs::path &folder) const {
  ModelWriter other = *this;
  other.outputFolder = folder;
  return other;
}

void ModelWriter::describeTokens(const TokenDescription &tokens) {
  companions = Companions(modelFolder, plan::text(plan.model()->adapter_path()), tokens,
                          addedTokensOf(*plan.model()));
}

uint64_t ModelWriter::bytes() const { return weightBytes() + config.size() + companions.bytes(); }

fs::path ModelWriter::weights() const {
  return outputFolder / (adapterOnly ? "adapter_model.safetensors" : "model.safetensors");
}

void ModelWriter::layOutTensors() {
  plan::DType type = plan.training()->type();
  SafetensorsLayout layout;
  auto add = [&](const auto &tensor, std::string_view typeName, uint64_t bytes) {
    auto shape = plan::items(tensor.shape());
    return layout.add(plan::text(tensor.name()), typeName, {shape.begin(), shape.end()}, bytes);
  };

  // Pieces lie end to end, so they are written as though they were one tensor.
  auto addParameter = [&](const plan::Parameter &parameter) {
    uint64_t offset = layout.dataBytes(),
             bytes = plan::bytesFor(type, plan::elementCount(parameter));
    std::vector<plan::Piece> pieces = plan::piecesOf(parameter);
    if (pieces.empty())
      add(parameter, EnumNameDType(type), bytes);
    for (const auto &[name, shape] : pieces)
      layout.add(name, EnumNameDType(type), shape, bytes / pieces.size());
    return offset;
  };

  // The widest elements come first, which leaves every tensor aligned.
  for (int64_t width : {8, 4, 2, 1}) {
    for (const plan::Buffer *buffer : plan::items(plan.model()->buffers()))
      if (const NumberType *own = NumberType::named(plan::text(buffer->type()));
          !adapterOnly && own && own->bytes == width)
        buffers.emplace_back(add(*buffer, own->name, plan::items(buffer->bytes()).size()), buffer);
    if (width != plan::byteWidth(type))
      continue;
    for (const plan::Parameter *parameter : plan::items(plan.parameters())) {
      std::optional<uint64_t> &offset = offsets.emplace_back();
      if (parameter->adapter() == adapterOnly)
        offset = addParameter(*parameter);
    }
  }

  header = layout.header();
  dataBytes = layout.dataBytes();
}

void ModelWriter::checkCoverage() const {
  std::vector<bool> saved(offsets.size());
  const plan::Entry *entry = plan::findEntry(plan, "export");
  for (const plan::Section *section : plan::items(entry ? entry->sections() : nullptr))
    for (const plan::Op *op : plan::items(section->ops()))
      if (const plan::Save *save = op->command_as_Save())
        for (const plan::Slot *slot : plan::items(plan.buckets()->Get(save->bucket())->slots()))
          saved[slot->parameter()] = true;
  for (size_t index = 0; index < offsets.size(); ++index)
    if (offsets[index] && !saved[index])
      fail("the plan never saves '{}'; compile it again",
           plan::text(plan.parameters()->Get(index)->name()));
}

void ModelWriter::begin() const {
  OffsetFile file(partialWeights(), O_WRONLY | O_CREAT | O_TRUNC);
  file.write(0, std::as_bytes(std::span(header)));
  for (auto [offset, buffer] : buffers)
    if (const auto *bytes = buffer->bytes())
      file.write(header.size() + offset, std::as_bytes(std::span(bytes->data(), bytes->size())));
}

void ModelWriter::write(const OffsetFile &file, size_t parameter, int64_t first,
                        std::span<const std::byte> elements) const {
  plan::DType type = plan.training()->type();
  if (!areFinite(elements, type))
    fail("training has made '{}' infinite or NaN in {}, so no model is saved; lower the learning "
         "rate{}",
         plan::text(plan.parameters()->Get(parameter)->name()), plan::typeName(type),
         type == plan::DType::F16 ? ", or train with --bf16" : "");
  file.write(header.size() + *offsets[parameter] + first * plan::byteWidth(type), elements);
}

void ModelWriter::save(const plan::Save &save, const Arena &arena) const {
  OffsetFile file(partialWeights(), O_WRONLY);
  plan::DType type = plan.training()->type();
  int64_t heldWidth = plan::byteWidth(save.type()), savedWidth = plan::byteWidth(type);
  std::vector<std::byte> held(kChunkElements * heldWidth), saved(kChunkElements * savedWidth);
  const plan::Bucket &bucket = *plan.buckets()->Get(save.bucket());

  for (const plan::Slot *slot : plan::items(bucket.slots())) {
    if (!offsets[slot->parameter()])
      continue;

    // The buckets of ranks with other experts follow each other.
    const plan::Parameter &parameter = *plan.parameters()->Get(slot->parameter());
    int64_t partElements = plan::elementsInSlot(bucket, parameter), count = 0;
    for (int64_t first = 0; first < plan::elementCount(parameter); first += count) {
      int64_t part = first / partElements, within = first % partElements;
      count = std::min(kChunkElements, partElements - within);
      arena.read(*save.weights(), (part * bucket.elements() + slot->offset() + within) * heldWidth,
                 std::span(held).first(count * heldWidth));
      convertFloats(held.data(), save.type(), saved.data(), type, count);
      write(file, slot->parameter(), first, std::span(saved).first(count * savedWidth));
    }
  }
}

void ModelWriter::writeAll(const Source &source) const {
  begin();
  OffsetFile file(partialWeights(), O_WRONLY);
  plan::DType type = plan.training()->type();
  int64_t width = plan::byteWidth(type);
  std::vector<float> values(kChunkElements);
  std::vector<std::byte> saved(kChunkElements * width);
  for (size_t index = 0; index < offsets.size(); ++index) {
    int64_t elements = offsets[index] ? plan::elementCount(*plan.parameters()->Get(index)) : 0;
    for (int64_t first = 0; first < elements; first += kChunkElements) {
      int64_t count = std::min(kChunkElements, elements - first);
      source(index, first, std::span(values).first(count));
      convertFloats(values.data(), plan::DType::F32, saved.data(), type, count);
      write(file, index, first, std::span(saved).first(count * width));
    }
  }
  commit();
}

void ModelWriter::commit() const {
  // A network file system may report a full disk only now.
  OffsetFile(partialWeights(), O_WRONLY).sync();
  fs::rename(partialWeights(), weights());
  if (!config.empty())
    writeFile(outputFolder / (adapterOnly ? "adapter_config.json" : "config.json"), config);
  companions.write(outputFolder);
}

} // namespace zerocc::runtime
