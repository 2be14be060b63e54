// The `zero` dialect's ops.

#ifndef ZEROCC_DIALECTS_ZERO_ZEROOPS_TD
#define ZEROCC_DIALECTS_ZERO_ZEROOPS_TD

include "dialects/graph/GraphBase.td"
include "dialects/zero/ZeroBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

// Few of these ops are Pure: merging two gathers of a bucket would undo the plan.
class Zero_Op<string mnemonic, list<Trait> traits = []> : Op<Zero_Dialect, mnemonic, traits>;

defvar UsesSymbol = DeclareOpInterfaceMethods<SymbolUserOpInterface>;
defvar Signature = " attr-dict `:` functional-type(operands, results)";

//===--- The plan's decisions ---===//

def Zero_MeshOp : Zero_Op<"mesh", [HasParent<"::mlir::ModuleOp">]> {
  let summary = "The ranks, and the ZeRO stage planned for them";
  let arguments = (ins Zero_Axes:$axes,
                       ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<3>]>:$stage);
  let assemblyFormat = "$axes `stage` $stage attr-dict";
}

def Zero_BucketOp : Zero_Op<"bucket", [Symbol, UsesSymbol]> {
  let summary = "Parameters laid end to end, which travel and are updated together";
  let description = [{
    `type` is that of the whole weights. With `sharded`, a rank stores and updates only its shard.
    The whole weights last for one `fetch`, for the `step`, or `always`. With `deferred`, gradients
    add up on each rank and are reduced after the last micro-batch. `muon` updates it with Muon.

    | Attribute | Says |
    |---|---|
    | `shard_group` | that groups of this many ranks each hold all the shards (MiCS) |
    | `secondary_group` | that later gathers stay within groups of this many ranks (hpZ) |
    | `quantized_weights` | the `!zero.blocks` in which it is gathered |
    | `stored` | the type in which it is gathered and read, as its parameters say |
    | `scaled` | the begin, the end and the elements of a group, for each tensor with `graph.scales` |
    | `quantized_storage` | that its frozen weights are kept only in one of those two types |
    | `quantized_gradients` | the `!zero.blocks` in which it is reduced |
    | `quantized_moments` | the `!zero.blocks` in which its moments are stored; after `signed`, a second is `unsigned` |
    | `state_place`, `weights_place` | where the master and moments lie, and the weights |
    | `host_gradient` | that its gradient waits for the update on the host |
    | `host_update` | that the host updates it |
    | `update_overlap` | how many later updates start before its offloaded update is awaited |

    Constraints:
    - C1: it names parameters of its element type, all frozen or none, with an offset for each.
    - C2: they start at multiples of 256 elements, in order, and neither overlap nor overrun.
    - C3: `type` is replicated, but distinct on as many ranks as each parameter has parts. It divides
      into whole blocks of 256 on every rank.
    - C4: only a sharded bucket can drop its whole weights.
    - C5: each group spans the last axes of the mesh, and the secondary lies within the other.
    - C6: `quantized_storage` needs `quantized_weights` or `stored`, and frozen parameters.
    - C7: its parameters are `stored` as it is. Blocks need `quantized_storage`.
    - C8: what is `scaled` lies within it, in groups that are not empty.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<Zero_Flat>:$type,
                       FlatSymbolRefArrayAttr:$parameters, DenseI64ArrayAttr:$offsets,
                       Zero_Residency:$residency, UnitAttr:$sharded, UnitAttr:$deferred,
                       UnitAttr:$muon, OptionalAttr<I64Attr>:$shard_group,
                       OptionalAttr<I64Attr>:$secondary_group,
                       OptionalAttr<TypeAttrOf<Zero_Blocks>>:$quantized_weights,
                       UnitAttr:$quantized_storage,
                       OptionalAttr<TypeAttrOf<Zero_Blocks>>:$quantized_gradients,
                       OptionalAttr<TypeAttrOf<Zero_Blocks>>:$quantized_moments,
                       OptionalAttr<Zero_Place>:$state_place,
                       OptionalAttr<Zero_Place>:$weights_place, UnitAttr:$host_update,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>>:$update_overlap,
                       OptionalAttr<TypeAttr>:$stored,
                       DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$scaled, UnitAttr:$host_gradient);
  let assemblyFormat = [{
    $sym_name $parameters `at` $offsets `keep` $residency (`state` $state_place^)?
    (`weights` $weights_place^)? attr-dict `:` $type
  }];
  let extraClassDeclaration = [{
    ::llvm::SmallVector<graph::ParameterOp> lookupParameters(::mlir::SymbolTable &symbols);
    /// What a rank stores and updates of it, in the given element type.
    FlatType getShardType(::mlir::Type elementType);
    /// The whole weights as kernels read them.
    FlatType getFetchedType();
    /// Whether its FP8 weights are derived from a storage of another type.
    bool isCast() { return getStored() && !getQuantizedStorage(); }
    ::llvm::SmallVector<ScaledTensor> getScaledTensors();
  }];
}

//===--- Buckets within a micro-batch ---===//

def Zero_FetchOp : Zero_Op<"fetch", [UsesSymbol]> {
  let summary = "A bucket's whole weights, however they are stored";
  let description = [{
    Constraints:
    - C1: it names a bucket of the result's type.
  }];
  let arguments = (ins FlatSymbolRefAttr:$bucket);
  let results = (outs Zero_Flat:$result);
  let assemblyFormat = "$bucket attr-dict `:` qualified(type($result))";
}

def Zero_ViewOp : Zero_Op<"view", [Pure]> {
  let summary = "One tensor of a whole bucket, in place";
  let description = [{
    Constraints:
    - C1: the source is replicated, where it is not distinct.
    - C2: the tensor lies within it, and has its element type or is a row of bytes for each block.
  }];
  let arguments = (ins Zero_Flat:$source, I64Attr:$offset);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = !strconcat("$source `[` $offset `]`", Signature);
  let hasVerifier = 1;
}

def Zero_PackOp : Zero_Op<"pack", [Pure]> {
  let summary = "A rank's gradients laid out as a bucket, with zeros between them";
  let description = [{
    The kernels that compute the tensors write them in place.

    Constraints:
    - C1: the result is a partial sum along every axis that is not distinct.
    - C2: each tensor has an offset and the result's element type, and they neither overlap nor
      overrun.
  }];
  let arguments = (ins Variadic<AnyStaticShapeTensor>:$tensors, DenseI64ArrayAttr:$offsets);
  let results = (outs Zero_Flat:$result);
  let assemblyFormat = !strconcat("$tensors `at` $offsets", Signature);
  let hasVerifier = 1;
}

def Zero_ContributeOp : Zero_Op<"contribute", [UsesSymbol]> {
  let summary = "Hands over one micro-batch's gradient of a bucket";
  let description = [{
    Constraints:
    - C1: it names a bucket, and the gradient is a partial sum of its size.
  }];
  let arguments = (ins FlatSymbolRefAttr:$bucket, Zero_Flat:$gradient);
  let assemblyFormat = "$bucket `,` $gradient attr-dict `:` qualified(type($gradient))";
}

def Zero_AwaitGradientOp : Zero_Op<"await_gradient", [UsesSymbol]> {
  let summary = "Waits until the micro-batch's gradient of a bucket has been reduced";
  let description = [{
    It stands for a `zero.await` of a value that `zero-partition` has yet to make.

    Constraints:
    - C1: it names a bucket that is trained.
  }];
  let arguments = (ins FlatSymbolRefAttr:$bucket);
  let assemblyFormat = "$bucket attr-dict";
}

//===--- State ---===//

def Zero_StateOp : Zero_Op<"state", [Symbol, UsesSymbol]> {
  let summary = "Memory of a bucket that outlives a step";
  let description = [{
    A bucket's storage, its `master` or its `frozen` weights, is loaded from the weights file. A
    `moment` starts at zero. A `copy` is derived from the storage, by `@init` and again whenever that changes;
    `zero-verify` checks that. `feedback` is what quantisation has lost of this rank's gradients; it
    starts at zero. `scales` are those of its `scaled` tensors, and are loaded or derived as the
    weights that they decode are.

    Constraints:
    - C1: it names a bucket, which has its size unless it is scales.
    - C2: it is no partial sum, unless it is feedback.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Zero_Role:$role, FlatSymbolRefAttr:$bucket,
                       TypeAttrOf<Zero_Flat>:$type);
  let assemblyFormat = "$sym_name $role `of` $bucket attr-dict `:` $type";
}

def Zero_LoadOp : Zero_Op<"load", [UsesSymbol]> {
  let summary = "The current value of a state";
  let description = [{
    Constraints:
    - C1: it names a state of the result's type.
  }];
  let arguments = (ins FlatSymbolRefAttr:$state);
  let results = (outs Zero_Flat:$result);
  let assemblyFormat = "$state attr-dict `:` qualified(type($result))";
}

def Zero_StoreOp : Zero_Op<"store", [UsesSymbol]> {
  let summary = "Replaces the value of a state";
  let description = [{
    The op that computes the value writes it in place.

    Constraints:
    - C1: it names a state of the value's type.
  }];
  let arguments = (ins FlatSymbolRefAttr:$state, Zero_Flat:$value);
  let assemblyFormat = "$state `,` $value attr-dict `:` qualified(type($value))";
}

def Zero_SaveOp : Zero_Op<"save", [UsesSymbol]> {
  let summary = "Writes a bucket's parameters to the output model, on the first rank's host";
  let description = [{
    Constraints:
    - C1: it names a bucket, and is given its whole weights, with those of distinct ranks end to end.
  }];
  let arguments = (ins FlatSymbolRefAttr:$bucket, Zero_Flat:$weights);
  let assemblyFormat = "$bucket `,` $weights attr-dict `:` qualified(type($weights))";
}

//===--- Collectives ---===//

class Zero_RelayoutOp<string mnemonic, string from, string to, list<Trait> traits = []>
    : Zero_Op<mnemonic, traits> {
  let description = [{
    It runs over the mesh axes whose layout changes. `bucket` is for reports.

    Constraints:
    - C1: only the layout changes.
    - C2: it changes along one axis or several adjacent ones, from `}] # from # "` to `" # to # "`.";
  let arguments = (ins Zero_Flat:$source, OptionalAttr<FlatSymbolRefAttr>:$bucket);
  let results = (outs Zero_Flat:$result);
  let assemblyFormat = [{
    $source (`of` $bucket^)? attr-dict `:` qualified(type($source)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

class Zero_CollectiveOp<string mnemonic, string from, string to>
    : Zero_RelayoutOp<mnemonic, from, to, [Zero_Collective]> {
  let extraClassDeclaration = [{
    CollectiveKind getKind() { return *symbolizeCollectiveKind("}] # mnemonic # [{"); }
    RankGroup getGroup(AxesAttr) { return getSource().getType().groupChangedIn(getType()); }
  }];
}

def Zero_AllGatherOp : Zero_CollectiveOp<"all_gather", "sharded", "replicated"> {
  let summary = "Joins the shards on every rank; or, to save them, the buffers of distinct ranks";
}
def Zero_ReduceScatterOp : Zero_CollectiveOp<"reduce_scatter", "partial", "sharded"> {
  let summary = "Adds the ranks' terms and leaves each rank a shard of the sum";
}
def Zero_AllReduceOp : Zero_CollectiveOp<"all_reduce", "partial", "replicated"> {
  let summary = "Adds the ranks' terms on every rank";
}
def Zero_AllToAllOp : Zero_CollectiveOp<"all_to_all", "partial", "pieces"> {
  let summary = "Sends each term to its shard's owner, who can then add them in a fixed order";
}

def Zero_ShardOp : Zero_RelayoutOp<"shard", "replicated", "sharded"> {
  let summary = "Copies out this rank's part, with no communication";
}

defvar Zero_Activation = Graph_TensorOf<[F32, BF16, F16, I32], "float or i32">;

def Zero_CommunicateOp : Zero_Op<"communicate", [Pure, Zero_Collective,
    SameOperandsAndResultElementType, DeclareOpInterfaceMethods<Graph_Differentiable>]> {
  let summary = "A collective on an activation, over a named axis of the mesh";
  let description = [{
    The ranks' parts lie along the tensor's first axis, in rank order. An `all_gather` joins them, a
    `reduce_scatter` leaves each rank the sum of its own, and an `all_to_all` sends each to its rank.
    `zero-plan` gives the mesh the axes that these ops name.

    ```mlir
    %heads = zero.communicate all_to_all %rows over sequence 2 : tensor<2x64xf32> -> tensor<2x64xf32>
    ```

    Constraints:
    - C1: the axis is `expert` or `sequence`.
    - C2: the shapes fit the kind and the number of ranks.
    - C3: only floats are summed.
  }];
  let arguments = (ins Zero_CollectiveKind:$kind, Zero_Activation:$source, Zero_AxisKind:$axis,
                       ConfinedAttr<I64Attr, [IntPositive]>:$ranks);
  let results = (outs Zero_Activation:$result);
  let assemblyFormat = [{
    $kind $source `over` $axis $ranks attr-dict `:` type($source) `->` type($result)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    RankGroup getGroup(AxesAttr mesh) { return mesh.groupAlong(getAxis()); }
    ::mlir::FlatSymbolRefAttr getBucketAttr() { return {}; }
  }];
}

defvar Zero_Awaitable = AnyTypeOf<[Zero_Flat, Zero_Evicted]>;

def Zero_AwaitOp : Zero_Op<"await", [AllTypesMatch<["value", "result"]>]> {
  let summary = "Makes compute wait here for the transfers that produce or store a value";
  let description = [{
    Without it, compute waits only when it needs the value. Waiting sooner frees the buffers that
    the transfers pass through.
  }];
  let arguments = (ins Zero_Awaitable:$value);
  let results = (outs Zero_Awaitable:$result);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

class Zero_CopiesActivation<string tensor, string evicted> : TypesMatchWith<
    "the evicted type is that of the tensor", tensor, evicted,
    "EvictedType::get($_ctxt, ::llvm::cast<::mlir::RankedTensorType>($_self))">;

def Zero_EvictOp : Zero_Op<"evict", [Zero_CopiesActivation<"tensor", "result">]> {
  let summary = "Copies an activation to the host";
  let arguments = (ins AnyStaticShapeTensor:$tensor);
  let results = (outs Zero_Evicted:$result);
  let assemblyFormat = "$tensor attr-dict `:` type($tensor)";
}

def Zero_RestoreOp : Zero_Op<"restore", [Zero_CopiesActivation<"result", "evicted">]> {
  let summary = "Copies an activation back to the device";
  let arguments = (ins Zero_Evicted:$evicted);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "$evicted attr-dict `:` type($result)";
}

def Zero_MoveOp : Zero_Op<"move", [Pure]> {
  let summary = "Copies a buffer between the host and the device or the disk";
  let description = [{
    It may write over an `earlier` value that nothing needs any more.

    Constraints:
    - C1: only the place changes, and one end is the host.
    - C2: `earlier` has the result's type.
  }];
  let arguments = (ins Zero_Flat:$source, Optional<Zero_Flat>:$earlier);
  let results = (outs Zero_Flat:$result);
  let assemblyFormat = [{
    $source (`over` $earlier^ `:` qualified(type($earlier)))? attr-dict
    `:` qualified(type($source)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Zero_QuantizeOp : Zero_Op<"quantize", [UsesSymbol]> {
  let summary = "Quantises a buffer, or the sum of its pieces, in one pass";
  let description = [{
    Its elements are taken as `rows` x `columns` parts and written column by column. That lets a
    reduction along the last mesh axis come before one along the first.

    With `feedback` it adds that state first and leaves the new error in it, as a running mean with
    weight `beta`. The `first` op of a step resets it after an overflow, and every `period` updates.

    Constraints:
    - C1: the result is quantised, and laid out like `term` with its pieces added into shards.
    - C2: a rank's elements divide into `rows` x `columns` parts of whole blocks.
    - C3: `feedback` names a feedback state that is laid out like the result.
  }];
  let arguments = (ins Zero_Flat:$term, DefaultValuedAttr<I64Attr, "1">:$rows,
                       DefaultValuedAttr<I64Attr, "1">:$columns,
                       OptionalAttr<FlatSymbolRefAttr>:$feedback,
                       DefaultValuedAttr<F32Attr, "0.0">:$beta,
                       DefaultValuedAttr<I64Attr, "0">:$period, UnitAttr:$first);
  let results = (outs Zero_Flat:$result);
  let builders = [OpBuilder<(ins "FlatType":$type, "::mlir::Value":$term), [{
    $_state.addOperands(term);
    $_state.addTypes(type);
  }]>];
  let assemblyFormat = !strconcat("$term", Signature);
}

def Zero_SumOp : Zero_Op<"sum", [Pure]> {
  let summary = "Adds a buffer, or its pieces in rank order, to a running total";
  let description = [{
    It adds in float32 and rounds once. With no `total` it starts one, or just converts or
    dequantises.

    Constraints:
    - C1: the result is laid out like `term`, with its pieces added into shards.
    - C2: `total` differs from the result at most in element type.
    - C3: neither is quantised.
  }];
  let arguments = (ins Zero_Flat:$term, Optional<Zero_Flat>:$total);
  let results = (outs Zero_Flat:$result);
  let assemblyFormat = !strconcat("$term (`into` $total^)?", Signature);
  let hasVerifier = 1;
}

def Zero_MaximaOp : Zero_Op<"maxima", [UsesSymbol]> {
  let summary = "The largest magnitude in this rank's part of each `scaled` tensor of a bucket";
  let description = [{
    Each rank's shard of the result has a place for every tensor that is cast. This op fills those
    from `first` on, and keeps the others of `earlier`.

    Constraints:
    - C1: it names a bucket that is cast to FP8, and is given its shard.
    - C2: the result is `f32`, sharded along every axis, has those places, and is like `earlier`.
  }];
  let arguments = (ins FlatSymbolRefAttr:$bucket, Zero_Flat:$weights, I64Attr:$first,
                       Optional<Zero_Flat>:$earlier);
  let results = (outs Zero_Flat:$result);
  let assemblyFormat = !strconcat("$weights `of` $bucket `at` $first (`into` $earlier^)?", Signature);
}

def Zero_CastOp : Zero_Op<"cast", [UsesSymbol]> {
  let summary = "Rounds a shard to FP8, each tensor by the scale that all ranks' maxima give it";
  let description = [{
    Constraints:
    - C1: it names a bucket that is cast to FP8, is given its shard, and gives that in FP8.
    - C2: the maxima are replicated, and each rank's have a place for its tensors from `first` on.
  }];
  let arguments = (ins FlatSymbolRefAttr:$bucket, Zero_Flat:$weights, Zero_Flat:$maxima,
                       I64Attr:$first);
  let results = (outs Zero_Flat:$result, Zero_Flat:$scales);
  let assemblyFormat = !strconcat("$weights `of` $bucket `within` $maxima `at` $first", Signature);
}

//===--- The update ---===//

def Zero_ApplyOp : Zero_Op<"apply", [UsesSymbol]> {
  let summary = "Hands a bucket's gradient of the whole step to the optimizer";
  let description = [{
    Constraints:
    - C1: it names a bucket, and the gradient is reduced and sharded as the bucket is.
  }];
  let arguments = (ins FlatSymbolRefAttr:$bucket, Zero_Flat:$gradient);
  let assemblyFormat = "$bucket `,` $gradient attr-dict `:` qualified(type($gradient))";
}

def Zero_StatisticsOp : Zero_Op<"statistics"> {
  let summary = "This rank's losses, and its part of the gradients' norm";
  let description = [{
    Ranks that hold replicas divide the elements among them, so each counts once. Gradients on the
    host pass through the device one at a time.

    Constraints:
    - C1: every gradient is reduced.
    - C2: the result is a partial sum of `i64` along every axis.
  }];
  let arguments = (ins Variadic<Zero_Flat>:$gradients);
  let results = (outs Zero_Flat:$result);
  let assemblyFormat = !strconcat("$gradients", Signature);
  let hasVerifier = 1;
}

def Zero_DecideOp : Zero_Op<"decide"> {
  let summary = "Decides the step on the device: loss, norm, clip factor, overflow and rate";
  let description = [{
    With `report_only` it works out the loss and leaves the optimizer's state alone.

    Constraints:
    - C1: the statistics are replicated.
  }];
  let arguments = (ins Zero_Flat:$statistics, UnitAttr:$report_only);
  let results = (outs Zero_Decision:$result);
  let assemblyFormat = "$statistics attr-dict `:` qualified(type($statistics))";
  let hasVerifier = 1;
}

def Zero_UpdateOp : Zero_Op<"update"> {
  let summary = "Unscales, clips and applies a gradient in one pass";
  let description = [{
    `state` is the master followed by the algorithm's moments; `muon_momentum` has no master. The
    results are the new state and, if there is one more, a copy of the new master in another type,
    or Muon's direction. `undecayed` lists pairs that bound the elements without weight decay,
    and `boosted` those whose rate LoRA+ raises.

    Constraints:
    - C1: the gradient is reduced.
    - C2: it has as many buffers of state as the algorithm needs, in float32 or, for a moment, blocks.
    - C3: state and results are laid out like the gradient, and the results start with the state.
  }];
  let arguments = (ins Zero_Algorithm:$algorithm, Zero_Flat:$gradient, Variadic<Zero_Flat>:$state,
                       Zero_Decision:$decision,
                       DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$undecayed,
                       DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$boosted);
  let results = (outs Variadic<Zero_Flat>:$updated);
  let assemblyFormat = [{
    $algorithm $gradient `to` $state `by` $decision attr-dict
    `:` qualified(type($gradient)) `to` type($state) `->` type($updated)
  }];
  let hasVerifier = 1;
}

//===--- Whole matrices on one rank ---===//

def Zero_ToOwnersOp : Zero_Op<"to_owners"> {
  let summary = "Brings tensors out of their sources, whole, to their owners, in one exchange";
  let description = [{
    A result of three axes is a batch of matrices, which take their sources, offsets and names in turn.

    Constraints:
    - C1: each tensor or matrix of a batch has a source, an offset and a name, and lies within that
      source.
    - C2: every source is reduced.
    - C3: the owners are distinct ranks of the mesh.
  }];
  let arguments = (ins Variadic<Zero_Flat>:$sources, DenseI64ArrayAttr:$offsets,
                       FlatSymbolRefArrayAttr:$parameters);
  let results = (outs Variadic<Zero_Owned>:$tensors);
  let assemblyFormat = !strconcat("$sources `at` $offsets `of` $parameters", Signature);
  let hasVerifier = 1;
}

def Zero_FromOwnersOp : Zero_Op<"from_owners", [AttrSizedOperandSegments]> {
  let summary = "Puts each owner's tensor back into a bucket, in one exchange";
  let description = [{
    Tensor `i`, counting each matrix of a batch, goes to `destinations[targets[i]]`. The results are
    the destinations afterwards.

    Constraints:
    - C1 to C3 of `zero.to_owners`.
    - C4: each tensor names a destination, and the results have the destinations' types.
  }];
  let arguments = (ins Variadic<Zero_Owned>:$tensors, Variadic<Zero_Flat>:$destinations,
                       DenseI64ArrayAttr:$targets, DenseI64ArrayAttr:$offsets,
                       FlatSymbolRefArrayAttr:$parameters);
  let results = (outs Variadic<Zero_Flat>:$updated);
  let assemblyFormat = [{
    $tensors `into` $destinations $targets `at` $offsets `of` $parameters attr-dict
    `:` type($tensors) `into` type($destinations) `->` type($updated)
  }];
  let hasVerifier = 1;
}

def Zero_OrthogonalizeOp : Zero_Op<"orthogonalize", [Pure, AllTypesMatch<["matrix", "result"]>]> {
  let summary = "Muon's Newton-Schulz iteration";
  let description = [{
    Constraints:
    - C1: the operand is a whole, reduced matrix or a batch of them on one owner: never a shard or a
      partial sum.
  }];
  let arguments = (ins AnyType:$matrix);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$matrix attr-dict `:` type($matrix)";
  let hasVerifier = 1;
}

def Zero_OnOwnerOp : Zero_Op<"on_owner", [SingleBlock, IsolatedFromAbove,
                                          AllTypesMatch<["operand", "result"]>]> {
  let summary = "Runs `graph` ops on the one rank that owns a tensor";
  let description = [{
    Constraints:
    - C1: the body takes and yields the owned tensor's type.
    - C2: the body holds no other `zero` op, since the other ranks would not join a collective.
  }];
  let arguments = (ins Zero_Owned:$operand);
  let results = (outs Zero_Owned:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$operand attr-dict `:` qualified(type($operand)) $region";
  let hasRegionVerifier = 1;
}

def Zero_YieldOp : Zero_Op<"yield", [Pure, Terminator, HasParent<"OnOwnerOp">]> {
  let summary = "The result of `zero.on_owner`";
  let arguments = (ins AnyStaticShapeTensor:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

#endif // ZEROCC_DIALECTS_ZERO_ZEROOPS_TD
