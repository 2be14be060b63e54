// The `sched` dialect's ops.

#ifndef ZEROCC_DIALECTS_SCHED_SCHEDOPS_TD
#define ZEROCC_DIALECTS_SCHED_SCHEDOPS_TD

include "dialects/sched/SchedBase.td"
include "dialects/zero/ZeroBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Sched_Op<string mnemonic, list<Trait> traits = []> : Op<Sched_Dialect, mnemonic, traits>;

class Sched_Command<string mnemonic, list<Trait> traits = []> : Sched_Op<mnemonic, traits> {
  let assemblyFormat = "operands attr-dict `:` type(operands)";
}

defvar UsesSymbol = DeclareOpInterfaceMethods<SymbolUserOpInterface>;
defvar In = Arg<Sched_Buffer, "", [MemRead]>;
defvar Out = Arg<Sched_Buffer, "", [MemWrite]>;
defvar InOut = Arg<Sched_Buffer, "", [MemRead, MemWrite]>;
defvar MaybeIn = Arg<Optional<Sched_Buffer>, "", [MemRead]>;
defvar MaybeOut = Arg<Optional<Sched_Buffer>, "", [MemWrite]>;
defvar MaybeInOut = Arg<Optional<Sched_Buffer>, "", [MemRead, MemWrite]>;
defvar Ins = Arg<Variadic<Sched_Buffer>, "", [MemRead]>;
defvar Outs = Arg<Variadic<Sched_Buffer>, "", [MemWrite]>;
defvar Count = ConfinedAttr<I64Attr, [IntPositive]>;
defvar Margin = DefaultValuedAttr<ConfinedAttr<I64Attr, [IntNonNegative]>, "0">;
defvar Group = (ins DefaultValuedAttr<Count, "1">:$group_stride,
                    DefaultValuedAttr<Count, "1">:$group_size);

//===--- Buffers ---===//

def Sched_GlobalOp : Sched_Op<"global", [Symbol]> {
  let summary = "A buffer that all entry points share";
  let description = [{
    The host fills it before any entry point reads it, with `data` if that is given, unless it is
    `derived`: then `@init` must. `offset` is its place in the arena of the device, or else of the
    `host` or the `disk`.

    Constraints:
    - C1: `data` has the buffer's shape and element type.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Sched_Contents:$contents,
                       TypeAttrOf<Sched_Buffer>:$type, OptionalAttr<ElementsAttr>:$data,
                       UnitAttr:$derived, UnitAttr:$host, OptionalAttr<I64Attr>:$offset,
                       UnitAttr:$disk);
  let assemblyFormat = "$sym_name $contents (`at` $offset^)? attr-dict `:` $type";
  let hasVerifier = 1;
}

def Sched_GetOp : Sched_Op<"get", [Pure, UsesSymbol]> {
  let summary = "A global buffer";
  let description = [{
    Constraints:
    - C1: it names a global of the result's type.
  }];
  let arguments = (ins FlatSymbolRefAttr:$global);
  let results = (outs Sched_Buffer:$result);
  let assemblyFormat = "$global attr-dict `:` type($result)";
}

def Sched_AllocOp : Sched_Op<"alloc"> {
  let summary = "A buffer that lives from its first use to its last";
  let arguments = (ins Sched_Contents:$contents, UnitAttr:$host, OptionalAttr<I64Attr>:$offset);
  let results = (outs Sched_Buffer:$result);
  let assemblyFormat = "$contents (`at` $offset^)? attr-dict `:` type($result)";
}

def Sched_ViewOp : Sched_Op<"view", [Pure]> {
  let summary = "Part of a buffer, from an offset in bytes";
  let description = [{
    Constraints:
    - C1: it lies within the source.
  }];
  let arguments = (ins Sched_Buffer:$source, I64Attr:$offset);
  let results = (outs Sched_Buffer:$result);
  let assemblyFormat = "$source `[` $offset `]` attr-dict `:` type($source) `to` type($result)";
  let hasVerifier = 1;
}

//===--- Order ---===//

def Sched_LoopOp : Sched_Op<"loop", [SingleBlock, NoTerminator, NoRegionArguments,
                                     HasParent<"::mlir::func::FuncOp">]> {
  let summary = "Repeats its body; all streams meet before and after each trip";
  let arguments = (ins Count:$trips);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$trips attr-dict-with-keyword $region";
}

def Sched_AwaitOp : Sched_Op<"await"> {
  let summary = "Makes compute wait here for the commands that use a buffer";
  let description = [{ `sched-streams` turns it into waits for events. }];
  let arguments = (ins Sched_Buffer:$buffer);
  let assemblyFormat = "$buffer attr-dict `:` type($buffer)";
}

def Sched_RecordOp : Sched_Op<"record"> {
  let summary = "Marks the point that its stream has reached";
  let results = (outs Sched_Event:$event);
  let assemblyFormat = "attr-dict";
}

def Sched_WaitOp : Sched_Op<"wait"> {
  let summary = "Holds its stream until an event is reached";
  let description = [{
    Constraints:
    - C1: the event is recorded in the same block.
  }];
  let arguments = (ins Sched_Event:$event);
  let assemblyFormat = "$event attr-dict";
  let hasVerifier = 1;
}

//===--- Compute ---===//

def Sched_LaunchOp : Sched_Command<"launch", [AttrSizedOperandSegments, UsesSymbol]> {
  let summary = "Runs a generated kernel";
  let description = [{
    Constraints:
    - C1: it names a `graph.kernel` with inputs and results of these shapes and types.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Ins:$inputs, Outs:$outputs);
  let assemblyFormat = [{
    $kernel `(` $inputs `)` `to` $outputs attr-dict `:` `(` type($inputs) `)` `to` type($outputs)
  }];
}

def Sched_CallOp : Sched_Command<"call", [AttrSizedOperandSegments]> {
  let summary = "Runs a library call's kernel";
  let description = [{
    Inputs, outputs and options have the names that they have in the `graph` op of the kernel's
    name. `workspace` is scratch, which holds nothing before or after the call.

    ```mlir
    sched.call "matmul" (lhs = %x, rhs = %w) to (result = %y) options {transpose_rhs}
        : memref<8x4xf32>, memref<2x4xf32>, memref<8x2xf32>
    ```

    Constraints:
    - C1: each input and output has a name.
    - C2: a kernel of this name is defined, and accepts the operands and options.
    - C3: an input that the kernel updates in place is its first output.
  }];
  let arguments = (ins StrAttr:$kernel, Ins:$inputs, StrArrayAttr:$input_names, Outs:$outputs,
                       StrArrayAttr:$output_names, OptionalAttr<DictionaryAttr>:$options,
                       MaybeOut:$workspace);
  let assemblyFormat = [{
    $kernel custom<NamedBuffers>($inputs, $input_names)
    `to` custom<NamedBuffers>($outputs, $output_names) (`workspace` $workspace^)?
    (`options` $options^)? attr-dict `:` type(operands)
  }];
  let builders = [
    OpBuilder<(ins "::llvm::StringRef":$kernel,
                   "::llvm::ArrayRef<::zerocc::graph::NamedValue>":$inputs,
                   "::llvm::ArrayRef<::zerocc::graph::NamedValue>":$outputs,
                   "::llvm::ArrayRef<::mlir::NamedAttribute>":$options, "::mlir::Value":$workspace)>
  ];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::llvm::SmallVector<::zerocc::graph::NamedValue> getNamedInputs();
    ::llvm::SmallVector<::zerocc::graph::NamedValue> getNamedOutputs();
    /// Null for an input that is absent.
    ::mlir::Value findInput(::llvm::StringRef name);
    /// Makes a call that `accumulates`, and has no addend yet, add its result to `buffer`.
    void setAddend(::mlir::Value buffer);

    const ::zerocc::kernels::CallDefinition &getDefinition();
    /// The call as its kernel's definition takes it.
    ::zerocc::kernels::Call describe();
  }];
}

def Sched_ClearOp : Sched_Command<"clear"> {
  let summary = "Fills a buffer with zeros";
  let arguments = (ins Out:$destination);
}

def Sched_CopyOp : Sched_Command<"copy"> {
  let summary = "Copies a buffer; in a loop, each trip may take the next part of `source`";
  let description = [{
    In a group of ranks, each takes the part at its index instead.

    Constraints:
    - C1: the source is as large as the destination, times the loop's trips if it `advances`, and
      times the group's size.
  }];
  let arguments = !con((ins In:$source, Out:$destination, UnitAttr:$advances), Group);
  let hasVerifier = 1;
}

def Sched_SumOp : Sched_Command<"sum"> {
  let summary = "Adds equal pieces, in order, to an addend, which may be `out`";
  let description = [{
    Constraints:
    - C1: `addend` has as many elements as `out`, and `pieces` a multiple of that.
  }];
  let arguments = (ins In:$pieces, Out:$out, MaybeIn:$addend);
  let hasVerifier = 1;
}

def Sched_QuantizeOp : Sched_Command<"quantize", [AttrSizedOperandSegments]> {
  let summary = "`zero.quantize`, into a buffer of `!zero.blocks`";
  let arguments = (ins In:$pieces, Out:$out, MaybeInOut:$feedback, MaybeIn:$state,
                       DefaultValuedAttr<Count, "1">:$rows, DefaultValuedAttr<Count, "1">:$columns,
                       DefaultValuedAttr<F32Attr, "0.0">:$beta,
                       DefaultValuedAttr<I64Attr, "0">:$period, UnitAttr:$first);
}

//===--- The update ---===//

def Sched_BeginStepOp : Sched_Command<"begin_step"> {
  let summary = "Clears the statistics and sets the seed of the backward pass";
  let arguments = (ins In:$state, In:$expected_count, Out:$seed, Out:$statistics);
}

def Sched_RecordLossOp : Sched_Command<"record_loss", [AttrSizedOperandSegments]> {
  let summary = "Adds a micro-batch's loss to the statistics; in a loop, each trip records the next";
  let arguments = (ins In:$sum, In:$count, InOut:$statistics, MaybeIn:$routing, MaybeIn:$scores,
                       I64Attr:$micro_batch);
  let assemblyFormat = [{
    $sum `,` $count `,` $statistics (`,` $routing^)? (`scores` $scores^)? attr-dict `:` type(operands)
  }];
}

def Sched_PartialNormOp : Sched_Command<"partial_norm"> {
  let summary = "Adds a gradient to the norm; the ranks of the group each take a slice";
  let arguments = !con((ins In:$gradient, InOut:$statistics), Group);
}

def Sched_DecideOp : Sched_Command<"decide"> {
  let summary = "Decides the step; with no `state` it only reports the loss";
  let arguments = (ins In:$statistics, In:$hyperparameters, In:$expected_count, Out:$decision,
                       MaybeInOut:$state);
}

def Sched_UpdateOp : Sched_Command<"update", [AttrSizedOperandSegments]> {
  let summary = "`zero.update`, in place; the group's ranks hold the shards";
  let description = [{
    The buffers may be a slice of the shard, which has so many elements `before` and `after` them.
  }];
  let arguments = !con((ins Zero_Algorithm:$algorithm, In:$gradient, In:$hyperparameters,
                            In:$decision, MaybeInOut:$master,
                            Arg<Variadic<Sched_Buffer>, "", [MemRead, MemWrite]>:$moments,
                            MaybeOut:$copy, MaybeIn:$undecayed, MaybeIn:$boosted), Group,
                       (ins Margin:$before, Margin:$after));
  let assemblyFormat = "$algorithm operands attr-dict `:` type(operands)";
}

//===--- Communication ---===//

def Sched_CollectiveOp : Sched_Command<"collective"> {
  let summary = "A collective over groups of ranks";
  let description = [{
    A reduce-scatter of floats may leave its sums in float32, and add them to an `addend`. Only CPU
    ranks can do that.

    Constraints:
    - C1: the buffers' sizes fit the kind and the group, and their element types agree but for that.
    - C2: an `addend` is the float32 destination of a reduce-scatter.
  }];
  let arguments = !con((ins Zero_CollectiveKind:$kind, In:$source, Out:$destination,
                            MaybeIn:$addend, OptionalAttr<FlatSymbolRefAttr>:$bucket), Group);
  let assemblyFormat = [{
    $kind $source `to` $destination (`plus` $addend^ `:` type($addend))? attr-dict
    `:` type($source) `to` type($destination)
  }];
  let hasVerifier = 1;
}

def Sched_ExchangeOp : Sched_Command<"exchange", [AttrSizedOperandSegments]> {
  let summary = "An all-to-all with per-peer counts";
  let description = [{
    Each row of `transfers` is a sender, a source and an offset in it, a receiver, a destination and
    an offset in it, and a size. Offsets and sizes count bytes.

    Constraints:
    - C1: every transfer lies within a source and a destination.
  }];
  let arguments = (ins Ins:$sources, Outs:$destinations, DenseI64ArrayAttr:$transfers,
                       FlatSymbolRefArrayAttr:$parameters);
  let assemblyFormat = [{
    $sources `to` $destinations attr-dict `:` type($sources) `to` type($destinations)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    struct Transfer {
      int64_t sender, source, sourceOffset, receiver, destination, destinationOffset, bytes;
    };
    static constexpr size_t kTransferFields = 7;
    ::llvm::SmallVector<Transfer> decodeTransfers();
  }];
}

def Sched_SaveOp : Sched_Command<"save"> {
  let summary = "Writes a whole bucket's parameters to the output model";
  let arguments = (ins Arg<FlatSymbolRefAttr, "", [MemWrite]>:$bucket, In:$weights);
  let assemblyFormat = "$bucket `,` $weights attr-dict `:` type($weights)";
}

#endif // ZEROCC_DIALECTS_SCHED_SCHEDOPS_TD
