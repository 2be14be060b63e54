// Brings a stored plan up to the current version, so that nothing else knows an older one.

#ifndef ZEROCC_RUNTIME_FORMATS_UPGRADE_H
#define ZEROCC_RUNTIME_FORMATS_UPGRADE_H

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace zerocc::plan {

/// `bytes` are a well-encoded plan of version 1 or 2. What makes no sense in it is carried over,
/// for the validator to refuse.
std::vector<uint8_t> upgrade(std::span<const uint8_t> bytes, std::string_view origin);

} // namespace zerocc::plan

#endif // ZEROCC_RUNTIME_FORMATS_UPGRADE_H
