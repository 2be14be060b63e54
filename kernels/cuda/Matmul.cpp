// cuBLASLt is column-major, so it reads each of our matrices as its transpose. It is therefore
// asked for out' = b' a': our `b` is its A, our `a` is its B, and each keeps its transpose flag.

#include "kernels/cuda/Matmul.h"

#include "kernels/Call.h"

#include <cublasLt.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <vector>

namespace zerocc::kernels::cuda {
namespace {

/// What the heuristic assumes unless it is told less.
constexpr uint64_t kFullAlignment = 256;

using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
using Operation = Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy>;
using Preference = Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>;

void checkLt(cublasStatus_t status, std::string_view action = "describe a matmul") {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail("cuBLASLt failed to {}: {}", action, cublasLtGetStatusString(status));
}

/// `T` is spelled out at each call, because cuBLASLt documents one width for each attribute.
template <typename T, typename Setter, typename Object, typename Attribute>
void set(Setter setter, const Object &object, Attribute attribute, std::type_identity_t<T> value) {
  checkLt(setter(object.get(), attribute, static_cast<const void *>(&value), sizeof value));
}

cudaDataType_t dataType(ElementType type) {
  if (isFp8(type))
    return type == ElementType::F8E4M3 ? CUDA_R_8F_E4M3 : CUDA_R_8F_E5M2;
  return type == ElementType::F32    ? CUDA_R_32F
         : type == ElementType::BF16 ? CUDA_R_16BF
                                     : CUDA_R_16F;
}

/// Any matmul. Only one in FP8 has scales.
struct Request : MatmulArguments {
  ElementType typeA, typeB;
  const float *scaleA = nullptr, *scaleB = nullptr;
  bool fastAccumulation = false;
};

/// A batch of row-major matrices, as they are stored.
struct Operand {
  const void *data;
  int64_t batch, rows, columns;
  ElementType type;

  Operand transposedIf(bool transposed) const {
    return transposed ? Operand{data, batch, columns, rows, type} : *this;
  }

  Layout layout() const {
    cublasLtMatrixLayout_t handle = nullptr;
    checkLt(cublasLtMatrixLayoutCreate(&handle, dataType(type), columns, rows, columns));
    Layout result(handle);
    if (batch > 1) {
      auto setter = cublasLtMatrixLayoutSetAttribute;
      set<int32_t>(setter, result, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(batch));
      set<int64_t>(setter, result, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, rows * columns);
    }
    return result;
  }

  /// What every matrix of the batch is aligned to.
  uint32_t alignment() const {
    uint64_t stride = batch > 1 ? StoredType(type).bytesFor(rows * columns) : 0;
    return 1U << std::countr_zero(reinterpret_cast<uintptr_t>(data) | stride | kFullAlignment);
  }
};

Operation operationOf(const Request &args) {
  // No environment variable can turn pedantic float32 into TF32 or into bf16 emulation.
  cublasComputeType_t compute =
      args.typeA == ElementType::F32 ? CUBLAS_COMPUTE_32F_PEDANTIC : CUBLAS_COMPUTE_32F;
  cublasLtMatmulDesc_t handle = nullptr;
  checkLt(cublasLtMatmulDescCreate(&handle, compute, CUDA_R_32F));
  Operation operation(handle);
  for (auto [attribute, transposed] : {std::pair(CUBLASLT_MATMUL_DESC_TRANSA, args.transposeB),
                                       std::pair(CUBLASLT_MATMUL_DESC_TRANSB, args.transposeA)})
    set<int32_t>(cublasLtMatmulDescSetAttribute, operation, attribute,
                 transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  // The bias runs along D's rows, which are our columns. By default it has D's type.
  if (args.bias) {
    set<uint32_t>(cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_EPILOGUE,
                  CUBLASLT_EPILOGUE_BIAS);
    set<const void *>(cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                      args.bias);
  }

  // By default a scale is one float32 for the whole matrix.
  if (isFp8(args.typeA)) {
    auto setter = cublasLtMatmulDescSetAttribute;
    set<const void *>(setter, operation, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, args.scaleB);
    set<const void *>(setter, operation, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, args.scaleA);
    set<int8_t>(setter, operation, CUBLASLT_MATMUL_DESC_FAST_ACCUM, args.fastAccumulation ? 1 : 0);
  }
  return operation;
}

/// D = alpha op(A) op(B) + beta C, under cuBLASLt's names.
struct Problem {
  Problem(const Request &args, Scratch workspace)
      : a(Operand{args.b, args.batch, args.k, args.n, args.typeB}.transposedIf(args.transposeB)),
        b(Operand{args.a, args.batch, args.m, args.k, args.typeA}.transposedIf(args.transposeA)),
        c{args.addend ? args.addend : args.out, args.batch, args.m, args.n,
          elementType(args.outputType)},
        d{args.out, args.batch, args.m, args.n, elementType(args.outputType)}, alpha(args.alpha),
        beta(args.addend ? args.beta : 0), workspace(workspace), operation(operationOf(args)),
        layoutA(a.layout()), layoutB(b.layout()), layoutD(d.layout()) {}

  Preference preference() const {
    cublasLtMatmulPreference_t handle = nullptr;
    checkLt(cublasLtMatmulPreferenceCreate(&handle));
    Preference result(handle);
    auto setter = cublasLtMatmulPreferenceSetAttribute;
    set<uint64_t>(setter, result, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace.bytes);
    // The other schemes of split-K round partial sums to the output's type.
    set<uint32_t>(setter, result, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                  CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    set<uint32_t>(setter, result, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, a.alignment());
    set<uint32_t>(setter, result, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, b.alignment());
    set<uint32_t>(setter, result, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, c.alignment());
    set<uint32_t>(setter, result, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, d.alignment());
    return result;
  }

  Operand a, b, c, d;
  float alpha, beta;
  Scratch workspace;
  Operation operation;
  Layout layoutA, layoutB, layoutD; // C has D's
};

std::string describe(const Request &args) {
  std::string inputs(typeName(args.typeA));
  if (args.typeB != args.typeA)
    inputs += fmt::format(" and {}", typeName(args.typeB));

  return fmt::format("a matmul from {} to {} with batch {}, m {}, n {} and k {}", inputs,
                     typeName(elementType(args.outputType)), args.batch, args.m, args.n, args.k);
}

/// All that the ranking of algorithms, or their speed, depends on but the GPU.
std::string keyOf(const Request &args, const Problem &p) {
  uint32_t bias =
      args.bias ? Operand{args.bias, 1, 1, args.n, elementType(args.outputType)}.alignment() : 0;
  return fmt::format("{}, {}{}{}{}, aligned {} {} {} {} {}, workspace {}, cuBLASLt {}",
                     describe(args), args.transposeA ? 'T' : 'N', args.transposeB ? 'T' : 'N',
                     p.beta != 0 ? " +addend" : "", args.fastAccumulation ? " fast" : "",
                     p.a.alignment(), p.b.alignment(), p.c.alignment(), p.d.alignment(), bias,
                     p.workspace.bytes, cublasLtGetVersion());
}

using Event = Owned<cudaEvent_t, cudaEventDestroy>;

Event recordEvent(cudaStream_t stream) {
  cudaEvent_t handle = nullptr;
  check(cudaEventCreateWithFlags(&handle, cudaEventDefault), "create an event");
  Event event(handle);
  check(cudaEventRecordWithFlags(handle, stream, cudaEventRecordDefault), "record an event");
  return event;
}

} // namespace

struct Matmuls::Library {
  using Algorithm = cublasLtMatmulAlgo_t;

  cudaStream_t stream;
  MatmulChoices *choices;
  Owned<cublasLtHandle_t, cublasLtDestroy> handle = {};
  std::map<std::string, Algorithm> algorithms = {};

  cublasStatus_t issue(const Problem &p, const Algorithm &algorithm) const {
    return cublasLtMatmul(handle.get(), p.operation.get(), &p.alpha, p.a.data, p.layoutA.get(),
                          p.b.data, p.layoutB.get(), &p.beta, p.c.data, p.layoutD.get(),
                          const_cast<void *>(p.d.data), p.layoutD.get(), &algorithm,
                          p.workspace.address, p.workspace.bytes, stream);
  }

  /// The heuristic's best, in its order.
  std::vector<Algorithm> rank(const Request &args, const Problem &p) const {
    constexpr int kTimedAlgorithms = 6;
    std::vector<cublasLtMatmulHeuristicResult_t> results(choices ? kTimedAlgorithms : 1);
    int found = 0;
    checkLt(cublasLtMatmulAlgoGetHeuristic(handle.get(), p.operation.get(), p.layoutA.get(),
                                           p.layoutB.get(), p.layoutD.get(), p.layoutD.get(),
                                           p.preference().get(), static_cast<int>(results.size()),
                                           results.data(), &found),
            "plan " + describe(args));

    std::vector<Algorithm> ranked;
    for (int index = 0; index < found; ++index)
      if (results[index].state == CUBLAS_STATUS_SUCCESS)
        ranked.push_back(results[index].algo);
    if (ranked.empty())
      fail("cuBLASLt has no algorithm for {}", describe(args));
    return ranked;
  }

  /// Of one run, or infinite for an algorithm that will not run. The first run only loads its code.
  float milliseconds(const Problem &p, const Algorithm &algorithm) const {
    constexpr int kTimedRuns = 4;
    if (issue(p, algorithm) != CUBLAS_STATUS_SUCCESS)
      return std::numeric_limits<float>::infinity();

    Event start = recordEvent(stream);
    for (int run = 0; run < kTimedRuns; ++run)
      checkLt(issue(p, algorithm), "time a matmul");
    Event end = recordEvent(stream);
    check(cudaStreamSynchronize(stream), "time a matmul");

    float elapsed = 0;
    check(cudaEventElapsedTime(&elapsed, start.get(), end.get()), "time a matmul");
    return elapsed / kTimedRuns;
  }

  /// An algorithm must win by more than the noise to replace one that is ranked higher.
  int64_t findFastest(const Problem &p, const std::vector<Algorithm> &ranked) const {
    constexpr float kClearWin = 0.98F, kLaunchMilliseconds = 0.02F;
    constexpr int kRounds = 3;

    // They take turns, so that a clock that is still rising favours none.
    std::vector<float> times(ranked.size(), std::numeric_limits<float>::infinity());
    for (int round = 0; round < kRounds; ++round)
      for (size_t index = 0; index < ranked.size(); ++index)
        times[index] = std::min(times[index], milliseconds(p, ranked[index]));

    // A shorter time is that of the host's call, which a graph does not make.
    int64_t fastest = 0;
    for (int64_t index = 1; index < std::ssize(ranked); ++index)
      if (times[fastest] > kLaunchMilliseconds && times[index] < kClearWin * times[fastest])
        fastest = index;
    return fastest;
  }

  Algorithm algorithmFor(const Request &args, const Problem &p) {
    std::string key = keyOf(args, p);
    if (auto known = algorithms.find(key); known != algorithms.end())
      return known->second;

    std::vector<Algorithm> ranked = rank(args, p);
    if (ranked.size() == 1)
      return algorithms[key] = ranked.front();

    int64_t &choice = choices->try_emplace(key, -1).first->second;
    if (choice < 0 || choice >= std::ssize(ranked))
      choice = findFastest(p, ranked);
    return algorithms[key] = ranked[choice];
  }

  Task prepare(const Request &args, Scratch workspace) {
    auto [least, most] = std::minmax({args.batch, args.m, args.n, args.k});
    if (least <= 0 || most > INT32_MAX)
      fail("{} needs sizes from 1 to {}", describe(args), INT32_MAX);
    if (args.outputType != FloatType::F32 && args.outputType != args.inputType)
      fail("cuBLASLt cannot run {}; convert its result separately", describe(args));

    auto problem = std::make_shared<Problem>(args, workspace);
    return [this, problem, algorithm = algorithmFor(args, *problem)] {
      checkLt(issue(*problem, algorithm), "run a matmul");
    };
  }
};

Matmuls::Matmuls(cudaStream_t stream, MatmulChoices *choices)
    : library(new Library{stream, choices}) {
  cublasLtHandle_t handle = nullptr;
  checkLt(cublasLtCreate(&handle), "start");
  library->handle.reset(handle);
}

Matmuls::~Matmuls() = default;

Task Matmuls::prepare(const MatmulArguments &args, Scratch workspace) {
  return library->prepare({args, elementType(args.inputType), elementType(args.inputType)},
                          workspace);
}

Task Matmuls::prepare(const ScaledMatmulArguments &args, Scratch workspace) {
  return library->prepare(
      {args.product, args.typeA, args.typeB, args.scaleA, args.scaleB, args.fastAccumulation},
      workspace);
}

} // namespace zerocc::kernels::cuda
