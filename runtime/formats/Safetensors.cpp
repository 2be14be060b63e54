// Reads .safetensors files, sharded or not, and converts their floats.

#include "runtime/formats/Safetensors.h"

#include "kernels/Float16.h"
#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/formats/NumberType.h"
#include "runtime/formats/PackedMatrix.h"

#include <cstring>
#include <fcntl.h>
#include <set>
#include <unistd.h>

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void failDamaged(const fs::path &path, std::string_view problem) {
  fail("{}: {}; download or copy the file again", path.string(), problem);
}

[[noreturn]] void failToWrite(const fs::path &path) {
  fail("{}: cannot write it: {}; check the folder's free space", path.string(),
       std::strerror(errno));
}

json::object readHeader(const OffsetFile &file, uint64_t fileBytes, uint64_t &dataStart) {
  uint64_t length = 0;
  file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > kMaxJsonFileBytes)
    failDamaged(file.path(),
                fmt::format("is not a safetensors file with a header of up to {} MiB, though it "
                            "may be a Git LFS pointer to one, or from torch.save",
                            kMaxJsonFileBytes >> 20));
  dataStart = sizeof length + length;
  if (dataStart > fileBytes)
    failDamaged(file.path(), "is truncated within its header");
  std::string text(length, ' ');
  file.read(sizeof length, std::as_writable_bytes(std::span(text)));
  json::value header = parseJson(text, file.path().native());
  if (!header.is_object())
    failDamaged(file.path(), "its header is not a JSON object");
  return std::move(header.get_object());
}

/// Throws whatever Boost.JSON does if the entry has the wrong form.
StoredTensor readEntry(const json::value &entry) {
  StoredTensor tensor;
  tensor.typeName = entry.at("dtype").as_string();
  for (const json::value &size : entry.at("shape").as_array())
    tensor.shape.push_back(size.as_int64());
  const json::array &range = entry.at("data_offsets").as_array();
  tensor.offset = range.at(0).to_number<uint64_t>();
  tensor.bytes = range.at(1).to_number<uint64_t>() - tensor.offset;
  return tensor;
}

void addFile(StoredTensors &tensors, const fs::path &path) {
  auto file = std::make_shared<OffsetFile>(path, O_RDONLY);
  if (!fs::is_regular_file(path))
    failDamaged(path, "is not a plain file");
  uint64_t fileBytes = fs::file_size(path), dataStart = 0;
  std::vector<std::tuple<uint64_t, uint64_t, std::string>> ranges;
  for (const auto &[key, entry] : readHeader(*file, fileBytes, dataStart)) {
    std::string_view name = key;
    if (name == "__metadata__")
      continue;
    StoredTensor tensor;
    try {
      tensor = readEntry(entry);
    } catch (const std::exception &) {
      failDamaged(path, fmt::format("the header's entry for '{}' is malformed", name));
    }
    uint64_t dataBytes = fileBytes - dataStart;
    if (tensor.offset > dataBytes || tensor.bytes > dataBytes - tensor.offset)
      failDamaged(path, fmt::format("is truncated: it ends at {} bytes, before '{}' does",
                                    fileBytes, name));
    tensor.offset += dataStart;
    tensor.file = file;
    ranges.emplace_back(tensor.offset, tensor.offset + tensor.bytes, name);
    if (auto [other, added] = tensors.byName.emplace(name, tensor); !added)
      fail("{}: '{}' is also in {}; save the model again, to an empty folder", path.string(), name,
           other->second.file->path().string());
  }
  std::ranges::sort(ranges);
  auto overlap = std::ranges::adjacent_find(ranges, [](const auto &one, const auto &next) {
    return std::get<1>(one) > std::get<0>(next);
  });
  if (overlap != ranges.end())
    failDamaged(path, fmt::format("the header puts '{}' and '{}' in the same bytes",
                                  std::get<2>(overlap[0]), std::get<2>(overlap[1])));
}

std::set<std::string> shardNames(const fs::path &index) {
  json::object contents = readJsonObject(index);
  const json::object *map = contents["weight_map"].if_object();
  if (map == nullptr)
    failDamaged(index, "it has no object 'weight_map'");
  std::set<std::string> names;
  for (const auto &[tensor, file] : *map) {
    if (!file.is_string())
      failDamaged(index, fmt::format("it names no file for '{}'", std::string_view(tensor)));
    names.emplace(file.get_string());
  }
  return names;
}

[[noreturn]] void failWithoutWeights(const fs::path &folder, std::string_view stem) {
  for (const char *name :
       {"pytorch_model.bin", "pytorch_model.bin.index.json", "adapter_model.bin", "latest"})
    if (fs::exists(folder / name))
      fail("{0}: holds pickled weights, and no {1}.safetensors; run `zerocc convert {0} -o DIR`, "
           "and use DIR",
           folder.string(), stem);
  fail("{0}: holds neither {1}.safetensors nor {1}.safetensors.index.json; save the weights "
       "there with save_pretrained{2}",
       folder.string(), stem,
       stem == "model"
           ? ", name another folder with --model_name_or_path, or pass --train_from_scratch"
           : "");
}

/// Infinities and NaNs have every bit of their exponent set.
template <typename Bits>
bool hasFullExponent(std::span<const std::byte> elements, Bits exponent) {
  Bits found = 0;
  for (size_t index = 0; index < elements.size() / sizeof(Bits); ++index) {
    Bits bits;
    std::memcpy(&bits, &elements[index * sizeof(Bits)], sizeof bits);
    found |= (bits & exponent) == exponent;
  }
  return found != 0;
}

} // namespace

OffsetFile::OffsetFile(fs::path path, int flags)
    : name(std::move(path)), descriptor(open(name.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666)) {
  if (descriptor < 0)
    fail("{}: cannot open it: {}; check the path and its permissions", name.string(),
         std::strerror(errno));
}

OffsetFile::~OffsetFile() { close(descriptor); }

void OffsetFile::read(uint64_t offset, std::span<std::byte> bytes) const {
  for (ssize_t count = 0; !bytes.empty(); offset += count, bytes = bytes.subspan(count)) {
    count = pread(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count <= 0)
      failDamaged(name, count == 0 ? "is truncated" : std::strerror(errno));
  }
}

void OffsetFile::write(uint64_t offset, std::span<const std::byte> bytes) const {
  for (ssize_t count = 0; !bytes.empty(); offset += count, bytes = bytes.subspan(count)) {
    count = pwrite(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count <= 0)
      failToWrite(name);
  }
}

void OffsetFile::sync() const {
  // Some network file systems cannot sync a folder.
  if (fsync(descriptor) != 0 && errno != EINVAL)
    failToWrite(name);
}

void OffsetFile::startSync(uint64_t offset, uint64_t bytes) const {
  sync_file_range(descriptor, static_cast<off_t>(offset), static_cast<off_t>(bytes),
                  SYNC_FILE_RANGE_WRITE);
}

void OffsetFile::evict(uint64_t offset, uint64_t bytes) const {
  // The kernel reports a failed write once: if here, then not to `sync`.
  if (sync_file_range(descriptor, static_cast<off_t>(offset), static_cast<off_t>(bytes),
                      SYNC_FILE_RANGE_WRITE_AND_WAIT) != 0 &&
      errno != ENOSYS)
    failToWrite(name);
  posix_fadvise(descriptor, static_cast<off_t>(offset), static_cast<off_t>(bytes),
                POSIX_FADV_DONTNEED);
}

void StoredTensor::read(int64_t first, int64_t width, std::span<std::byte> elements) const {
  if (packed) {
    std::vector<float> values(elements.size() / width);
    readUnpacked(*this, first, values);
    return convertFloats(values.data(), plan::DType::F32, elements.data(), *floatType(),
                         std::ssize(values));
  }

  if (strides.empty())
    return file->read(offset + first * width, elements);
  MappedFile whole(file->path());
  for (int64_t index = 0; index < std::ssize(elements) / width; ++index) {
    uint64_t place = offset, rest = first + index;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis])
      place += rest % shape[axis] * strides[axis] * width;
    if (place + width > whole.bytes().size())
      failDamaged(file->path(), "is truncated");
    std::memcpy(&elements[index * width], &whole.bytes()[place], width);
  }
}

bool StoredTensor::holdsNumbers() const {
  const NumberType *type = NumberType::named(typeName);
  uint64_t needed = type ? type->bytes : 0;
  for (int64_t size : shape)
    if (size < 0 || __builtin_mul_overflow(needed, size, &needed))
      return false;
  return type != nullptr && needed == bytes;
}

std::optional<plan::DType> StoredTensor::floatType() const {
  // The format and the plan spell the float types alike.
  for (plan::DType type : plan::EnumValuesDType())
    if (plan::isFloat(type) && typeName == EnumNameDType(type))
      return type;
  return std::nullopt;
}

StoredTensors::StoredTensors(const fs::path &folder, std::string_view stem)
    : origin(folder / fmt::format("{}.safetensors", stem)) {
  if (!existIn(folder, stem))
    failWithoutWeights(folder, stem);

  if (fs::exists(origin)) {
    addFile(*this, origin);
  } else {
    origin += ".index.json";
    for (const std::string &name : shardNames(origin))
      addFile(*this, folder / name);
  }
  joinPackedMatrices(*this);
}

bool StoredTensors::existIn(const fs::path &folder, std::string_view stem) {
  fs::path file = folder / fmt::format("{}.safetensors", stem);
  return fs::exists(file) || fs::exists(file += ".index.json");
}

StoredTensors::StoredTensors(const fs::path &file) : origin(file) { addFile(*this, file); }

uint64_t SafetensorsLayout::add(std::string_view name, std::string_view typeName,
                                const std::vector<int64_t> &shape, uint64_t bytes) {
  json::object entry{{"dtype", typeName},
                     {"shape", json::array(shape.begin(), shape.end())},
                     {"data_offsets", json::array{end, end + bytes}}};
  members += fmt::format(",{}:{}", json::serialize(json::string(name)), json::serialize(entry));
  return std::exchange(end, end + bytes);
}

std::string SafetensorsLayout::header() const {
  // Spaces align the data, so that readers can map it.
  std::string text = "{" + members + "}";
  uint64_t length = (text.size() + sizeof length - 1) / sizeof length * sizeof length;
  text.resize(length, ' ');
  return std::string(reinterpret_cast<const char *>(&length), sizeof length) + text;
}

void convertFloats(const void *source, plan::DType from, void *destination, plan::DType to,
                   int64_t elements) {
  if (from == to) {
    std::memcpy(destination, source, elements * plan::byteWidth(to));
    return;
  }
  kernels::FloatType read = plan::floatType(from), written = plan::floatType(to);
  for (int64_t index = 0; index < elements; ++index)
    kernels::storeFloat(destination, written, index, kernels::loadFloat(source, read, index));
}

bool areFinite(std::span<const std::byte> elements, plan::DType type) {
  if (type == plan::DType::F32)
    return !hasFullExponent<uint32_t>(elements, 0x7f800000);
  return !hasFullExponent<uint16_t>(elements, type == plan::DType::BF16 ? 0x7f80 : 0x7c00);
}

void readFloats(const StoredTensor &tensor, int64_t first, std::span<float> values) {
  plan::DType type = *tensor.floatType();
  std::vector<std::byte> raw(values.size() * plan::byteWidth(type));
  tensor.read(first, plan::byteWidth(type), raw);
  if (!raw.empty())
    convertFloats(raw.data(), type, values.data(), plan::DType::F32, std::ssize(values));
}

void roundFloats(std::span<float> values, plan::DType type) {
  if (type == plan::DType::BF16)
    for (float &value : values)
      value = kernels::bf16ToFloat(kernels::floatToBf16(value));
  if (type == plan::DType::F16)
    for (float &value : values)
      value = kernels::f16ToFloat(kernels::floatToF16(value));
}

void readTransposed(const FloatSource &matrix, int64_t rows, int64_t columns, int64_t first,
                    std::span<float> values) {
  // What is wanted is a strip of each of the matrix's rows.
  int64_t left = first / rows, end = first + std::ssize(values);
  std::vector<float> strip((end - 1) / rows - left + 1);

  for (int64_t row = 0; row < rows; ++row) {
    matrix(row * columns + left, strip);
    for (int64_t at = left * rows + row; float value : strip) {
      if (at >= first && at < end)
        values[at - first] = value;
      at += rows;
    }
  }
}

} // namespace zerocc::runtime
