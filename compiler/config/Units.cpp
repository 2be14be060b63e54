// Parses sizes and rates that are written with units.

#include "compiler/config/Units.h"

#include "runtime/base/Error.h"

#include "llvm/ADT/StringRef.h"

#include <charconv>
#include <optional>
#include <span>

namespace zerocc {
namespace {

using Unit = std::pair<const char *, double>;

constexpr Unit kByteUnits[] = {{"B", 1},        {"kB", 1e3},     {"MB", 1e6},
                               {"GB", 1e9},     {"TB", 1e12},    {"KiB", 0x1p10},
                               {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}};
constexpr Unit kBitUnits[] = {{"Mbit", 1e6 / 8}, {"Gbit", 1e9 / 8}, {"Tbit", 1e12 / 8},
                              {"Mbps", 1e6 / 8}, {"Gbps", 1e9 / 8}, {"Tbps", 1e12 / 8}};
constexpr Unit kNoUnit[] = {{"", 1}};

std::optional<double> bytesOf(llvm::StringRef text, std::span<const Unit> units) {
  double count = 0;
  auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  llvm::StringRef unit = text.drop_front(end - text.begin()).trim();
  for (auto [name, bytes] : units)
    if (error == std::errc() && unit.equals_insensitive(name) && count >= 0 &&
        count * bytes <= 0x1p60)
      return count * bytes;
  return std::nullopt;
}

} // namespace

int64_t parseSize(std::string_view text, std::string_view place) {
  for (std::optional<double> bytes : {bytesOf(text, kByteUnits), bytesOf(text, kNoUnit)})
    if (bytes)
      return static_cast<int64_t>(*bytes);
  fail("{} is '{}'; write a size such as 70GiB, 1500MiB or 80GB, or plain bytes", place, text);
}

double parseRate(std::string_view text, std::string_view place) {
  llvm::StringRef amount = text;
  amount.consume_back("/s");
  // Bits and bytes are a factor of eight apart, so neither "400" nor "400Gb" is guessed at.
  if (!amount.ends_with("b"))
    for (std::optional<double> bytes : {bytesOf(amount, kByteUnits), bytesOf(amount, kBitUnits)})
      if (bytes && *bytes >= 1)
        return *bytes;
  fail("{} is '{}'; write a rate above zero in bits or bytes a second, such as 100Gbit or 400GB",
       place, text);
}

} // namespace zerocc
