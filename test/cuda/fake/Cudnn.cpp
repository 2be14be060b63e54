// Stands in for kernels/cuda/Cudnn.cpp. It evaluates attention from the dimensions, strides and
// ragged offsets that it is given, with the masks and statistics that cuDNN's frontend defines.

#include "test/cuda/fake/Cudnn.h"

#include "kernels/Float16.h"
#include "test/cuda/fake/Trace.h"

#include <cmath>
#include <cstring>

namespace zerocc::kernels::cuda::cudnn {
namespace {

/// One head of one row of an operand.
struct Head {
  void *data;
  FloatType type;
  Layout layout;
  int64_t rowStart, head;

  int64_t index(int64_t position, int64_t column) const {
    const auto &strides = layout.strides;
    return rowStart + head * strides[1] + position * strides[2] + column * strides[3];
  }
  double at(int64_t position, int64_t column) const {
    return loadFloat(data, type, index(position, column));
  }
  double dot(int64_t position, const Head &other, int64_t otherPosition) const {
    double sum = 0;
    for (int64_t column = 0; column < layout.dims[3]; ++column)
      sum += at(position, column) * other.at(otherPosition, column);
    return sum;
  }
};

/// A head of results, in float64 until it is stored.
struct Sums {
  explicit Sums(Head target)
      : target(target), width(target.layout.dims[3]), values(target.layout.dims[2] * width) {}

  void add(int64_t position, double factor, const Head &term, int64_t termPosition) {
    for (int64_t column = 0; column < width; ++column)
      values[position * width + column] += factor * term.at(termPosition, column);
  }
  void store() const {
    for (int64_t at = 0; at < std::ssize(values); ++at)
      storeFloat(target.data, target.type, target.index(at / width, at % width),
                 static_cast<float>(values[at]));
  }

  Head target;
  int64_t width;
  std::vector<double> values;
};

/// The operands of one call, at one of its rows or slots.
struct Row {
  const Problem &problem;
  const Operands &operands;
  int64_t row;

  Head of(Operand operand, int64_t head) const {
    Layout layout = problem.layoutOf(operand);
    int64_t start = row * layout.strides[0];
    if (problem.packedTokens > 0) {
      Operand starts = startsOf(operand);
      Operand lengths = starts == KStarts || starts == VStarts ? KeyLengths : QueryLengths;
      start = static_cast<const int64_t *>(operands[starts])[row];
      layout.dims[2] = static_cast<const int32_t *>(operands[lengths])[row];
    }

    return {const_cast<void *>(operands[operand]),
            operand == Statistics ? FloatType::F32 : problem.type, layout, start, head};
  }

  /// Calls `visit(query, key, score)` for each pair that the masks keep.
  template <typename Visit>
  void eachPair(int64_t head, int64_t kvHead, Visit visit) const {
    Head q = of(Q, head), k = of(K, kvHead);
    for (int64_t query = 0; query < q.layout.dims[2]; ++query)
      for (int64_t key = 0; key < k.layout.dims[2]; ++key)
        if ((!problem.causal || key <= query) &&
            (problem.window == 0 || key + problem.window > query))
          visit(query, key, problem.scale * q.dot(query, k, key));
  }

  void forward(int64_t head, int64_t kvHead) const {
    Sums totals(of(Statistics, head)), out(of(Out, head));
    eachPair(head, kvHead, [&](int64_t query, int64_t, double score) {
      totals.values[query] += std::exp(score);
    });
    eachPair(head, kvHead, [&](int64_t query, int64_t key, double score) {
      out.add(query, std::exp(score) / totals.values[query], of(V, kvHead), key);
    });
    for (double &total : totals.values)
      total = std::log(total);
    totals.store();
    out.store();
  }

  void backward(int64_t head, int64_t kvHead, Sums &dk, Sums &dv) const {
    Sums dq(of(DQ, head));
    Head dOut = of(DOut, head);
    eachPair(head, kvHead, [&](int64_t query, int64_t key, double score) {
      double weight = std::exp(score - of(Statistics, head).at(query, 0));
      double dScore = problem.scale * weight *
                      (dOut.dot(query, of(V, kvHead), key) - dOut.dot(query, of(Out, head), query));
      dq.add(query, dScore, of(K, kvHead), key);
      dk.add(key, dScore, of(Q, head), query);
      dv.add(key, weight, dOut, query);
    });
    dq.store();
  }

  void evaluate() const {
    int64_t group = problem.queries.dims[1] / problem.keys.dims[1];
    if (problem.pass == Pass::Forward) {
      for (int64_t head = 0; head < problem.queries.dims[1]; ++head)
        forward(head, head / group);
      return;
    }
    for (int64_t kvHead = 0; kvHead < problem.keys.dims[1]; ++kvHead) {
      Sums dk(of(DK, kvHead)), dv(of(DV, kvHead));
      for (int64_t member = 0; member < group; ++member)
        backward(kvHead * group + member, kvHead, dk, dv);
      dk.store();
      dv.store();
    }
  }
};

/// Checks the slots, and returns how many tokens they hold.
int64_t packedTokensOf(const Problem &problem, const Operands &operands) {
  int64_t tokens = 0, slots = problem.queries.dims[0];
  for (int64_t slot = 0; slot <= slots; ++slot) {
    for (Operand tensor : {Q, K, V, Out, Statistics})
      if (static_cast<const int64_t *>(operands[startsOf(tensor)])[slot] !=
          tokens * problem.layoutOf(tensor).strides[2])
        fail("slot {} does not start where the one before ends", slot);

    int32_t length = slot < slots ? static_cast<const int32_t *>(operands[QueryLengths])[slot] : 0;
    if (length < 0 || length > problem.queries.dims[2])
      fail("slot {} has a length of {}", slot, length);
    tokens += length;
  }

  if (tokens == 0 || tokens > problem.packedTokens)
    fail("cuDNN was given {} packed tokens", tokens);
  return tokens;
}

} // namespace

Handle open(cudaStream_t stream) {
  return {std::make_shared<int>(), reinterpret_cast<cudnnContext *>(stream)};
}

Graph build(const Handle &handle, const Problem &problem) {
  fake::cudnn.built.push_back(problem);
  auto [rows, heads, length, size] = problem.queries.dims;
  bool packed = problem.packedTokens > 0;
  if (problem.statistics.strides !=
      std::array{heads * length, packed ? 1 : length, packed ? heads : 1, int64_t{1}})
    fail("before 9.26, cuDNN misreads statistics that are not dense");
  if (fake::cudnn.refused.contains(problem.pass) || size % 8 != 0 ||
      (problem.window > 0 && length > problem.keys.dims[2]))
    return {.refusal = "a fake refusal"};

  int64_t allHeads = (packed ? problem.packedTokens / length : rows) * heads;
  int64_t bytes = problem.pass == Pass::Forward ? 0 : allHeads * fake::cudnn.workspacePerHead;
  auto issue = [=](const Operands &operands, void *workspace) {
    if (bytes > 0 && !workspace)
      fail("cuDNN was given no workspace");
    ++fake::cudnn.calls;
    if (fake::record({{"stream", handle.get()}}, "cudnnBackendExecute"))
      return;

    if (bytes > 0)
      std::memset(workspace, 0xff, bytes);
    if (packed)
      fake::cudnn.packedTokens.push_back(packedTokensOf(problem, operands));
    for (int64_t row = 0; row < problem.queries.dims[0]; ++row)
      Row{problem, operands, row}.evaluate();
  };
  return {.workspaceBytes = bytes, .issue = issue};
}

} // namespace zerocc::kernels::cuda::cudnn
