// The arguments of the handwritten tensor kernels, the same for the CPU and for CUDA.
// Tensors are dense and row-major, and a null pointer is an absent operand.

#ifndef ZEROCC_KERNELS_ARGUMENTS_H
#define ZEROCC_KERNELS_ARGUMENTS_H

#include "kernels/Layout.h"

namespace zerocc::kernels {

/// Memory that is a kernel's alone while it runs, aligned to `kBufferAlignment`. It holds nothing
/// before or after.
struct Scratch {
  void *address = nullptr;
  int64_t bytes = 0;
};

/// out[m, n] = alpha * a[m, k] * b[k, n] + beta * addend[m, n], for each of `batch` problems.
/// Products are summed in float32 and rounded once. A transposed operand is stored the other way
/// round. `addend` has the output's type and may be `out`.
struct MatmulArguments {
  const void *a, *b, *addend;
  void *out;
  int64_t batch, m, n, k;
  bool transposeA, transposeB;
  FloatType inputType, outputType;
  float alpha, beta;
  const void *bias = nullptr; // [n] of the output's type, added to each row in place of an addend
};

/// out = dropout(softmax(scale * q k')) v, without storing the scores.
struct AttentionArguments {
  const void *q;           // [batch, queryLength, heads, headSize]
  const void *k, *v;       // [batch, keyLength, kvHeads, headSize]
  const int32_t *segments; // [batch, queryLength]: a query sees only keys of its own segment
  const uint32_t *rowKeys; // [batch, 2], present with dropout
  void *out;               // like q
  float *logSumExp;        // [batch, heads, queryLength]
  int64_t batch, queryLength, keyLength, heads, kvHeads, headSize;
  FloatType type;
  float scale;
  bool causal;    // query i sees keys j <= i
  int64_t window; // if positive, only keys with i - j < window
  float dropout;  // drops element (head * queryLength + i) * keyLength + j; see Random.h
  uint32_t salt;
  float softcap = 0; // if positive, a scaled score s becomes softcap * tanh(s / softcap)
};

struct AttentionGradArguments {
  AttentionArguments forward; // its `out` and `logSumExp` are read
  const void *dOut;
  void *dq, *dk, *dv;
  float *delta; // scratch, shaped like logSumExp
};

/// destination[indices[i], :] += updates[i, :], in order of i. Indices outside the rows are
/// skipped.
struct ScatterAddArguments {
  float *destination; // [rows, width]
  const int32_t *indices;
  const void *updates; // [count, width]
  int64_t rows, count, width;
  FloatType updateType;
};

struct StepState;

/// LoCo. It quantises y = sum + error, and stores beta * error + (1 - beta) * (y - what y became),
/// or zero in a block that is not finite. In the `first` micro-batch the error counts as zero if
/// the step before overflowed or `period` divides the updates so far.
struct ErrorFeedback {
  void *error = nullptr; // 8-bit blocks, in the order of the sum
  const StepState *state = nullptr;
  float beta = 0;
  int64_t period = 0;
  bool first = false;
};

/// out = ((addend + pieces[0]) + pieces[1]) + ..., in float32 and rounded once.
/// `out` may be `addend`. With one piece and no addend it is a conversion.
struct SumArguments {
  const void *pieces; // [pieceCount, elements]
  const void *addend;
  void *out;
  int64_t pieceCount, elements;
  /// The pieces and the output are floats, or kQ8 or kQ4.
  StoredType pieceType;
  FloatType addendType;
  StoredType outType;

  /// A quantised output has no addend. It takes the sum as [rows][columns][part], where a part is
  /// whole blocks, and is written as [columns][rows][part].
  int64_t rows = 1, columns = 1;
  ErrorFeedback feedback = {};
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_ARGUMENTS_H
