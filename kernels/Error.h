// How a kernel fails. Kernels use nothing else of zerocc, so they have an error of their own.

#ifndef ZEROCC_KERNELS_ERROR_H
#define ZEROCC_KERNELS_ERROR_H

#include <fmt/core.h>

#include <stdexcept>
#include <string>

namespace zerocc::kernels {

/// Work that cannot be done, or a library that failed, worded for the user.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

std::string formatArguments(fmt::string_view format, fmt::format_args arguments);

/// `fmt::format`, for code that does not link fmt.
template <typename... Args>
std::string formatted(fmt::format_string<Args...> format, Args &&...args) {
  return formatArguments(format, fmt::make_format_args(args...));
}

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args &&...args) {
  throw Error(formatArguments(format, fmt::make_format_args(args...)));
}

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_ERROR_H
