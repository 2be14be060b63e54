// The inputs of an exported language model that rows of tokens can feed.

#ifndef ZEROCC_RUNTIME_FORMATS_TOKENCOLUMNS_H
#define ZEROCC_RUNTIME_FORMATS_TOKENCOLUMNS_H

#include <optional>
#include <string_view>

namespace zerocc::runtime {

enum class TokenColumn { InputIds, Labels, AttentionMask, PositionIds };

/// They have the names that transformers gives them.
inline std::optional<TokenColumn> tokenColumnNamed(std::string_view name) {
  constexpr std::string_view kNames[] = {"input_ids", "labels", "attention_mask", "position_ids"};
  for (size_t index = 0; index < std::size(kNames); ++index)
    if (name == kNames[index])
      return static_cast<TokenColumn>(index);
  return std::nullopt;
}

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_FORMATS_TOKENCOLUMNS_H
