// The call `grouped_matmul` on the CPU: by GroupedTiles where a kernel of ours suits it, and else
// as ordinary matmuls, one group after another.
//
// A matmul must be prepared for its shape, which allocates, and a group's size is not known until
// the step runs. So a matmul is prepared for each padded height that a piece of a group can have.
// The pieces depend on the sizes alone, so the bits are as reproducible as a matmul's.

#include "kernels/calls/GroupedMatmul.h"
#include "kernels/Float16.h"
#include "kernels/cpu/Calls.h"
#include "kernels/cpu/GroupedTiles.h"
#include "kernels/cpu/VectorKernels.h"

#include <cstring>

namespace zerocc::kernels::cpu {
namespace {

constexpr int64_t kMostRows = GroupedMatmulCall::kMostRows;
constexpr int64_t kRowMultiple = GroupedMatmulCall::kRowMultiple;

/// The elements that are worth waking a thread to copy.
constexpr int64_t kCopyGrain = int64_t{1} << 15;

struct Rows {
  int64_t first, count;

  int64_t end() const { return first + count; }
  int64_t padded() const { return GroupedMatmulCall::paddedRows(count); }
};

class GroupedMatmul {
public:
  GroupedMatmul(CallContext &context, const Call &call)
      : context(context), args(GroupedMatmulCall::arguments(call)),
        // oneDNN's bits depend on the height, and a row's must not depend on its neighbours.
        mostRows(context.reproducible && !args.transposeLhs ? kRowMultiple : kMostRows) {
    auto *workspace = static_cast<std::byte *>(call.workspace.address);
    GroupedMatmulCall::WorkspaceLayout layout = GroupedMatmulCall::workspaceLayout(call);
    lhsPiece = workspace;
    otherPiece = workspace + layout.otherRows;
    total = reinterpret_cast<float *>(workspace + layout.total);

    std::optional<OwnKernel> own =
        fasterOwnKernel(args.inputType, std::min(args.k, args.n), context.workspace.isa());
    if (!own && context.reproducible)
      own = anyOwnKernel(context.workspace.isa());

    if (own)
      tiles.emplace(context.workspace, *own, args);
    else
      prepareMatmuls();
  }

  void run() const {
    if (tiles)
      tiles->run();

    int64_t done = 0;
    for (int64_t group = 0; group < args.groups; ++group) {
      Rows rows = {done, groupSize(args, group, done)};
      if (args.transposeLhs && rows.count == 0)
        writeWithoutProduct(resultAt(group * args.k * args.n), args.k * args.n);
      else if (!tiles && args.transposeLhs)
        multiplyIntoMatrix(group, rows);
      else if (!tiles)
        multiplyByMatrix(group, rows);
      done = rows.end();
    }

    if (!args.transposeLhs && !args.skipsRest)
      writeWithoutProduct(resultAt(done * args.n), (args.rows - done) * args.n);
  }

private:
  /// Prepares every product that `run` can ask for.
  void prepareMatmuls() const {
    auto prepareFor = [&](int64_t height, ProductOutput output) {
      context.matmuls.prepare(productOfRows(args, height, args.lhs, args.rhs, output));
    };
    bool sumsPieces = args.transposeLhs && args.rows > kMostRows;

    int64_t tallest = Rows{0, std::min(args.rows, mostRows)}.padded();
    for (int64_t height = kRowMultiple; height <= tallest; height += kRowMultiple) {
      prepareFor(height, resultAt(0));
      if (sumsPieces)
        prepareFor(height, {args.result, args.result, FloatType::F32});
    }
    if (sumsPieces && args.outputType != FloatType::F32)
      prepareFor(kMostRows, {total, nullptr, FloatType::F32});
  }

  /// result[rows] = lhs[rows] * rhs[group]
  void multiplyByMatrix(int64_t group, Rows rows) const {
    const void *matrix = elementAt(args.rhs, args.inputType, group * args.k * args.n);

    forEachPiece(rows, [&](Rows piece) {
      const void *lhs = elementAt(args.lhs, args.inputType, piece.first * args.k);
      ProductOutput result = resultAt(piece.first * args.n);

      // The rows that follow can serve as padding, since their results are written again later.
      // But they must exist, and must not be an addend that is still to be read.
      bool mayOverrun = !result.addend && piece.first + piece.padded() <= args.rows;
      if (piece.count == piece.padded() || mayOverrun)
        return context.matmuls.run(productOfRows(args, piece.padded(), lhs, matrix, result));

      ProductOutput staged = {otherPiece, nullptr, result.type};
      if (result.addend)
        staged.addend = pad(args.addend, result.type, piece, args.n, otherPiece);
      lhs = pad(args.lhs, args.inputType, piece, args.k, lhsPiece);
      context.matmuls.run(productOfRows(args, piece.padded(), lhs, matrix, staged));
      copy(otherPiece, result.data, result.type, piece.count * args.n);
    });
  }

  /// result[group] = lhs[rows]' * rhs[rows]
  void multiplyIntoMatrix(int64_t group, Rows rows) const {
    int64_t elements = args.k * args.n;
    ProductOutput result = resultAt(group * elements);

    // Several pieces are summed in float32, so that the result is rounded once.
    bool roundsAtEnd = rows.count > kMostRows && result.type != FloatType::F32;
    ProductOutput sum = roundsAtEnd ? ProductOutput{total, nullptr, FloatType::F32} : result;
    forEachPiece(rows, [&](Rows piece) {
      // Here the padding goes into the sums, so it must be zeros, and in both: 0 * NaN is NaN.
      const void *lhs = pad(args.lhs, args.inputType, piece, args.k, lhsPiece);
      const void *rhs = pad(args.rhs, args.inputType, piece, args.n, otherPiece);
      context.matmuls.run(productOfRows(args, piece.padded(), lhs, rhs, sum));
      sum.addend = sum.data;
    });

    if (roundsAtEnd)
      addAndRound(total, result, elements);
  }

  template <typename Visit>
  void forEachPiece(Rows rows, const Visit &visit) const {
    for (int64_t first = rows.first; first < rows.end(); first += mostRows)
      visit(Rows{first, std::min(mostRows, rows.end() - first)});
  }

  ProductOutput resultAt(int64_t element) const {
    return offset({args.result, args.addend, args.outputType}, element);
  }

  static ProductOutput offset(ProductOutput output, int64_t elements) {
    return {elementAt(output.data, output.type, elements),
            output.addend ? elementAt(output.addend, output.type, elements) : nullptr, output.type};
  }

  /// A piece of `matrix` followed by rows of zeros. It is copied to `room` if it needs any.
  const void *pad(const void *matrix, FloatType type, Rows piece, int64_t width, void *room) const {
    const void *rows = elementAt(matrix, type, piece.first * width);
    if (piece.count == piece.padded())
      return rows;

    copy(rows, room, type, piece.count * width);
    std::memset(elementAt(room, type, piece.count * width), 0,
                (piece.padded() - piece.count) * width * byteWidth(type));
    return room;
  }

  void copy(const void *from, void *to, FloatType type, int64_t elements) const {
    inParallel(elements, [&](int64_t begin, int64_t count) {
      std::memcpy(elementAt(to, type, begin), elementAt(from, type, begin),
                  count * byteWidth(type));
    });
  }

  /// Where the product is zero, the result is the addend, or zeros.
  void writeWithoutProduct(ProductOutput output, int64_t elements) const {
    if (output.addend != output.data)
      addAndRound(nullptr, output, elements);
  }

  /// output = sum + addend, either of which may be null.
  void addAndRound(const float *sum, ProductOutput output, int64_t elements) const {
    inParallel(elements, [&](int64_t begin, int64_t count) {
      ProductOutput part = offset(output, begin);
      Panel addend = {part.addend, part.type, /*stride=*/count, /*rows=*/1, /*columns=*/count};
      context.workspace.vectorKernels().blend(1, sum ? sum + begin : nullptr, 1, addend, part.data);
    });
  }

  template <typename Body>
  void inParallel(int64_t elements, const Body &body) const {
    context.workspace.pool().parallelForRanges(
        elements, kCopyGrain, [&](int64_t begin, int64_t end, int) { body(begin, end - begin); });
  }

  CallContext &context;
  GroupedMatmulArguments args;
  int64_t mostRows; // of a piece
  std::optional<GroupedTiles> tiles;

  /// The parts of the workspace.
  void *lhsPiece, *otherPiece;
  float *total;
};

} // namespace

Task prepareGroupedMatmul(CallContext &context, const Call &call) {
  GroupedMatmulCall().requireWorkspace(call, Target::Cpu);
  return [kernel = GroupedMatmul(context, call)] { kernel.run(); };
}

} // namespace zerocc::kernels::cpu
