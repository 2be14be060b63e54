// Typed access to a JSON document, with errors that name the file and the key.

#ifndef ZEROCC_COMPILER_CONFIG_FIELD_H
#define ZEROCC_COMPILER_CONFIG_FIELD_H

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"

#include <memory>
#include <vector>

namespace zerocc {

/// A place in a JSON document, which may hold nothing. Reading it as what it is not fails with a
/// message that names the file and the key.
class Field {
public:
  Field() = default;
  Field(json::value document, std::string file);
  static Field read(const std::filesystem::path &path);

  /// Whether it holds anything but null.
  explicit operator bool() const { return !value().is_null(); }
  /// Whether it asks for something: null, false, "none", [] and {} do not.
  bool isSet() const;
  bool is(std::string_view text) const { return value() == json::value(text); }

  Field operator[](std::string_view key) const;
  Field orElse(const Field &other) const { return *this ? *this : other; }
  /// Both are empty for null.
  std::vector<std::string> keys() const;
  std::vector<Field> elements() const;

  /// Takes 5e8 but not 1.5.
  int64_t integer(int64_t least, int64_t most) const;
  double number(double least, double most) const;
  bool boolean() const;
  std::string string() const;
  /// With a leading `~` expanded. Nothing and "" read as `absent`, and a number as its digits.
  std::filesystem::path folder(std::string_view absent = "") const;
  /// The index of the string among `names`, in any letter case.
  size_t choice(const std::vector<std::string_view> &names) const;

  const json::value &value() const;
  const std::string &path() const { return keyPath; }

  /// "FILE: 'key'".
  std::string place() const { return fmt::format("{}: '{}'", file, keyPath); }
  /// "FILE: 'key' is VALUE".
  std::string statement() const;
  template <typename... Args>
  [[noreturn]] void reject(fmt::format_string<Args...> remedy, Args &&...args) const {
    fail("{}; {}", statement(), fmt::format(remedy, std::forward<Args>(args)...));
  }

private:
  Field child(const json::value *value, std::string path) const;

  std::shared_ptr<const json::value> held;
  std::string file, keyPath;
};

/// What to do with a `word` that is none of `known`. It names one only if `word` may be a slip for
/// it.
std::string adviceOnUnknown(std::string_view word, const std::vector<std::string_view> &known);

} // namespace zerocc

#endif // ZEROCC_COMPILER_CONFIG_FIELD_H
