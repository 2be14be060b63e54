// Reads environment variables.

#ifndef ZEROCC_RUNTIME_BASE_ENVIRONMENT_H
#define ZEROCC_RUNTIME_BASE_ENVIRONMENT_H

#include <cstdlib>
#include <string>

namespace zerocc {

/// The value of an environment variable, which is empty if it is not set.
inline std::string environment(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

} // namespace zerocc

#endif // ZEROCC_RUNTIME_BASE_ENVIRONMENT_H
