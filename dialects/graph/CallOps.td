// The library calls: ops that run as one handwritten or vendor kernel, and are never fused.
// Each has its derivative and precision rule in calls/. The definition of its kernel, in
// kernels/calls/, checks the constraints.

// The names in a list of operands or results, as C++ strings.
class Graph_NamesOf<dag values> {
  string quoted = !interleave(!foreach(i, !range(!size(values)), "\"" # !getdagname(values, i) # "\""),
                            ", ");
}

// The kernel has the op's mnemonic as its name, and knows `inputs`, `options` and `outputs` by the
// names given here.
class Graph_CallOp<string mnemonic, dag inputs, dag options, dag outputs, list<Trait> traits>
    : Graph_Op<mnemonic, traits # [Pure, DeclareOpInterfaceMethods<Graph_LibraryCall>]> {
  let arguments = !con(inputs, options);
  let results = outputs;
  let extraClassDeclaration = !strconcat(
      "static constexpr ::llvm::StringLiteral kInputNames[] = {", Graph_NamesOf<inputs>.quoted, "};\n",
      "static constexpr ::llvm::StringLiteral kOutputNames[] = {", Graph_NamesOf<outputs>.quoted, "};");
}

def Graph_MatmulOp : Graph_CallOp<"matmul",
    (ins Graph_Floats:$lhs, Graph_Floats:$rhs, Optional<Graph_Floats>:$addend),
    (ins UnitAttr:$transpose_lhs, UnitAttr:$transpose_rhs,
         DefaultValuedAttr<F32Attr, "1.0">:$alpha, DefaultValuedAttr<F32Attr, "1.0">:$beta),
    (outs Graph_Floats:$result),
    [Derivative, AllElementTypesMatch<["lhs", "rhs"]>]> {
  let summary = "alpha * lhs * rhs + beta * addend";
  let description = [{
    Multiplies the last two axes; any others are a batch. Products are summed in float32 and
    rounded once.

    Constraints:
    - C1: the operands and the result have equal ranks of at least 2 and equal batch axes.
    - C2: the operands are m x k and k x n after transposing, and the result is m x n.
    - C3: the result is float32 or has the operands' element type.
    - C4: `addend` has the result's type, or is a bias: one row of it, with a `beta` of 1.
  }];
  let assemblyFormat = !strconcat("$lhs `,` $rhs (`plus` $addend^)?", Signature);
}

def Graph_GroupedMatmulOp : Graph_CallOp<"grouped_matmul",
    (ins Graph_Floats:$lhs, Graph_Floats:$rhs, Graph_Indices:$sizes, Optional<Graph_Floats>:$addend),
    (ins UnitAttr:$transpose_lhs, UnitAttr:$transpose_rhs,
         DefaultValuedAttr<I64Attr, "0">:$expected_rows, UnitAttr:$tiled, UnitAttr:$skips_rest),
    (outs Graph_Floats:$result),
    [Derivative]> {
  let summary = "Multiplies each group of rows by a matrix of its own, and adds an addend";
  let description = [{
    The rows of `lhs` are sorted by group, as a mixture of experts sorts its tokens. The first
    `sizes[0]` rows are group 0, the next `sizes[1]` are group 1, and so on. `rhs` is a stack with a
    matrix for each group. Products are summed in float32 and rounded once.

    ```mlir
    %y = graph.grouped_matmul %x, %experts groups %sizes {transpose_rhs}
        : (tensor<64x8xf32>, tensor<4x16x8xf32>, tensor<4xi32>) -> tensor<64x16xf32>
    ```

    With `transpose_lhs`, `rhs` is rows in the same groups, and the result is the stack: each group's
    rows of `lhs`, transposed, times its rows of `rhs`. That is the gradient of a stack of weights.

    The sizes are data, and any are allowed. A negative one counts as 0, and no group goes past the
    last row. The product is zero for a row that is in no group, and for the matrix of an empty
    group, whatever the operands hold there. `expected_rows`, unless it is 0, tells the cost model
    how many rows are usually in groups. On a GPU it runs on CUTLASS unless it is `tiled`.
    With `skips_rest`, a result's rows that are in no group may hold anything.

    Constraints:
    - C1: `lhs` is rows x k, and `sizes` has one axis.
    - C2: `rhs` is groups x k x n after transposing, and the result is rows x n.
    - C3: with `transpose_lhs`, `rhs` is rows x n and not transposed, and the result is
      groups x k x n.
    - C4: `lhs` and `rhs` have one element type, and the result has that or is float32.
    - C5: `addend` has the result's type.
  }];
  let assemblyFormat = !strconcat("$lhs `,` $rhs `groups` $sizes (`plus` $addend^)?", Signature);
}

def Graph_ScatterAddOp : Graph_CallOp<"scatter_add",
    (ins Graph_F32s:$destination, Graph_Indices:$indices, Graph_Floats:$updates),
    (ins),
    (outs Graph_Floats:$result),
    [Derivative, AllTypesMatch<["destination", "result"]>]> {
  let summary = "Adds rows into a table";
  let description = [{
    Rows are added in order. An index outside the table is skipped.

    Constraints:
    - C1: the destination is a matrix, and the updates' shape is that of `indices` followed by its
      width.
  }];
  let assemblyFormat = !strconcat("operands", Signature);
}

def Graph_LookupGradOp : Graph_CallOp<"lookup_grad",
    (ins Graph_Indices:$indices, Graph_Floats:$updates, Optional<Graph_Floats>:$addend),
    (ins),
    (outs Graph_Floats:$result),
    []> {
  let summary = "The derivative of `graph.gather`: for each row of a table, the sum of its updates";
  let description = [{
    A row's updates are added to its addend, or to zero, in order and in float32, and rounded once.
    An index outside the table is skipped. It computes only on the rows that are looked up: a 16-bit
    result needs no float32 table, and an addend's other rows are not touched.

    Constraints:
    - C1: the result is a matrix, and the updates' shape is that of `indices` followed by its width.
    - C2: `addend` has the result's type, which is then float32.
  }];
  let assemblyFormat = !strconcat("$indices `,` $updates (`plus` $addend^)?", Signature);
}

def Graph_CompactOp : Graph_CallOp<"compact",
    (ins Graph_Indices:$input),
    (ins),
    (outs Graph_Indices:$kept, Graph_Indices:$sources, Graph_Indices:$places),
    []> {
  let summary = "Moves the elements that are not negative to the front, in their order";
  let description = [{
    `kept` holds those elements, and `sources` the index that each had. `places` holds the index that
    each element of the input now has. Wherever there is no such element or index, there is -1.

    Constraints:
    - C1: the input and the results are vectors of one length.
  }];
  let assemblyFormat = !strconcat("$input", Signature);
}

def Graph_TopKOp : Graph_CallOp<"top_k",
    (ins Graph_F32s:$input),
    (ins),
    (outs Graph_Floats:$values, Graph_Indices:$indices),
    [Derivative]> {
  let summary = "The k largest elements of each row, the largest first, and where they are";
  let description = [{
    Ties go to the lower index, and NaN counts as largest. A row's indices are always distinct.

    Constraints:
    - C1: the input is rows x n, and both results are rows x k, with k at most n.
  }];
  let assemblyFormat = !strconcat("$input", Signature);
}

def Graph_GroupByOp : Graph_CallOp<"group_by",
    (ins Graph_Indices:$keys),
    (ins DefaultValuedAttr<I64Attr, "1">:$parts),
    (outs Graph_Indices:$sizes, Graph_Indices:$sources, Graph_Indices:$places),
    []> {
  let summary = "Sorts elements into rows by their keys, in their order within each group";
  let description = [{
    `sizes` counts the elements of each group, and a key that names none is left out. `sources` holds
    the index of the element in each row, and `places` the row of each element, or -1 for none.

    Groups and rows are both divided into `parts` equal runs, and each run of groups starts at its own
    run of rows. Elements that find no room there are left out too.

    Constraints:
    - C1: all are vectors, `places` is as long as `keys`, and `parts` divides the groups and the rows.
  }];
  let assemblyFormat = !strconcat("$keys", Signature);
}

defvar AttentionOptions = (ins F32Attr:$scale, UnitAttr:$causal,
                               DefaultValuedAttr<I64Attr, "0">:$window,
                               DefaultValuedAttr<F32Attr, "0.0">:$dropout,
                               DefaultValuedAttr<I32Attr, "0">:$salt, UnitAttr:$tiled,
                               DefaultValuedAttr<F32Attr, "0.0">:$softcap);
defvar AttentionMasks = " (`segments` $segments^)? (`keys` $keys^)?";

def Graph_AttentionOp : Graph_CallOp<"attention",
    (ins Graph_Floats:$query, Graph_Floats:$key, Graph_Floats:$value,
         Optional<Graph_Indices>:$segments, Optional<Graph_Indices>:$keys),
    AttentionOptions,
    (outs Graph_Floats:$output, Graph_F32s:$log_sum_exp),
    [Derivative, AttrSizedOperandSegments, AllTypesMatch<["query", "output"]>,
     AllTypesMatch<["key", "value"]>, AllElementTypesMatch<["query", "key"]>]> {
  let summary = "dropout(softmax(scale * query * key')) * value, without the score matrix";
  let description = [{
    Tensors are rows x length x heads x head size. A query sees only keys of its own segment, with
    `causal` none after it, and with a `window` only that many, itself included. `log_sum_exp`
    is for the derivative and is not itself differentiable. On a GPU, 16-bit attention runs on cuDNN
    unless it is `tiled`. With a `softcap` of c, a scaled score s becomes c * tanh(s / c).

    Constraints:
    - C1: query and key have rank 4 and agree in rows and head size.
    - C2: the key's heads divide the query's.
    - C3: `log_sum_exp` is rows x heads x length.
    - C4: `segments` is rows x length, for queries and keys alike.
    - C5: `dropout` is in [0, 1), and needs `keys` of rows x 2 unless it is 0.
    - C6: `window` is not negative; 0 is no window. Likewise `softcap`.
  }];
  let assemblyFormat = !strconcat("$query `,` $key `,` $value", AttentionMasks, Signature);
}

def Graph_AttentionGradOp : Graph_CallOp<"attention_grad",
    (ins Graph_Floats:$query, Graph_Floats:$key, Graph_Floats:$value, Graph_Floats:$output,
         Graph_F32s:$log_sum_exp, Graph_Floats:$d_output, Optional<Graph_Indices>:$segments,
         Optional<Graph_Indices>:$keys),
    AttentionOptions,
    (outs Graph_Floats:$d_query, Graph_Floats:$d_key, Graph_Floats:$d_value),
    [AttrSizedOperandSegments, AllTypesMatch<["query", "output", "d_output", "d_query"]>,
     AllTypesMatch<["key", "value", "d_key", "d_value"]>, AllElementTypesMatch<["query", "key"]>]> {
  let summary = "The derivative of `graph.attention`, under the same constraints";
  let assemblyFormat = !strconcat(
      "$query `,` $key `,` $value `,` $output `,` $log_sum_exp `,` $d_output", AttentionMasks,
      Signature);
}
