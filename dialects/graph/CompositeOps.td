// Ops that stand for many primitives, because they are computed or differentiated as a whole.

def Graph_DropoutOp : Graph_MathOp<"dropout", [AllTypesMatch<["input", "result"]>]> {
  let summary = "Zeroes random elements and scales the rest, in training only";
  let description = [{
    Keeps the elements whose `graph.random` number is at least `rate`. `graph-autodiff` sets `salt`.

    Constraints:
    - C1: `keys` is rows x 2, and rows divides the input's leading axis.
    - C2: `rate` is in [0, 1).
  }];
  let arguments = (ins Graph_F32s:$input, Graph_Indices:$keys, F32Attr:$rate,
                       DefaultValuedAttr<I32Attr, "0">:$salt);
}

def Graph_NoiseOp : Graph_MathOp<"noise", [AllTypesMatch<["input", "bound", "result"]>]> {
  let summary = "Adds noise that is uniform from -`bound` to `bound`, in training only";
  let description = [{
    The numbers are `graph.random`'s, and `bound` gets no gradient. `graph-autodiff` sets `salt`.

    Constraints:
    - C1: `keys` is rows x 2, and rows divides the input's leading axis.
  }];
  let arguments = (ins Graph_F32s:$input, Graph_F32s:$bound, Graph_Indices:$keys,
                       DefaultValuedAttr<I32Attr, "0">:$salt);
}

def Graph_SplitOp : Graph_Op<"split", [Pure, Derivative]> {
  let summary = "Cuts a tensor into tiles of consecutive rows";
  let description = [{
    Its derivative joins the tiles' gradients. That of as many slices would add up whole tensors.

    Constraints:
    - C1: the tiles differ from the input only in their first axis, and add up to it.
  }];
  let arguments = (ins Graph_Floats:$input);
  let results = (outs Variadic<Graph_Floats>:$tiles);
  let assemblyFormat = !strconcat("$input", Signature);
  let hasVerifier = 1;
}

def Graph_SoftmaxOp : Graph_Op<"softmax", [Pure, Derivative, SameOperandsAndResultType]> {
  let summary = "exp(x) / sum(exp(x)) along the last axis";
  let description = [{
    A row of nothing but minus infinity gives zeros, as in PyTorch's attention.
  }];
  let arguments = (ins Graph_F32s:$input);
  let results = (outs Graph_F32s:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

def Graph_WindowsOp : Graph_MathOp<"windows", [AllElementTypesMatch<["table", "result"]>]> {
  let summary = "A `graph.gather` whose derivative is a gather too";
  let description = [{
    Row `r` of `readers` lists the places, counted through `indices` in row-major order, that hold
    `r`, and is filled up with -1. Convolution and pooling know them beforehand, and so need no
    `graph.scatter_add`, which adds one row after another.

    Constraints:
    - C1: the table is a matrix, and the result's shape is that of `indices` followed by its width.
    - C2: `readers` is a matrix with as many rows as the table.
  }];
  let arguments = (ins Graph_F32s:$table, Graph_Indices:$indices, Graph_Indices:$readers);
}

def Graph_GatherSumOp : Graph_MathOp<"gather_sum"> {
  let summary = "For each row of `indices`, the sum of the table's rows that it names";
  let description = [{
    They are added in order, and an index outside the table adds nothing. Row `r` of `readers` lists
    the rows of `indices` that name `r`, so the derivative is this op with the two exchanged. It sends
    tokens to their experts and brings the results back, with no atomic addition.

    Constraints:
    - C1: all are matrices. `readers` has the table's rows, and the result has the rows of `indices`
      and the table's width.
  }];
  let arguments = (ins Graph_F32s:$table, Graph_Indices:$indices, Graph_Indices:$readers);
}

def Graph_MixtureOp : Graph_Op<"mixture", [Pure, AttrSizedOperandSegments,
                                           AllTypesMatch<["tokens", "result"]>]> {
  let summary = "Each token through the experts that it chose, in a weighted sum";
  let description = [{
    Expert `e` computes `down[e] * (silu(g) * u)`, where `g` and `u` are the two halves of
    `gate_up[e] * x`. A token's `choices` are distinct, or -1 for none. The op says nothing of where
    experts live; `graph-expand-experts` decides that.

    Either stack may have LoRA's two factors, as stacks too. Its matrices then gain `scale * B * A`.

    Constraints:
    - C1: `tokens` is T x H, and `choices` and `weights` are T x k, with k at most E.
    - C2: `gate_up` is E x 2I x H, and `down` is E x H x I.
    - C3: the factors of a stack of E x m x n are absent, or E x r x n and E x m x r.
  }];
  let arguments = (ins Graph_F32s:$tokens, Graph_Indices:$choices, Graph_F32s:$weights,
                       Graph_F32s:$gate_up, Graph_F32s:$down, Variadic<Graph_F32s>:$gate_up_factors,
                       Variadic<Graph_F32s>:$down_factors, DefaultValuedAttr<F32Attr, "1.0">:$scale);
  let results = (outs Graph_F32s:$result);
  let assemblyFormat = !strconcat(
      "$tokens `to` $choices `by` $weights `through` $gate_up (`plus` `(` $gate_up_factors^ `)`)? ",
      "`,` $down (`plus` `(` $down_factors^ `)`)?", Signature);
  let hasVerifier = 1;
}

def Graph_CrossEntropyOp : Graph_Op<"cross_entropy", [Pure, Derivative, InferTypeOpAdaptor]> {
  let summary = "The summed cross-entropy of the rows that have a target, and their count";
  let description = [{
    A negative target is ignored. With `per_row`, `sum` is a column of each row's own, or 0.

    Constraints:
    - C1: `logits` is a matrix with a row for each target.
  }];
  let arguments = (ins Graph_F32s:$logits, Graph_Indices:$targets, UnitAttr:$per_row);
  let results = (outs Graph_F32s:$sum, Graph_Scalar:$count);
  let assemblyFormat = "(`per_row` $per_row^)? operands attr-dict `:` type(operands)";
  let hasVerifier = 1;
}

def Graph_LinearCrossEntropyOp : Graph_Op<"linear_cross_entropy",
    [Pure, Derivative, AttrSizedOperandSegments, InferTypeOpAdaptor]> {
  let summary = "The summed cross-entropy of hidden * weight' + bias, a few rows at a time";
  let description = [{
    Only `chunk_rows` rows of logits exist at once. The derivative takes each chunk's gradients
    while its logits are there, so they are computed once and never saved. With a `softcap` of c,
    a logit z becomes c * tanh(z / c). An adapter adds `down` * `up`' to the logits, before the cap.

    With `per_row`, `sum` is a column of each row's own. A row's gradient may then depend on all
    rows' results, so the derivative computes the logits a second time.

    `labelled_first` says that `targets` are the micro-batch's own, as `graph.compact` orders them.
    Later chunks may then hold no target, and their ops get `graph.needs_labels`.

    Constraints:
    - C1: `hidden` is a matrix with a row for each target.
    - C2: `weight` is classes x the hidden width, and `bias` has an element a class.
    - C3: `softcap` is positive, or 0 for none.
    - C4: `down` and `up` come together, as rows x n and classes x n.
  }];
  let arguments = (ins Graph_F32s:$hidden, Graph_F32s:$weight, Graph_Indices:$targets,
                       Optional<Graph_F32s>:$bias, Optional<Graph_F32s>:$down,
                       Optional<Graph_F32s>:$up, ConfinedAttr<I64Attr, [IntPositive]>:$chunk_rows,
                       DefaultValuedAttr<F32Attr, "0.0">:$softcap, UnitAttr:$labelled_first,
                       UnitAttr:$per_row);
  let results = (outs Graph_F32s:$sum);
  let assemblyFormat = [{
    (`per_row` $per_row^)? $hidden `,` $weight `,` $targets (`bias` $bias^ `:` type($bias))?
    (`down` $down^ `:` type($down))? (`up` $up^ `:` type($up))? `chunk` $chunk_rows attr-dict
    `:` type($hidden) `,` type($weight) `,` type($targets)
  }];
  let hasVerifier = 1;
}
