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

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args &&...args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_ERROR_H
