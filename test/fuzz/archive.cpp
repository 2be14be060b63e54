// A torch.export archive, imported as far as a verified module. An input is a ZIP file, or a JSON
// object of its members, which mutations get past the checksums and the parser.

#include "runtime/formats/Archive.h"
#include "compiler/import/Model.h"
#include "test/fuzz/Fuzz.h"

#include <boost/json/parse.hpp>
#include <minizip/zip.h>
#include <random>

extern "C" size_t LLVMFuzzerMutate(char *data, size_t size, size_t most);

using namespace zerocc;

/// A member is its text, a number of zero bytes, or JSON.
static std::filesystem::path pack(const json::object &members) {
  std::filesystem::path path = fuzzFile("model.pt2", "");
  zipFile zip = zipOpen64(path.c_str(), APPEND_STATUS_CREATE);
  for (const auto &[name, value] : members) {
    std::string bytes = value.is_string()  ? std::string(value.get_string())
                        : value.is_int64() ? std::string(value.get_int64() & 0xFFFF, '\0')
                                           : json::serialize(value);
    zipOpenNewFileInZip(zip, name.data(), nullptr, nullptr, 0, nullptr, 0, nullptr, 0, 0);
    zipWriteInFileInZip(zip, bytes.data(), bytes.size());
  }
  zipClose(zip, nullptr);
  return path;
}

static json::value parseOrNull(std::string_view bytes) {
  json::error_code ignored;
  return json::parse(bytes, ignored);
}

void zerocc::fuzz(std::string_view bytes) {
  json::value members = parseOrNull(bytes);
  std::filesystem::path path =
      members.is_object() ? pack(members.get_object()) : fuzzFile("model.pt2", bytes);
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  importArchive(path, context);
  for (const auto &[name, tensor] : runtime::Archive(path).weights().byName) {
    std::byte last;
    if (tensor.bytes > 0)
      tensor.read(0, 1, {&last, 1});
  }
}

/// Every value, with the key that it or its list stands under.
using Places = std::vector<std::pair<std::string_view, json::value *>>;

static void collect(std::string_view key, json::value &value, Places &places) {
  places.emplace_back(key, &value);
  if (json::object *object = value.if_object())
    for (auto &member : *object)
      collect(member.key(), member.value(), places);
  if (json::array *array = value.if_array())
    for (json::value &element : *array)
      collect(key, element, places);
}

/// Gives a value a neighbour's or an extreme number, a shorter list, or one from a like place.
static void mutate(json::value &document, std::minstd_rand &random) {
  constexpr int64_t kNumbers[] = {-1, 0, 1, 2, 3, 7, INT32_MAX, int64_t{1} << 39, INT64_MIN};
  Places places;
  collect("", document, places);
  auto [key, value] = places[random() % places.size()];
  if (value->is_int64()) {
    *value = kNumbers[random() % std::size(kNumbers)];
  } else if (json::array *list = value->if_array(); list && !list->empty() && random() % 2 == 0) {
    list->erase(list->begin() + random() % list->size());
  } else {
    if (random() % 8 != 0)
      std::erase_if(places, [&](const auto &place) { return place.first != key; });
    *value = json::value(*places[random() % places.size()].second);
  }
}

extern "C" size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t most, unsigned seed) {
  std::minstd_rand random(seed);
  json::value document = parseOrNull({data, size});
  if (!document.is_object() || random() % 8 == 0)
    return LLVMFuzzerMutate(data, size, most);
  mutate(document, random);
  return json::serialize(document).copy(data, most);
}
