// Turns libyaml's events into arguments, within limits on the input.

#include "compiler/config/Yaml.h"

#include "compiler/config/Strings.h"
#include "runtime/base/Error.h"
#include "runtime/base/File.h"
#include "runtime/base/Json.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

#include <fmt/format.h>
#include <yaml.h>

#include <map>
#include <set>

namespace zerocc {
namespace {

std::string wordOf(json::value value) {
  if (value.is_string())
    return std::string(value.get_string());
  if (!value.is_array()) {
    // Scalars stay text, so that a folder named 1.10 keeps its name, until they are part of JSON.
    rewriteStrings(value, readNumber);
    return json::serialize(value);
  }
  std::vector<std::string> words;
  for (json::value &element : value.get_array())
    words.push_back(wordOf(std::move(element)));
  return fmt::to_string(fmt::join(words, ","));
}

/// Reads libyaml's events one at a time, so that a limit stops it as soon as it is passed.
class Reader {
public:
  Reader(std::string_view text, std::string_view file) : text(text), file(file) {
    yaml_parser_initialize(&parser);
    // libyaml takes no null pointer, which an empty view may hold.
    yaml_parser_set_input_string(
        &parser, reinterpret_cast<const yaml_char_t *>(text.empty() ? "" : text.data()),
        text.size());
  }
  Reader(const Reader &) = delete;
  Reader &operator=(const Reader &) = delete;
  ~Reader() {
    yaml_event_delete(&event);
    yaml_parser_delete(&parser);
  }

  std::vector<Argument> read() {
    next(); // the stream starts
    if (next() != YAML_DOCUMENT_START_EVENT || next() != YAML_MAPPING_START_EVENT)
      fail("{}: holds no settings; write `name: value` lines, with a plain space after each colon",
           line());
    std::vector<Argument> arguments;
    std::set<std::string> names;
    while (next() != YAML_MAPPING_END_EVENT) {
      std::string name = key(), place = fmt::format("{}: '{}'", line(), name);
      if (!names.insert(name).second)
        fail("{} is given twice; keep one", place);
      next();
      bool isEmpty = event.type == YAML_SCALAR_EVENT && scalarText().empty();
      if (json::value value = node(1); !value.is_null())
        arguments.push_back({name, wordOf(std::move(value)), place});
      else if (isEmpty)
        arguments.push_back({name, "", place, /*isBlank=*/true});
    }
    next(); // the document ends
    if (next() != YAML_STREAM_END_EVENT)
      fail("{}: starts a second YAML document; keep one", line());
    return arguments;
  }

private:
  yaml_event_type_t next() {
    yaml_event_delete(&event);
    if (yaml_parser_parse(&parser, &event) != 0)
      return event.type;
    if (parser.error == YAML_READER_ERROR)
      fail("{}:{}: not valid text ({}); save the file as UTF-8", file,
           1 + std::ranges::count(text.substr(0, parser.problem_offset), '\n'), parser.problem);
    // A missing colon or quote shows only later, so the line where the trouble starts is named.
    bool startsEarlier = parser.error == YAML_SCANNER_ERROR && parser.context != nullptr;
    fail("{}:{}: not valid YAML ({}); check the indentation, colons and quotes here", file,
         1 + (startsEarlier ? parser.context_mark : parser.problem_mark).line,
         parser.problem ? parser.problem : "out of memory");
  }

  std::string line() const { return fmt::format("{}:{}", file, event.start_mark.line + 1); }

  static std::string nameOf(const yaml_char_t *anchor) {
    return reinterpret_cast<const char *>(anchor);
  }

  std::string_view scalarText() const {
    return {reinterpret_cast<const char *>(event.data.scalar.value), event.data.scalar.length};
  }

  std::string key() const {
    if (event.type != YAML_SCALAR_EVENT)
      fail("{}: a key is not a name; write `name: value`", line());
    return std::string(scalarText());
  }

  json::value scalar() {
    llvm::StringRef word = scalarText();
    if (word.contains("${"))
      fail("{}: interpolation is not supported; write the value out", line());
    if (word.contains('\0'))
      fail("{}: a value holds a zero byte; remove it", line());
    json::value value(scalarText());
    if (event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE && isYamlNull(word))
      value = nullptr;
    if (event.data.scalar.anchor != nullptr)
      anchors[nameOf(event.data.scalar.anchor)] = value;
    return value;
  }

  json::value alias() {
    auto found = anchors.find(nameOf(event.data.alias.anchor));
    if (found == anchors.end())
      fail("{}: an alias must name a single value before it; write the value out", line());
    repeatedBytes += found->second.is_string() ? found->second.get_string().size() : 0;
    if (repeatedBytes > kMaxConfigBytes)
      fail("{}: aliases repeat more than the limit of {} MiB; use fewer", line(),
           kMaxConfigBytes >> 20);
    return found->second;
  }

  /// The node that starts at the current event.
  json::value node(int depth) {
    if (depth > kMaxYamlDepth)
      fail("{}: nested more than {} levels deep; flatten it", line(), kMaxYamlDepth);
    if (event.type == YAML_SEQUENCE_START_EVENT) {
      json::array array;
      while (next() != YAML_SEQUENCE_END_EVENT)
        array.push_back(node(depth + 1));
      return array;
    }
    if (event.type == YAML_MAPPING_START_EVENT) {
      json::object object;
      while (next() != YAML_MAPPING_END_EVENT) {
        std::string name = key();
        next();
        object[name] = node(depth + 1);
      }
      return object;
    }
    return event.type == YAML_ALIAS_EVENT ? alias() : scalar();
  }

  std::string_view text, file;
  yaml_parser_t parser{};
  yaml_event_t event{};
  std::map<std::string, json::value> anchors;
  size_t repeatedBytes = 0;
};

} // namespace

bool isYamlNull(std::string_view word) {
  return llvm::is_contained({"", "~", "null", "Null", "NULL"}, word);
}

std::vector<Argument> parseYamlArguments(std::string_view text, std::string_view file) {
  checkSize(text, kMaxConfigBytes, file);
  return Reader(text, file).read();
}

} // namespace zerocc
