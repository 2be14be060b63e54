// The kernels that describe packed documents to cuDNN and to our own attention, on the device so
// that the host reads nothing.

#ifndef ZEROCC_KERNELS_CUDA_DOCUMENTS_H
#define ZEROCC_KERNELS_CUDA_DOCUMENTS_H

#include "kernels/cuda/Launches.h"

namespace zerocc::kernels::cuda {

/// Where each document starts in a tensor with `stride` elements for each token.
struct DocumentStarts {
  int64_t *elements; // [slots + 1]
  int64_t stride;
};

/// Gives each document, a run of equal ids, a slot. It takes the leading rows, as long as their ids
/// never decrease and all of their documents fit. Spare slots are empty, and start at the end.
///
/// cuDNN must not get only empty slots, so if no row qualifies, the first token is a document.
struct FindDocumentsArguments {
  const int32_t *segments; // [rows, length]
  int64_t rows, length, slots;
  int32_t *firstRow; // the first that it did not take
  int32_t *lengths;  // [slots]
  DocumentStarts queries, keys, statistics;
};

/// Sets `*descents` to 1 if an id is lower than the one before it in its row, and else to 0.
struct FindDescentsArguments {
  const int32_t *segments; // [rows, length]
  int64_t rows, length;
  int32_t *descents;
};

/// Unless it knows that they are in order, each block of our attention reads all of a row's ids.
/// That is quadratic in the length, though for short rows it is quicker than finding out.
inline bool shouldFindDescents(const AttentionArguments &args) {
  constexpr int64_t kLongRow = 32768;
  return args.segments && args.type != FloatType::F32 && args.keyLength >= kLongRow;
}

/// From [batch, rows, columns] to [batch, columns, rows].
struct TransposeArguments {
  const float *from;
  float *to;
  int64_t batch, rows, columns;
};

Launches launchesFor(const FindDocumentsArguments &args);
Launches launchesFor(const FindDescentsArguments &args);
Launches launchesFor(const TransposeArguments &args);

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_DOCUMENTS_H
