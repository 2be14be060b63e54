// Reads the files and tensors of a torch.export archive.

#include "runtime/formats/Archive.h"

#include "runtime/base/Error.h"

#include <fcntl.h>
#include <minizip/unzip.h>
#include <numeric>

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostMembers = 1 << 20, kMostTextBytes = size_t{256} << 20;
constexpr int64_t kMostElements = int64_t{1} << kMostElementsLog2, kStridedLayout = 7;
constexpr std::string_view kFormatMember = "archive_format";

int64_t readSize(const json::value &size) {
  if (size.as_object().contains("as_expr"))
    return TensorMeta::kDynamic;
  int64_t number = size.at("as_int").as_int64();
  if (number < 0 || number > kMostElements)
    throw std::out_of_range("size");
  return number;
}

/// The elements of storage that a tensor reaches.
double extentOf(const TensorMeta &meta) {
  auto last = static_cast<double>(meta.storageOffset);
  for (size_t axis = 0; axis < meta.shape.size(); ++axis)
    last += static_cast<double>(meta.shape[axis] - 1) * static_cast<double>(meta.strides[axis]);
  return meta.elements() == 0 ? 0 : last + 1;
}

} // namespace

bool isArchive(const fs::path &path) {
  return lowerExtension(path) == ".pt2" && !fs::is_directory(path);
}

TensorMeta::TensorMeta(const json::value &meta)
    : storageOffset(readSize(meta.at("storage_offset"))),
      requiresGrad(meta.at("requires_grad").as_bool()) {
  if (meta.at("layout").as_int64() == kStridedLayout)
    type = NumberType::ofTorchCode(meta.at("dtype").as_int64());
  for (const json::value &size : meta.at("sizes").as_array())
    shape.push_back(readSize(size));
  for (const json::value &stride : meta.at("strides").as_array())
    strides.push_back(readSize(stride));
  double count = 1;
  for (int64_t size : shape)
    count *= static_cast<double>(std::max<int64_t>(size, 1));
  if (strides.size() != shape.size() || std::ssize(shape) > kMostAxes || count > kMostElements)
    throw std::out_of_range("shape");
}

int64_t TensorMeta::elements() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

bool TensorMeta::isContiguous() const {
  int64_t expected = 1;
  for (size_t axis = shape.size(); axis-- > 0; expected *= shape[axis])
    if (shape[axis] != 1 && strides[axis] != expected)
      return false;
  return true;
}

Archive::Archive(const fs::path &path) : file(std::make_shared<OffsetFile>(path, O_RDONLY)) {
  unzFile opened = fs::is_regular_file(path) ? unzOpen64(path.c_str()) : nullptr;
  if (opened == nullptr)
    failDamaged("it is cut short, or is no ZIP file");
  zip.reset(opened, unzClose);
  listMembers();
  checkFormat();
}

void Archive::failDamaged(std::string_view problem) const {
  fail("{}: the archive is damaged: {}; copy it again, or save it again with torch.export.save",
       path().string(), problem);
}

void Archive::listMembers() {
  uint64_t fileBytes = fs::file_size(path());
  for (int status = unzGoToFirstFile(zip.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(zip.get())) {
    unz_file_info64 info;
    char name[1024] = {};
    if (status != UNZ_OK ||
        unzGetCurrentFileInfo64(zip.get(), &info, name, sizeof name - 1, nullptr, 0, nullptr, 0) !=
            UNZ_OK ||
        unzOpenCurrentFile(zip.get()) != UNZ_OK)
      failDamaged("its list of members cannot be read");
    Member member{unzGetCurrentFileZStreamPos64(zip.get()), info.uncompressed_size,
                  unzGetOffset64(zip.get()), static_cast<uint32_t>(info.crc),
                  info.compression_method != 0};
    if (member.offset > fileBytes ||
        (!member.compressed && member.bytes > fileBytes - member.offset))
      failDamaged(fmt::format("it ends before '{}' does", name));
    if (!members.emplace(name, member).second)
      failDamaged(fmt::format("it has '{}' twice", name));
    if (members.size() > kMostMembers)
      fail("{}: has more members than the limit of {}; export a smaller model", path().string(),
           kMostMembers);
  }

  // The folder is named after the file as it was saved.
  auto marker = std::ranges::find_if(members, [](const auto &member) {
    return fs::path(member.first).filename() == kFormatMember;
  });
  if (marker == members.end())
    return;
  std::string folder = marker->first.substr(0, marker->first.size() - kFormatMember.size());
  for (const auto &[name, member] : std::exchange(members, {}))
    if (name.starts_with(folder))
      members.emplace(name.substr(folder.size()), member);
}

void Archive::checkFormat() const {
  std::string name = path();
  if (has("serialized_exported_program.json") || has("data/weights/model.pt"))
    fail("{}: is from an old PyTorch, which pickled the weights; export the model again with "
         "PyTorch 2.13",
         name);
  if (!has(kFormatMember) || !has("models/model.json"))
    fail("{}: holds no exported program; write it with "
         "torch.export.save(torch.export.export(model, example), path), not with torch.save, "
         "torch.jit or AOTInductor",
         name);
  if (std::string version = read("archive_version"); version != "0")
    fail("{}: the archive has version {:.20}, and zerocc reads 0; export the model again with "
         "PyTorch 2.13",
         name, version);
  if (has("byteorder") && read("byteorder") != "little")
    fail("{}: is not little-endian; export the model on an x86 or Arm machine", name);
}

const Archive::Member &Archive::find(const std::string &member) const {
  auto found = members.find(member);
  if (found == members.end())
    failDamaged(fmt::format("it lacks '{}'", member));
  return found->second;
}

void Archive::verify(const std::string &member, uint64_t checksum) const {
  // After torch.serialization.set_crc32_options(False), every member has 0.
  if (uint32_t expected = find(member).checksum; expected != 0 && expected != checksum)
    failDamaged(fmt::format("the bytes of '{}' do not match their checksum", member));
}

std::string Archive::read(const std::string &member) const {
  const Member &found = find(member);
  if (found.bytes > kMostTextBytes)
    fail("{}: '{}' is larger than the limit of {} MiB; export a model with fewer operations",
         path().string(), member, kMostTextBytes >> 20);
  std::string text(found.bytes, '\0');
  if (unzSetOffset64(zip.get(), found.directoryOffset) != UNZ_OK ||
      unzOpenCurrentFile(zip.get()) != UNZ_OK ||
      unzReadCurrentFile(zip.get(), text.data(), text.size()) != std::ssize(text))
    failDamaged(fmt::format("'{}' cannot be read", member));
  verify(member, crc32_z(0, reinterpret_cast<const Bytef *>(text.data()), text.size()));
  return text;
}

json::object Archive::readJson(const std::string &member) const {
  std::string text = read(member);
  try {
    return std::move(parseJson(text, member).as_object());
  } catch (const std::exception &) {
    failDamaged(fmt::format("'{}' is not a JSON object of up to {} levels", member, kMaxJsonDepth));
  }
}

Archive::Payload Archive::readPayload(std::string_view kind, std::string_view name,
                                      const json::value &entry) const {
  if (entry.at("use_pickle").as_bool())
    fail("{}: '{}' is pickled, as tensor subclasses and custom objects are, and zerocc runs no "
         "pickle; make it a plain tensor (undo quantisation or sharding), and export again",
         path().string(), name);
  std::string_view storage = entry.at("path_name").as_string();
  Payload payload{.meta = TensorMeta(entry.at("tensor_meta")),
                  .member = fmt::format("data/{}/{}", kind, storage)};
  const TensorMeta &meta = payload.meta;
  if (meta.type == nullptr)
    fail("{}: '{}' is complex, sparse or of 8-bit floats; make it a dense tensor of real numbers, "
         "and export again",
         path().string(), name);
  uint64_t bytes = find(payload.member).bytes;
  payload.hasValues = bytes > 0 || meta.elements() == 0;
  if (meta.storageOffset < 0 || std::ranges::count(meta.shape, TensorMeta::kDynamic) > 0 ||
      std::ranges::count(meta.strides, TensorMeta::kDynamic) > 0 ||
      (payload.hasValues &&
       extentOf(meta) * static_cast<double>(meta.type->bytes) > static_cast<double>(bytes)))
    failDamaged(fmt::format("'{}' reaches outside its storage", name));
  return payload;
}

Archive::Payloads Archive::readPayloads(std::string_view kind) const {
  std::string member = fmt::format("data/{0}/model_{0}_config.json", kind);
  json::object config = readJson(member);
  Payloads payloads;
  try {
    for (const auto &[name, entry] : config.at("config").as_object())
      payloads.emplace(name, readPayload(kind, name, entry));
  } catch (const Error &) {
    throw;
  } catch (const std::exception &) {
    failDamaged(fmt::format("'{}' is malformed", member));
  }
  return payloads;
}

StoredTensor Archive::open(const Payload &payload) const {
  const Member &member = find(payload.member);
  if (member.compressed)
    fail("{}: its tensors are compressed, so they cannot be read in parts; use the file as "
         "torch.export.save wrote it, or pack it with `zip -0`",
         path().string());
  if (!std::exchange(member.verified, true)) {
    std::vector<Bytef> chunk(std::min<uint64_t>(member.bytes, 1 << 20));
    uLong checksum = 0;
    for (uint64_t done = 0; done < member.bytes; done += chunk.size()) {
      std::span part =
          std::span(chunk).first(std::min<uint64_t>(chunk.size(), member.bytes - done));
      file->read(member.offset + done, std::as_writable_bytes(part));
      checksum = crc32_z(checksum, part.data(), part.size());
    }
    verify(payload.member, checksum);
  }
  const TensorMeta &meta = payload.meta;
  return {.file = file,
          .typeName = std::string(meta.type->name),
          .shape = meta.shape,
          .offset = member.offset + meta.storageOffset * meta.type->bytes,
          .bytes = static_cast<uint64_t>(meta.elements() * meta.type->bytes),
          .strides = meta.isContiguous() ? std::vector<int64_t>() : meta.strides};
}

StoredTensors Archive::weights() const {
  StoredTensors tensors;
  tensors.origin = path();
  for (const auto &[name, payload] : state()) {
    if (!payload.hasValues)
      fail("{}: '{}' has no values, since it was exported on the meta device; name a folder with "
           "the weights in --model_name_or_path, or pass --train_from_scratch",
           path().string(), name);
    tensors.byName.emplace(name, open(payload));
  }
  return tensors;
}

} // namespace zerocc::runtime
