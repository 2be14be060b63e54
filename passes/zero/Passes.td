// The passes that plan and apply ZeRO. The examples leave out types that do not matter.

include "mlir/Pass/PassBase.td"

class ZeroPass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::zerocc::zero::ZeroDialect"];
}

def ZeroPlan : ZeroPass<"zero-plan"> {
  let summary = "Finds the fastest schedule that fits the memory";
  let description = [{
    The only pass that decides; it moves no op. It weighs the stage, buckets, residency, prefetch,
    deferred reductions, offload, recomputation and the variants of `@train` together, on the rates
    in the module's `zero.hardware`. It keeps every bound that it is given, except that a tensor is
    never split, and warns of those that are costly. If no plan fits, it takes the smallest.

    ```mlir
    %w = graph.read @w
    ...
    graph.gradient @w, %dw
    ```

    becomes

    ```mlir
    zero.mesh [node 2, data 4] stage 3
    zero.bucket @bucket1 [@w] at [0] keep fetch {sharded}
    ...
    %w = graph.read @w {zero.fetch = 1, zero.lead = 2}
    ...
    graph.gradient @w, %dw
    ...
    zero.await_gradient @bucket1
    ```

    Given the `settings` of the same model with longer rows to `follow`, it keeps their stage,
    buckets, residency and offload, and chooses only the variant, recomputation and overlap.

    It takes every [option](options.md), since it prices a bucket by running the later passes on one.
  }];
  let dependentDialects = ["::zerocc::sched::SchedDialect"];
}

def ZeroSelect : ZeroPass<"zero-select"> {
  let summary = "Keeps the chosen variant of `@train`";
  let description = [{
    The other variants go, and so do the kernels that only they launch.

    ```mlir
    func.func @train(...)
    func.func @train.tall(...) attributes {zero.chosen}
    ```

    becomes

    ```mlir
    func.func @train(...)  // with the body of @train.tall
    ```
  }];
}

def ZeroRecompute : ZeroPass<"zero-recompute"> {
  let summary = "Runs forward ops again in the backward pass, so that their results need not be saved";
  let description = [{
    Copies each op that has `zero.recompute = n` to just before compute op `n` of its function, with
    reads of its own. Later ops use the copy's results. Whole kernels repeat, so no bits change.

    ```mlir
    %h = graph.launch @gelu(%x) {zero.recompute = 2}
    %y = graph.matmul %h, %w
    %dw = graph.matmul %h, %dy {transpose_lhs}
    ```

    becomes

    ```mlir
    %h = graph.launch @gelu(%x)
    %y = graph.matmul %h, %w
    %again = graph.launch @gelu(%x) {zero.repeat}
    %dw = graph.matmul %again, %dy {transpose_lhs}
    ```
  }];
}

def ZeroOffloadActivations : ZeroPass<"zero-offload-activations"> {
  let summary = "Keeps saved activations on the host between the forward and the backward pass";
  let description = [{
    Each triple of `zero.evict` names a result. Its copy to the host starts at once, and is awaited
    after the compute op that is so many later. The copy back starts before the one that the last
    number counts to, and the ops from there on use it.

    ```mlir
    %h = graph.launch @first(%x) {zero.evict = array<i64: 0, 1, 3>}
    %a = graph.launch @second(%h)
    %b = graph.launch @third(%a)
    %c = graph.launch @fourth(%b, %h)
    ```

    becomes

    ```mlir
    %h = graph.launch @first(%x)
    %sent = zero.evict %h
    %a = graph.launch @second(%h)
    %held = zero.await %sent
    %b = graph.launch @third(%a)
    %back = zero.restore %held
    %c = graph.launch @fourth(%b, %back)
    ```
  }];
}

def ZeroBucket : ZeroPass<"zero-bucket"> {
  let summary = "Turns reads and gradients of parameters into those of buckets";
  let description = [{
    Reads with the same `zero.fetch` number become views of one `zero.fetch`. A bucket's gradients
    are packed and contributed where the last of them is ready. No copy is implied.

    ```mlir
    %a = graph.read @a {zero.fetch = 0}
    %b = graph.read @b {zero.fetch = 0}
    graph.gradient @b, %db
    graph.gradient @a, %da
    ```

    becomes

    ```mlir
    %whole = zero.fetch @bucket0
    %a = zero.view %whole[0]
    %b = zero.view %whole[256]
    %packed = zero.pack %da, %db at [0, 256]
    zero.contribute @bucket0, %packed
    ```
  }];
}

def ZeroPrefetch : ZeroPass<"zero-prefetch"> {
  let summary = "Starts gathers ahead of their use";
  let description = [{
    Moves each op with a `zero.lead` attribute up past that many compute ops, but not past what
    defines its operands, nor past an earlier gather. No bits change.

    ```mlir
    %h = graph.matmul %x, %a
    %next = zero.fetch @bucket1 {zero.lead = 1}
    ```

    becomes

    ```mlir
    %next = zero.fetch @bucket1
    %h = graph.matmul %x, %a
    ```
  }];
}

def ZeroPartition : ZeroPass<"zero-partition"> {
  let summary = "Spreads weights and gradients over the ranks as the buckets say";
  let description = [{
    Declares each bucket's storage and copies. A fetch becomes a load or an all-gather. A
    contribution becomes a reduce-scatter or all-reduce, before or after it is accumulated, and the
    step ends with a `zero.apply` of each bucket. Adds `@init`, which derives the copies, and
    `@export`.

    ```mlir
    %whole = zero.fetch @bucket0
    zero.contribute @bucket0, %packed
    zero.await_gradient @bucket0
    ```

    becomes, at stage 3,

    ```mlir
    %shard = zero.load @bucket0.weights
    %whole = zero.all_gather %shard of @bucket0
    %reduced = zero.reduce_scatter %packed of @bucket0
    %gradient = zero.await %reduced
    zero.apply @bucket0, %gradient
    ```

    With `reproducible`, each term goes to its shard's owner and is added there in global
    micro-batch order, so that the sum has the same bits in every layout.

    [Options](options.md): `accumulation-type`, `reproducible`.
  }];
}

def ZeroQuantizeWeights : ZeroPass<"zero-quantize-weights"> {
  let summary = "Gathers weights as quantised blocks (qwZ)";
  let description = [{
    For each bucket with `quantized_weights` that is not always whole: the copy that gathers read
    takes that type, quantised once whenever the storage changes, and each gather is followed by a
    dequantising sum. Masters stay exact, and `@export` reads them. With `quantized_storage`,
    frozen weights are stored in that type and have no copy.

    ```mlir
    %whole = zero.all_gather %shard : ... -> !zero.flat<512 x bf16, data 2 replicated>
    ```

    becomes

    ```mlir
    %blocks = zero.all_gather %shard
        : ... -> !zero.flat<512 x !zero.blocks<256 x i8, f32>, data 2 replicated>
    %whole = zero.sum %blocks : ... -> !zero.flat<512 x bf16, data 2 replicated>
    ```
  }];
}

def ZeroSecondaryShards : ZeroPass<"zero-secondary-shards"> {
  let summary = "Keeps later gathers within a group of ranks (hpZ)";
  let description = [{
    For each bucket with a `secondary_group`: after an entry point's first gather, each rank keeps
    its shard for the group, and the later gathers read that. The copy is a value of the entry
    point, so it cannot outlive a load or an update. No bits change.

    ```mlir
    %forward = zero.all_gather %shard
    %backward = zero.all_gather %shard
    ```

    becomes

    ```mlir
    %forward = zero.all_gather %shard
    %near = zero.shard %forward : ... -> !zero.flat<1024 x bf16, node 2 replicated, data 2 sharded>
    %backward = zero.all_gather %near
    ```
  }];
}

def ZeroQuantizeGradients : ZeroPass<"zero-quantize-gradients"> {
  let summary = "Reduces gradients as quantised blocks (qgZ)";
  let description = [{
    For each bucket with `quantized_gradients`, a reduce-scatter becomes an all-to-all within each
    node, a fused sum and requantisation, an all-to-all along the `node` axis, and a sum. Within one
    node it takes one hop. With feedback, each hop carries its error into the next step (LoCo).

    ```mlir
    %reduced = zero.reduce_scatter %packed
    ```

    becomes

    ```mlir
    %own = zero.quantize %packed {columns = 2, rows = 2}
    %near = zero.all_to_all %own    // node 2 partial, data 2 pieces
    %node = zero.quantize %near     // node 2 partial, data 2 sharded
    %far = zero.all_to_all %node    // node 2 pieces, data 2 sharded
    %reduced = zero.sum %far
    ```

    [Options](options.md): `feedback-beta`, `feedback-period`. Either turns feedback on.
  }];
}

def ZeroFuseUpdate : ZeroPass<"zero-fuse-update"> {
  let summary = "Builds the one path from reduced gradients to new weights";
  let description = [{
    Replaces the `zero.apply` ops by partial norms, one small all-reduce that also carries the
    losses, a decision on the device, and one pass over each shard that unscales, clips, updates and
    rounds. The copies of the weights are derived again. `@eval` gets the all-reduce alone.
    FP8 copies wait for all updates: one all-gather carries every tensor's maximum, and then each
    shard is cast.

    ```mlir
    zero.apply @bucket0, %gradient
    ```

    becomes

    ```mlir
    %own = zero.statistics %gradient
    %all = zero.all_reduce %own
    %decision = zero.decide %all
    %new:4 = zero.update adamw %gradient to %master, %moment1, %moment2 by %decision
    zero.store @bucket0.master, %new#0
    ...
    zero.store @bucket0.weights, %new#3
    ```

    Under Muon, matrices of one shape form batches, unless the run is `reproducible`. The batches are
    sorted by cost and dealt in rounds, one to a rank, the costliest to the rank that has done least.

    [Options](options.md): `algorithm`, `decay-all`, `reproducible`.
  }];
}

def ZeroOffload : ZeroPass<"zero-offload"> {
  let summary = "Moves state to the host or the disk";
  let description = [{
    States take their bucket's `state_place` or `weights_place`, and each load and store gets its
    `zero.move` ops. With `host_update`, the gradient goes to the state, and not the state to the
    gradient. Only that can change bits, and only where the device is no CPU. What an update stores
    is awaited once `update_overlap` later updates have started.

    ```mlir
    %master = zero.load @bucket0.master
    zero.store @bucket0.master, %new
    ```

    becomes

    ```mlir
    %stored = zero.load @bucket0.master : !zero.flat<512 x f32, data 2 sharded, host>
    %master = zero.move %stored
    %back = zero.move %new
    zero.store @bucket0.master, %back
    %done = zero.await %back
    ```
  }];
}

def ZeroVerify : ZeroPass<"zero-verify"> {
  let summary = "Checks that no copy of a weight can be stale";
  let description = [{
    `@init` must store every copy. A function that stores a bucket's storage must store all of its
    copies, each from that new value, and must not use a state's old value once the op that
    replaces it has run. It changes nothing, and refuses this:

    ```mlir
    zero.state @bucket0.weights copy of @bucket0
    func.func @step() {  // error: @step leaves @bucket0.weights stale
      zero.store @bucket0.master, %new
    }
    ```
  }];
}

def ZeroExpandMuon : ZeroPass<"zero-expand-muon"> {
  let summary = "Writes out the Newton-Schulz iteration on each matrix's owner";
  let description = [{
    Five quintic steps on the normalised matrix, in its own type, then Muon's scale for its shape.
    The matrices of a batch share each matmul.
    Run `graph-fuse` afterwards.

    ```mlir
    %result = zero.orthogonalize %matrix
    ```

    becomes

    ```mlir
    %result = zero.on_owner %matrix {
      ...
      %gram = graph.matmul %x, %x {transpose_rhs}
      %polynomial = graph.matmul %gram, %gram plus %gram
      %next = graph.matmul %polynomial, %x plus %x
      ...
    }
    ```
  }];
}
