// Checks what a well-encoded plan means, so that nothing that reads it afterwards has to.

#include "runtime/formats/Validate.h"

#include "kernels/Step.h"
#include "runtime/base/Error.h"
#include "runtime/formats/Calls.h"

#include <set>

namespace zerocc::plan {
namespace {

constexpr uint32_t kMaxWorldSize = 1 << 20;
/// Far above any real size, and low enough that sums of sizes cannot overflow.
constexpr int64_t kMaxCount = int64_t{1} << 56;
constexpr int64_t kMaxTrips = int64_t{1} << 24, kMaxExperts = 1 << 16;
/// An op names its stream in one byte.
constexpr uint32_t kMaxStreams = 256;

using Factors = std::initializer_list<int64_t>;

class Validator {
public:
  Validator(const Plan &plan, std::string_view origin) : plan(plan), origin(origin) {}

  void checkPlan() {
    require(plan.version() == kPlanVersion, "it is of an older version");
    require(plan.model() && plan.training() && plan.memory(), "a table is missing");
    require(plan.target() <= Target::MAX, "the target is unknown");
    require(plan.world_size() > 0 && plan.world_size() <= kMaxWorldSize &&
                plan.ranks_per_node() > 0,
            "the number of ranks is out of range");
    checkMesh();
    checkStreams();
    require(plan.memory()->disk_bytes() <= kMaxCount &&
                (plan.memory()->disk_bytes() == 0 || !text(plan.memory()->disk_path()).empty()),
            "the disk arena is too large, or has no folder");
    const Training &training = *plan.training();
    floatWidth(training.type());
    require(training.scheduler() <= Scheduler::MAX, "the scheduler is unknown");
    require(product({training.micro_batch(), training.accumulation(), training.row_length(),
                     plan.world_size()}) > 0,
            "the batch is empty");
    require(training.objective() <= Objective::MAX, "the objective is unknown");
    product({training.expert_loads()});
    statisticsBytes = product({statisticsWords(plan), 8});

    storedSpan(plan.constants_span(), "constants_span", {items(plan.constants()).size()});
    optionalSpan(plan.hyperparameters(), "hyperparameters", {sizeof(kernels::Hyperparameters)});
    optionalSpan(plan.state(), "state", {sizeof(kernels::StepState)});
    optionalSpan(plan.decision(), "decision", {sizeof(kernels::StepDecision)});
    span(plan.scores(), "scores",
         {plan.world_size(), training.accumulation(), scoredRows(training),
          sizeof(kernels::RowScores)});
    for (const Kernel *kernel : items(plan.kernels()))
      product({kernel->work_items()});
    for (const Column *column : items(plan.model()->columns()))
      check(*column);
    for (const Input *input : items(plan.inputs()))
      check(*input);
    for (const Parameter *parameter : items(plan.parameters()))
      check(*parameter);
    for (const Bucket *bucket : items(plan.buckets()))
      check(*bucket);
    for (const Entry *next : items(plan.entries()))
      check(*next);
  }

private:
  void require(bool holds, std::string_view problem, std::string_view operand = "") const {
    if (holds)
      return;
    std::string place =
        op ? fmt::format(" in op {} ({}) of '{}'", opIndex, commandName(*op), text(entry->name()))
           : "";
    fail("{}: the plan is not valid{}: {}{}{}; compile it again", origin, place, operand,
         operand.empty() ? "" : " ", problem);
  }

  int64_t product(Factors factors) const {
    int64_t result = 1;
    for (int64_t factor : factors)
      require(factor >= 0 && !__builtin_mul_overflow(result, factor, &result) &&
                  result <= kMaxCount,
              "a size is out of range");
    return result;
  }

  /// Of an element, or of a quantised block.
  int64_t width(DType type) const {
    require(type <= DType::MAX, "a type is unknown");
    return bytesFor(type, 1);
  }

  /// For floats that may be quantised, or in FP8.
  int64_t storedBytes(DType type, int64_t elements) const {
    if (!isQuantized(type))
      return product({elements, type == DType::F8E4M3 ? 1 : floatWidth(type)});
    int64_t block = storedType(type).blockElements;
    require(elements % block == 0, "a quantised operand is not whole blocks");
    return product({elements / block, width(type)});
  }

  int64_t floatWidth(DType type) const {
    require(isFloat(type), "a type is not a float");
    return byteWidth(type);
  }

  /// An operand that is computed on, and so lies where its op runs.
  void span(const Span *span, std::string_view name, Factors bytes = {0}) const {
    storedSpan(span, name, bytes);
    require(byteCount(span) == 0 || span->place() == (op ? op->place() : Place::Device),
            "lies in the wrong arena", name);
  }

  /// Bytes that are only moved, in any arena. `reach` is how far trips and ranks shift them.
  void storedSpan(const Span *span, std::string_view name, Factors bytes = {0},
                  int64_t reach = 0) const {
    require(byteCount(span) >= static_cast<uint64_t>(product(bytes)), "is too small", name);
    if (byteCount(span) == 0)
      return;
    require(span->place() <= Place::MAX, "has an unknown place", name);
    const Memory &memory = *plan.memory();
    uint64_t arena = isOnDisk(span)   ? memory.disk_bytes()
                     : isOnHost(span) ? memory.host_bytes()
                                      : memory.device_bytes();
    require(span->offset() <= kMaxCount && span->bytes() <= kMaxCount &&
                span->offset() + span->bytes() + reach <= arena,
            "lies outside its arena", name);
  }

  void optionalSpan(const Span *operand, std::string_view name, Factors bytes) const {
    if (byteCount(operand) > 0)
      span(operand, name, bytes);
  }

  /// Returns the group's size.
  int64_t group(const Group *given) const {
    Group group = groupOrAlone(given);
    require(group.stride() > 0 &&
                plan.world_size() % (uint64_t{group.stride()} * group.size()) == 0,
            "a group does not divide the ranks");
    return group.size();
  }

  void checkMesh() const {
    int64_t ranks = 1;
    for (const Axis *axis : items(plan.mesh())) {
      require(axis->kind() <= AxisKind::MAX, "an axis of the mesh is unknown");
      ranks = product({ranks, axis->size()});
    }
    require(ranks == plan.world_size(), "the mesh does not hold as many ranks as the plan");
  }

  void checkStreams() const {
    auto kinds = items(plan.streams());
    require(!kinds.empty() && kinds.front() == StreamKind::Compute,
            "the first stream is not for compute");
    require(kinds.size() <= kMaxStreams, "there are too many streams");
    for (StreamKind kind : kinds)
      require(kind <= StreamKind::MAX, "a stream's kind is unknown");
    require(std::ranges::count(kinds, StreamKind::Collectives) <= 1,
            "two streams are for collectives");
  }

  void checkParameters(const flatbuffers::Vector<uint32_t> *indices) const {
    for (uint32_t index : items(indices))
      require(index < items(plan.parameters()).size(), "a parameter index is out of range");
  }

  void check(const Input &input) const {
    require(input.kind() <= InputKind::MAX, "an input's kind is unknown");
    require(input.kind() != InputKind::Column ||
                input.column() < items(plan.model()->columns()).size(),
            "an input's column is out of range");
    optionalSpan(input.span(), EnumNameInputKind(input.kind()), {inputBytes(plan, input)});
  }

  int64_t elementsOf(const flatbuffers::Vector<int64_t> *shape) const {
    int64_t elements = 1;
    for (int64_t size : items(shape))
      elements = product({elements, size});
    return elements;
  }

  void check(const Column &column) const {
    require(column.type() == DType::F32 || column.type() == DType::I32, "has an unknown type",
            text(column.name()));
    int64_t elements = elementsOf(column.shape()), bounds = std::ssize(items(column.bounds()));
    product({elements, plan.training()->accumulation(), plan.training()->micro_batch()});
    require(elements > 0 && (bounds == 0 || bounds == elements), "has a wrong shape",
            text(column.name()));
  }

  void check(const Parameter &parameter) const {
    require(parameter.initializer() <= Initializer::MAX, "has an unknown initializer",
            text(parameter.name()));
    elementsOf(parameter.shape());

    auto shape = items(parameter.shape());
    require(parameter.chosen() == 0 ||
                (shape.size() == 3 && parameter.chosen() > 0 && parameter.chosen() <= shape[0]),
            "has no such experts to choose", text(parameter.name()));
    if (int64_t pieces = std::ssize(items(parameter.pieces())); pieces > 0)
      require((shape.size() == 2 || (shape.size() == 3 && shape[0] <= kMaxExperts)) &&
                  elementCount(parameter) > 0 && shape[shape.size() - 2] % pieces == 0,
              "does not divide into its pieces", text(parameter.name()));
  }

  void checkScales(const Bucket &bucket) const {
    span(bucket.scales(), "a bucket's scales");
    for (const ScaledTensor *tensor : items(bucket.scaled())) {
      require(tensor->begin() >= 0 && tensor->begin() < tensor->end() &&
                  tensor->end() <= bucket.elements() && product({tensor->group_elements()}) > 0,
              "a scaled tensor lies outside its bucket");

      int64_t groups = (tensor->end() - tensor->begin() - 1) / tensor->group_elements() + 1;
      span(bucket.scales(), "a bucket's scales",
           {product({tensor->first_scale()}) + 2 * groups, 4});
    }
  }

  void check(const Bucket &bucket) const {
    int64_t shards = group(bucket.shards()), elements = product({bucket.elements()});
    require(elements % shards == 0, "a bucket does not divide into its shards");
    require(bucket.type() != DType::Q4 && bucket.type() != DType::Signed8 &&
                bucket.type() != DType::Unsigned8,
            "a bucket cannot be stored in that type");
    checkScales(bucket);
    storedSpan(bucket.storage(), "a bucket's storage",
               {storedBytes(bucket.type(), elements / shards)});

    auto moments = items(bucket.moments());
    auto types = items(bucket.moment_types());
    require(moments.size() == types.size(), "a bucket does not have a type for each moment");
    for (uint32_t index = 0; index < moments.size(); ++index)
      storedSpan(moments[index], "a bucket's moment",
                 {storedBytes(types[index], elements / shards)});

    for (const Span *errors : items(bucket.feedback()))
      storedSpan(errors, "a bucket's feedback");
    for (const Slot *slot : items(bucket.slots())) {
      require(slot->parameter() < items(plan.parameters()).size(),
              "a slot's parameter is out of range");
      const Parameter &parameter = *plan.parameters()->Get(slot->parameter());
      require(elementCount(parameter) % group(bucket.parts()) == 0,
              "does not divide into its parts", text(parameter.name()));
      require(product({slot->offset()}) + elementsInSlot(bucket, parameter) <= elements,
              "lies outside its bucket", text(parameter.name()));
      require(slot->offset() % storedType(bucket.type()).blockElements == 0,
              "starts inside a quantised block", text(parameter.name()));
    }
  }

  void check(const Entry &next) {
    entry = &next;
    opIndex = 0;
    int64_t length = rowLength(plan, next), longest = plan.training()->row_length();
    require(entryNames.insert(text(entry->name())).second ? length == longest : length <= longest,
            "an entry's row length is out of range");
    require(entry->events() <= kMaxTrips, "an entry has too many events");
    for (const Section *section : items(entry->sections())) {
      trips = section->trips();
      require(trips >= 0 && trips <= kMaxTrips, "a section's trips are out of range");
      recorded.clear();
      for (const Op *nextOp : items(section->ops())) {
        op = nextOp;
        checkOp();
        ++opIndex;
      }
      op = nullptr;
    }
  }

  void checkOp() {
    require(op->stream() < streamCount(plan), "the stream is out of range");
    require(op->rank() >= -1 && op->rank() < static_cast<int>(plan.world_size()),
            "the rank is out of range");
    require(op->place() <= Place::Host && op->phase() <= Phase::MAX, "an enum is out of range");
    require(op->command() && op->command_type() != Command::NONE && !commandName(*op).empty(),
            "the command is unknown");
    Command kind = op->command_type();
    require(op->place() == Place::Device || kind == Command::Copy || kind == Command::Clear ||
                kind == Command::Update || kind == Command::Save,
            "the host cannot run it");
    require(op->needs_labels() == 0 || kind == Command::Launch || kind == Command::Call,
            "only a kernel or a call may be skipped");
    visitCommand(*op, [this](const auto &command) { check(command); });
  }

  void check(const Launch &launch) const {
    require(launch.kernel() < items(plan.kernels()).size(), "the kernel is out of range");
    for (const Span *buffer : items(launch.buffers()))
      span(buffer, "a buffer");
  }

  void check(const Call &record) const {
    const kernels::CallDefinition *definition = kernels::findCall(text(record.kernel()));
    require(definition != nullptr, "is not a kernel of this zerocc",
            fmt::format("'{}'", text(record.kernel())));
    for (const Operand *operand : items(record.operands()))
      require(operand->type() <= DType::MAX && !isQuantized(operand->type()),
              "has a type that is quantised or unknown", text(operand->name()));

    kernels::Call call = callOf(record);
    kernels::Refusal refusal = definition->check(call);
    require(refusal.empty(), refusal, "it");
    refusal = definition->checkTarget(call, kernelTarget(plan.target()));
    require(refusal.empty(), refusal);

    for (const Operand *operand : items(record.operands()))
      span(operand->span(), text(operand->name()), {call[text(operand->name())].bytes()});
    span(record.workspace(), "the workspace", {definition->leastWorkspaceBytes(call)});
    require(byteCount(record.workspace()) == 0 ||
                record.workspace()->offset() % kernels::kBufferAlignment == 0,
            "the workspace is not aligned");

    const kernels::Signature &signature = definition->signature;
    if (std::string_view updated = signature.updatesInPlace; !updated.empty())
      require(offsetOf(record, updated) == offsetOf(record, signature.outputs.front().name),
              "is not where the result is", updated);
  }

  static uint64_t offsetOf(const Call &record, std::string_view name) {
    for (const Operand *operand : items(record.operands()))
      if (text(operand->name()) == name && operand->span())
        return operand->span()->offset();
    return 0;
  }

  void check(const Clear &clear) const { storedSpan(clear.span(), "span"); }

  void check(const Copy &copy) const {
    const Span *source = copy.source(), *destination = copy.destination();
    auto bytes = static_cast<int64_t>(byteCount(source));
    int64_t reach =
        product({std::max<int64_t>(trips - 1, 0), static_cast<int64_t>(copy.source_stride())}) +
        product({group(copy.parts()) - 1, bytes});
    storedSpan(source, "source", {0}, reach);
    storedSpan(destination, "destination", {bytes});
    if (isOnDisk(source) || isOnDisk(destination))
      require(isOnHost(source) || isOnHost(destination), "only the host can reach the disk");
  }

  void check(const Sum &sum) const {
    for (DType type : {sum.piece_type(), sum.out_type()})
      require(isFloat(type) || type == DType::Q8 || type == DType::Q4, "a type is not a float");
    span(sum.pieces(), "pieces",
         {sum.piece_count(), storedBytes(sum.piece_type(), sum.elements())});
    optionalSpan(sum.addend(), "addend", {sum.elements(), floatWidth(sum.addend_type())});
    span(sum.out(), "out", {storedBytes(sum.out_type(), sum.elements())});
    require(sum.piece_count() > 0, "there is no piece");
    int64_t parts = product({sum.rows(), sum.columns()});
    bool feedsBack = byteCount(sum.feedback()) > 0;
    if (!isQuantized(sum.out_type())) {
      require(parts == 1 && !feedsBack, "only a quantised output is reordered or has feedback");
      return;
    }
    require(byteCount(sum.addend()) == 0, "a quantised output has an addend");
    require(parts > 0 && sum.elements() / kernels::kBlockElements % parts == 0,
            "the reordered parts are not whole blocks");
    optionalSpan(sum.feedback(), "feedback", {storedBytes(DType::Q8, sum.elements())});
    span(sum.state(), "state", {feedsBack && sum.first(), sizeof(kernels::StepState)});
    require(sum.beta() >= 0 && sum.beta() <= 1 && sum.period() >= 0,
            "beta or the period is out of range");
  }

  void check(const BeginStep &begin) const {
    int64_t trains = byteCount(begin.seed()) > 0;
    span(begin.state(), "state", {trains, sizeof(kernels::StepState)});
    span(begin.expected_count(), "expected_count", {trains, 4});
    span(begin.seed(), "seed", {trains, 4});
    span(begin.statistics(), "statistics", {statisticsBytes});
  }

  void check(const RecordLoss &loss) const {
    span(loss.sum(), "sum", {4});
    span(loss.count(), "count", {4});
    int64_t loads = plan.training()->expert_loads();
    span(loss.routing(), "routing", {loads > 0 ? loads + 1 : 0, 4});
    span(loss.scores(), "scores", {scoredRows(*plan.training()), sizeof(kernels::RowScores)});
    span(loss.statistics(), "statistics", {statisticsBytes});
    require(product({loss.micro_batch()}) + trips <= plan.training()->accumulation(),
            "the micro-batch is out of range");
  }

  void check(const PartialNorm &norm) const {
    group(norm.replicas());
    span(norm.gradient(), "gradient", {norm.elements(), floatWidth(norm.type())});
    span(norm.statistics(), "statistics", {statisticsBytes});
    require(norm.elements() % kernels::kBlockElements == 0, "is not whole blocks", "gradient");
  }

  void check(const DecideStep &decide) const {
    int64_t trains = byteCount(decide.state()) > 0;
    span(decide.statistics(), "statistics", {statisticsBytes});
    span(decide.state(), "state", {trains, sizeof(kernels::StepState)});
    span(decide.hyperparameters(), "hyperparameters", {trains, sizeof(kernels::Hyperparameters)});
    span(decide.expected_count(), "expected_count", {trains, 4});
    span(decide.decision(), "decision", {sizeof(kernels::StepDecision)});
  }

  void check(const Update &update) const {
    Algorithm algorithm = update.algorithm();
    require(algorithm <= Algorithm::MAX, "the algorithm is unknown");
    group(update.shards());
    constexpr int64_t kMostShardElements = int64_t{1} << 44;
    for (int64_t margin : {update.before(), update.after()})
      require(margin >= 0 && margin <= kMostShardElements && margin % kernels::kBlockElements == 0,
              "its slice does not lie at whole blocks of its shard");

    int64_t floats = product({update.elements(), 4});
    bool twoMoments = algorithm == Algorithm::AdamW || algorithm == Algorithm::Adam;
    bool mayLackMoments = algorithm == Algorithm::Sgd || algorithm == Algorithm::MuonApply;
    span(update.gradient(), "gradient", {update.elements(), floatWidth(update.gradient_type())});
    span(update.master(), "master", {algorithm != Algorithm::MuonMomentum, floats});

    require(!update.quantized_moments() || algorithm == Algorithm::AdamW,
            "only AdamW has quantised moments");
    int64_t moment =
        update.quantized_moments() ? storedBytes(DType::Signed8, update.elements()) : floats;
    span(update.first_moment(), "first_moment",
         {!mayLackMoments || byteCount(update.first_moment()) > 0, moment});
    span(update.second_moment(), "second_moment", {twoMoments, moment});

    optionalSpan(update.copy(), "copy", {update.elements(), floatWidth(update.copy_type())});
    span(update.undecayed(), "undecayed");
    span(update.boosted(), "boosted");
    span(update.hyperparameters(), "hyperparameters", {sizeof(kernels::Hyperparameters)});
    span(update.decision(), "decision", {sizeof(kernels::StepDecision)});
  }

  void checkCommunication(DType type, const flatbuffers::Vector<uint32_t> *parameters) const {
    require(op->rank() == -1 && streamKind(plan, op->stream()) == StreamKind::Collectives,
            "every rank must run it, on the stream for collectives");
    width(type);
    checkParameters(parameters);
  }

  void check(const Collective &collective) const {
    checkCommunication(collective.type(), collective.parameters());
    span(collective.source(), "source", {1});
    span(collective.destination(), "destination", {1});
    CollectiveKind kind = collective.kind();
    require(kind <= CollectiveKind::MAX, "the kind is unknown");
    int64_t size = group(collective.group()), element = width(collective.type());
    auto source = static_cast<int64_t>(collective.source()->bytes());
    auto destination = static_cast<int64_t>(collective.destination()->bytes());
    if (collective.total() != Total::None) {
      require(collective.total() <= Total::MAX && kind == CollectiveKind::ReduceScatter &&
                  isFloat(collective.type()) && plan.target() == Target::Cpu &&
                  destination % width(DType::F32) == 0 && size > 1,
              "it cannot add to a total");
      destination = destination / width(DType::F32) * element;
    }

    int64_t whole = product({source, kind == CollectiveKind::AllGather ? size : 1});
    require(whole == product({destination, kind == CollectiveKind::ReduceScatter ? size : 1}) &&
                whole % (kind == CollectiveKind::AllReduce ? element : size * element) == 0,
            "the sizes do not fit the group");
    bool sums = kind == CollectiveKind::AllReduce || kind == CollectiveKind::ReduceScatter;
    require(!sums || isFloat(collective.type()) || collective.type() == DType::I64,
            "this type cannot be summed");
  }

  void check(const Exchange &exchange) const {
    checkCommunication(exchange.type(), exchange.parameters());
    for (const Transfer *transfer : items(exchange.transfers())) {
      span(&transfer->source(), "a source");
      span(&transfer->destination(), "a destination",
           {static_cast<int64_t>(transfer->source().bytes())});
      require(std::max(transfer->sender(), transfer->receiver()) < plan.world_size(),
              "a transfer's rank is out of range");
    }
  }

  void check(const Record &record) {
    require(record.event() < entry->events(), "the event is out of range");
    recorded.insert(record.event());
  }

  void check(const Wait &wait) const {
    require(recorded.contains(wait.event()), "the event is not recorded earlier in the trip");
  }

  void check(const Save &save) const {
    require(save.bucket() < items(plan.buckets()).size(), "the bucket is out of range");
    const Bucket &bucket = *plan.buckets()->Get(save.bucket());
    storedSpan(save.weights(), "weights",
               {bucket.elements(), group(bucket.parts()), floatWidth(save.type())});
  }

  const Plan &plan;
  std::string_view origin;
  int64_t statisticsBytes = 0;

  std::set<std::string_view> entryNames;
  const Entry *entry = nullptr;
  const Op *op = nullptr;
  int64_t opIndex = 0, trips = 1;
  std::set<uint32_t> recorded;
};

} // namespace

void validate(const Plan &plan, std::string_view origin) { Validator(plan, origin).checkPlan(); }

} // namespace zerocc::plan
