#include "runtime/formats/Safetensors.h"
#include "runtime/base/Error.h"
#include "runtime/data/TensorRows.h"
#include "test/fuzz/Fuzz.h"

#include <cstdlib>

using namespace zerocc;

/// As the data of a model whose one input is `x`, of two floats a row.
static void readAsRows(const std::filesystem::path &path) {
  plan::ModelT model;
  plan::ColumnT &column = *model.columns.emplace_back(std::make_unique<plan::ColumnT>());
  column.name = "x";
  column.shape = {2};
  column.type = plan::DType::F32;
  flatbuffers::FlatBufferBuilder buffer;
  buffer.Finish(plan::Model::Pack(buffer, &model));
  runtime::TensorRows rows(path, *flatbuffers::GetRoot<plan::Model>(buffer.GetBufferPointer()), 9);
  std::array<float, 2> row;
  rows.read(0, rows.size() - 1, reinterpret_cast<std::byte *>(row.data()));
}

/// An index, a newline, and the header of its one shard, whose length is filled in.
void zerocc::fuzz(std::string_view bytes) {
  size_t end = std::min(bytes.find('\n'), bytes.size());
  std::string_view header = bytes.substr(end);
  uint64_t length = header.size();
  std::string shard(reinterpret_cast<const char *>(&length), sizeof length);
  std::filesystem::path file = fuzzFile("a", shard.append(header).append(64, 'x'));
  std::filesystem::path index = fuzzFile("model.safetensors.index.json", bytes.substr(0, end));

  for (const auto &[name, tensor] : runtime::StoredTensors(index.parent_path(), "model").byName) {
    std::vector<std::byte> contents(tensor.bytes);
    try {
      tensor.file->read(tensor.offset, contents);
    } catch (const Error &) {
      std::abort(); // an accepted tensor lies within its file
    }
  }
  readAsRows(file);
}
