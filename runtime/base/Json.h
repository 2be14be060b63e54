// Parses JSON that people write by hand.

#ifndef ZEROCC_RUNTIME_BASE_JSON_H
#define ZEROCC_RUNTIME_BASE_JSON_H

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include <filesystem>

namespace zerocc {

namespace json = boost::json;

constexpr size_t kMaxJsonDepth = 64;
constexpr size_t kMaxJsonFileBytes = size_t{64} << 20;
/// For the files that people write by hand.
constexpr size_t kMaxConfigBytes = size_t{1} << 20;

/// Parses JSON with comments and trailing commas. An error names `FILE:LINE`, where `text` starts
/// at `firstLine`.
json::value parseJson(std::string_view text, std::string_view file, size_t firstLine = 1);

/// Reads a file that holds one JSON object.
json::object readJsonObject(const std::filesystem::path &path,
                            size_t mostBytes = kMaxJsonFileBytes);

} // namespace zerocc

#endif // ZEROCC_RUNTIME_BASE_JSON_H
