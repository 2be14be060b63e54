// The `zero` dialect's enums, attributes, types and interfaces.

#ifndef ZEROCC_DIALECTS_ZERO_ZEROBASE_TD
#define ZEROCC_DIALECTS_ZERO_ZEROBASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Zero_Dialect : Dialect {
  let name = "zero";
  let cppNamespace = "::zerocc::zero";
  let summary = "How weights, gradients and optimizer state are spread over ranks";
  let description = [{
    A value's type says what it is along each axis of the rank mesh, so an op that needs a reduced
    gradient or a whole matrix cannot be given anything else. Plain tensors are each rank's own.

    Every rank runs the same program. A collective starts where it stands, and compute waits for it
    at its first use or at a `zero.await`.

    The planner leaves its decisions about single ops as attributes. Distances count compute ops:
    kernels, library calls and collectives on activations.

    | Attribute | On | Says |
    |---|---|---|
    | `zero.fetch` | a read | the number of the gather that serves it |
    | `zero.lead` | a read or a fetch | how far ahead of its first use that gather starts |
    | `zero.repeat_fetch`, `zero.repeat_lead` | a read | the same, for when its user is recomputed |
    | `zero.recompute` | a forward op | before which compute op it runs again |
    | `zero.repeat` | an op | that it is such a second run |
    | `zero.evict` | a forward op | for each result that goes to the host: its number, and how much later its copy is awaited and the copy back starts |
    | `zero.chosen` | a variant of `@train` | that it is the one to keep |
    | `zero.plan` | the module | the planner's estimate and its reasons |
    | `zero.hardware` | the module | the rates, `ranks_per_node` and `target` to plan for |
  }];
  let dependentDialects = ["::zerocc::graph::GraphDialect", "::mlir::scf::SCFDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;
}

//===--- Enums ---===//

class Zero_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::zerocc::zero";
}

def Zero_AxisKind : Zero_Enum<"AxisKind", "what the ranks along a mesh axis divide among them", [
  I32EnumAttrCase<"Node", 0, "node">, I32EnumAttrCase<"Data", 1, "data">,
  I32EnumAttrCase<"Expert", 2, "expert">, I32EnumAttrCase<"Sequence", 3, "sequence">]>;

def Zero_Layout : Zero_Enum<"Layout", "what the ranks along a mesh axis hold", [
  I32EnumAttrCase<"Replicated", 0, "replicated">, I32EnumAttrCase<"Sharded", 1, "sharded">,
  I32EnumAttrCase<"Partial", 2, "partial">, I32EnumAttrCase<"Pieces", 3, "pieces">,
  I32EnumAttrCase<"Distinct", 4, "distinct">]>;

def Zero_CollectiveKind : Zero_Enum<"CollectiveKind", "a collective", [
  I32EnumAttrCase<"AllGather", 0, "all_gather">,
  I32EnumAttrCase<"ReduceScatter", 1, "reduce_scatter">,
  I32EnumAttrCase<"AllReduce", 2, "all_reduce">, I32EnumAttrCase<"AllToAll", 3, "all_to_all">]>;

def Zero_Place : Zero_Enum<"Place", "where memory lies or an op runs", [
  I32EnumAttrCase<"Device", 0, "device">, I32EnumAttrCase<"Host", 1, "host">,
  I32EnumAttrCase<"Disk", 2, "disk">]>;

def Zero_Residency : Zero_Enum<"Residency", "how long a bucket's whole weights are kept", [
  I32EnumAttrCase<"Fetch", 0, "fetch">, I32EnumAttrCase<"Step", 1, "step">,
  I32EnumAttrCase<"Always", 2, "always">]>;

def Zero_Role : Zero_Enum<"Role", "what a state holds", [
  I32EnumAttrCase<"Master", 0, "master">, I32EnumAttrCase<"Frozen", 1, "frozen">,
  I32EnumAttrCase<"Moment", 2, "moment">, I32EnumAttrCase<"Copy", 3, "copy">,
  I32EnumAttrCase<"Feedback", 4, "feedback">, I32EnumAttrCase<"Scales", 5, "scales">]>;

def Zero_Codebook : Zero_Enum<"Codebook", "what the elements of quantised blocks stand for", [
  I32EnumAttrCase<"Integers", 0, "integers">, I32EnumAttrCase<"NF4", 1, "nf4">,
  I32EnumAttrCase<"FP4", 2, "fp4">, I32EnumAttrCase<"Signed", 3, "signed">,
  I32EnumAttrCase<"Unsigned", 4, "unsigned">]>;

def Zero_Algorithm : Zero_Enum<"Algorithm", "an optimizer's rule for one element", [
  I32EnumAttrCase<"AdamW", 0, "adamw">, I32EnumAttrCase<"Adam", 1, "adam">,
  I32EnumAttrCase<"Lion", 2, "lion">, I32EnumAttrCase<"Sgd", 3, "sgd">,
  I32EnumAttrCase<"Adagrad", 4, "adagrad">, I32EnumAttrCase<"MuonMomentum", 5, "muon_momentum">,
  I32EnumAttrCase<"MuonApply", 6, "muon_apply">]>;

//===--- Attributes ---===//

class Zero_Attr<string name, string attrMnemonic> : AttrDef<Zero_Dialect, name> {
  let mnemonic = attrMnemonic;
}

def Zero_Axes : Zero_Attr<"Axes", "axes"> {
  let summary = "named axes of the rank mesh";
  let description = [{
    `[node 2, data 4, sequence 2]` is 16 ranks, numbered with the last axis running fastest.

    | Along | Ranks |
    |---|---|
    | `node` | are on different nodes, and have different micro-batches |
    | `data` | have different micro-batches; an axis with no name is this |
    | `expert` | have different micro-batches, and hold different experts |
    | `sequence` | share their micro-batches |

    A name may stand on several adjacent axes, where hpZ or MiCS groups divide it.

    Constraints:
    - C1: there is an axis, and each has a rank.
    - C2: axes of one name are adjacent.
  }];
  let parameters = (ins ArrayRefParameter<"::zerocc::zero::Axis">:$axes);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    int64_t getRanks() const;
    /// The ranks along the axes of that name.
    RankGroup groupAlong(AxisKind kind) const;
    /// The ranks along the axes that `isChosen` picks by their index. They must be adjacent.
    RankGroup groupAlong(::llvm::function_ref<bool(size_t)> isChosen) const;
  }];
}

def Zero_Reason : Zero_Attr<"Reason", "reason"> {
  let summary = "one choice of the planner, and why it was made";
  let parameters = (ins StringRefParameter<>:$subject, StringRefParameter<>:$choice,
                        StringRefParameter<>:$reason);
  let assemblyFormat = "`<` params `>`";
}

def Zero_Plan : Zero_Attr<"Plan", "plan"> {
  let summary = "what the planner expects of a step";
  let description = [{
    `bytes` are the most that are alive on a device at once. `collectives` and `sent` count a rank's
    collectives and the bytes that it sends in them, without Muon's exchanges. `settings` name the
    plan, for shorter rows to follow, and `chunkRows` is the height of the loss's chunks or 0.

    If no plan fits, `activations` are the most that those hold in this one, and `leastActivations` what
    they would with any amount of host memory.
  }];
  let parameters = (ins "int64_t":$bytes, "::mlir::FloatAttr":$seconds, "int64_t":$collectives,
                        "int64_t":$sent, "int64_t":$chunkRows,
                        "::mlir::DenseI64ArrayAttr":$settings,
                        DefaultValuedParameter<"int64_t", "0">:$activations,
                        DefaultValuedParameter<"int64_t", "0">:$leastActivations,
                        OptionalArrayRefParameter<"ReasonAttr">:$reasons);
  let assemblyFormat = [{
    `<` struct($bytes, $seconds, $collectives, $sent, $chunkRows, $settings, $activations,
               $leastActivations)
    (`reasons` `[` $reasons^ `]`)? `>`
  }];
}

//===--- Types ---===//

class Zero_Type<string name, string typeMnemonic, list<Trait> traits = []>
    : TypeDef<Zero_Dialect, name, traits> {
  let mnemonic = typeMnemonic;
}

// Named here, since including its definition would generate the interface a second time.
def Zero_FitsInBuffers : NativeTypeTrait<"Trait"> {
  let cppNamespace = "::mlir::MemRefElementTypeInterface";
}

def Zero_Blocks : Zero_Type<"Blocks", "blocks", [Zero_FitsInBuffers]> {
  let summary = "stored form of quantised floats";
  let description = [{
    An element type. `!zero.blocks<256 x i8, f32>` stores floats in blocks of 256, each as an `i8`,
    with one `f32` scale after each block. Shapes count the floats, so partitioning, gathers and
    offload treat it as any other element type.

    With a codebook, an element is a place in one of bitsandbytes' tables: `nf4` and `fp4` for QLoRA,
    and `signed` and `unsigned` for 8-bit AdamW. In `!zero.blocks<64 x i4, i8, nf4>` the scales are
    such places too, which is double quantisation.

    Constraints:
    - C1: the format is an integer or a float of 4 or 8 bits, and the scale is a float of whole bytes
      or, with a codebook, an `i8`.
    - C2: the block size is even and divides 256, so that no block straddles two tensors or ranks.
  }];
  let parameters = (ins "int64_t":$blockSize, "::mlir::Type":$format, "::mlir::Type":$scale,
                        DefaultValuedParameter<"::zerocc::zero::Codebook",
                                               "Codebook::Integers">:$codebook);
  let assemblyFormat = "`<` $blockSize `x` $format `,` $scale (`,` $codebook^)? `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// ZeRO++'s form: integers of that many bits in blocks of 256, with float32 scales.
    static BlocksType getIntegers(::mlir::MLIRContext *context, unsigned bits);
    /// QLoRA's weights, and a moment of 8-bit AdamW.
    static BlocksType getFourBit(::mlir::MLIRContext *context, Codebook codebook, bool nested);
    static BlocksType getMoment(::mlir::MLIRContext *context, Codebook codebook);

    /// Whether its scales are quantised too.
    bool isNested() const { return getScale().isInteger(); }
  }];
}

def Zero_Flat : Zero_Type<"Flat", "flat"> {
  let summary = "flat buffer over the rank mesh";
  let description = [{
    `!zero.flat<4096 x bf16, node 2 partial, data 8 sharded>` has 4096 elements on a mesh of 2 x 8
    ranks. Along each axis the ranks hold:

    | | |
    |---|---|
    | `replicated` | the same elements |
    | `sharded` | consecutive equal parts |
    | `partial` | terms of a sum |
    | `pieces` | every rank's term of their own shard, in rank order and not yet added |
    | `distinct` | other experts' weights: each has a buffer of this size to itself |

    It lies on the device unless `host` or `disk` follows the axes.

    Constraints:
    - C1: the elements are floats, `i64` or `!zero.blocks`.
    - C2: they divide equally among the shards, in whole blocks.
  }];
  let parameters = (ins "int64_t":$elements, "::mlir::Type":$elementType, "AxesAttr":$mesh,
                        ArrayRefParameter<"::zerocc::zero::Layout">:$layouts,
                        "::zerocc::zero::Place":$place);
  let builders = [TypeBuilderWithInferredContext<(ins "int64_t":$elements,
      "::mlir::Type":$elementType, "AxesAttr":$mesh, "Layout":$layout), [{
    return $_get(elementType.getContext(), elements, elementType, mesh,
                 ::llvm::SmallVector<Layout>(mesh.getAxes().size(), layout), Place::Device);
  }]>];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// The product of the axes that have this layout.
    int64_t count(Layout layout) const;
    /// What one rank holds.
    int64_t getLocalElements() const { return getElements() / count(Layout::Sharded); }
    bool has(Layout layout) const { return ::llvm::is_contained(getLayouts(), layout); }
    /// Whether every term of its sum has been added.
    bool isReduced() const { return !has(Layout::Partial) && !has(Layout::Pieces); }
    bool isQuantized() const;

    FlatType with(::mlir::Type elementType) const;
    FlatType on(Place place) const;
    FlatType replace(Layout from, Layout to) const;
    /// Replaces a layout only along the last axes, which span groups of that many adjacent ranks.
    FlatType replaceWithin(int64_t ranks, Layout from, Layout to) const;

    /// The buffers of all distinct ranks, end to end, on each of them.
    FlatType joinDistinct() const;

    /// The ranks along the axes that have this layout.
    RankGroup group(Layout layout) const;
    /// The ranks along the axes on which `other` has another layout.
    RankGroup groupChangedIn(FlatType other) const;
  }];
}

def Zero_Owned : Zero_Type<"Owned", "owned"> {
  let summary = "whole, reduced tensor that one rank holds";
  let parameters = (ins "::mlir::RankedTensorType":$tensor, "int64_t":$owner);
  let assemblyFormat = "`<` $tensor `on` $owner `>`";
  let extraClassDeclaration = [{
    /// A tensor of three axes is a batch, whose matrices may lie in different buckets.
    int64_t getParts() const { return getTensor().getRank() == 3 ? getTensor().getDimSize(0) : 1; }
    ::mlir::RankedTensorType getPartType() const {
      return getTensor().clone(getTensor().getShape().drop_front(getTensor().getRank() == 3));
    }
  }];
}

def Zero_Evicted : Zero_Type<"Evicted", "evicted"> {
  let summary = "activation that waits on the host";
  let parameters = (ins "::mlir::RankedTensorType":$tensor);
  let assemblyFormat = "`<` $tensor `>`";
}

def Zero_Decision : Zero_Type<"Decision", "decision"> {
  let summary = "step's clip factor, learning rate and verdict on overflow, on the device";
}

//===--- Interfaces ---===//

def Zero_Collective : OpInterface<"Collective"> {
  let cppNamespace = "::zerocc::zero";
  let description = [{
    A collective from its one operand to its one result, of a bucket or of an activation. Lowering,
    and so costs, streams, verification and reports, know no more of it than this.
  }];
  let methods = [
    InterfaceMethod<"", "::zerocc::zero::CollectiveKind", "getKind">,
    InterfaceMethod<"The ranks that take part.", "::zerocc::zero::RankGroup", "getGroup",
                    (ins "::zerocc::zero::AxesAttr":$mesh)>,
    InterfaceMethod<"The bucket that it carries, for reports; null for an activation.",
                    "::mlir::FlatSymbolRefAttr", "getBucketAttr">
  ];
}

#endif // ZEROCC_DIALECTS_ZERO_ZEROBASE_TD
