// The `sched` dialect's enums, attributes and types.

#ifndef ZEROCC_DIALECTS_SCHED_SCHEDBASE_TD
#define ZEROCC_DIALECTS_SCHED_SCHEDBASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Sched_Dialect : Dialect {
  let name = "sched";
  let cppNamespace = "::zerocc::sched";
  let summary = "Kernels, library calls and collectives on streams, over one arena";
  let description = [{
    Each function is an entry point, and each command becomes one op of the plan. Commands declare
    which buffers they read and write; streams, placement and verification know nothing else of
    them.

    | Attribute | On | Says |
    |---|---|---|
    | `sched.stream` | a command, a record or a wait | the stream that runs it, if that is not `compute` |
    | `sched.rank` | a command | the only rank that runs it |
    | `sched.host` | a command | that it runs on the host |
    | `sched.time` | a command, a record or a wait | its predicted start and duration |
    | `sched.live` | a command | the bytes of each kind of contents that are alive while it runs |
    | `sched.bucket` | a global | the bucket whose state it is |
    | `sched.row_length` | a nested module or an entry point | that it takes these shorter rows |
    | `sched.memory` | a module | what placement found |
    | `sched.prediction` | a module | what the simulation found |
  }];
  let dependentDialects = ["::zerocc::zero::ZeroDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;
}

class Sched_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::zerocc::sched";
}

def Sched_Contents : Sched_Enum<"Contents", "what a buffer holds", [
  I32EnumAttrCase<"Weights", 0, "weights">, I32EnumAttrCase<"Masters", 1, "masters">,
  I32EnumAttrCase<"Moments", 2, "moments">, I32EnumAttrCase<"Gathered", 3, "gathered">,
  I32EnumAttrCase<"Gradients", 4, "gradients">, I32EnumAttrCase<"Activations", 5, "activations">,
  I32EnumAttrCase<"Other", 6, "other">]>;

def Sched_Stream : Sched_Enum<"Stream", "an in-order queue of commands", [
  I32EnumAttrCase<"Compute", 0, "compute">, I32EnumAttrCase<"Collectives", 1, "collectives">,
  I32EnumAttrCase<"CopiesIn", 2, "copies_in">, I32EnumAttrCase<"CopiesOut", 3, "copies_out">,
  I32EnumAttrCase<"Host", 4, "host">]> {
  let genSpecializedAttr = 0;
}

def Sched_StreamAttr : EnumAttr<Sched_Dialect, Sched_Stream, "stream"> {
  let assemblyFormat = "`<` $value `>`";
}

class Sched_Attr<string name, string attrMnemonic> : AttrDef<Sched_Dialect, name> {
  let mnemonic = attrMnemonic;
  let assemblyFormat = "`<` struct(params) `>`";
}

def Sched_Memory : Sched_Attr<"Memory", "memory"> {
  let summary = "sizes of the arenas";
  let description = [{
    `live` is the most bytes that are alive on the device at once, which no placement can beat, and
    `peak` says what holds them.

    Constraints:
    - C1: `peak` gives a number of bytes for some kinds of contents.
  }];
  let parameters = (ins "int64_t":$device, "int64_t":$host, "int64_t":$disk, "int64_t":$live,
                        "::mlir::DictionaryAttr":$peak);
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    int64_t getArenaBytes(::zerocc::zero::Place place) const;
  }];
}

def Sched_Prediction : Sched_Attr<"Prediction", "prediction"> {
  let summary = "totals of a simulated step";
  let description = [{
    Seconds: of the `step`, in which compute waits (`exposed`), of `compute` alone, and of the busiest
    `link` alone. `flops` are the model's, without recomputation, and `peak` is the hardware's rate.
  }];
  let parameters = (ins "::mlir::FloatAttr":$step, "::mlir::FloatAttr":$exposed,
                        "::mlir::FloatAttr":$compute, "::mlir::FloatAttr":$link,
                        "::mlir::FloatAttr":$flops, "::mlir::FloatAttr":$peak);
}

def Sched_Event : TypeDef<Sched_Dialect, "Event"> {
  let mnemonic = "event";
  let summary = "point that a stream reaches";
}

def Sched_Blocks : Type<CPred<"::llvm::isa<::zerocc::zero::BlocksType>($_self)">, "!zero.blocks">;
def Sched_Buffer : StaticShapeMemRefOf<[F32, BF16, F16, F8E4M3FN, F8E5M2, I8, I32, I64, Sched_Blocks]>;

#endif // ZEROCC_DIALECTS_SCHED_SCHEDBASE_TD
