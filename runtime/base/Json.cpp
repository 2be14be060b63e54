// Wraps Boost.JSON's parser, and words its errors for the user.

#include "runtime/base/Json.h"

#include "runtime/base/Error.h"
#include "runtime/base/File.h"

#include <boost/json/parser.hpp>

#include <algorithm>

namespace zerocc {

json::value parseJson(std::string_view text, std::string_view file, size_t firstLine) {
  json::parse_options options;
  options.allow_comments = options.allow_trailing_commas = true;
  options.max_depth = kMaxJsonDepth;
  json::parser parser({}, options);
  json::error_code error;
  std::string_view parsed = text.substr(0, parser.write(text, error));
  if (!error)
    return parser.release();
  size_t line = firstLine + std::ranges::count(parsed, '\n');
  if (error == json::error::too_deep)
    fail("{}:{}: nested more than {} levels deep; flatten it", file, line, kMaxJsonDepth);
  fail("{}:{}: not valid JSON ({}); check the commas, quotes and brackets here, and that the file "
       "is saved as UTF-8",
       file, line, error.message());
}

json::object readJsonObject(const std::filesystem::path &path, size_t mostBytes) {
  MappedFile file(path);
  checkSize(file.bytes(), mostBytes, path.native());
  json::value value = parseJson(withoutByteOrderMark(file.bytes()), path.string());
  if (!value.is_object())
    fail("{}:1: holds no JSON object; it must start with '{{'", path.string());
  return std::move(value.get_object());
}

} // namespace zerocc
