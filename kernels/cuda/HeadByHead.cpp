// Copies each head into the workspace, and its results out.

#include "kernels/cuda/HeadByHead.h"

#include "kernels/Float16.h"
#include "kernels/cuda/Lines.h"
#include "kernels/cuda/Queue.h"

namespace zerocc::kernels::cuda {
namespace {

/// One head of a tensor, and its copy.
struct Head {
  Lines original;
  void *copy;
  int64_t count, width;

  Lines dense() const { return {copy, original.type, width}; }
  Launches in() const { return launchesFor(MoveLinesArguments{original, dense(), count, width}); }
  Launches out() const { return launchesFor(MoveLinesArguments{dense(), original, count, width}); }

  /// Adds the copy to `sums`. The last one takes the total to the original.
  Launches addUp(void *sums, bool isFirst, bool isLast) const {
    Lines to = isLast ? original : Lines{sums, FloatType::F32, width};
    const float *addend = isFirst ? nullptr : static_cast<const float *>(sums);
    return launchesFor(MoveLinesArguments{dense(), to, count, width, addend});
  }
};

class Copies {
public:
  Copies(const AttentionGradArguments &args, bool gradient, void *workspace)
      : args(args), shape(args.forward), gradient(gradient), layout(shape, gradient),
        workspace(static_cast<std::byte *>(workspace)), group(shape.heads / shape.kvHeads) {}

  int64_t bytes() const { return layout.bytes; }

  AttentionGradArguments problem() const {
    AttentionArguments head = shape;
    head.heads = head.kvHeads = 1;
    head.q = at(layout.q);
    head.k = at(layout.k);
    head.v = at(layout.v);
    head.out = at(layout.out);
    head.logSumExp = static_cast<float *>(at(layout.statistics));
    if (!gradient)
      return {.forward = head};
    return {.forward = head,
            .dOut = at(layout.dOut),
            .dq = at(layout.dq),
            .dk = at(layout.dk),
            .dv = at(layout.dv)};
  }

  Launches before(int64_t head) const {
    Launches launches = ofQueries(shape.q, layout.q, head).in();
    if (head % group == 0) {
      append(launches, ofKeys(shape.k, layout.k, head).in());
      append(launches, ofKeys(shape.v, layout.v, head).in());
    }
    if (gradient) {
      append(launches, ofQueries(shape.out, layout.out, head).in());
      append(launches, ofQueries(args.dOut, layout.dOut, head).in());
      append(launches, ofStatistics(head).in());
    }
    return launches;
  }

  Launches after(int64_t head) const {
    if (!gradient) {
      Launches launches = ofQueries(shape.out, layout.out, head).out();
      append(launches, ofStatistics(head).out());
      return launches;
    }

    bool isFirst = head % group == 0, isLast = (head + 1) % group == 0;
    Launches launches = ofQueries(args.dq, layout.dq, head).out();
    append(launches, ofKeys(args.dk, layout.dk, head).addUp(at(layout.dkSums), isFirst, isLast));
    append(launches, ofKeys(args.dv, layout.dv, head).addUp(at(layout.dvSums), isFirst, isLast));
    return launches;
  }

private:
  void *at(int64_t offset) const { return workspace + offset; }

  Head of(const void *tensor, int64_t copy, int64_t head, int64_t heads, int64_t length) const {
    void *first = elementAt(const_cast<void *>(tensor), shape.type, head * shape.headSize);
    return {{first, shape.type, heads * shape.headSize},
            at(copy),
            shape.batch * length,
            shape.headSize};
  }

  Head ofQueries(const void *tensor, int64_t copy, int64_t head) const {
    return of(tensor, copy, head, shape.heads, shape.queryLength);
  }

  Head ofKeys(const void *tensor, int64_t copy, int64_t head) const {
    return of(tensor, copy, head / group, shape.kvHeads, shape.keyLength);
  }

  Head ofStatistics(int64_t head) const {
    int64_t length = shape.queryLength;
    Lines original = {shape.logSumExp + head * length, FloatType::F32, shape.heads * length};
    return {original, at(layout.statistics), shape.batch, length};
  }

  const AttentionGradArguments &args;
  const AttentionArguments &shape;
  bool gradient;
  HeadWorkspace layout;
  std::byte *workspace;
  int64_t group;
};

} // namespace

Task prepareHeadByHead(const AttentionGradArguments &args, bool gradient, Scratch workspace,
                       cudaStream_t stream, const PrepareHead &prepareHead) {
  Copies copies(args, gradient, workspace.address);
  Scratch rest = {static_cast<std::byte *>(workspace.address) + copies.bytes(),
                  workspace.bytes - copies.bytes()};

  std::vector<std::pair<Task, Task>> heads;
  heads.reserve(args.forward.heads);
  for (int64_t head = 0; head < args.forward.heads; ++head)
    heads.emplace_back(taskOf(copies.before(head), stream), taskOf(copies.after(head), stream));

  return [heads = std::move(heads), attend = prepareHead(copies.problem(), rest)] {
    for (const auto &[before, after] : heads) {
      before();
      attend();
      after();
    }
  };
}

} // namespace zerocc::kernels::cuda
