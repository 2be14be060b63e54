// The library calls on 4-bit and FP8 tensors. They appear after autodiff and mixed precision, and so
// have no derivative.

def Graph_DecodeOp : Graph_CallOp<"decode",
    (ins Graph_Bytes:$blocks, Optional<Graph_F32s>:$groups),
    (ins UnitAttr:$fp4, DefaultValuedAttr<I64Attr, "16384">:$group_elements),
    (outs Graph_Floats:$result),
    []> {
  let summary = "The weights that 4-bit blocks stand for";
  let description = [{
    Each row of `blocks` holds 256 weights in NF4, or with `fp4` in FP4, and their four scales. Under
    double quantisation those are codes too, and each row of `groups` has the scale and the offset
    that decode those of `group_elements` weights.

    Constraints:
    - C1: `blocks` has a row of 144 bytes for every 256 elements of the result, or 132 with `groups`.
    - C2: `groups` is n x 2 and covers the result, and `group_elements` is a multiple of 64.
  }];
  let assemblyFormat = !strconcat("$blocks (`by` $groups^)?", Signature);
}

def Graph_CastFp8Op : Graph_CallOp<"cast_fp8",
    (ins Graph_Floats:$input, Graph_F32s:$largest),
    (ins),
    (outs Graph_F32s:$scale, Optional<Graph_Fp8s>:$result, Optional<Graph_Fp8s>:$transposed),
    [AttrSizedResultSegments]> {
  let summary = "A matrix over a power of two, rounded to FP8, and its transpose in the same pass";
  let description = [{
    `scale` is the least power of two that brings `largest` within the format's range, or NaN if that
    is not finite. Zeros pad the rows of `transposed` to a multiple of 16.

    Constraints:
    - C1: `input` is a matrix whose width is a multiple of 16; `largest` and `scale` have one element.
    - C2: `result` or `transposed` is present, and both have one format and the shapes above.
  }];
  let assemblyFormat = [{
    $input `within` $largest attr-dict `:` type(operands) `->` type($scale)
    (`plain` type($result)^)? (`transposed` type($transposed)^)?
  }];
}

def Graph_TransposeFp8Op : Graph_CallOp<"transpose_fp8",
    (ins Graph_Fp8s:$input),
    (ins),
    (outs Graph_Fp8s:$result),
    []> {
  let summary = "Transposes an FP8 matrix, since `graph.scaled_matmul` takes only one layout";
  let description = [{
    Constraints:
    - C1: both sides are multiples of 16, and the result has them the other way round.
  }];
  let assemblyFormat = !strconcat("$input", Signature);
}

def Graph_ScaledMatmulOp : Graph_CallOp<"scaled_matmul",
    (ins Graph_Fp8s:$lhs, Graph_Fp8s:$rhs, Graph_F32s:$lhs_scale, Graph_F32s:$rhs_scale,
         Optional<Graph_Floats>:$addend),
    (ins DefaultValuedAttr<F32Attr, "1.0">:$alpha, DefaultValuedAttr<F32Attr, "1.0">:$beta,
         UnitAttr:$fast_accumulation),
    (outs Graph_Floats:$result),
    []> {
  let summary = "alpha * (lhs_scale * lhs) * (rhs_scale * rhs)' + beta * addend";
  let description = [{
    Products are summed in float32 and rounded once. With `fast_accumulation`, a GPU keeps its
    partial sums in the tensor cores' own, shorter format.

    Constraints:
    - C1: `lhs` is m x k, `rhs` is n x k and the result is m x n, with k and n multiples of 16.
    - C2: at most one operand is E5M2, and each scale has one element.
    - C3: `addend` has the result's type, or is a bias: one row of a 16-bit result.
  }];
  let assemblyFormat = !strconcat(
      "$lhs `by` $lhs_scale `,` $rhs `by` $rhs_scale (`plus` $addend^)?", Signature);
}
