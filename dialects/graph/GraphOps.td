// The base classes of the `graph` ops. It includes the files that define them.

#ifndef ZEROCC_DIALECTS_GRAPH_GRAPHOPS_TD
#define ZEROCC_DIALECTS_GRAPH_GRAPHOPS_TD

include "dialects/graph/GraphBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Graph_Op<string mnemonic, list<Trait> traits = []> : Op<Graph_Dialect, mnemonic, traits>;

defvar Derivative = DeclareOpInterfaceMethods<Graph_Differentiable>;
defvar UsesSymbol = DeclareOpInterfaceMethods<SymbolUserOpInterface>;
defvar Signature = " attr-dict `:` functional-type(operands, results)";

// A pure op with one result, a verifier and a derivative.
class Graph_MathOp<string mnemonic, list<Trait> traits = []>
    : Graph_Op<mnemonic, traits # [Pure, Derivative]> {
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = !strconcat("operands", Signature);
  let hasVerifier = 1;
}

// An op that moves elements without changing them.
class Graph_ShapeOp<string mnemonic> : Graph_MathOp<mnemonic, [SameOperandsAndResultElementType]> {
  let hasFolder = 1;
}

include "dialects/graph/TensorOps.td"
include "dialects/graph/CallOps.td"
include "dialects/graph/LowPrecisionOps.td"
include "dialects/graph/CompositeOps.td"
include "dialects/graph/StructureOps.td"

#endif // ZEROCC_DIALECTS_GRAPH_GRAPHOPS_TD
