// The primitives: sources, data movement and reductions.

def Graph_ConstantOp : Graph_Op<"constant", [Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "A table stored in the plan";
  let description = [{
    Unlike a splat `arith.constant`, it is an operand of the kernels that read it, so kernels that
    differ only in such a table compile once.

    Constraints:
    - C1: `value` is dense.
  }];
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Graph_TensorOf<[F32, BF16, F16, I32], "float or i32">:$result);
  let assemblyFormat = "attr-dict $value";
  let hasVerifier = 1;
}

def Graph_IotaOp : Graph_Op<"iota", [Pure]> {
  let summary = "Each element's index along an axis";
  let description = [{
    Constraints:
    - C1: `axis` is an axis of the result.
  }];
  let arguments = (ins I64Attr:$axis);
  let results = (outs Graph_Indices:$result);
  let assemblyFormat = "`axis` $axis attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Graph_RandomOp : Graph_Op<"random", [Pure]> {
  let summary = "Counter-based uniform numbers in [0, 1)";
  let description = [{
    The result's elements, in row-major order, are divided equally among the rows of `keys`.
    Element `e` of row `r` is `uniform(keys[r, 0], keys[r, 1], salt[0], e)` of `kernels/Random.h`.

    Constraints:
    - C1: `keys` is rows x 2, and rows divides the result's leading axis.
    - C2: `salt` has one element.
  }];
  let arguments = (ins Graph_Indices:$keys, Graph_Indices:$salt);
  let results = (outs Graph_F32s:$result);
  let assemblyFormat = !strconcat("operands", Signature);
  let hasVerifier = 1;
}

def Graph_BroadcastOp : Graph_ShapeOp<"broadcast"> {
  let summary = "Repeats a tensor along new or unit axes";
  let description = [{
    Axes are matched from the last, as in NumPy.

    Constraints:
    - C1: each axis of the input is 1 or equals the result's.
  }];
  let arguments = (ins Graph_Tensor:$input);
}

def Graph_ReshapeOp : Graph_ShapeOp<"reshape"> {
  let summary = "The same elements in another shape";
  let description = [{
    Constraints:
    - C1: the number of elements is unchanged.
  }];
  let arguments = (ins Graph_Tensor:$input);
}

def Graph_TransposeOp : Graph_ShapeOp<"transpose"> {
  let summary = "Reorders axes";
  let description = [{
    Axis `i` of the result is axis `permutation[i]` of the input.

    Constraints:
    - C1: `permutation` names each axis once.
    - C2: the result has the permuted shape.
  }];
  let arguments = (ins Graph_Tensor:$input, DenseI64ArrayAttr:$permutation);
  let assemblyFormat = !strconcat("$input $permutation", Signature);
}

def Graph_SliceOp : Graph_ShapeOp<"slice"> {
  let summary = "A range along one axis";
  let description = [{
    Constraints:
    - C1: the shapes differ only along `axis`.
    - C2: the range lies within the input.
  }];
  let arguments = (ins Graph_Tensor:$input, I64Attr:$axis, I64Attr:$start);
  let assemblyFormat = !strconcat("$input `axis` $axis `from` $start", Signature);
}

def Graph_ConcatOp : Graph_ShapeOp<"concat"> {
  let summary = "Joins tensors along one axis";
  let description = [{
    `tiles` are each stored in their place as soon as they are computed, and never fused into one kernel.

    Constraints:
    - C1: the shapes differ only along `axis`.
    - C2: the inputs' lengths add up to the result's.
  }];
  let arguments = (ins Variadic<Graph_Tensor>:$inputs, I64Attr:$axis, UnitAttr:$tiles);
  let assemblyFormat = !strconcat("$inputs `axis` $axis", Signature);
}

def Graph_GatherOp : Graph_MathOp<"gather", [AllElementTypesMatch<["table", "result"]>]> {
  let summary = "Looks up rows of a table";
  let description = [{
    An index outside the table gives zeros. `frozen_row` gets no gradient, like the padding row of
    a PyTorch embedding.

    Constraints:
    - C1: the table is a matrix, and the result's shape is that of `indices` followed by its width.
  }];
  let arguments = (ins Graph_TensorOf<[F32, BF16, F16, I32], "float or i32">:$table,
                       Graph_Indices:$indices, OptionalAttr<I64Attr>:$frozen_row);
}

def Graph_ReduceOp : Graph_MathOp<"reduce", [SameOperandsAndResultElementType]> {
  let summary = "Combines the elements along one axis";
  let description = [{
    Statistics are always float32. A maximum is NaN if any element is.

    Constraints:
    - C1: the result is the input's shape with `axis` set to 1.
  }];
  let arguments = (ins Graph_F32s:$input, Graph_Reduction:$kind, I64Attr:$axis);
  let assemblyFormat = !strconcat("$kind $input `axis` $axis", Signature);
  let hasFolder = 1;
}

def Graph_SigmoidOp : Graph_Op<"sigmoid", [Pure, Derivative, SameOperandsAndResultType]> {
  let summary = "1 / (1 + exp(-x))";
  let description = [{
    It is an op because the derivative of that formula is NaN once `exp` overflows.
  }];
  let arguments = (ins Graph_F32s:$input);
  let results = (outs Graph_F32s:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

def Graph_StopGradientOp : Graph_Op<"stop_gradient", [Pure, SameOperandsAndResultType]> {
  let summary = "Its input, treated as a constant by autodiff";
  let arguments = (ins Graph_Floats:$input);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

def Graph_RelaxOp : Graph_Op<"relax", [Pure, Derivative, SameOperandsAndResultType]> {
  let summary = "Allows a value and its gradient to be held in the training type";
  let description = [{
    `graph-autocast` keeps what lies between library calls in float32, unless it has this mark.
    Models mark their residual stream, which halves what the backward pass saves of it.
  }];
  let arguments = (ins Graph_F32s:$input);
  let results = (outs Graph_F32s:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}
