// Reads the strings within JSON as the values that they spell.

#ifndef ZEROCC_COMPILER_CONFIG_STRINGS_H
#define ZEROCC_COMPILER_CONFIG_STRINGS_H

#include "runtime/base/Json.h"

#include "llvm/ADT/StringRef.h"

#include <cmath>

namespace zerocc {

/// Lets `rewrite` replace each string in `value`, at any depth.
inline void rewriteStrings(json::value &value, void (*rewrite)(json::value &)) {
  if (json::object *object = value.if_object()) {
    for (auto &member : *object)
      rewriteStrings(member.value(), rewrite);
  } else if (json::array *array = value.if_array()) {
    for (json::value &element : *array)
      rewriteStrings(element, rewrite);
  } else if (value.is_string()) {
    rewrite(value);
  }
}

/// Replaces a string that spells a finite number by that number.
inline void readNumber(json::value &string) {
  llvm::StringRef text = string.get_string().c_str();
  if (double number = 0; !text.getAsDouble(number) && std::isfinite(number))
    string = number;
}

} // namespace zerocc

#endif // ZEROCC_COMPILER_CONFIG_STRINGS_H
