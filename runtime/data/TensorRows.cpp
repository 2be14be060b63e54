// Matches a file's tensors to a model's columns, checks their values, and reads rows.

#include "runtime/data/TensorRows.h"

#include "runtime/base/Error.h"
#include "runtime/base/Hash.h"
#include "runtime/base/Sweep.h"

#include <fmt/format.h>

#include <cmath>
#include <strings.h>

namespace zerocc::runtime {
namespace {

/// Calls `visit` with each stretch of the numbers in `bytes`, and the index of its first.
void forEachChunk(const NumberType &type, std::string_view bytes, const auto &visit) {
  constexpr int64_t kChunk = 1024;
  std::array<double, kChunk> numbers;
  int64_t count = std::ssize(bytes) / type.bytes;
  for (int64_t first = 0; first < count; first += kChunk) {
    std::span chunk = std::span(numbers).first(std::min(kChunk, count - first));
    type.load(&bytes[first * type.bytes], chunk);
    visit(first, chunk);
  }
}

/// torch.export writes the names of `forward`'s arguments in lower case.
auto findTensor(const StoredTensors &tensors, const std::string &name) {
  auto exact = tensors.byName.find(name);
  if (exact != tensors.byName.end())
    return exact;
  return std::ranges::find_if(tensors.byName, [&](const auto &entry) {
    return strcasecmp(entry.first.c_str(), name.c_str()) == 0;
  });
}

} // namespace

std::string listColumns(const plan::Model &model) {
  std::vector<std::string_view> names;
  for (const plan::Column *column : plan::items(model.columns()))
    names.push_back(plan::text(column->name()));
  return fmt::format("'{}'", fmt::join(names, "', '"));
}

TensorRows::TensorRows(const std::filesystem::path &path, const plan::Model &model, int64_t most)
    : file(path), contents(path) {
  StoredTensors tensors(path);
  for (const plan::Column *column : plan::items(model.columns())) {
    std::string name(plan::text(column->name()));
    auto found = findTensor(tensors, name);
    if (found == tensors.byName.end())
      fail("{}: has no tensor '{}'; save one for each input of the model, under its name: {}", file,
           name, listColumns(model));
    addSource(*column, found->first, found->second);
    tensors.byName.erase(found);
  }
  if (!tensors.byName.empty())
    warn("{}: '{}' is not read, since the model's loss takes only {}", file,
         fmt::join(tensors.byName | std::views::transform([](auto &entry) { return entry.first; }),
                   "', '"),
         listColumns(model));
  if (rows == 0)
    fail("{}: holds no rows; add some, or name another file", file);
  rows = std::min(rows, most);
  for (const Source &source : sources)
    scan(source);
}

void TensorRows::addSource(const plan::Column &column, const std::string &name,
                           const StoredTensor &tensor) {
  const NumberType *type = NumberType::named(tensor.typeName);
  bool wantsFloats = plan::isFloat(column.type());
  if (type == nullptr || type->isFloat != wantsFloats)
    fail("{}: '{}' has type {}, but the model was exported with {} there; convert it", file, name,
         tensor.typeName, wantsFloats ? "floats" : "integers or booleans");
  auto rowShape = plan::items(column.shape());
  if (tensor.shape.empty() || !std::ranges::equal(std::span(tensor.shape).subspan(1), rowShape))
    fail(
        "{}: '{}' has shape [{}], but the model was exported for [rows{}{}]; reshape or pad it, or "
        "export the model with an example of this shape",
        file, name, fmt::join(tensor.shape, ", "), rowShape.empty() ? "" : ", ",
        fmt::join(rowShape, ", "));
  if (!tensor.holdsNumbers())
    fail("{}: '{}' has {} bytes, which its shape does not explain; save the file again", file, name,
         tensor.bytes);
  if (!sources.empty() && tensor.shape[0] != rows)
    fail("{}: '{}' has {} rows and '{}' has {}; give all the same number", file, sources[0].name,
         rows, name, tensor.shape[0]);
  rows = tensor.shape[0];
  sources.push_back({column, *type, contents.bytes().substr(tensor.offset, tensor.bytes), name});
}

void TensorRows::scan(const Source &source) {
  std::string_view kept =
      source.bytes.substr(0, rows * plan::elementCount(source.column) * source.type.bytes);
  Sweep<char> sweep(kept);
  forEachChunk(source.type, kept, [&](int64_t first, std::span<const double> numbers) {
    sweep.reach(first * source.type.bytes);
    if (source.type.isFloat)
      checkFloats(source, first, numbers);
    else
      checkIntegers(source, first, numbers);
    uint64_t hash =
        hashName({reinterpret_cast<const char *>(numbers.data()), numbers.size_bytes()});
    digest = hashSeed(digest, SeedUse::Fingerprint, hash, 0);
  });
}

void TensorRows::checkFloats(const Source &source, int64_t first,
                             std::span<const double> numbers) const {
  // A float64 can be finite in the file and infinite in the model.
  auto found = std::ranges::find_if_not(
      numbers, [](double number) { return std::isfinite(static_cast<float>(number)); });
  if (found == numbers.end())
    return;

  int64_t index = first + (found - numbers.begin());
  fail("{}: '{}' holds {} in row {} (from 0), which is not a finite float32; correct or drop the "
       "row. Mark what is missing or hidden with a mask, or with a large finite number",
       file, source.name, std::isnan(*found) ? "NaN" : fmt::format("{}", *found),
       index / plan::elementCount(source.column));
}

void TensorRows::checkIntegers(const Source &source, int64_t first,
                               std::span<const double> numbers) const {
  const plan::Column &column = source.column;
  int64_t width = plan::elementCount(column);
  bool isBounded = !plan::items(column.bounds()).empty();
  for (double number : numbers) {
    int64_t index = first++;
    plan::Bounds bounds = isBounded ? *column.bounds()->Get(index % width)
                                    : plan::Bounds(INT32_MIN, INT32_MAX, false);
    if ((number < bounds.least() || number > bounds.most()) &&
        !(bounds.ignorable() && number == column.ignored()))
      fail(
          "{}: '{}' holds {:.0f} in row {} (from 0), where the model takes {} to {}{}; correct the "
          "data, or export a model that has room for it",
          file, source.name, number, index / width, bounds.least(), bounds.most(),
          bounds.ignorable() ? fmt::format(", or {} to ignore", column.ignored()) : "");
  }
}

void TensorRows::read(size_t column, int64_t row, std::byte *out) const {
  const Source &source = sources[column];
  int64_t rowBytes = plan::elementCount(source.column) * source.type.bytes;
  auto readAs = [&]<typename Number>(Number *converted) {
    forEachChunk(source.type, source.bytes.substr(row * rowBytes, rowBytes),
                 [&](int64_t first, std::span<const double> numbers) {
                   std::ranges::transform(numbers, converted + first, [](double number) {
                     return static_cast<Number>(number);
                   });
                 });
  };
  if (source.type.isFloat)
    readAs(reinterpret_cast<float *>(out));
  else
    readAs(reinterpret_cast<int32_t *>(out));
}

void TensorRows::releasePages() const { runtime::releasePages(std::span(contents.bytes())); }

} // namespace zerocc::runtime
