// Turns the operands of a plan's ops into the arguments of kernels and collectives.

#include "runtime/exec/Operands.h"

#include "runtime/formats/Calls.h"

#include <cstring>

namespace zerocc::runtime {

using plan::floatType;

static kernels::Algorithm kernelAlgorithm(plan::Algorithm algorithm) {
  switch (algorithm) {
  case plan::Algorithm::AdamW:
    return kernels::Algorithm::AdamW;
  case plan::Algorithm::Adam:
    return kernels::Algorithm::Adam;
  case plan::Algorithm::Lion:
    return kernels::Algorithm::Lion;
  case plan::Algorithm::Sgd:
    return kernels::Algorithm::Sgd;
  case plan::Algorithm::Adagrad:
    return kernels::Algorithm::Adagrad;
  case plan::Algorithm::MuonMomentum:
    return kernels::Algorithm::MuonMomentum;
  case plan::Algorithm::MuonApply:
    return kernels::Algorithm::MuonApply;
  }
  throw std::logic_error("the plan was not validated");
}

LaunchArguments Operands::of(const plan::Launch &launch) const {
  LaunchArguments arguments{launch.kernel(), {}};
  for (const plan::Span *buffer : plan::items(launch.buffers()))
    arguments.buffers.push_back(at(buffer));
  return arguments;
}

Work Operands::of(const plan::Clear &clear) const {
  const plan::Span *span = clear.span();
  size_t bytes = plan::byteCount(span);
  if (plan::isOnDisk(span))
    return HostCallArguments{
        [disk = arena.disk(), offset = span->offset(), bytes] { disk->fill(offset, bytes, 0); }};
  if (plan::isOnHost(span))
    return HostCallArguments{[start = at(span), bytes] { std::memset(start, 0, bytes); }};
  return ClearArguments{at(span), bytes};
}

Work Operands::of(const plan::Copy &copy, int64_t trip) const {
  size_t bytes = plan::byteCount(copy.source());
  if (bytes == 0)
    return CopyArguments{};
  uint64_t part = plan::indexInGroup(plan::groupOrAlone(copy.parts()), rank);
  plan::Span source(copy.source()->offset() + trip * copy.source_stride() + part * bytes, bytes,
                    copy.source()->place());
  const plan::Span &destination = *copy.destination();

  if (plan::isOnDisk(&source))
    return HostCallArguments{[disk = arena.disk(), from = source.offset(), to = at(&destination),
                              bytes] { disk->read(from, {to, bytes}); }};
  if (plan::isOnDisk(&destination))
    return HostCallArguments{[disk = arena.disk(), from = at(&source), to = destination.offset(),
                              bytes] { disk->write(to, {from, bytes}); }};
  // CUDA would block the issuing thread for a copy within the host.
  if (plan::isOnHost(&source) && plan::isOnHost(&destination))
    return HostCallArguments{
        [from = at(&source), to = at(&destination), bytes] { std::memmove(to, from, bytes); }};
  return CopyArguments{at(&source), at(&destination), bytes};
}

kernels::Call Operands::of(const plan::Call &record) const {
  kernels::Call call = plan::callOf(record);
  for (uint32_t index = 0; index < call.operands.size(); ++index)
    call.operands[index].address = at(record.operands()->Get(index)->span());
  call.workspace.address = at(record.workspace());
  call.rank = rank;
  return call;
}

kernels::SumArguments Operands::of(const plan::Sum &sum) const {
  return {.pieces = at(sum.pieces()),
          .addend = at(sum.addend()),
          .out = at(sum.out()),
          .pieceCount = sum.piece_count(),
          .elements = sum.elements(),
          .pieceType = plan::storedType(sum.piece_type()),
          .addendType = floatType(sum.addend_type()),
          .outType = plan::storedType(sum.out_type()),
          .rows = sum.rows(),
          .columns = sum.columns(),
          .feedback = {.error = at(sum.feedback()),
                       .state = at<kernels::StepState>(sum.state()),
                       .beta = sum.beta(),
                       .period = sum.period(),
                       .first = sum.first()}};
}

kernels::BeginStepArguments Operands::of(const plan::BeginStep &begin) const {
  return {.state = at<kernels::StepState>(begin.state()),
          .expectedCount = at<float>(begin.expected_count()),
          .seed = at<float>(begin.seed()),
          .statistics = at<int64_t>(begin.statistics()),
          .words = plan::statisticsWords(plan)};
}

kernels::RecordLossArguments Operands::of(const plan::RecordLoss &loss, int64_t trip) const {
  return {.sum = at<float>(loss.sum()),
          .count = at<float>(loss.count()),
          .statistics = at<int64_t>(loss.statistics()),
          .microBatch = loss.micro_batch() + trip,
          .rank = rank,
          .worldSize = plan.world_size(),
          .routing = at<float>(loss.routing()),
          .loads = plan.training()->expert_loads(),
          .accumulation = plan.training()->accumulation(),
          .scores = at<kernels::RowScores>(loss.scores()),
          .scoredRows = plan::scoredRows(*plan.training())};
}

kernels::PartialNormArguments Operands::of(const plan::PartialNorm &norm) const {
  plan::Group replicas = plan::groupOrAlone(norm.replicas());
  auto sliceStart = [&](int64_t index) {
    int64_t blocks = norm.elements() / kernels::kBlockElements;
    return blocks * index / replicas.size() * kernels::kBlockElements;
  };
  int index = plan::indexInGroup(replicas, rank);
  return {.gradient = at(norm.gradient()) + sliceStart(index) * plan::byteWidth(norm.type()),
          .statistics = at<int64_t>(norm.statistics()),
          .elements = sliceStart(index + 1) - sliceStart(index),
          .rank = rank,
          .type = floatType(norm.type()),
          .normType = plan.training()->norm_type()};
}

kernels::DecideStepArguments Operands::of(const plan::DecideStep &decide) const {
  return {.statistics = at<int64_t>(decide.statistics()),
          .hyperparameters = at<kernels::Hyperparameters>(decide.hyperparameters()),
          .state = at<kernels::StepState>(decide.state()),
          .expectedCount = at<float>(decide.expected_count()),
          .decision = at<kernels::StepDecision>(decide.decision()),
          .worldSize = plan.world_size(),
          .accumulation = plan.training()->accumulation(),
          .leastCount = plan.model()->least_count(),
          .countOffset = plan.model()->count_offset(),
          .loads = plan.training()->expert_loads()};
}

kernels::UpdateArguments Operands::of(const plan::Update &update) const {
  constexpr uint64_t kRangeBytes = 2 * sizeof(int64_t);
  int shard = plan::indexInGroup(plan::groupOrAlone(update.shards()), rank);
  int64_t shardElements = update.before() + update.elements() + update.after();

  return {.algorithm = kernelAlgorithm(update.algorithm()),
          .gradient = at(update.gradient()),
          .master = at<float>(update.master()),
          .firstMoment = at(update.first_moment()),
          .secondMoment = at(update.second_moment()),
          .copy = at(update.copy()),
          .undecayed = at<int64_t>(update.undecayed()),
          .undecayedRanges =
              static_cast<int64_t>(plan::byteCount(update.undecayed()) / kRangeBytes),
          .boosted = at<int64_t>(update.boosted()),
          .boostedRanges = static_cast<int64_t>(plan::byteCount(update.boosted()) / kRangeBytes),
          .hyperparameters = at<kernels::Hyperparameters>(update.hyperparameters()),
          .decision = at<kernels::StepDecision>(update.decision()),
          .firstElement = shard * shardElements + update.before(),
          .elements = update.elements(),
          .gradientType = floatType(update.gradient_type()),
          .copyType = floatType(update.copy_type()),
          .quantizedMoments = update.quantized_moments()};
}

CollectiveArguments Operands::of(const plan::Collective &collective) const {
  return {.kind = collective.kind(),
          .source = at(collective.source()),
          .destination = at(collective.destination()),
          .bytes = plan::wholeBytes(collective),
          .type = collective.type(),
          .group = plan::groupOrAlone(collective.group()),
          .total = collective.total()};
}

ExchangeArguments Operands::of(const plan::Exchange &exchange) const {
  ExchangeArguments arguments;
  for (const plan::Transfer *transfer : plan::items(exchange.transfers()))
    arguments.transfers.push_back({.source = at(&transfer->source()),
                                   .destination = at(&transfer->destination()),
                                   .bytes = transfer->source().bytes(),
                                   .sender = static_cast<int>(transfer->sender()),
                                   .receiver = static_cast<int>(transfer->receiver())});
  return arguments;
}

} // namespace zerocc::runtime
