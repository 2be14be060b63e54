// The container that torch.export.save writes: a ZIP file of JSON and of tensors' raw storage.

#ifndef ZEROCC_RUNTIME_FORMATS_ARCHIVE_H
#define ZEROCC_RUNTIME_FORMATS_ARCHIVE_H

#include "runtime/base/Json.h"
#include "runtime/formats/NumberType.h"
#include "runtime/formats/Safetensors.h"

namespace zerocc::runtime {

constexpr int64_t kMostAxes = 16, kMostElementsLog2 = 40;

/// Whether `path` is named as an archive is.
bool isArchive(const std::filesystem::path &path);

/// What an archive says of a tensor, stored or computed.
struct TensorMeta {
  TensorMeta() = default;
  /// Throws a std::exception that is no Error if `meta` has the wrong form.
  explicit TensorMeta(const json::value &meta);

  int64_t elements() const;
  bool isContiguous() const;

  /// Null for a complex, 8-bit float or sparse tensor.
  const NumberType *type = nullptr;
  /// In elements. A symbolic one is kDynamic.
  std::vector<int64_t> shape, strides;
  int64_t storageOffset = 0;
  bool requiresGrad = false;

  static constexpr int64_t kDynamic = -1;
};

class Archive {
public:
  /// A parameter, a buffer or a constant.
  struct Payload {
    TensorMeta meta;
    /// Tensors that share their storage have the same.
    std::string member;
    /// False for one that was on the meta device.
    bool hasValues;
  };
  using Payloads = std::map<std::string, Payload, std::less<>>;

  explicit Archive(const std::filesystem::path &path);

  const std::filesystem::path &path() const { return file->path(); }
  [[noreturn]] void failDamaged(std::string_view problem) const;

  /// Members are named from the archive's one folder.
  bool has(std::string_view member) const { return members.contains(member); }
  json::object readJson(const std::string &member) const;

  /// The module's `state_dict`, and its other tensors.
  Payloads state() const { return readPayloads("weights"); }
  Payloads constants() const { return readPayloads("constants"); }

  /// Reads the payload's storage once, to check it.
  StoredTensor open(const Payload &payload) const;
  /// Opens all of `state`.
  StoredTensors weights() const;

private:
  struct Member {
    uint64_t offset, bytes, directoryOffset;
    uint32_t checksum;
    bool compressed;
    mutable bool verified = false;
  };

  void listMembers();
  void checkFormat() const;
  const Member &find(const std::string &member) const;
  std::string read(const std::string &member) const;
  void verify(const std::string &member, uint64_t checksum) const;
  Payloads readPayloads(std::string_view kind) const;
  Payload readPayload(std::string_view kind, std::string_view name, const json::value &entry) const;

  std::shared_ptr<const OffsetFile> file;
  std::shared_ptr<void> zip;
  std::map<std::string, Member, std::less<>> members;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_FORMATS_ARCHIVE_H
