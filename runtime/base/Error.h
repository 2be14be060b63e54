// The errors and warnings that the user sees.

#ifndef ZEROCC_RUNTIME_BASE_ERROR_H
#define ZEROCC_RUNTIME_BASE_ERROR_H

#include <fmt/core.h>

#include <cstdio>
#include <stdexcept>

namespace zerocc {

/// Bad input or a failed system call, worded for the user: the place, the cause and the remedy.
/// Each tool's `main` prints it. It must not be thrown through MLIR, which passes use diagnostics
/// for.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args &&...args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// False while another rank is known to give the same warnings.
inline bool warns = true;

template <typename... Args>
void warn(fmt::format_string<Args...> format, Args &&...args) {
  if (warns)
    fmt::print(stderr, "warning: {}\n", fmt::format(format, std::forward<Args>(args)...));
}

} // namespace zerocc

#endif // ZEROCC_RUNTIME_BASE_ERROR_H
