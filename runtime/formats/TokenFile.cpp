// Finds the arrays in a token file of any version. zerocc_tools/token_file.py is the writer.

#include "runtime/formats/TokenFile.h"

#include "runtime/base/Error.h"
#include "runtime/base/Sweep.h"

#include <cstring>
#include <utility>

namespace zerocc::runtime {
namespace {

struct Header {
  char magic[4];
  uint32_t version;
  uint64_t tokens;
  // Version 1 ends here.
  uint64_t documents, labels;
};

/// From version 3, after the ends. The origins, the description and a CRC-32 follow it.
struct Appendix {
  uint64_t origins, descriptionBytes;
};

constexpr uint32_t kNewestVersion = 3;

[[noreturn]] void failAsDamaged(const std::string &name) {
  fail("{}: the token file is cut short or damaged; tokenise the data again", name);
}

template <typename T>
std::span<const T> arrayAt(std::string_view bytes, size_t offset, size_t count) {
  return {reinterpret_cast<const T *>(bytes.data() + offset), count};
}

void locateAppendix(std::string_view rest, const std::string &name, Documents &documents) {
  Appendix appendix{};
  if (rest.size() < sizeof appendix + sizeof(uint32_t))
    failAsDamaged(name);
  std::memcpy(&appendix, rest.data(), sizeof appendix);
  rest = rest.substr(sizeof appendix, rest.size() - sizeof appendix - sizeof(uint32_t));

  size_t originBytes = appendix.origins * sizeof(uint64_t);
  if ((appendix.origins != 0 && appendix.origins != documents.ends.size()) ||
      originBytes > rest.size() || appendix.descriptionBytes != rest.size() - originBytes)
    failAsDamaged(name);
  documents.origins = arrayAt<uint64_t>(rest, 0, appendix.origins);
  documents.description = rest.substr(originBytes);
}

Documents locateArrays(const WatchedFile &file, const std::string &name) {
  std::string_view bytes = file.bytes();
  Header header{};
  if (bytes.size() < offsetof(Header, documents))
    failAsDamaged(name);
  std::memcpy(&header, bytes.data(), std::min(bytes.size(), sizeof header));
  if (header.version < 1 || header.version > kNewestVersion)
    fail("{}: the token file has version {}, and this binary reads 1 to {}; tokenise the data "
         "again with the zerocc that compiled it",
         name, header.version, kNewestVersion);

  // Version 1 is one document of text, so its count of tokens is also its list of ends.
  bool first = header.version == 1;
  uint64_t documents = first ? 1 : header.documents, labels = first ? 0 : header.labels;
  if (std::max(header.tokens, documents) > bytes.size() || (labels != 0 && labels != header.tokens))
    failAsDamaged(name);
  size_t idsAt = first ? offsetof(Header, documents) : sizeof header;
  size_t padding = (header.tokens + labels) % 2 * sizeof(int32_t);
  size_t tokensEnd = idsAt + (header.tokens + labels) * sizeof(int32_t);
  size_t endsAt = first ? offsetof(Header, tokens) : tokensEnd + padding;
  size_t arraysEnd = first ? tokensEnd : endsAt + documents * sizeof(uint64_t);

  bool hasAppendix = header.version >= 3;
  if (hasAppendix ? bytes.size() < arraysEnd || !file.endsWithChecksum()
                  : bytes.size() != arraysEnd)
    failAsDamaged(name);

  Documents found{.isText = labels == 0,
                  .ids = arrayAt<int32_t>(bytes, idsAt, header.tokens),
                  .labels =
                      arrayAt<int32_t>(bytes, idsAt + labels * sizeof(int32_t), header.tokens),
                  .ends = arrayAt<uint64_t>(bytes, endsAt, documents)};
  if (hasAppendix)
    locateAppendix(bytes.substr(arraysEnd), name, found);
  return found;
}

/// The number of documents that the first `most` rows became.
size_t documentsOfRows(const Documents &documents, int64_t most) {
  std::span<const uint64_t> origins = documents.origins;
  if (origins.empty() || std::cmp_greater_equal(most, origins.size()))
    return std::min<uint64_t>(documents.ends.size(), most);

  size_t count = 0;
  for (int64_t rows = 0; count < origins.size(); ++count)
    if ((count == 0 || origins[count] != origins[count - 1]) && ++rows > most)
      break;
  return count;
}

} // namespace

bool isTokenFile(const MappedFile &file) {
  // Unlike text that starts with these letters, the version has a zero byte.
  std::string_view start = file.bytes().substr(0, offsetof(Header, tokens));
  return start.starts_with("ZCCT") && start.find('\0') != std::string_view::npos;
}

Documents readTokenFile(const std::filesystem::path &path, const std::string &name, int64_t most) {
  auto file = std::make_shared<WatchedFile>(path);
  if (!isTokenFile(*file))
    failAsDamaged(name);

  Documents documents = locateArrays(*file, name);
  Sweep sweep(documents.ends);
  for (size_t index = 0; index < documents.ends.size(); sweep.reach(++index))
    if (documents.ends[index] < documents.start(index))
      failAsDamaged(name);
  if (documents.start(documents.ends.size()) != documents.ids.size())
    failAsDamaged(name);

  documents.ends = documents.ends.first(documentsOfRows(documents, most));
  documents.origins =
      documents.origins.first(std::min(documents.origins.size(), documents.ends.size()));
  documents.ids = documents.ids.first(documents.start(documents.ends.size()));
  documents.labels = documents.labels.first(documents.ids.size());
  documents.file = std::move(file);
  return documents;
}

} // namespace zerocc::runtime
