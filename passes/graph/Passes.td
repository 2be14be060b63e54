// The passes on the `graph` dialect, in the order in which a compile runs them.

include "mlir/Pass/PassBase.td"

class GraphPass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::zerocc::graph::GraphDialect", "::mlir::scf::SCFDialect"];
}

def GraphFuseAttention : GraphPass<"graph-fuse-attention"> {
  let summary = "Finds attention among primitives, so that its scores are never stored";
  let description = [{
    A matmul, any scaling and masking, `graph.softmax`, an optional dropout and a second matmul
    become `graph.attention`. A mask is recognised by its values, however they are computed: it must
    not depend on inputs or parameters, and must show all keys, the earlier ones, or a window of
    those. Heads of keys and values that were repeated to match the queries' are passed once.

    Attention with any other mask, or with a head larger than a GPU's kernels take, stays as it is.
    If its rows are long, that gets a warning. Rounding and dropout's random numbers change.

    ```mlir
    !heads = tensor<1x2x4x8xf32>
    !scores = tensor<1x2x4x4xf32>
    !rows = tensor<1x4x2x8xf32>

    // Before
    %scores = graph.matmul %q, %k {transpose_rhs} : (!heads, !heads) -> !scores
    %weights = graph.softmax %scores : !scores
    %y = graph.matmul %weights, %v : (!scores, !heads) -> !heads

    // After
    %0 = graph.transpose %q [0, 2, 1, 3] : (!heads) -> !rows
    %1 = graph.transpose %k [0, 2, 1, 3] : (!heads) -> !rows
    %2 = graph.transpose %v [0, 2, 1, 3] : (!heads) -> !rows
    %3, %log_sum_exp = graph.attention %0, %1, %2 {scale = 1.0 : f32}
        : (!rows, !rows, !rows) -> (!rows, tensor<1x2x4xf32>)
    %y = graph.transpose %3 [0, 2, 1, 3] : (!rows) -> !heads
    ```
  }];
}

def GraphSimplifyLayout : GraphPass<"graph-simplify-layout"> {
  let summary = "Moves transposes and reshapes down until they cancel";
  let description = [{
    PyTorch splits the rows of a matmul's result into a batch, and moves heads before positions;
    the next matmul or attention undoes both. This computes what lies between in the layout that
    memory already has. Only the order of a sum's additions may change.

    ```mlir
    !m = tensor<4x4xf32>

    // Before
    %0 = graph.transpose %x [1, 0] : (!m) -> !m
    %1 = math.exp %0 : !m
    %y = graph.transpose %1 [1, 0] : (!m) -> !m

    // After
    %y = math.exp %x : !m
    ```
  }];
}

def GraphRelaxResiduals : GraphPass<"graph-relax-residuals"> {
  let summary = "Marks the residual stream with `graph.relax`";
  let description = [{
    A residual is the sum of a value and of something that a matmul computed from that value.
    Both the sum and the value are marked, so that mixed precision holds them in the training type,
    unless an input, a position or a mask has gone into them other than through a layer. In float32
    that changes nothing.

    ```mlir
    !m = tensor<4x4xf32>

    // Before
    %x = graph.matmul %input, %w : (!m, !m) -> !m
    %branch = graph.matmul %x, %w : (!m, !m) -> !m
    %y = arith.addf %branch, %x : !m

    // After
    %x = graph.matmul %input, %w : (!m, !m) -> !m
    %stream = graph.relax %x : !m
    %branch = graph.matmul %stream, %w : (!m, !m) -> !m
    %sum = arith.addf %branch, %stream : !m
    %y = graph.relax %sum : !m
    ```
  }];
}

def GraphLora : GraphPass<"graph-lora"> {
  let summary = "Freezes a model and adds low-rank adapters to its linear layers";
  let description = [{
    A linear layer is a matmul of a matrix and a parameter. `x W` becomes
    `x W + scale * (dropout(x) A') B'`, with `A` and `B` named and initialised as PEFT does. Every
    other parameter is frozen. With no `targets`, all linear layers but the head are adapted.

    The rows for `tokens` of each embedding or head in `token-matrices` become a parameter of their
    own, as under PEFT's `trainable_token_indices`. The matrix is neither copied nor differentiated.

    With `dora`, the sum is multiplied by `m / |W + scale * B A|`, where `m` is a new vector and the
    lengths are constants to the gradient. `B A` is never formed. Each weight in `saved` is replaced
    by a trained copy, as under PEFT's `modules_to_save`, which unties a head from its embedding.
    Each stack of experts in `stacks` gets factors, as under PEFT's `target_parameters`.

    ```mlir
    !m = tensor<4x4xf32>

    // Before
    %w = graph.read @up.weight : !m
    %y = graph.matmul %x, %w {transpose_rhs} : (!m, !m) -> !m

    // After, with rank=2
    %w = graph.read @up.weight : !m
    %base = graph.matmul %x, %w {transpose_rhs} : (!m, !m) -> !m
    %a = graph.read @base_model.model.up.lora_A.weight : tensor<2x4xf32>
    %down = graph.matmul %x, %a {transpose_rhs} : (!m, tensor<2x4xf32>) -> tensor<4x2xf32>
    %b = graph.read @base_model.model.up.lora_B.weight : tensor<4x2xf32>
    %y = graph.matmul %down, %b plus %base {alpha = 2.0 : f32, transpose_rhs}
        : (tensor<4x2xf32>, tensor<4x2xf32>, !m) -> !m
    ```

    [Options](options.md): `rank`, `scale`, `dropout`, `targets`, `token-matrices`, `tokens`,
    `dora`, `saved`, `stacks`.
  }];
}

def GraphFuseLoss : GraphPass<"graph-fuse-loss"> {
  let summary = "Joins a head to its cross-entropy, so that the logits are never stored whole";
  let description = [{
    A matmul and `graph.cross_entropy` become `graph.linear_cross_entropy`, also if between them
    the logits get a bias, a constant factor or a soft cap, or their rows are sliced or reordered.
    The size of a chunk depends only on the shapes, so no layout changes a rounding point.

    Then marks as `hidden_matrix` each matrix that is neither looked up nor part of a head.

    ```mlir
    !m = tensor<4x4xf32>

    // Before
    %logits = graph.matmul %x, %w {transpose_rhs} : (!m, !m) -> !m
    %sum, %count = graph.cross_entropy %logits, %targets : !m, tensor<4xi32>

    // After; other ops now count the targets
    %sum = graph.linear_cross_entropy %x, %w, %targets chunk 256 : !m, !m, tensor<4xi32>
    ```

    [Options](options.md): `chunk-rows`.
  }];
}

def GraphPadVocabulary : GraphPass<"graph-pad-vocabulary"> {
  let summary = "Widens a head whose logits would not be aligned for tensor cores";
  let description = [{
    A GPU's fast 16-bit kernels need rows of whole 16 bytes, which GPT-2's 50,257 logits are not. The
    head then reads a copy of its weight with rows of zeros up to a multiple of 64, and a bias gives
    those logits no probability. The parameter keeps its shape. It leaves alone CPU ranks, float32, a
    soft cap, which would undo the bias, and a micro-batch of under 256 tokens.

    ```mlir
    // Before
    %sum = graph.linear_cross_entropy %x, %w, %targets chunk 256 : !x, tensor<61x8xf32>, !t

    // After
    %wide = graph.concat %w, %zeros axis 0 : (tensor<61x8xf32>, tensor<3x8xf32>) -> tensor<64x8xf32>
    %sum = graph.linear_cross_entropy %x, %wide, %targets bias %bias : tensor<64xf32> chunk 256 ...
    ```

    [Options](options.md): `type`.
  }];
}

def GraphChooseStoredTypes : GraphPass<"graph-choose-stored-types"> {
  let summary = "Marks the weights of linear layers as `stored` in 4 bits or in FP8";
  let description = [{
    A weight counts if it is only ever the right side of matmuls, in one orientation. Heads and
    routers keep their type. In 4 bits, the stacks of experts count too. FP8 needs sides that are
    multiples of 16, and warns of the layers that it leaves.

    ```mlir
    // After
    graph.parameter @up.weight : tensor<64x32xf32> normal 0.02 {stored = !zero.blocks<64 x i4, i8, nf4>}
    ```

    [Options](options.md): `fp4`, `nested`, `spared`, `fp8`.
  }];
  let dependentDialects = ["::zerocc::zero::ZeroDialect"];
}

def GraphShrinkMoments : GraphPass<"graph-shrink-moments"> {
  let summary = "Marks the parameters whose moments have 8 bits";
  let description = [{
    As under bitsandbytes and Trainer, those are all that are trained, but for embeddings and tensors
    of fewer than 4,096 elements. It runs before any tensor is divided among ranks.

    ```mlir
    // After
    graph.parameter @up.weight : tensor<64x64xf32> normal 0.02 {small_moments}
    ```
  }];
}

def GraphExpandExperts : GraphPass<"graph-expand-experts"> {
  let summary = "Writes out each `graph.mixture`, and divides its experts among ranks";
  let description = [{
    Pairs of a token and a chosen expert are sorted by expert, go through grouped matmuls, and are
    summed for each token. There is room for the worst routing, so shapes are static and no token is
    dropped.

    With several `expert-ranks`, each stack becomes one rank's part of it. Tokens are gathered, in
    `expert-chunks`, each rank applies its own experts, and a reduce-scatter sums the shares. Under
    `reproducible`, all-to-alls carry each pair there and back instead, and each source's tokens give
    a `term` of their own to the gradient, so that all sums are made as on one rank.

    ```mlir
    !x = tensor<4x8xf32>
    !w = tensor<2x6x8xf32>

    // Before
    %y = graph.mixture %x to %choices by %weights through %gate_up, %down
        : (!x, tensor<4x1xi32>, tensor<4x1xf32>, !w, tensor<2x8x3xf32>) -> !x

    // After, in part
    %sizes, %sources, %places = graph.group_by %keys
        : (tensor<4xi32>) -> (tensor<2xi32>, tensor<4xi32>, tensor<4xi32>)
    %rows = graph.gather_sum %x, %tokens, %readers : (!x, tensor<4x1xi32>, tensor<4x1xi32>) -> !x
    %both = graph.grouped_matmul %rows, %gate_up groups %sizes {transpose_rhs}
        : (!x, !w, tensor<2xi32>) -> tensor<4x6xf32>
    ```

    [Options](options.md): `expert-ranks`, `expert-chunks`, `reproducible`.
  }];
  let dependentDialects = ["::zerocc::zero::ZeroDialect"];
}

def GraphSkipEmptyRows : GraphPass<"graph-skip-empty-rows"> {
  let summary = "Has kernels and grouped matmuls leave out the sorted rows that hold no token";
  let description = [{
    A rank has room for several times the tokens that its experts usually get. An op may skip the
    empty rows if its results are only multiplied by group, looked up by the sort's `places`, or read
    row by row by another op that skips them. It changes no bit.

    ```mlir
    !rows = tensor<8x4xf32>

    // Before
    %x = graph.launch @kernel(%y) : (!rows) -> !rows

    // After, where @kernel_0 has `expected_rows`
    %x = graph.launch @kernel_0(%y, %sources) : (!rows, tensor<8xi32>) -> !rows
    ```
  }];
}

def GraphHoistCollectives : GraphPass<"graph-hoist-collectives"> {
  let summary = "Starts each collective on an activation right after the op that computes it";
  let description = [{
    Compute waits only where it uses the result, so one chunk of tokens travels while another is
    computed, in the backward pass too.

    ```mlir
    !t = tensor<2x64xf32>

    // Before
    %a = graph.launch @kernel(%x) : (!t) -> !t
    %b = graph.launch @kernel(%x) : (!t) -> !t
    %c = zero.communicate all_to_all %a over expert 2 : !t -> !t

    // After
    %a = graph.launch @kernel(%x) : (!t) -> !t
    %c = zero.communicate all_to_all %a over expert 2 : !t -> !t
    %b = graph.launch @kernel(%x) : (!t) -> !t
    ```
  }];
}

def GraphSplitRows : GraphPass<"graph-split-rows"> {
  let summary = "Gives each of `sequence-ranks` ranks consecutive tokens of every row";
  let description = [{
    Every rank is given the whole rows, and takes its tokens by the new input `shard`. Ops that treat
    each token alone run on those. Around attention, all-to-alls trade a rank's tokens of all heads
    for all tokens of its heads; key heads are repeated until the ranks divide them. Sums over tokens
    are added up across the ranks. Any other op is given its operands whole. The first rank reports
    the loss.

    Rows that the ranks do not divide are padded outside attention. Dropout draws the numbers that it
    would for whole rows.

    ```mlir
    // Before
    %out, %lse = graph.attention %q, %k, %v : (tensor<1x64x4x8xf32>, ...

    // After, with sequence-ranks=2
    %heads = zero.communicate all_to_all %packed over sequence 2 : tensor<2x1x32x6x8xf32> -> ...
    %out, %lse = graph.attention %q2, %k2, %v2 : (tensor<1x64x2x8xf32>, ...
    %tokens = zero.communicate all_to_all %parts over sequence 2 : tensor<2x1x32x2x8xf32> -> ...
    ```
  }];
  let dependentDialects = ["::zerocc::zero::ZeroDialect"];
}

def GraphTileRows : GraphPass<"graph-tile-rows"> {
  let summary = "Runs each chain of row-wise ops a tile of rows at a time";
  let description = [{
    A chain ends at an op that needs whole rows, and wherever only the residual stream is alive.
    Values stay in tiles from one chain to the next. The backward pass and recomputation then go tile
    by tile too, and a weight's gradient adds up in float32.

    Unless `tiles` is given, there are as many as make the widest value of a tile no larger than the
    residual stream, up to 16, and the loss's chunks shrink likewise. With `reproducible`, only a
    micro-batch that is 16 times as tall as the model is wide is tiled.

    ```mlir
    // Before
    %h = graph.matmul %x, %up
    %y = graph.matmul %h, %down

    // After, with tiles=2
    %x0, %x1 = graph.split %x
    %h0 = graph.matmul %x0, %up
    %y0 = graph.matmul %h0, %down
    %h1 = graph.matmul %x1, %up
    %y1 = graph.matmul %h1, %down
    %y = graph.concat %y0, %y1 axis 0 {tiles}
    ```
  }];
}

def GraphCompactLoss : GraphPass<"graph-compact-loss"> {
  let summary = "Gives the head the labelled tokens first, so that chunks with none can be skipped";
  let description = [{
    Prompts and padding have no label, and their logits are of no use. This applies where the targets
    are the input `targets`, whose labels the runtime counts, and the loss has several chunks. It
    changes the order of the loss's sums. Skipping a chunk changes no bit.

    ```mlir
    !m = tensor<4x4xf32>
    !v = tensor<4xi32>

    // Before
    %sum = graph.linear_cross_entropy %x, %w, %targets chunk 2 : !m, !m, !v

    // After
    %kept, %sources, %places = graph.compact %targets : (!v) -> (!v, !v, !v)
    %readers = graph.reshape %places : (!v) -> tensor<4x1xi32>
    %0 = graph.relax %x : !m
    %1 = graph.windows %0, %sources, %readers : (!m, !v, tensor<4x1xi32>) -> !m
    %sum = graph.linear_cross_entropy %1, %w, %kept chunk 2 {labelled_first} : !m, !m, !v
    ```
  }];
}

def GraphJoinMatmuls : GraphPass<"graph-join-matmuls"> {
  let summary = "Makes one matmul of neighbouring linear layers that have one input";
  let description = [{
    Their weights become a `graph.stack`, and their results slices of one product. Their biases are
    joined too. So are their low-rank adapters: the first factors in a stack, and the second along the
    diagonal of one matrix. If every result is split into heads of one size, the product is split once.

    A stack is never larger than the config's bounds allow a bucket, except under `reproducible`,
    where no bound may change a matmul's shape. The input's gradient is rounded once, not once a layer.

    ```mlir
    !x = tensor<4x16xf32>
    !w = tensor<16x16xf32>

    // Before
    %gate = graph.read @gate : !w
    %0 = graph.matmul %x, %gate {transpose_rhs} : (!x, !w) -> !x
    %up = graph.read @up : !w
    %1 = graph.matmul %x, %up {transpose_rhs} : (!x, !w) -> !x

    // After
    graph.stack @gate.stack [@gate, @up] : tensor<32x16xf32>
    ...
    %both = graph.read @gate.stack : tensor<32x16xf32>
    %y = graph.matmul %x, %both {transpose_rhs} : (!x, tensor<32x16xf32>) -> tensor<4x32xf32>
    %0 = graph.slice %y axis 1 from 0 : (tensor<4x32xf32>) -> !x
    %1 = graph.slice %y axis 1 from 16 : (tensor<4x32xf32>) -> !x
    ```

    [Options](options.md): `reproducible`, `stage`, `reduce-bucket`, `all-gather-bucket`, `prefetch`,
    `max-live`.
  }];
}

def GraphFuseResiduals : GraphPass<"graph-fuse-residuals"> {
  let summary = "Adds the residual stream within the matmul that ends a branch";
  let description = [{
    The branch is then neither stored nor rounded on its own. A matmul that already has an addend, as
    under LoRA, is left: adding the stream before the adapter would round away a small adapter.

    ```mlir
    !m = tensor<4x4xf32>

    // Before
    %stream = graph.relax %x : !m
    %branch = graph.matmul %h, %w : (!m, !m) -> !m
    %sum = arith.addf %stream, %branch : !m
    %y = graph.relax %sum : !m

    // After
    %stream = graph.relax %x : !m
    %sum = graph.matmul %h, %w plus %stream : (!m, !m, !m) -> !m
    %y = graph.relax %sum : !m
    ```
  }];
}

def GraphVaryLoss : GraphPass<"graph-vary-loss"> {
  let summary = "Offers the planner the loss in shorter and in taller chunks";
  let description = [{
    Adds copies of `@model` that differ in the chunks of its `graph.linear_cross_entropy`, each
    described by a `graph.variant` attribute. Later passes treat them all alike until `zero-select`
    keeps one. The choice changes rounding, so `--reproducible` leaves this pass out. A loss
    `per_row` is not varied either, since a reference must be rounded as the step is.

    ```mlir
    // Before
    func.func @model(...) {
      %sum = graph.linear_cross_entropy %x, %w, %targets chunk 256 : tensor<4096x4xf32>, ...
    }

    // After, beside @model and @model.rows1024
    func.func @model.rows64(...)
        attributes {graph.chunk_rows = 64, graph.variant = "64 chunks of 64 rows"} {
      %sum = graph.linear_cross_entropy %x, %w, %targets chunk 64 : tensor<4096x4xf32>, ...
    }
    ```
  }];
}

def GraphAutodiff : GraphPass<"graph-autodiff"> {
  let summary = "Replaces `@model` by `@train`, with its backward pass, and `@infer`";
  let description = [{
    `@train` takes the cotangent of the loss sum as its last argument and hands each parameter's
    gradient to `graph.gradient` as soon as it is whole. The parts of a tied parameter's gradient
    are added in place. A parameter that the loss does not depend on is frozen, as PyTorch leaves it
    alone. Each random op gets its own salt. `@infer` is the model without dropout.

    A `graph.linear_cross_entropy per_row` counts as part of the backward pass, so that it is not recomputed.

    It first refuses what no later pass could compile: calls, loops, other types than those of
    `graph`, and parameters with names that the compiler uses.

    ```mlir
    !n = tensor<1xf32>

    // Before
    func.func @model(%x: !n) -> (!n, !n) {
      %w = graph.read @w : !n
      %sum = arith.mulf %w, %x : !n
      return %sum, %x : !n, !n
    }

    // After, beside @infer
    func.func @train(%x: !n, %seed: !n) -> (!n, !n) {
      graph.phase forward
      %w = graph.read @w : !n
      %sum = arith.mulf %w, %x : !n
      graph.phase backward
      %dw = arith.mulf %seed, %x : !n
      graph.gradient @w, %dw : !n
      return %sum, %x : !n, !n
    }
    ```
  }];
}

def GraphDecompose : GraphPass<"graph-decompose"> {
  let summary = "Rewrites composite ops as primitives, once their derivatives have been taken";
  let description = [{
    Library calls stay whole. A long sum down the rows is split in two stages, so that its first
    stage is parallel and stays in cache; this changes the order of its additions.

    ```mlir
    !m = tensor<4x4xf32>

    // Before
    %y = graph.sigmoid %x : !m

    // After
    %0 = arith.negf %x : !m
    %1 = math.exp %0 : !m
    %one = arith.constant dense<1.0> : !m
    %2 = arith.addf %one, %1 : !m
    %y = arith.divf %one, %2 : !m
    ```
  }];
}

def GraphAutocast : GraphPass<"graph-autocast"> {
  let summary = "Writes the training precision into a float32 graph";
  let description = [{
    Parameters and values marked by `graph.relax` take `type`. So do the operands and results of a
    library call, as far as its precision rule says. Everything else stays float32: statistics,
    rotary angles and the loss. A parameter's gradient is summed in float32 and rounded once, to
    `gradient-type`. A bias whose addition would be a kernel of its own becomes the addend of its
    matmul.

    ```mlir
    !m = tensor<4x4xf32>
    !half = tensor<4x4xbf16>

    // Before
    %w = graph.read @w : !m
    %h = graph.matmul %x, %w : (!m, !m) -> !m
    %y = math.exp %h : !m

    // After, with type=bf16
    %w = graph.read @w : !half
    %0 = arith.truncf %x : !m to !half
    %h = graph.matmul %0, %w : (!half, !half) -> !half
    %1 = arith.extf %h : !half to !m
    %y = math.exp %1 : !m
    ```

    [Options](options.md): `type`, `gradient-type`.
  }];
}

def GraphVerifyPrecision : GraphPass<"graph-verify-precision"> {
  let summary = "Rejects positions and rotary angles that pass through a 16-bit float";
  let description = [{
    bf16 holds only 641 of the first 2048 positions. No value computed from the `positions` input
    may be a 16-bit float before a sine, a cosine, a comparison or a lookup has consumed it. Nor may
    anything that goes into an angle, which is the operand of a sine or cosine that depends on
    `positions` or on a `graph.iota`.

    ```mlir
    // Before
    %0 = arith.sitofp %positions : tensor<4xi32> to tensor<4xbf16>

    // It changes nothing, and here reports
    // error: positions pass through 'bf16', which cannot tell long ones apart; keep them in f32
    ```
  }];
}

def GraphChooseAttention : GraphPass<"graph-choose-attention"> {
  let summary = "Chooses between cuDNN and zerocc's own kernels for each attention on a GPU";
  let description = [{
    What cuDNN does not take on this architecture becomes `tiled`, and is priced as that. The first
    reason stays on the module as `graph.why_tiled`. A grouped matmul that CUTLASS does not take becomes
    `tiled` too. For CPU ranks it does nothing.

    ```mlir
    // Before
    %y, %s = graph.attention %q, %k, %v keys %keys {causal, dropout = 0.1 : f32, scale = 1.0 : f32} ...

    // After
    %y, %s = graph.attention %q, %k, %v keys %keys {causal, dropout = 0.1 : f32, scale = 1.0 : f32, tiled} ...
    ```

    [Options](options.md): `architecture`, `reproducible`, `tiled-attention`.
  }];
}

def GraphDecodeWeights : GraphPass<"graph-decode-weights"> {
  let summary = "Decodes 4-bit weights just before each use";
  let description = [{
    The backward pass decodes for itself, so only one decoded tensor is alive at a time.

    ```mlir
    // Before
    %w = graph.read @w : tensor<32x16xf32>

    // After
    %blocks = graph.read @w : tensor<2x132xi8>
    %groups = graph.scales @w : tensor<1x2xf32>
    %w = graph.decode %blocks by %groups : (tensor<2x132xi8>, tensor<1x2xf32>) -> tensor<32x16xf32>
    ```
  }];
}

def GraphUseFp8 : GraphPass<"graph-use-fp8"> {
  let summary = "Turns the three products of each FP8 weight into scaled matmuls";
  let description = [{
    Inputs are cast to E4M3 and gradients to E5M2, each once, with its transpose if a weight's
    gradient needs that. The backward pass then saves only those bytes. A maximum is taken row by
    row first, which `graph-fuse` puts into the kernel that computes the rows.

    ```mlir
    // Before
    %y = graph.matmul %x, %w {transpose_rhs} : (tensor<4x16xf32>, tensor<32x16xf32>) -> tensor<4x32xf32>

    // After, in part
    %s, %x8 = graph.cast_fp8 %x within %largest
        : tensor<4x16xf32>, tensor<1xf32> -> tensor<1xf32> plain tensor<4x16xf8E4M3FN>
    %y = graph.scaled_matmul %x8 by %s, %w8 by %ws {fast_accumulation}
        : (tensor<4x16xf8E4M3FN>, tensor<32x16xf8E4M3FN>, tensor<1xf32>, tensor<1xf32>) -> tensor<4x32xf32>
    ```
  }];
}

def GraphPadGradients : GraphPass<"graph-pad-gradients"> {
  let summary = "Has the kernel that sums a vector's gradient write its padding too";
  let description = [{
    In a bucket, zeros fill each tensor up to a block of 256. Each such gap would otherwise take a
    clear in every micro-batch. The parts of a joined bias are written in place in the same way.

    ```mlir
    // Before
    %0 = graph.reshape %sums : (tensor<1x96xf32>) -> tensor<96xf32>
    graph.gradient @bias, %0 : tensor<96xf32>

    // After
    %zeros = arith.constant dense<0.0> : tensor<1x160xf32>
    %0 = graph.concat %sums, %zeros axis 1 : (tensor<1x96xf32>, tensor<1x160xf32>) -> tensor<1x256xf32>
    %1 = graph.reshape %0 : (tensor<1x256xf32>) -> tensor<256xf32>
    graph.gradient @bias, %1 : tensor<256xf32>
    ```
  }];
}

def GraphFuse : GraphPass<"graph-fuse"> {
  let summary = "Outlines elementwise and reduction chains as kernels";
  let description = [{
    A value is stored if a library call reads it, if it is a reduction, if it is broadcast, or if
    computing it again would read more than it holds. Every other value is computed again wherever
    it is needed, which keeps the backward pass from saving it. Stored values with the same rows
    share a kernel, as do those that are different heads of one input. Equal kernels are defined once.
    Long chains are cut, so that no kernel is
    slow to compile; a mask that crosses a cut is stored as `i32`.

    Afterwards each op has its own reads, views and constants just before it. No bits change.

    ```mlir
    !m = tensor<4x4xf32>

    // Before
    %0 = math.exp %x : !m
    %y = arith.addf %0, %x : !m

    // After
    graph.kernel @kernel0 {
    ^bb0(%in: !m):
      %0 = math.exp %in : !m
      %1 = arith.addf %0, %in : !m
      graph.yield %1 : !m
    }
    ...
    %y = graph.launch @kernel0(%x) : (!m) -> !m
    ```
  }];
}

def GraphBuildStep : GraphPass<"graph-build-step"> {
  let summary = "Builds `@step` and `@eval` around the micro-batch loop";
  let description = [{
    `@step` runs `@train` on each micro-batch: the first, a loop over the steady ones, and the last,
    since what is gathered and reduced differs among them. `@eval` loops over `@infer`.

    ```mlir
    !n = tensor<1xf32>

    // Before
    func.func @train(%x: !n {graph.input = "shares"}, %seed: !n) -> (!n, !n) {
      %sum = math.exp %x : !n
      return %sum, %x : !n, !n
    }

    // After, with accumulation=1
    func.func @step() attributes {graph.accumulation = 1} {
      %seed = graph.seed
      %c0 = arith.constant 0 : index
      %x = graph.input "shares"[%c0] : !n
      %sum = math.exp %x : !n
      graph.loss %sum, %x[%c0]
      graph.phase update
      return
    }
    ```

    [Options](options.md): `accumulation`.
  }];
}
