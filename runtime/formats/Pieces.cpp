// Writes out the names of a parameter's pieces.

#include "runtime/formats/Pieces.h"

namespace zerocc::plan {

std::vector<Piece> piecesOf(const std::vector<std::string> &patterns,
                            std::span<const int64_t> shape) {
  constexpr std::string_view kNumber = "{}";
  std::vector<Piece> pieces;
  if (patterns.empty())
    return pieces;

  int64_t matrices = shape.size() == 3 ? shape[0] : 1, rows = shape[shape.size() - 2];
  for (int64_t matrix = 0; matrix < matrices; ++matrix)
    for (std::string name : patterns) {
      if (size_t at = name.find(kNumber); at != std::string::npos)
        name.replace(at, kNumber.size(), std::to_string(matrix));
      pieces.push_back({std::move(name), {rows / std::ssize(patterns), shape.back()}});
    }
  return pieces;
}

std::vector<Piece> piecesOf(const Parameter &parameter) {
  std::vector<std::string> patterns;
  for (const flatbuffers::String *pattern : items(parameter.pieces()))
    patterns.emplace_back(text(pattern));

  auto shape = items(parameter.shape());
  return piecesOf(patterns, std::vector<int64_t>(shape.begin(), shape.end()));
}

} // namespace zerocc::plan
