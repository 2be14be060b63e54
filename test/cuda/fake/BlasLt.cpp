// Evaluates the column-major problem that it is given, and refuses one that breaks a promise.

#include "kernels/Float8.h"
#include "test/cuda/fake/Machine.h"
#include "test/cuda/fake/Trace.h"

#include <cublasLt.h>

#include <bit>
#include <map>

namespace {

using namespace zerocc::kernels;
using zerocc::fake::machine;

/// The word of an algorithm that holds its place in the ranking: that of no preference.
constexpr int kRankWord = 1;

/// A descriptor: each attribute has a width and a default.
struct Attributes {
  struct Value {
    size_t bytes;
    int64_t number;
  };
  std::map<int, Value> values;

  int64_t operator[](int attribute) const { return values.at(attribute).number; }
};

template <typename Handle>
Attributes &attributesOf(Handle handle) {
  return *reinterpret_cast<Attributes *>(handle);
}

template <typename Handle>
cublasStatus_t create(Handle *handle, std::map<int, Attributes::Value> defaults) {
  *handle = reinterpret_cast<Handle>(new Attributes{std::move(defaults)});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t destroy(void *handle) {
  delete &attributesOf(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set(void *handle, int attribute, const void *value, size_t bytes) {
  Attributes::Value &known = attributesOf(handle).values.at(attribute);
  if (bytes != known.bytes)
    return CUBLAS_STATUS_INVALID_VALUE;
  known.number = bytes == 1   ? *static_cast<const uint8_t *>(value)
                 : bytes == 4 ? *static_cast<const int32_t *>(value)
                              : *static_cast<const int64_t *>(value);
  return CUBLAS_STATUS_SUCCESS;
}

/// op(X) for a batch of column-major matrices.
struct Matrix {
  Matrix(cublasLtMatrixLayout_t handle, int64_t operation = CUBLAS_OP_N) {
    const Attributes &layout = attributesOf(handle);
    int64_t stored = layout[CUBLASLT_MATRIX_LAYOUT_TYPE];
    type = stored == CUDA_R_8F_E4M3   ? ElementType::F8E4M3
           : stored == CUDA_R_8F_E5M2 ? ElementType::F8E5M2
           : stored == CUDA_R_16BF    ? ElementType::BF16
           : stored == CUDA_R_16F     ? ElementType::F16
                                      : ElementType::F32;
    rows = layout[CUBLASLT_MATRIX_LAYOUT_ROWS];
    columns = layout[CUBLASLT_MATRIX_LAYOUT_COLS];
    columnStride = layout[CUBLASLT_MATRIX_LAYOUT_LD];
    batch = layout[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT];
    batchStride = layout[CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET];
    if (operation == CUBLAS_OP_T) {
      std::swap(rows, columns);
      std::swap(rowStride, columnStride);
    }
  }

  int64_t index(int64_t problem, int64_t row, int64_t column) const {
    return problem * batchStride + row * rowStride + column * columnStride;
  }

  bool isAligned(const void *data, uint64_t alignment) const {
    return reinterpret_cast<uintptr_t>(data) % alignment == 0 &&
           bytesFor(batchStride) % alignment == 0;
  }

  std::vector<uint64_t> shape() const {
    return {uint64_t(batch), uint64_t(rows), uint64_t(columns)};
  }
  uint64_t bytes() const { return bytesFor(index(batch - 1, rows - 1, columns - 1) + 1); }
  int64_t bytesFor(int64_t elements) const { return StoredType(type).bytesFor(elements); }

  float load(const void *data, int64_t index) const {
    return isFp8(type) ? fp8ToFloat(static_cast<const uint8_t *>(data)[index], type)
                       : loadFloat(data, floatType(type), index);
  }

  ElementType type;
  int64_t rows, columns, batch, rowStride = 1, columnStride, batchStride;
};

/// Whether there is a kernel for these types, by the rules of Ada and Hopper.
bool isSupported(const Attributes &operation, const Matrix &a, const Matrix &b, const Matrix &d) {
  int64_t scaleA = operation[CUBLASLT_MATMUL_DESC_A_SCALE_POINTER],
          scaleB = operation[CUBLASLT_MATMUL_DESC_B_SCALE_POINTER];
  if (!isFp8(a.type) || !isFp8(b.type))
    return a.type == b.type && scaleA == 0 && scaleB == 0;

  int gpu = 0;
  cudaGetDevice(&gpu);
  bool hasFp8 = 10 * machine.gpus[gpu].major + machine.gpus[gpu].minor >= 89;
  bool isTn = operation[CUBLASLT_MATMUL_DESC_TRANSA] == CUBLAS_OP_T &&
              operation[CUBLASLT_MATMUL_DESC_TRANSB] == CUBLAS_OP_N;
  bool isAligned =
      (scaleA | scaleB | a.rowStride | b.columnStride | d.bytesFor(d.columnStride)) % 16 == 0;
  bool hasWideBias = operation[CUBLASLT_MATMUL_DESC_EPILOGUE] == CUBLASLT_EPILOGUE_BIAS &&
                     d.type == ElementType::F32;

  return hasFp8 && isTn && isAligned && !hasWideBias &&
         operation[CUBLASLT_MATMUL_DESC_COMPUTE_TYPE] == CUBLAS_COMPUTE_32F &&
         (a.type == ElementType::F8E4M3 || b.type == ElementType::F8E4M3);
}

} // namespace

const char *cublasLtGetStatusString(cublasStatus_t) { return "a fake error"; }
size_t cublasLtGetVersion() { return CUBLAS_VERSION; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) { return create(handle, {}); }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy(handle); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  if (leading < static_cast<int64_t>(rows))
    return CUBLAS_STATUS_INVALID_VALUE;
  return create(layout, {{CUBLASLT_MATRIX_LAYOUT_TYPE, {4, type}},
                         {CUBLASLT_MATRIX_LAYOUT_ROWS, {8, static_cast<int64_t>(rows)}},
                         {CUBLASLT_MATRIX_LAYOUT_COLS, {8, static_cast<int64_t>(columns)}},
                         {CUBLASLT_MATRIX_LAYOUT_LD, {8, leading}},
                         {CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, {4, 1}},
                         {CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, {8, 0}}});
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *operation,
                                        cublasComputeType_t compute, cudaDataType_t scale) {
  if (scale != CUDA_R_32F ||
      (compute != CUBLAS_COMPUTE_32F && compute != CUBLAS_COMPUTE_32F_PEDANTIC))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  return create(operation, {{CUBLASLT_MATMUL_DESC_TRANSA, {4, CUBLAS_OP_N}},
                            {CUBLASLT_MATMUL_DESC_TRANSB, {4, CUBLAS_OP_N}},
                            {CUBLASLT_MATMUL_DESC_EPILOGUE, {4, CUBLASLT_EPILOGUE_DEFAULT}},
                            {CUBLASLT_MATMUL_DESC_BIAS_POINTER, {8, 0}},
                            {CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, {4, compute}},
                            {CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, {8, 0}},
                            {CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, {8, 0}},
                            {CUBLASLT_MATMUL_DESC_FAST_ACCUM, {1, 0}}});
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference) {
  return create(preference,
                {{CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, {8, 0}},
                 {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, {4, CUBLASLT_REDUCTION_SCHEME_MASK}},
                 {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, {4, 256}},
                 {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, {4, 256}},
                 {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, {4, 256}},
                 {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, {4, 256}}});
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void *value, size_t bytes) {
  return set(layout, attribute, value, bytes);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t bytes) {
  return set(operation, attribute, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void *value, size_t bytes) {
  return set(preference, attribute, value, bytes);
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) {
  return destroy(handle);
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) { return destroy(handle); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t handle) {
  return destroy(handle);
}

/// The algorithm demands all that the preference allows: its words hold the values.
cublasStatus_t
cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t operation,
                               cublasLtMatrixLayout_t layoutA, cublasLtMatrixLayout_t layoutB,
                               cublasLtMatrixLayout_t, cublasLtMatrixLayout_t layoutD,
                               cublasLtMatmulPreference_t preference, int wanted,
                               cublasLtMatmulHeuristicResult_t results[], int *found) {
  zerocc::fake::record();
  Matrix a(layoutA, attributesOf(operation)[CUBLASLT_MATMUL_DESC_TRANSA]);
  Matrix b(layoutB, attributesOf(operation)[CUBLASLT_MATMUL_DESC_TRANSB]);
  if (!isSupported(attributesOf(operation), a, b, Matrix(layoutD)))
    return CUBLAS_STATUS_NOT_SUPPORTED;

  for (int attribute :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES})
    if (isFp8(a.type) && attributesOf(preference)[attribute] < 16)
      return CUBLAS_STATUS_NOT_SUPPORTED;

  *found = std::min<int>(wanted, std::ssize(machine.matmulMilliseconds));
  for (int rank = 0; rank < *found; ++rank) {
    results[rank] = {};
    results[rank].algo.data[kRankWord] = rank;
    for (auto [attribute, value] : attributesOf(preference).values)
      results[rank].algo.data[attribute - 1] = value.number;
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void *alpha,
                              const void *dataA, cublasLtMatrixLayout_t layoutA, const void *dataB,
                              cublasLtMatrixLayout_t layoutB, const void *beta, const void *dataC,
                              cublasLtMatrixLayout_t layoutC, void *dataD,
                              cublasLtMatrixLayout_t layoutD, const cublasLtMatmulAlgo_t *algorithm,
                              void *workspace, size_t workspaceBytes, cudaStream_t stream) {
  Matrix a(layoutA, attributesOf(operation)[CUBLASLT_MATMUL_DESC_TRANSA]);
  Matrix b(layoutB, attributesOf(operation)[CUBLASLT_MATMUL_DESC_TRANSB]), c(layoutC), d(layoutD);
  auto demand = [&](int attribute) { return algorithm->data[attribute - 1]; };
  using Numbers = std::vector<uint64_t>;
  if (zerocc::fake::record(
          {{"stream", stream},
           {"a", a.shape()},
           {"b", b.shape()},
           {"d", d.shape()},
           {"buffers", Numbers{uint64_t(dataA), uint64_t(dataB), uint64_t(dataC), uint64_t(dataD),
                               uint64_t(workspace)}},
           {"sizes", Numbers{a.bytes(), b.bytes(), c.bytes(), d.bytes(), workspaceBytes}},
           {"alignments", Numbers{demand(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
                                  demand(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
                                  demand(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES),
                                  demand(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES), 256}}}))
    return CUBLAS_STATUS_SUCCESS;
  bool shapesAgree = a.columns == b.rows && a.rows == d.rows && b.columns == d.columns &&
                     c.rows == d.rows && c.columns == d.columns && a.batch == d.batch &&
                     b.batch == d.batch && c.batch == d.batch;
  bool demandsMet = (workspace || workspaceBytes == 0) &&
                    workspaceBytes >= demand(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) &&
                    a.isAligned(dataA, demand(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES)) &&
                    b.isAligned(dataB, demand(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES)) &&
                    c.isAligned(dataC, demand(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES)) &&
                    d.isAligned(dataD, demand(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES));
  if (!shapesAgree || !demandsMet)
    return CUBLAS_STATUS_INVALID_VALUE;
  if (machine.matmulMilliseconds.at(algorithm->data[kRankWord]) == 0)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  machine.matmulAlgorithms.push_back(algorithm->data[kRankWord]);
  machine.accumulatedFast = attributesOf(operation)[CUBLASLT_MATMUL_DESC_FAST_ACCUM] != 0;

  // The worst that a wider mask permits: split-K that rounds each partial sum to the output.
  bool roundsPartials = (demand(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) &
                         ~uint64_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}) != 0;
  auto bias =
      std::bit_cast<const void *>(attributesOf(operation)[CUBLASLT_MATMUL_DESC_BIAS_POINTER]);
  float productScale = *static_cast<const float *>(alpha);
  float addendScale = *static_cast<const float *>(beta);
  for (int attribute : {CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER})
    if (const auto *scale = std::bit_cast<const float *>(attributesOf(operation)[attribute]))
      productScale *= *scale;

  FloatType output = floatType(d.type);
  for (int64_t problem = 0; problem < d.batch; ++problem) {
    for (int64_t element = 0; element < d.rows * d.columns; ++element) {
      int64_t row = element % d.rows, column = element / d.rows;
      float sum = 0;
      for (int64_t k = 0; k < a.columns; ++k) {
        sum += a.load(dataA, a.index(problem, row, k)) * b.load(dataB, b.index(problem, k, column));
        if (roundsPartials && output != FloatType::F32) {
          uint16_t bits = 0;
          storeFloat(&bits, output, 0, sum);
          sum = d.load(&bits, 0);
        }
      }
      sum *= productScale;
      if (addendScale != 0)
        sum += addendScale * c.load(dataC, c.index(problem, row, column));
      if (attributesOf(operation)[CUBLASLT_MATMUL_DESC_EPILOGUE] == CUBLASLT_EPILOGUE_BIAS)
        sum += d.load(bias, row);
      storeFloat(dataD, output, d.index(problem, row, column), sum);
    }
  }
  return CUBLAS_STATUS_SUCCESS;
}
