// Declares a parameter with none of the attributes that passes add later.

#ifndef ZEROCC_DIALECTS_GRAPH_PARAMETERS_H
#define ZEROCC_DIALECTS_GRAPH_PARAMETERS_H

#include "dialects/graph/Graph.h"

namespace zerocc::graph {

inline ParameterOp declareParameter(mlir::OpBuilder &builder, mlir::Location location,
                                    llvm::StringRef name, mlir::RankedTensorType type,
                                    Initializer initializer, double scale,
                                    mlir::ArrayAttr aliases = {}) {
  auto parameter = ParameterOp::create(builder, location, mlir::TypeRange(), mlir::ValueRange());
  parameter.setSymName(name);
  parameter.setType(type);
  parameter.setInitializer(initializer);
  parameter.setScale(llvm::APFloat(scale));
  parameter.setAliasesAttr(aliases);
  return parameter;
}

} // namespace zerocc::graph

#endif // ZEROCC_DIALECTS_GRAPH_PARAMETERS_H
