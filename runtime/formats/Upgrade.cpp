// Version 2 only added fields to version 1. Version 3 has one record for all library calls, and
// says what older plans took for granted: the streams, the mesh and the types of moments.

#include "runtime/formats/Upgrade.h"

#include "runtime/base/Error.h"
#include "runtime/formats/Plan.h"
#include "runtime/formats/PlanV2_generated.h"

namespace zerocc::plan {
namespace {

using Shape = std::vector<int64_t>;

class NewCall {
public:
  explicit NewCall(const char *kernel) { call.kernel = kernel; }

  /// A span of no bytes was an absent operand.
  void operand(const char *name, const Span *span, DType type, Shape shape) {
    if (byteCount(span) == 0)
      return;
    OperandT &added = *call.operands.emplace_back(std::make_unique<OperandT>());
    added.name = name;
    added.type = type;
    added.shape = std::move(shape);
    added.span = std::make_unique<Span>(*span);
  }

  void option(const char *name, double value) {
    OptionT &added = *call.options.emplace_back(std::make_unique<OptionT>());
    added.name = name;
    added.value = value;
  }

  CallT call;
};

CallT callFor(const v2::Matmul &old) {
  auto matrices = [&](int64_t rows, int64_t columns, bool transposed = false) {
    return transposed ? Shape{old.batch(), columns, rows} : Shape{old.batch(), rows, columns};
  };

  NewCall made("matmul");
  made.operand("lhs", old.a(), old.input_type(), matrices(old.m(), old.k(), old.transpose_a()));
  made.operand("rhs", old.b(), old.input_type(), matrices(old.k(), old.n(), old.transpose_b()));
  made.operand("addend", old.addend(), old.output_type(), matrices(old.m(), old.n()));
  made.operand("addend", old.bias(), old.output_type(), {old.n()});
  made.operand("result", old.out(), old.output_type(), matrices(old.m(), old.n()));

  made.option("transpose_lhs", old.transpose_a());
  made.option("transpose_rhs", old.transpose_b());
  made.option("alpha", old.alpha());
  if (byteCount(old.addend()) > 0)
    made.option("beta", old.beta());
  return std::move(made.call);
}

Shape queryShape(const v2::Attention &old) {
  return {old.batch(), old.query_length(), old.heads(), old.head_size()};
}

Shape keyShape(const v2::Attention &old) {
  return {old.batch(), old.key_length(), old.kv_heads(), old.head_size()};
}

/// What attention and its gradient share.
void addAttention(NewCall &made, const v2::Attention &old) {
  made.operand("query", old.q(), old.type(), queryShape(old));
  made.operand("key", old.k(), old.type(), keyShape(old));
  made.operand("value", old.v(), old.type(), keyShape(old));
  made.operand("segments", old.segments(), DType::I32, {old.batch(), old.query_length()});
  made.operand("keys", old.row_keys(), DType::I32, {old.batch(), 2});
  made.operand("output", old.out(), old.type(), queryShape(old));
  made.operand("log_sum_exp", old.log_sum_exp(), DType::F32,
               {old.batch(), old.heads(), old.query_length()});

  made.option("scale", old.scale());
  made.option("causal", old.causal());
  made.option("window", static_cast<double>(old.window()));
  made.option("dropout", old.dropout());
  made.option("salt", old.salt());

  // These plans have no room for cuDNN's workspace.
  made.option("tiled", 1);
}

CallT callFor(const v2::Attention &old) {
  NewCall made("attention");
  addAttention(made, old);
  return std::move(made.call);
}

CallT callFor(const v2::AttentionGrad &old) {
  NewCall made("attention_grad");
  if (const v2::Attention *forward = old.forward()) {
    addAttention(made, *forward);
    made.operand("d_output", old.d_out(), forward->type(), queryShape(*forward));
    made.operand("d_query", old.dq(), forward->type(), queryShape(*forward));
    made.operand("d_key", old.dk(), forward->type(), keyShape(*forward));
    made.operand("d_value", old.dv(), forward->type(), keyShape(*forward));
  }

  // NVIDIA's libraries had their workspaces outside the plan, and get none in it.
  if (old.delta())
    made.call.workspace = std::make_unique<Span>(*old.delta());
  return std::move(made.call);
}

CallT callFor(const v2::ScatterAdd &old) {
  NewCall made("scatter_add");
  made.operand("destination", old.destination(), DType::F32, {old.rows(), old.width()});
  made.operand("indices", old.indices(), DType::I32, {old.count()});
  made.operand("updates", old.updates(), old.update_type(), {old.count(), old.width()});
  made.operand("result", old.destination(), DType::F32, {old.rows(), old.width()});
  return std::move(made.call);
}

/// Changes the unpacked `plan`. What unpacking leaves out, it reads from the stored one.
class Upgrader {
public:
  Upgrader(std::span<const uint8_t> bytes, std::string_view origin)
      : bytes(bytes), origin(origin), stored(*GetPlan(bytes.data())) {
    stored.UnPackTo(&plan);
  }

  std::vector<uint8_t> run() {
    plan.version = kPlanVersion;
    addStreams();
    addMesh();
    for (const auto &bucket : plan.buckets)
      bucket->moment_types.assign(bucket->moments.size(), DType::F32);

    for (uint32_t entry = 0; entry < plan.entries.size(); ++entry)
      for (uint32_t section = 0; section < plan.entries[entry]->sections.size(); ++section)
        replaceCalls(*stored.entries()->Get(entry)->sections()->Get(section),
                     *plan.entries[entry]->sections[section]);

    flatbuffers::FlatBufferBuilder builder;
    FinishPlanBuffer(builder, Plan::Pack(builder, &plan));
    return {builder.GetBufferPointer(), builder.GetBufferPointer() + builder.GetSize()};
  }

private:
  /// The current schema has checked none of the old fields.
  template <typename Table>
  const Table &verified(const void *table) const {
    flatbuffers::Verifier verifier(bytes.data(), bytes.size());
    if (!static_cast<const Table *>(table)->Verify(verifier))
      fail("{}: the plan is cut short or damaged; compile it again", origin);
    return *static_cast<const Table *>(table);
  }

  /// Stream 0 computed, stream 1 communicated, and any other served the host.
  void addStreams() {
    size_t count = 1;
    for (const Entry *entry : items(stored.entries()))
      count = std::max<size_t>(count, verified<v2::Entry>(entry).streams());

    plan.streams = {StreamKind::Compute, StreamKind::Collectives};
    plan.streams.resize(count, StreamKind::Host);
  }

  void addMesh() {
    uint32_t ranks = plan.world_size, perNode = plan.ranks_per_node;
    if (perNode == 0 || ranks % perNode != 0)
      perNode = std::max(ranks, 1U);

    plan.mesh.clear();
    for (auto [kind, size] :
         {std::pair(AxisKind::Node, ranks / perNode), {AxisKind::Data, perNode}}) {
      AxisT &axis = *plan.mesh.emplace_back(std::make_unique<AxisT>());
      axis.kind = kind;
      axis.size = size;
    }
  }

  void replaceCalls(const Section &old, SectionT &section) const {
    for (uint32_t index = 0; index < section.ops.size(); ++index) {
      const Op &op = *old.ops()->Get(index);
      CommandUnion &command = section.ops[index]->command;

      if (op.command() == nullptr)
        command.Reset(); // or packing would follow a null pointer
      else if (std::optional<CallT> call = callIn(op))
        command.Set(std::move(*call));
    }
  }

  std::optional<CallT> callIn(const Op &op) const {
    // The number is that of the stored byte, which the current union leaves unused.
    switch (static_cast<v2::CallKind>(op.command_type())) {
    case v2::CallKind::Matmul:
      return callFor(verified<v2::Matmul>(op.command()));
    case v2::CallKind::Attention:
      return callFor(verified<v2::Attention>(op.command()));
    case v2::CallKind::AttentionGrad:
      return callFor(verified<v2::AttentionGrad>(op.command()));
    case v2::CallKind::ScatterAdd:
      return callFor(verified<v2::ScatterAdd>(op.command()));
    }
    return std::nullopt;
  }

  std::span<const uint8_t> bytes;
  std::string_view origin;
  const Plan &stored;
  PlanT plan;
};

} // namespace

std::vector<uint8_t> upgrade(std::span<const uint8_t> bytes, std::string_view origin) {
  return Upgrader(bytes, origin).run();
}

} // namespace zerocc::plan
