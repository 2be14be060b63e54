// Turns segment ids into cuDNN's lengths and offsets, and statistics into its layout and back.

#include "kernels/cuda/Documents.h"

#include "kernels/CudnnLimits.h"
#include "kernels/cuda/Simt.h"

namespace zerocc::kernels::cuda {
namespace {

ZEROCC_DEVICE int64_t lesser(int64_t one, int64_t other) { return one < other ? one : other; }

/// One block, in which each thread takes a run of tokens.
struct FindDocuments {
  struct Survey {
    int64_t documents;    // that start in the run
    int64_t firstDescent; // the first token with a lower id than the one before, or the end
  };

  struct Shared {
    Survey surveys[kBlockThreads];
    int64_t starts[kMaxDocumentSlots + 1]; // in tokens
  };

  FindDocumentsArguments args;

  ZEROCC_DEVICE void run() const {
    Shared &shared = sharedAs<Shared>();
    int64_t tokens = args.rows * args.length;
    for (int slot = threadIndex(); slot <= args.slots; slot += kBlockThreads)
      shared.starts[slot] = tokens;

    Survey own = {0, tokens};
    forEachStart([&](int64_t token, bool descends) {
      own = {own.documents + 1, descends ? lesser(own.firstDescent, token) : own.firstDescent};
    });
    shared.surveys[threadIndex()] = own;
    syncBlock();

    int64_t document = 0, firstDescent = tokens;
    for (int thread = 0; thread < kBlockThreads; ++thread) {
      document += thread < threadIndex() ? shared.surveys[thread].documents : 0;
      firstDescent = lesser(firstDescent, shared.surveys[thread].firstDescent);
    }
    if (own.documents > 0) {
      forEachStart([&](int64_t token, bool) {
        if (document <= args.slots)
          shared.starts[document++] = token;
      });
    }
    syncBlock();

    // The last start is that of the first document with no slot.
    describeRows(lesser(firstDescent, shared.starts[args.slots]) / args.length);
  }

  /// Calls `visit(token, descends)` for each of this thread's tokens that starts a document.
  template <typename Visit>
  ZEROCC_DEVICE void forEachStart(Visit visit) const {
    int64_t tokens = args.rows * args.length, share = ceilDiv(tokens, kBlockThreads);
    int64_t first = threadIndex() * share, end = lesser(first + share, tokens);
    int64_t position = first % args.length;
    int32_t before = position > 0 && first < end ? args.segments[first - 1] : 0;

    for (int64_t token = first; token < end; ++token) {
      int32_t id = args.segments[token];
      if (position == 0 || id != before)
        visit(token, position > 0 && id < before);

      before = id;
      position = position + 1 < args.length ? position + 1 : 0;
    }
  }

  ZEROCC_DEVICE void describeRows(int64_t rows) const {
    const Shared &shared = sharedAs<Shared>();
    int64_t end = rows > 0 ? rows * args.length : 1;
    if (threadIndex() == 0)
      *args.firstRow = static_cast<int32_t>(rows);

    for (int slot = threadIndex(); slot <= args.slots; slot += kBlockThreads) {
      int64_t start = lesser(shared.starts[slot], end);
      args.queries.elements[slot] = start * args.queries.stride;
      args.keys.elements[slot] = start * args.keys.stride;
      args.statistics.elements[slot] = start * args.statistics.stride;
      if (slot < args.slots)
        args.lengths[slot] = static_cast<int32_t>(lesser(shared.starts[slot + 1], end) - start);
    }
  }
};

struct ClearDescents {
  int32_t *descents;

  ZEROCC_DEVICE void run() const {
    if (threadIndex() == 0)
      *descents = 0;
  }
};

/// Every thread that stores anything stores the same.
struct FindDescents {
  FindDescentsArguments args;

  ZEROCC_DEVICE void run() const {
    for (int64_t token = gridThread(); token < args.rows * args.length; token += gridThreads())
      if (token % args.length > 0 && args.segments[token] < args.segments[token - 1])
        *static_cast<volatile int32_t *>(args.descents) = 1;
  }
};

/// Statistics are small enough for the cache to absorb its scattered reads.
struct Transpose {
  TransposeArguments args;

  ZEROCC_DEVICE void run() const {
    int64_t size = args.rows * args.columns;
    for (int64_t index = gridThread(); index < args.batch * size; index += gridThreads()) {
      int64_t within = index % size, row = within % args.rows, column = within / args.rows;
      args.to[index] = args.from[index - within + row * args.columns + column];
    }
  }
};

} // namespace

Launches launchesFor(const FindDocumentsArguments &args) {
  return {launchOf(FindDocuments{args}, /*blocks=*/1)};
}

Launches launchesFor(const FindDescentsArguments &args) {
  return {launchOf(ClearDescents{args.descents}, /*blocks=*/1),
          launchOf(FindDescents{args}, streamingBlocks(args.rows * args.length, 1))};
}

Launches launchesFor(const TransposeArguments &args) {
  return {launchOf(Transpose{args}, streamingBlocks(args.batch * args.rows * args.columns, 1))};
}

} // namespace zerocc::kernels::cuda
