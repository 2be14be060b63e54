// The passes that make and check a schedule. The examples leave out types that do not matter.

include "mlir/Pass/PassBase.td"

class SchedPass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::zerocc::sched::SchedDialect"];
}

def SchedLower : SchedPass<"sched-lower"> {
  let summary = "Turns values into buffers and ops into commands";
  let description = [{
    An op writes its result where it is wanted: into a gradient bucket, a state, or the total that
    it adds to. Reshapes and ranges of rows are views. A collective over one rank disappears.

    ```mlir
    %dw = graph.matmul %x, %dy {transpose_lhs}
    %packed = zero.pack %dw at [0]
    %reduced = zero.reduce_scatter %packed
    ```

    becomes

    ```mlir
    %packed = sched.alloc gradients
    %dw = sched.view %packed[0]
    sched.call "matmul" (lhs = %x, rhs = %dy) to (result = %dw) options {transpose_lhs}
    %reduced = sched.alloc gradients
    sched.collective reduce_scatter %packed to %reduced {group_size = 2}
    ```
  }];
}

def SchedAccumulate : SchedPass<"sched-accumulate"> {
  let summary = "Lets library calls and reductions add gradients straight to a float32 total";
  let description = [{
    Where a micro-batch's gradient is added to a total on the same rank, a call that computes part
    of it writes into the total instead, and the sum keeps only the other parts. On CPU ranks, a
    reduce-scatter adds to the total in the same way. Those results are
    no longer rounded first, so `--reproducible` leaves this pass out. So does a float16 gradient.

    ```mlir
    sched.call "matmul" (lhs = %x, rhs = %dy) to (result = %term)
    sched.sum %term, %total, %total
    ```

    becomes

    ```mlir
    sched.call "matmul" (lhs = %x, rhs = %dy, addend = %total) to (result = %total)
    ```
  }];
}

def SchedSliceUpdates : SchedPass<"sched-slice-updates"> {
  let summary = "Cuts each offloaded update and its copies into slices, which overlap";
  let description = [{
    Otherwise nothing is copied out until a whole bucket has come in, and an embedding is a fifth of
    some models. The four slices are whole blocks of the same buffers, so memory and bits stay the same.

    ```mlir
    sched.copy %master, %staged
    sched.update sgd %gradient, %hyperparameters, %decision, %staged
    sched.copy %staged, %master
    ```

    becomes, with `%x0` to `%x3` for the views of `%x`,

    ```mlir
    sched.copy %master0, %staged0
    sched.update sgd %gradient0, %hyperparameters, %decision, %staged0 {after = 768}
    ...
    sched.copy %master3, %staged3
    sched.update sgd %gradient3, %hyperparameters, %decision, %staged3 {before = 768}
    sched.copy %staged0, %master0
    ...
    ```
  }];
}

def SchedStreams : SchedPass<"sched-streams"> {
  let summary = "Assigns streams and orders them with events";
  let description = [{
    | Stream | Runs |
    |---|---|
    | `collectives` | collectives and exchanges, which so have one order on all ranks |
    | `copies_in`, `copies_out` | copies to the device, and from it |
    | `host` | updates on the host, and copies to and from the disk |
    | `compute` | the rest |

    A sum, copy or update of what one of the first four delivers follows it on its stream. Their
    commands start once compute has reached them. Any stream waits where it first conflicts with
    another; compute also waits at a `sched.await`, and at the end of each section.

    ```mlir
    sched.collective all_gather %shard to %whole
    sched.launch @norm(%x) to %h
    sched.await %whole
    ```

    becomes

    ```mlir
    %reached = sched.record
    sched.wait %reached {sched.stream = #sched.stream<collectives>}
    sched.collective all_gather %shard to %whole {sched.stream = #sched.stream<collectives>}
    %gathered = sched.record {sched.stream = #sched.stream<collectives>}
    sched.launch @norm(%x) to %h
    sched.wait %gathered
    ```
  }];
}

def SchedPlace : SchedPass<"sched-place"> {
  let summary = "Gives every buffer an offset in its arena";
  let description = [{
    Globals come first. A temporary lives from its first use until compute has waited for its last,
    and shares memory with those that live at other times. Records the arenas' sizes, the peak of
    live bytes and what holds them in the module's `sched.memory` attribute.

    ```mlir
    %a = sched.alloc activations : memref<64xf32>
    %b = sched.alloc activations : memref<64xf32>
    %c = sched.alloc activations : memref<64xf32>  // first used after the last use of %a
    ```

    becomes

    ```mlir
    %a = sched.alloc activations at 0 : memref<64xf32>
    %b = sched.alloc activations at 256 : memref<64xf32>
    %c = sched.alloc activations at 0 : memref<64xf32>
    ```
  }];
  let options = [
    Option<"liveBytes", "live-bytes", "bool", "false",
           "Note on each command of @step the bytes of each kind that are alive, as sched.live">
  ];
}

def SchedGraft : SchedPass<"sched-graft"> {
  let summary = "Merges the `@step` and `@eval` of shorter rows into a schedule";
  let description = [{
    Each nested module is the same model with rows of `sched.row_length` tokens, placed on its own.
    Its two entry points move out, with the kernels that are new, and the rest of it goes. They then
    use the outer globals, their batch fills the start of each input, and their temporaries follow
    those globals. An arena grows if they need more of it. It is an error if the two modules do not
    keep the same buckets and copies of the weights.

    ```mlir
    func.func @step()
    module attributes {sched.row_length = 512} {
      func.func @step()
    }
    ```

    becomes

    ```mlir
    func.func @step()
    func.func @step.512() attributes {sched.row_length = 512}
    ```
  }];
}

def SchedVerify : SchedPass<"sched-verify"> {
  let summary = "Proves the schedule free of races, overlaps and deadlocks";
  let description = [{
    Replays every entry point on the arena's bytes, independently of the passes that built it:
    - every byte that is read was last written through the same buffer, so padding is written first
      and live buffers never overlap;
    - conflicting accesses are ordered by their stream or by events;
    - `@init` writes every derived global, and all streams meet at the end of each section;
    - all ranks issue all collectives, on one stream;
    - the device and host arenas are within their limits.

    It changes nothing, and refuses this:

    ```mlir
    sched.collective all_gather %shard to %whole {sched.stream = #sched.stream<collectives>}
    sched.launch @norm(%whole) to %h  // error: races with a write
    ```

    [Options](options.md): `memory-limit`, `host-memory-limit`.
  }];
}

def SchedSimulate : SchedPass<"sched-simulate"> {
  let summary = "Predicts when each command of `@step` runs";
  let description = [{
    Follows the streams and events on the rates in `zero.hardware`. Writes each command's start
    within its trip and its duration, and the step's totals as the module's `sched.prediction`.

    ```mlir
    sched.launch @norm(%x) to %h
    ```

    becomes

    ```mlir
    sched.launch @norm(%x) to %h {sched.time = array<f64: 2.0e-3, 1.5e-4>}
    ```
  }];
}
