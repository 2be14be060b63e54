// Files keep a stack of experts as separate matrices. These are their names and shapes.

#ifndef ZEROCC_RUNTIME_FORMATS_PIECES_H
#define ZEROCC_RUNTIME_FORMATS_PIECES_H

#include "runtime/formats/Plan.h"

namespace zerocc::plan {

struct Piece {
  std::string name;
  std::vector<int64_t> shape;
};

/// Cuts a matrix, or each of a stack, by rows into one piece for each pattern, where `{}` stands
/// for the matrix's number. End to end, the pieces are the tensor.
std::vector<Piece> piecesOf(const std::vector<std::string> &patterns,
                            std::span<const int64_t> shape);

/// None for a parameter that files keep whole.
std::vector<Piece> piecesOf(const Parameter &parameter);

} // namespace zerocc::plan

#endif // ZEROCC_RUNTIME_FORMATS_PIECES_H
