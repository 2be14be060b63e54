// Reads typed values from JSON, and finds the known word nearest to a misspelt one.

#include "compiler/config/Field.h"

#include "runtime/base/Paths.h"

#include "llvm/ADT/StringRef.h"

#include <fmt/format.h>

#include <algorithm>

namespace zerocc {

Field::Field(json::value document, std::string file)
    : held(std::make_shared<json::value>(std::move(document))), file(std::move(file)) {}

Field Field::read(const std::filesystem::path &path) {
  return {readJsonObject(path), path.string()};
}

const json::value &Field::value() const {
  static const json::value null;
  return held ? *held : null;
}

Field Field::child(const json::value *value, std::string path) const {
  Field field;
  field.held = {held, value};
  field.file = file;
  field.keyPath = std::move(path);
  return field;
}

bool Field::isSet() const {
  return *this && !is("none") && value() != json::value(false) &&
         value() != json::value(json::array_kind) && value() != json::value(json::object_kind);
}

static const json::object &objectOf(const Field &field) {
  static const json::object empty;
  if (field && !field.value().is_object())
    field.reject("make it an object in braces");
  return field ? field.value().get_object() : empty;
}

Field Field::operator[](std::string_view key) const {
  return child(objectOf(*this).if_contains(key),
               fmt::format("{}{}{}", keyPath, keyPath.empty() ? "" : ".", key));
}

std::vector<std::string> Field::keys() const {
  std::vector<std::string> names;
  for (const auto &member : objectOf(*this))
    names.emplace_back(member.key());
  return names;
}

std::vector<Field> Field::elements() const {
  std::vector<Field> fields;
  if (!*this)
    return fields;
  if (!value().is_array())
    reject("make it a list in brackets");
  for (const json::value &element : value().get_array())
    fields.push_back(child(&element, fmt::format("{}[{}]", keyPath, fields.size())));
  return fields;
}

int64_t Field::integer(int64_t least, int64_t most) const {
  json::error_code error;
  auto whole = value().to_number<int64_t>(error);
  if (error || whole < least || whole > most)
    reject("make it a whole number from {} to {}", least, most);
  return whole;
}

double Field::number(double least, double most) const {
  json::error_code error;
  auto real = value().to_number<double>(error);
  if (error || real < least || real > most)
    reject("make it a number from {} to {}", least, most);
  return real;
}

bool Field::boolean() const {
  if (!value().is_bool())
    reject("make it true or false");
  return value().get_bool();
}

std::string Field::string() const {
  if (!value().is_string())
    reject("make it a string in quotes");
  return std::string(value().get_string());
}

std::filesystem::path Field::folder(std::string_view absent) const {
  if (!*this || is(""))
    return absent;
  if (value().is_number())
    return fmt::to_string(value().to_number<double>());
  return expandHome(string());
}

size_t Field::choice(const std::vector<std::string_view> &names) const {
  for (size_t index = 0; index < names.size(); ++index)
    if (value().is_string() && llvm::StringRef(names[index]).equals_insensitive(string()))
      return index;
  reject("the supported values are {}", fmt::join(names, ", "));
}

std::string Field::statement() const {
  constexpr size_t kLongest = 60;
  std::string text = !held                 ? "missing"
                     : value().is_double() ? fmt::to_string(value().get_double())
                                           : json::serialize(value());
  if (text.size() > kLongest)
    text = text.substr(0, kLongest) + "...";
  return fmt::format("{} is {}", place(), text);
}

std::string adviceOnUnknown(std::string_view word, const std::vector<std::string_view> &known) {
  llvm::StringRef start = word.substr(0, 100);
  auto edits = [&](std::string_view name) { return start.edit_distance_insensitive(name); };
  std::string_view nearest = std::ranges::min(known, {}, edits);

  // Two letters that are swapped count as two edits.
  bool isNear = edits(nearest) <= std::max<size_t>(start.size() < 5 ? 1 : 2, start.size() / 5);
  return isNear ? fmt::format("remove it, or write the nearest, '{}'", nearest) : "remove it";
}

} // namespace zerocc
