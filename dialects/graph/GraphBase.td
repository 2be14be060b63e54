// The `graph` dialect, with its attributes, type constraints, enums and op interfaces.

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
    | `lengths` | rows x 1 | the tokens of each row that are not padding |
    | `mean_count` | 1, in `f32` | the step's targets over its micro-batches that are not empty |
    | `answers` | rows x 2, in `f32` | the reference's log-probability, and 1 for a chosen answer, -1 for a rejected one or 0 for filler |
    | `numbers` | 8, in `f32` | the numbers of a preference loss, as `runtime/formats/Objective.h` orders them |
    | `shard` | 1 | this rank's place among those that share its rows; `graph-split-rows` adds it |

    A mixture of experts returns a third `f32` vector, for the metrics: the tokens that went to each
    expert of each layer, and then its balance loss. A model that learns preferences returns last its
    `scores`, rows x 2 in `f32`: each row's log-probability and its reward.

    A model imported from `torch.export` takes `row_keys`, its own inputs as `column0`, `column1`
    and so on, in `f32` or `i32`, and `shares`: the part of the micro-batch that is not filler.

    Passes hand each other these attributes. Any other whose name starts with `graph.` is refused.

    | Attribute | Stands on | Holds |
    |---|---|---|
    | `graph.input` | a function's argument | the input's name |
    | `graph.vocabulary` | the module | the number of tokens, a positive `i64` |
    | `graph.checks` | the module | the message of each check that is tested as the model runs |
    | `graph.variant` | a function | how it differs from others that compute the same, in words |
    | `graph.chunk_rows` | a function | the rows in a chunk of its loss, a positive `i64` |
    | `graph.tiles` | a function | the tiles in which its row-wise ops run, a positive `i64` |
    | `graph.salted` | a function | that its random ops have their salts |
    | `graph.accumulation` | an entry point | the micro-batches that a rank runs, a positive `i64` |
    | `graph.needs_labels` | an op in a function | that it may be left out if the micro-batch has at most this many labels |
    | `graph.again` | a matmul | that it repeats another on purpose, and must not be merged with it |
    | `graph.why_tiled` | the module | why some attention does not run on cuDNN, in words |
  }];
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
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
// Only reads and library calls hold these.
def Graph_Fp8s : StaticShapeTensorOf<[F8E4M3FN, F8E5M2]>;
def Graph_Bytes : StaticShapeTensorOf<[I8]>;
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

def Graph_LibraryCall : OpInterface<"LibraryCall"> {
  let cppNamespace = "::zerocc::graph";
  let description = [{
    An op that runs as one kernel of `kernels/`, named as the op is. Passes know a call only through
    this interface. The op gives its precision rule. Its constraints, cost, aliasing and workspace
    come from the kernel's `CallDefinition`, which the runtime reads too.
  }];
  let methods = [
    InterfaceMethod<"The type that mixed precision gives the float input or output of this name.",
                    "::zerocc::graph::Precision", "getPrecision", (ins "::llvm::StringRef":$name)>,
    InterfaceMethod<"Makes the call add its result to `total`, which saves a buffer and a pass over "
                    "it. Returns false, and changes nothing, if it cannot.",
                    "bool", "addTo", (ins "::mlir::Value":$total)>,

    // `Graph_CallOp` supplies the rest.
    InterfaceMethod<"The inputs that are present, in the order of the op's operands.",
                    "::llvm::SmallVector<::zerocc::graph::NamedValue>", "getNamedInputs", (ins), [{
      ::llvm::SmallVector<::zerocc::graph::NamedValue> inputs;
      for (auto [index, name] : ::llvm::enumerate(ConcreteOp::kInputNames))
        for (::mlir::Value input : $_op.getODSOperands(index))
          inputs.push_back({name, input});
      return inputs;
    }]>,
    InterfaceMethod<"The results that are present.",
                    "::llvm::SmallVector<::zerocc::graph::NamedValue>", "getNamedOutputs", (ins), [{
      ::llvm::SmallVector<::zerocc::graph::NamedValue> outputs;
      for (auto [index, name] : ::llvm::enumerate(ConcreteOp::kOutputNames))
        for (::mlir::Value output : $_op.getODSResults(index))
          outputs.push_back({name, output});
      return outputs;
    }]>
  ];
  let extraClassDeclaration = [{
    ::llvm::StringRef getKernelName() { return getOperation()->getName().stripDialect(); }
    const ::zerocc::kernels::CallDefinition &getDefinition();
    /// The op's own attributes, but for those that have the kernel's default.
    ::llvm::SmallVector<::mlir::NamedAttribute> getOptions();

    /// What the kernel computes and moves.
    ::zerocc::kernels::Work getWork();
    /// The input that the first result is added to, or null. If they have one type, they may share
    /// a buffer.
    ::mlir::Value getInPlaceInput();
    /// The scratch that the kernel needs in the arena.
    int64_t getWorkspaceBytes(::zerocc::kernels::Target target);
  }];
  let verify = [{ return ::zerocc::graph::verifyLibraryCall($_op); }];
}

#endif // ZEROCC_DIALECTS_GRAPH_GRAPHBASE_TD
