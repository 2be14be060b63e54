// The only file of the kernels that compiles fmt's formatter.

#define FMT_HEADER_ONLY

#include "kernels/Error.h"

#include <fmt/format.h>

namespace zerocc::kernels {

std::string formatArguments(fmt::string_view format, fmt::format_args arguments) {
  return fmt::vformat(format, arguments);
}

} // namespace zerocc::kernels
