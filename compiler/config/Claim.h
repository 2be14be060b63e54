// Settles a value that several flags or config keys may give.

#ifndef ZEROCC_COMPILER_CONFIG_CLAIM_H
#define ZEROCC_COMPILER_CONFIG_CLAIM_H

#include "runtime/base/Error.h"

#include <optional>

namespace zerocc {

/// A value that several places may give, as long as they agree.
template <typename T>
struct Claim {
  std::optional<T> value;
  std::string origin;

  Claim &from(std::string place, std::optional<T> given) {
    if (value && given && *value != *given)
      fail("{} is {}, but {} is {}; make them agree, or leave one out", origin, *value, place,
           *given);
    if (!value && given) {
      value = given;
      origin = std::move(place);
    }
    return *this;
  }

  /// Takes a number that has not had its range checked.
  Claim &from(const std::string &place, std::optional<T> given, T least, T most) {
    if (given && !(*given >= least && *given <= most))
      fail("{} is {}; make it a number from {} to {}", place, *given, least, most);
    return from(place, given);
  }
};

} // namespace zerocc

#endif // ZEROCC_COMPILER_CONFIG_CLAIM_H
