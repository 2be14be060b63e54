// Reads a job's rows as a run does, and has the Python tools turn them back into text.

#include "tools/driver/Preview.h"

#include "passes/codegen/Tool.h"
#include "runtime/base/Error.h"
#include "runtime/base/File.h"
#include "runtime/base/Json.h"
#include "runtime/data/DataLoader.h"
#include "runtime/data/Hub.h"
#include "runtime/data/PythonTool.h"

namespace fs = std::filesystem;

namespace zerocc {
namespace {

/// With the columns that a .jsonl file of such rows has.
json::object describePreference(const runtime::Dataset &data, int64_t index, bool isPair) {
  runtime::Dataset::Row example = data.row(index);
  auto pieces = data.pieces(example);
  const char *prefixes[] = {isPair ? "chosen_" : "", isPair ? "rejected_" : "kl_"};

  json::object row;
  for (int side = 0; const char *prefix : prefixes) {
    runtime::Dataset::Piece piece = pieces[side++];
    row[fmt::format("{}input_ids", prefix)] = json::array(piece.ids.begin(), piece.ids.end());
    row[fmt::format("{}labels", prefix)] = json::array(piece.labels.begin(), piece.labels.end());
  }
  if (!isPair)
    row["kto_tags"] = data.isDesirable(example);
  return row;
}

json::object describeRow(const runtime::Dataset &data, int64_t index, plan::Objective objective) {
  if (plan::learnsPreferences(objective))
    return describePreference(data, index, plan::learnsPairs(objective));

  json::array ids, labels, lengths;
  for (runtime::Dataset::Piece piece : data.pieces(data.row(index))) {
    ids.insert(ids.end(), piece.ids.begin(), piece.ids.end());
    labels.insert(labels.end(), piece.labels.begin(), piece.labels.end());
    lengths.emplace_back(piece.ids.size());
  }

  json::object row{{"input_ids", std::move(ids)}, {"labels", std::move(labels)}};
  if (lengths.size() > 1)
    row["lengths"] = std::move(lengths);
  return row;
}

} // namespace

void printFirstRows(const plan::PlanT &unpacked, const CommandLine &line) {
  flatbuffers::FlatBufferBuilder buffer;
  buffer.Finish(plan::Plan::Pack(buffer, &unpacked));
  const auto &plan = *flatbuffers::GetRoot<plan::Plan>(buffer.GetBufferPointer());

  // A plan names no folder that lacks weights.
  fs::path model = runtime::fetchModel(line.run.modelPath.empty() ? line.model : line.run.modelPath,
                                       /*withWeights=*/false);
  if (!fs::is_directory(model))
    model = unpacked.model->path;

  // It will hold the user's data.
  codegen::ScratchFolder temporary;
  fs::path scratch = temporary / ".";
  fs::permissions(scratch, fs::perms::owner_all);

  runtime::DataLoader loader(plan, line.run, model, scratch);
  runtime::Dataset data = loader.training();
  if (data.tensors())
    fail("{}: holds tensors, and only rows of tokens can be shown", line.run.data);
  if (line.run.dataFlags.valSize > 0)
    loader.evaluation(data);

  json::array rows;
  for (int64_t index = 0; index < std::min(line.previewRows, data.size()); ++index)
    rows.push_back(describeRow(data, index, line.run.dataFlags.objective));
  if (line.printsJson)
    return fmt::print("{}\n", json::serialize(rows));

  writeFile(scratch / "rows.json", json::serialize(rows));
  fs::path tokenizer = runtime::tokenizerFolder(model, unpacked.model->adapter_path);
  std::vector<std::string> words = runtime::tokenWords(runtime::addedTokensOf(*plan.model()));
  llvm::append_values(words, fmt::format("--total={}", data.size()), scratch / "rows.json");
  if (!tokenizer.empty() && fs::exists(tokenizer / "tokenizer.json"))
    words.push_back("--tokenizer=" + tokenizer.string());

  runtime::PythonTool tool{.name = "zerocc-decode",
                           .purpose = "showing rows as text",
                           .alternative = ", or give --json"};
  fmt::print("{}", tool.run(words));
}

} // namespace zerocc
