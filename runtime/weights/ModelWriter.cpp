#include "runtime/weights/ModelWriter.h"

#include "runtime/data/Hub.h"
#include "runtime/support/Error.h"
#include "runtime/support/Json.h"
#include "runtime/weights/NumberType.h"

#include <fcntl.h>
#include <unistd.h>

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

/// What transformers keeps beside a model, apart from its weights and config.
constexpr const char *kCompanionFiles[] = {"tokenizer.json",
                                           "tokenizer_config.json",
                                           "tokenizer.model",
                                           "special_tokens_map.json",
                                           "added_tokens.json",
                                           "vocab.json",
                                           "vocab.txt",
                                           "merges.txt",
                                           "chat_template.jinja",
                                           "chat_template.json",
                                           "generation_config.json"};

json::object parseConfig(std::string_view text, std::string_view name) {
  json::value config = parseJson(withoutByteOrderMark(text), name);
  if (!config.is_object())
    fail("the plan's {} is not a JSON object; compile it again", name);
  return std::move(config.get_object());
}

std::string modelConfig(std::string_view text, plan::DType type) {
  if (text.empty())
    return "";
  json::object config = parseConfig(text, "config.json");
  const char *name = type == plan::DType::F32    ? "float32"
                     : type == plan::DType::BF16 ? "bfloat16"
                                                 : "float16";
  config["dtype"] = name;
  if (config.contains("torch_dtype")) // as transformers 4 calls it
    config["torch_dtype"] = name;
  return json::serialize(config) + "\n";
}

std::string adapterConfig(std::string_view text, const fs::path &modelFolder) {
  json::object config = parseConfig(text, "adapter_config.json");
  if (!modelFolder.empty())
    config["base_model_name_or_path"] = portableName(modelFolder);
  return json::serialize(config) + "\n";
}

} // namespace

ModelWriter::ModelWriter(const plan::Plan &plan, fs::path output, fs::path model)
    : plan(plan), outputFolder(std::move(output)), modelFolder(std::move(model)),
      adapterOnly(std::ranges::any_of(plan::items(plan.parameters()), &plan::Parameter::adapter)) {
  config = adapterOnly ? adapterConfig(plan::text(plan.model()->adapter_config()), modelFolder)
                       : modelConfig(plan::text(plan.model()->config()), plan.training()->type());
  layOutTensors();
  checkCoverage();
}

ModelWriter ModelWriter::into(const fs::path &folder) const {
  ModelWriter other = *this;
  other.outputFolder = folder;
  return other;
}

fs::path ModelWriter::weights() const {
  return outputFolder / (adapterOnly ? "adapter_model.safetensors" : "model.safetensors");
}

void ModelWriter::layOutTensors() {
  plan::DType type = plan.training()->type();
  json::object tensors{{"__metadata__", json::object{{"format", "pt"}}}};
  uint64_t end = 0;
  auto add = [&](const auto &tensor, std::string_view typeName, uint64_t bytes) {
    json::array shape;
    for (int64_t size : plan::items(tensor.shape()))
      shape.emplace_back(size);
    json::object &entry = tensors[plan::text(tensor.name())].emplace_object();
    entry["dtype"] = typeName;
    entry["shape"] = std::move(shape);
    entry["data_offsets"] = json::array{end, end + bytes};
    return std::exchange(end, end + bytes);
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
        offset = add(*parameter, EnumNameDType(type), plan::elementCount(*parameter) * width);
    }
  }
  // Spaces align the data, so that readers can map it.
  std::string text = json::serialize(tensors);
  uint64_t length = (text.size() + sizeof length - 1) / sizeof length * sizeof length;
  text.resize(length, ' ');
  header = std::string(reinterpret_cast<const char *>(&length), sizeof length) + text;
}

void ModelWriter::checkCoverage() const {
  std::vector<bool> saved(offsets.size());
  const plan::Entry *entry = plan::findEntry(plan, "export");
  for (const plan::Segment *segment : plan::items(entry ? entry->segments() : nullptr))
    for (const plan::Op *op : plan::items(segment->ops()))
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

void ModelWriter::save(const plan::Save &save, const Arena &arena) const {
  OffsetFile file(partialWeights(), O_WRONLY);
  plan::DType type = plan.training()->type();
  int64_t heldWidth = plan::byteWidth(save.type()), savedWidth = plan::byteWidth(type);
  std::vector<std::byte> held(kChunkElements * heldWidth), saved(kChunkElements * savedWidth);
  for (const plan::Slot *slot : plan::items(plan.buckets()->Get(save.bucket())->slots())) {
    std::optional<uint64_t> offset = offsets[slot->parameter()];
    if (!offset)
      continue;
    int64_t elements = plan::elementCount(*plan.parameters()->Get(slot->parameter()));
    for (int64_t first = 0; first < elements; first += kChunkElements) {
      int64_t count = std::min(kChunkElements, elements - first);
      arena.read(*save.weights(), (slot->offset() + first) * heldWidth,
                 std::span(held).first(count * heldWidth));
      convertFloats(held.data(), save.type(), saved.data(), type, count);
      file.write(header.size() + *offset + first * savedWidth,
                 std::span(saved).first(count * savedWidth));
    }
  }
}

void ModelWriter::writeAll(const Source &source) const try {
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
      file.write(header.size() + *offsets[index] + first * width,
                 std::span(saved).first(count * width));
    }
  }
  commit();
} catch (...) {
  discard();
  throw;
}

void ModelWriter::discard() const { unlink(partialWeights().c_str()); }

void ModelWriter::commit() const {
  // A network file system may report a full disk only now.
  OffsetFile(partialWeights(), O_WRONLY).sync();
  fs::rename(partialWeights(), weights());
  if (!config.empty())
    writeFile(outputFolder / (adapterOnly ? "adapter_config.json" : "config.json"), config);
  for (const char *name : kCompanionFiles)
    if (!modelFolder.empty() && fs::exists(modelFolder / name))
      writeFile(outputFolder / name, MappedFile(modelFolder / name).bytes());
  if (!chatTemplate.empty())
    writeFile(outputFolder / "chat_template.jinja", chatTemplate);
  else if (!modelFolder.empty() && !fs::exists(modelFolder / "chat_template.jinja"))
    fs::remove(outputFolder / "chat_template.jinja"); // an earlier run's would pass for this one's
}

} // namespace zerocc::runtime
