#ifndef ZEROCC_DIALECTS_GRAPH_GRAPHBASE_TD
#define ZEROCC_DIALECTS_GRAPH_GRAPHBASE_TD

include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Graph_Dialect : Dialect {
  let name = "graph";
  let cppNamespace = "::zerocc::graph";
  let summary = "A model's mathematics on tensors";
  let description = [{
    Tensors have static shapes and at least one axis; a scalar is `tensor<1xf32>`. Elementwise
    arithmetic is written with the `arith` and `math` dialects, on operands of equal shape. Every
    op rounds to its result type, so precision is part of the IR.

    A model is a module with `graph.parameter` ops and a function `@model` that takes one
    micro-batch and returns a loss as a sum and a count, each `tensor<1xf32>`. Its arguments are
    `i32` tensors named by a `graph.input` attribute:

    | Name | Shape | Holds |
    |---|---|---|
    | `input_ids` | rows x length | tokens |
    | `targets` | rows x length | the label of the next position, or -100 |
    | `positions` | rows x length | each token's position in its document |
    | `segments` | rows x length | each token's document within its row |
    | `row_keys` | rows x 2 | the key of each row's random numbers |

    The module's integer attribute `graph.vocabulary` bounds the tokens.

    A model imported from `torch.export` takes `row_keys`, its own inputs as `column0`, `column1`
    and so on, in `f32` or `i32`, and `shares`: the part of the micro-batch that is not filler.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
                           "::mlir::math::MathDialect"];
}

def Graph_Tensor : Type<And<[StaticShapeTensorOf<[F32, BF16, F16, I32, I1]>.predicate,
                             CPred<"::llvm::cast<::mlir::ShapedType>($_self).getRank() > 0">,
                             CPred<"::llvm::cast<::mlir::ShapedType>($_self).getNumElements() > 0">]>,
                        "tensor of f32, bf16, f16, i32 or i1 with a static, non-empty shape",
                        "::mlir::RankedTensorType">;

class Graph_TensorOf<list<Type> elements, string what>
    : Type<And<[Graph_Tensor.predicate, TensorOf<elements>.predicate]>,
           what # " tensor with a static, non-empty shape", "::mlir::RankedTensorType">;

def Graph_Floats : Graph_TensorOf<[F32, BF16, F16], "float">;
def Graph_F32s : Graph_TensorOf<[F32], "f32">;
def Graph_Indices : Graph_TensorOf<[I32], "i32">;
def Graph_Scalar : Type<And<[Graph_F32s.predicate,
                             CPred<"::llvm::cast<::mlir::ShapedType>($_self).getShape().equals({1})">]>,
                        "tensor<1xf32>", "::mlir::RankedTensorType">,
                   BuildableType<"::mlir::RankedTensorType::get({1}, $_builder.getF32Type())">;

class Graph_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::zerocc::graph";
}

def Graph_Reduction : Graph_Enum<"Reduction", "how elements are combined", [
  I32EnumAttrCase<"Sum", 0, "sum">, I32EnumAttrCase<"Max", 1, "max">]>;

def Graph_Initializer : Graph_Enum<"Initializer", "how random weights are drawn", [
  I32EnumAttrCase<"Normal", 0, "normal">, I32EnumAttrCase<"Uniform", 1, "uniform">,
  I32EnumAttrCase<"Constant", 2, "constant">]>;

def Graph_Phase : Graph_Enum<"Phase", "a part of the step", [
  I32EnumAttrCase<"Forward", 0, "forward">, I32EnumAttrCase<"Backward", 1, "backward">,
  I32EnumAttrCase<"Update", 2, "update">]>;

def Graph_Differentiable : OpInterface<"Differentiable"> {
  let cppNamespace = "::zerocc::graph";
  let description = [{ An op that knows its own derivative. }];
  let methods = [
    InterfaceMethod<"Turns the cotangents of the results into those of the operands.",
                    "void", "differentiate", (ins "::zerocc::graph::Backward &":$backward)>
  ];
}

#endif // ZEROCC_DIALECTS_GRAPH_GRAPHBASE_TD
