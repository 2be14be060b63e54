// Parameters, fused kernels and the frame of a training step.

def Graph_ParameterOp : Graph_Op<"parameter", [Symbol]> {
  let summary = "A weight tensor, named as in the weights file";
  let description = [{
    A tied tensor is one parameter that is read twice; `aliases` are its other names in a file.
    `initializer` and `scale` (a standard deviation, a bound or a value) draw random weights.
    A `frozen` parameter gets no gradient. Trainer's optimizer does not decay an `undecayed` one.
    An `adapter` belongs to a LoRA adapter, and LoRA+ raises the rate of a `boosted` one.
    A `hidden_matrix` is one that Muon may update.
    A `scalar` has one element, and no axis in a file. A `stacked` one is part of a `graph.stack`.

    A stack of experts has a matrix for each, and a token uses `chosen` of them. With several `parts`,
    the type is that of one rank: those along the mesh's `expert` axis hold consecutive parts.
    A file has each matrix cut by rows into its `pieces`, with the expert's number for `{}`.

    Kernels read one that is `stored` in that type: FP8, or 4-bit `!zero.blocks`. It is then a linear
    layer's, and `transposed` if it is inputs x outputs. One with `small_moments` has them in 8 bits.

    ```mlir
    graph.parameter @norm.weight : tensor<64xf32> constant 1.0 {undecayed}
    ```

    Constraints:
    - C1: only a stack of matrices is `chosen` from, or has several `parts`.
    - C2: the `pieces` divide the rows of a matrix, or of each in a stack.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<Graph_Floats>:$type,
                       Graph_Initializer:$initializer, F64Attr:$scale,
                       OptionalAttr<StrArrayAttr>:$aliases, OptionalAttr<StrArrayAttr>:$pieces,
                       UnitAttr:$frozen, UnitAttr:$undecayed,
                       UnitAttr:$adapter, UnitAttr:$hidden_matrix, UnitAttr:$scalar,
                       UnitAttr:$stacked, UnitAttr:$boosted,
                       DefaultValuedAttr<ConfinedAttr<I64Attr, [IntNonNegative]>, "0">:$chosen,
                       DefaultValuedAttr<ConfinedAttr<I64Attr, [IntPositive]>, "1">:$parts,
                       OptionalAttr<TypeAttr>:$stored, UnitAttr:$transposed, UnitAttr:$small_moments);
  let assemblyFormat = "$sym_name `:` $type $initializer $scale attr-dict";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The shape of each of the equal matrices that it consists of: itself, or its experts' pieces.
    ::mlir::RankedTensorType getMatrixType();
    /// Whether the two may lie in one stack.
    bool isTreatedLike(ParameterOp other);
  }];
}

def Graph_StackOp : Graph_Op<"stack", [Symbol, UsesSymbol]> {
  let summary = "Matrices that lie one below the other, and are used as one";
  let description = [{
    The planner keeps them side by side in one bucket, so neither reading the stack nor handing over
    its gradient copies anything. Files and the optimizer still see the separate parameters.

    ```mlir
    graph.stack @gate_up [@gate.weight, @up.weight] : tensor<128x16xf32>
    ```

    Constraints:
    - C1: it names `stacked` matrices of its width and element type, whose rows add up to its own.
    - C2: they agree in `frozen`, `hidden_matrix`, `stored` and `small_moments`.
    - C3: all but the last are whole blocks of 256 elements.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, FlatSymbolRefArrayAttr:$parameters,
                       TypeAttrOf<Graph_Floats>:$type);
  let assemblyFormat = "$sym_name $parameters attr-dict `:` $type";
  let extraClassDeclaration = [{
    /// With a null for a name that is no parameter's.
    ::llvm::SmallVector<ParameterOp> lookupParameters(const ::mlir::SymbolTable &symbols);
  }];
}

defvar Graph_Term = DefaultValuedAttr<ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<65535>]>, "0">;

def Graph_ReadOp : Graph_Op<"read", [Pure, UsesSymbol]> {
  let summary = "The current value of a parameter or a stack";
  let description = [{
    The gradients of reads with another `term` are kept apart, and reduced one after another.

    Constraints:
    - C1: it names a stack, or a parameter that is in none, of the result's type. One that is
      `stored` may be read as that: in FP8, or as a row of bytes for each block of 256.
  }];
  let arguments = (ins FlatSymbolRefAttr:$parameter, Graph_Term:$term);
  let results = (outs AnyTypeOf<[Graph_Floats, Graph_Fp8s, Graph_Bytes], "",
                                "::mlir::RankedTensorType">:$result);
  let assemblyFormat = "$parameter attr-dict `:` type($result)";
}

def Graph_ScalesOp : Graph_Op<"scales", [Pure, UsesSymbol]> {
  let summary = "What decodes a `stored` parameter or stack, and is whole on every rank";
  let description = [{
    The one scale of a tensor in FP8, or the `groups` of `graph.decode`.

    Constraints:
    - C1: it names a stack, or a parameter that is in none, that is `stored`.
  }];
  let arguments = (ins FlatSymbolRefAttr:$parameter);
  let results = (outs Graph_F32s:$result);
  let assemblyFormat = "$parameter attr-dict `:` type($result)";
}

def Graph_GradientOp : Graph_Op<"gradient", [UsesSymbol]> {
  let summary = "Hands over one micro-batch's whole gradient of a parameter or a stack, or one `term`";
  let description = [{
    Constraints:
    - C1: it names a stack, or a parameter that is in none, of the value's shape. The value may also
      be a vector of its elements and then zeros, up to a multiple of 256.
    - C2: what it names is not frozen.
  }];
  let arguments = (ins FlatSymbolRefAttr:$parameter, Graph_Floats:$value, Graph_Term:$term);
  let assemblyFormat = "$parameter `,` $value attr-dict `:` type($value)";
}

def Graph_KernelOp : Graph_Op<"kernel", [Symbol, IsolatedFromAbove, SingleBlock]> {
  let summary = "Fused ops that become one generated kernel";
  let description = [{
    The block's arguments are read from memory and what it yields is written there; nothing else is
    stored. The leading axes in which all results agree, other than the last axis, are the kernel's
    rows, which are independent.

    With `expected_rows`, it skips each row for which its last argument is negative, and leaves
    anything there. About so many rows are not skipped.

    Constraints:
    - C1: the body holds only elementwise ops, splat constants, and `iota`, `random`, `broadcast`,
      `reshape`, `transpose`, `slice`, `concat`, `gather` and `reduce`.
    - C2: it yields at least one tensor, and all agree in every axis but the last. If there is no
      `reduce`, tensors of three or more axes may differ in the last two.
    - C3: no argument or result is of `i1`.
    - C4: if it skips rows, it yields matrices, and its last argument has an `i32` for each row.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name,
                       DefaultValuedAttr<ConfinedAttr<I64Attr, [IntNonNegative]>, "0">:$expected_rows);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $region";
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::ValueRange getInputs() { return getBody()->getArguments(); }
    ::mlir::ValueRange getOutputs() { return getBody()->getTerminator()->getOperands(); }
  }];
}

def Graph_YieldOp : Graph_Op<"yield", [Pure, Terminator, HasParent<"KernelOp">]> {
  let summary = "The results of a kernel";
  let arguments = (ins Variadic<Graph_Tensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Graph_LaunchOp : Graph_Op<"launch", [Pure, UsesSymbol]> {
  let summary = "Runs a kernel";
  let description = [{
    Constraints:
    - C1: it names a kernel with these inputs and results.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Graph_Tensor>:$inputs);
  let results = (outs Variadic<Graph_Tensor>:$outputs);
  let assemblyFormat = !strconcat("$kernel `(` $inputs `)`", Signature);
}

def Graph_PhaseOp : Graph_Op<"phase"> {
  let summary = "Marks the start of a forward pass, a backward pass or the update";
  let arguments = (ins Graph_Phase:$phase);
  let assemblyFormat = "$phase attr-dict";
}

def Graph_InputOp : Graph_Op<"input", [Pure]> {
  let summary = "An input of one of this rank's micro-batches";
  let arguments = (ins StrAttr:$input_name, Index:$micro_batch);
  let results = (outs Graph_TensorOf<[F32, I32], "f32 or i32">:$result);
  let assemblyFormat = "$input_name `[` $micro_batch `]` attr-dict `:` type($result)";
}

def Graph_SeedOp : Graph_Op<"seed"> {
  let summary = "The cotangent of every micro-batch's loss sum";
  let description = [{
    The loss scale over the number of targets that the whole step is expected to have.
  }];
  let results = (outs Graph_Scalar:$result);
  let assemblyFormat = "attr-dict";
}

def Graph_LossOp : Graph_Op<"loss", [AttrSizedOperandSegments]> {
  let summary = "Hands over one micro-batch's loss sum and count, its routing and its rows' scores";
  let arguments = (ins Graph_Scalar:$sum, Graph_Scalar:$count, Index:$micro_batch,
                       Optional<Graph_F32s>:$routing, Optional<Graph_F32s>:$scores);
  let assemblyFormat = [{
    $sum `,` $count `[` $micro_batch `]` (`routing` $routing^ `:` type($routing))?
    (`scores` $scores^ `:` type($scores))? attr-dict
  }];
}
