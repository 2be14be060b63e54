// Reads .jsonl rows that are tokens already, which needs no Python.

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/base/Sweep.h"
#include "runtime/data/DocumentSpool.h"

#include <algorithm>
#include <optional>
#include <vector>

namespace zerocc::runtime {
namespace {

/// The objects of a .jsonl file, one at a time.
class JsonLines {
public:
  JsonLines(const MappedFile &mapped, std::string_view file)
      : text(mapped.bytes()), file(file), sweep(text) {}

  /// The next line that is not blank, cut just past the limit; empty at the end.
  std::string_view nextLine() {
    while (offset < text.size()) {
      sweep.reach(offset);
      std::string_view line = text.substr(offset, kMaxJsonFileBytes + 1);
      line = line.substr(0, line.find('\n'));
      offset += line.size() + 1;
      ++number;
      if (line.size() > kMaxJsonFileBytes)
        return line;
      // Files that were joined have a mark each.
      line = withoutByteOrderMark(line);
      if (size_t start = line.find_first_not_of(" \t\r"); start != std::string_view::npos)
        return line.substr(start);
    }
    return {};
  }

  std::optional<json::object> next() {
    std::string_view line = nextLine();
    if (line.empty())
      return std::nullopt;
    if (line.size() > kMaxJsonFileBytes)
      fail("{}: the line is longer than the limit of {} MiB; put each row on a line of its own",
           place(), kMaxJsonFileBytes >> 20);
    if (line[0] != '{')
      fail("{}: the line is not a JSON object; write one on each line, with no list around them, "
           "or name the file .json",
           place());
    return std::move(parseJson(line, file, number).as_object());
  }

  std::string place() const { return fmt::format("{}:{}", file, number); }

private:
  std::string_view text, file;
  Sweep<char> sweep;
  size_t offset = 0, number = 0;
};

std::vector<int32_t> readList(const json::object &row, std::string_view key, DataShape shape,
                              const JsonLines &lines) {
  const json::value *list = row.if_contains(key);
  if (list == nullptr || !list->is_array())
    fail("{}: the row has no list '{}'; give every row 'input_ids' as a list of token numbers, or "
         "none",
         lines.place(), key);
  std::vector<int32_t> tokens;
  for (const json::value &item : list->get_array()) {
    json::error_code error;
    auto token = item.to_number<int64_t>(error);
    if (error)
      fail("{}: '{}' holds {:.40}; it must hold only whole numbers", lines.place(), key,
           json::serialize(item));
    if (!shape.allows(token, key == "labels"))
      shape.failOutside(lines.place(), fmt::format("token {} in '{}'", token, key));
    tokens.push_back(static_cast<int32_t>(token));
  }
  return tokens;
}

/// Null if the row has no such column.
const json::array *findList(const json::object &row, std::string_view key, const JsonLines &lines) {
  const json::value *list = row.if_contains(key);
  if (list != nullptr && !list->is_null() && !list->is_array())
    fail("{}: the row has no list '{}'; give it one of numbers", lines.place(), key);
  return list == nullptr ? nullptr : list->if_array();
}

/// All true if the row has no such column.
std::vector<bool> readMask(const json::object &row, std::string_view key, size_t length,
                           const JsonLines &lines) {
  const json::array *list = findList(row, key, lines);
  if (list != nullptr && list->size() != length)
    fail("{}: the row has {} '{}' for {} 'input_ids'; give one for each", lines.place(),
         list->size(), key, length);

  std::vector<bool> mask(length, true);
  for (size_t position = 0; list != nullptr && position < length; ++position) {
    const json::value &item = (*list)[position];
    json::error_code error;
    int number = item.is_bool() ? item.get_bool() : item.to_number<int>(error);
    if (error || (number != 0 && number != 1))
      fail("{}: '{}' holds {:.40}; give only 0 and 1", lines.place(), key, json::serialize(item));
    mask[position] = number == 1;
  }
  return mask;
}

/// A row without its padding. zerocc_tools/token_rows.py follows the same rules.
class TokenRow {
public:
  TokenRow(const json::object &row, DataShape shape, const JsonLines &lines)
      : row(row), lines(lines), allIds(readList(row, "input_ids", shape, lines)) {
    const json::value *given = row.if_contains("labels");
    allLabels = given && !given->is_null() ? readList(row, "labels", shape, lines) : allIds;
    if (allLabels.size() != allIds.size())
      fail("{}: the row has {} 'labels' for {} 'input_ids'; give one for each, with -100 where "
           "nothing is to be learnt",
           lines.place(), allLabels.size(), allIds.size());

    applyLossMasks();
    findPadding();
    refuseUnsupported();
  }

  std::span<const int32_t> ids() const { return std::span(allIds).subspan(start, length); }
  std::span<const int32_t> labels() const { return std::span(allLabels).subspan(start, length); }

private:
  void applyLossMasks() {
    for (const char *key : {"assistant_masks", "completion_mask", "loss_mask"}) {
      if (!row.contains(key))
        continue;
      std::vector<bool> learnt = readMask(row, key, allIds.size(), lines);
      for (size_t position = 0; position < learnt.size(); ++position)
        if (!learnt[position])
          allLabels[position] = kIgnoredLabel;
    }
  }

  void findPadding() {
    std::vector<bool> mask = readMask(row, "attention_mask", allIds.size(), lines);
    auto first = std::find(mask.begin(), mask.end(), true);
    auto last = std::find(first, mask.end(), false);
    if (std::find(last, mask.end(), true) != mask.end())
      fail("{}: 'attention_mask' has zeros between its ones; remove those tokens", lines.place());
    start = first - mask.begin();
    length = last - first;
  }

  void refuseUnsupported() const {
    auto refusePacked = [&](const char *key) {
      fail("{}: '{}' shows several examples in the row; save one a row, and give --neat_packing",
           lines.place(), key);
    };
    if (const json::array *lengths = findList(row, "seq_lengths", lines);
        lengths && lengths->size() > 1)
      refusePacked("seq_lengths");
    if (const json::array *positions = findList(row, "position_ids", lines))
      for (size_t at = start + 1; at < std::min(start + length, positions->size()); ++at)
        if ((*positions)[at] == json::value(0))
          refusePacked("position_ids");

    if (const json::value *label = row.if_contains("label");
        label && (label->is_array() || *label == json::value(false)))
      fail("{}: 'label' is not read beside 'input_ids'; give 'labels', or remove it",
           lines.place());

    for (const char *key : {"train", "weight"})
      if (const json::value *mark = row.if_contains(key);
          mark && !mark->is_null() && *mark != json::value(true) && *mark != json::value(1) &&
          *mark != json::value(1.0))
        fail("{}: '{}' is not read beside 'input_ids'; give 'labels', or remove it", lines.place(),
             key);
  }

  const json::object &row;
  const JsonLines &lines;
  std::vector<int32_t> allIds, allLabels;
  size_t start = 0, length = 0;
};

/// Rows that deserve one warning between them.
struct Tally {
  int64_t rows = 0;
  std::string firstPlace;

  void add(const JsonLines &lines) {
    if (rows++ == 0)
      firstPlace = lines.place();
  }
};

} // namespace

bool holdsTokenRows(const MappedFile &file) {
  std::string_view first = JsonLines(file, "").nextLine();
  auto has = [&](auto part) { return first.find(part) != std::string_view::npos; };
  // Only the tool reads UTF-16, which has zero bytes, rows that are in a list, and KTO's.
  if (has('\0') || first.starts_with('[') || has(R"("kto_tags")") || has(R"("kl_input_ids")"))
    return false;
  // Within a string the quotes would be escaped.
  return has(R"("input_ids")") || !has('}');
}

Documents readTokenRows(const MappedFile &file, const std::string &name, DataShape shape,
                        int64_t most, const std::filesystem::path &scratchFolder) {
  auto spool = std::make_shared<DocumentSpool>(scratchFolder, /*isText=*/false);
  JsonLines lines(file, name);
  Tally cut;
  for (int64_t count = 0; count < most; ++count) {
    std::optional<json::object> row = lines.next();
    if (!row)
      break;

    TokenRow tokens(*row, shape, lines);
    size_t kept = std::min<size_t>(tokens.ids().size(), shape.rowLength);
    spool->append(tokens.ids().first(kept), tokens.labels().first(kept));
    if (kept < tokens.ids().size())
      cut.add(lines);
  }

  if (cut.rows > 0)
    warn("{}: {} of {} rows, from this one on, are cut to {} tokens; to keep them whole, compile "
         "with a larger --cutoff_len",
         cut.firstPlace, cut.rows, spool->size(), shape.rowLength);
  return spool->finish();
}

} // namespace zerocc::runtime
