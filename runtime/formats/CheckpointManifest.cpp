// Writes, seals and reads a checkpoint's JSON manifest.

#include "runtime/formats/CheckpointManifest.h"

#include "runtime/base/Error.h"
#include "runtime/base/File.h"
#include "runtime/base/Hash.h"
#include "runtime/base/Json.h"

#include <bit>
#include <cfloat>

namespace zerocc::runtime {
namespace {

std::string formatSeal(uint64_t checksum) {
  return fmt::format(" \"checksum\": \"{:016x}\"\n}}\n", checksum);
}

bool isSealed(std::string_view text) {
  size_t members = text.size() - std::min(text.size(), formatSeal(0).size());
  return text.substr(members) == formatSeal(hashName(text.substr(0, members)));
}

json::object toJson(const Manifest &manifest) {
  json::object settings, tensors;
  json::array shards;
  for (const auto &[name, value] : manifest.settings)
    settings[name] = value;
  for (const auto &[name, tensor] : manifest.tensors) {
    json::object &entry = tensors[name].emplace_object();
    entry["shape"] = json::array(tensor.shape.begin(), tensor.shape.end());
    if (!tensor.optimizer.empty())
      entry["optimizer"] = tensor.optimizer;
    if (tensor.checksum)
      entry["checksum"] = *tensor.checksum;
  }
  for (const Manifest::Shard &shard : manifest.shards)
    shards.push_back(json::object{{"data_bytes", shard.dataBytes},
                                  {"index_bytes", shard.indexBytes},
                                  {"checksum", shard.checksum}});
  // The loss is kept as its bits, since reading a decimal may change the last of them.
  json::value best;
  if (manifest.best)
    best = {{"step", manifest.best->step},
            {"loss_bits", std::bit_cast<uint64_t>(manifest.best->loss)},
            {"age", manifest.best->age},
            {"unscheduled", manifest.best->isUnscheduled}};

  const kernels::StepState &state = manifest.state;
  return {{"version", kCheckpointVersion},
          {"step", manifest.step},
          {"epoch", manifest.epoch},
          {"row", manifest.row},
          {"evaluated_step", manifest.evaluatedStep},
          {"evaluated_data", manifest.evaluatedData},
          {"best_evaluation", std::move(best)},
          {"attempts", state.attempts},
          {"updates", state.updates},
          {"last_overflow", state.lastOverflow},
          {"loss_scale", double{state.lossScale}},
          {"hysteresis", state.hysteresis},
          {"dynamic_loss_scale", manifest.dynamicLossScale},
          {"non_finite_steps", manifest.nonFiniteSteps},
          {"feedback_layout", manifest.feedbackLayout},
          {"settings", std::move(settings)},
          {"tensors", std::move(tensors)},
          {"shards", std::move(shards)}};
}

template <typename Number>
Number numberAt(const json::value &object, std::string_view key, Number least, Number most) {
  auto number = object.at(key).to_number<Number>();
  if (!(number >= least && number <= most))
    throw std::out_of_range("out of range");
  return number;
}

/// Throws whatever Boost.JSON does if the document has the wrong form.
Manifest fromJson(const json::value &document) {
  auto count = [](const json::value &object, std::string_view key, int64_t least = 0) {
    return numberAt<int64_t>(object, key, least, int64_t{1} << 50);
  };
  Manifest manifest;
  manifest.version = count(document, "version");
  manifest.step = count(document, "step");
  manifest.epoch = count(document, "epoch");
  manifest.row = count(document, "row");
  manifest.evaluatedStep = count(document, "evaluated_step");
  if (const json::value *data = document.as_object().if_contains("evaluated_data"))
    manifest.evaluatedData = data->to_number<uint64_t>();
  if (const json::value *best = document.as_object().if_contains("best_evaluation");
      best && !best->is_null())
    manifest.best = {count(*best, "step"),
                     std::bit_cast<double>(best->at("loss_bits").to_number<uint64_t>()),
                     count(*best, "age"), best->at("unscheduled").as_bool()};
  manifest.state.attempts = count(document, "attempts");
  manifest.state.updates = count(document, "updates");
  manifest.state.lastOverflow = count(document, "last_overflow", -1);
  manifest.state.lossScale = numberAt<double>(document, "loss_scale", 0, FLT_MAX);
  manifest.state.hysteresis = document.at("hysteresis").to_number<int32_t>();
  manifest.dynamicLossScale = document.at("dynamic_loss_scale").as_bool();
  manifest.nonFiniteSteps = count(document, "non_finite_steps");
  manifest.feedbackLayout = document.at("feedback_layout").to_number<uint64_t>();
  for (const auto &[name, value] : document.at("settings").as_object())
    manifest.settings[std::string(name)] = value.as_string();
  for (const auto &[name, entry] : document.at("tensors").as_object()) {
    Manifest::Tensor &tensor = manifest.tensors[std::string(name)];
    for (const json::value &size : entry.at("shape").as_array())
      tensor.shape.push_back(size.as_int64());
    const json::object &members = entry.as_object();
    if (const json::value *optimizer = members.if_contains("optimizer"))
      tensor.optimizer = optimizer->as_string();
    if (const json::value *checksum = members.if_contains("checksum"))
      tensor.checksum = checksum->to_number<uint64_t>();
    if (const json::value *sample = members.if_contains("sample"))
      tensor.sample = sample->to_number<uint64_t>();
  }
  for (const json::value &shard : document.at("shards").as_array())
    manifest.shards.emplace_back(count(shard, "data_bytes"),
                                 numberAt<uint64_t>(shard, "index_bytes", 0, kMaxJsonFileBytes),
                                 shard.at("checksum").to_number<uint64_t>());
  return manifest;
}

json::value parseUnchecked(std::string_view text, const std::filesystem::path &path) try {
  return parseJson(text, path.native());
} catch (const Error &) {
  failDamagedCheckpoint(path, "it is not valid JSON");
}

} // namespace

std::string formatManifest(const Manifest &manifest) {
  std::string text = "{\n";
  for (const auto &[key, value] : toJson(manifest))
    text += fmt::format(" \"{}\": {},\n", std::string_view(key), json::serialize(value));
  return sealManifest(text);
}

std::string sealManifest(std::string_view members) {
  return std::string(members) + formatSeal(hashName(members));
}

Manifest readManifest(const std::filesystem::path &path) {
  MappedFile file(path);
  checkSize(file.bytes(), kMaxJsonFileBytes, path.native());
  json::value document = parseUnchecked(file.bytes(), path);
  // The version comes first, since a later one may be sealed in another way.
  const json::value *version =
      document.is_object() ? document.get_object().if_contains("version") : nullptr;
  if (version == nullptr || !version->is_int64() || version->get_int64() < 1)
    failDamagedCheckpoint(path, "it has no 'version'");
  if (version->get_int64() > kCheckpointVersion)
    fail("{}: the checkpoint has version {}, and this zerocc reads up to {}; use the zerocc that "
         "wrote it, or a newer one",
         path.string(), version->get_int64(), kCheckpointVersion);
  if (!isSealed(file.bytes()))
    failDamagedCheckpoint(path, "it does not match its checksum");
  try {
    return fromJson(document);
  } catch (const std::exception &) {
    failDamagedCheckpoint(path, "a member is missing or out of range");
  }
}

void failDamagedCheckpoint(const std::filesystem::path &file, std::string_view problem) {
  fail("{}: is damaged: {}; copy the file again, or resume from another checkpoint", file.string(),
       problem);
}

} // namespace zerocc::runtime
