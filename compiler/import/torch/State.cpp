// Finds tied tensors, and declares an archive's state as parameters or constants.

#include "compiler/import/torch/State.h"

#include "compiler/import/torch/Call.h"
#include "dialects/graph/Parameters.h"
#include "runtime/base/Error.h"

using namespace mlir;

namespace zerocc::torch {

/// They are part of the plan.
constexpr int64_t kMostConstantElements = int64_t{1} << 26;

/// "a.b.weight" as "a.b" and "weight".
static std::pair<StringRef, StringRef> splitName(StringRef name) {
  return name.contains('.') ? name.rsplit('.') : std::pair(StringRef(), name);
}

bool State::Entry::isParameter() const {
  return role == Input::Parameter && payload.meta.type->isFloat && payload.meta.elements() > 0;
}

State::State(const Archive &archive, const Program &program, Ties ties) : archive(archive) {
  Archive::Payloads state = archive.state(), constants = archive.constants();
  tieByModule(program, state, ties);
  for (const Input &input : program.inputs) {
    if (input.role == Input::Data)
      continue;
    const Archive::Payloads &payloads = input.role == Input::Constant ? constants : state;
    auto found = payloads.find(input.name);
    if (found == payloads.end() ||
        found->second.meta.shape != program.graph.tensors.at(input.value).shape)
      archive.failDamaged(fmt::format("it has no tensor '{}' of the graph's shape", input.name));
    add(input, found->second, ties);
  }
  addShorterNames();
  refuseSharedMemory(program);

  int64_t elements = 0;
  for (const Entry &entry : entries) {
    elements += entry.isParameter() ? 0 : entry.payload.meta.elements();
    if (elements > kMostConstantElements)
      fail("{}: with '{}', the buffers are past the limit of {} elements, since they are compiled "
           "in; make large ones parameters with requires_grad=False",
           archive.path().string(), entry.name, kMostConstantElements);
  }
}

/// A module that leaves its own weight unused, and reads another's of that shape, is tied to it.
void State::tieByModule(const Program &program, const Archive::Payloads &state, Ties &ties) const {
  std::map<std::string, const Input *> used;
  std::multimap<std::string, const Input *> unused;
  for (const Input &input : program.inputs) {
    auto found = state.find(input.name);
    if (input.role != Input::Parameter || found == state.end() || found->second.hasValues)
      continue;
    if (input.isUsed)
      used.emplace(input.value, &input);
    else
      unused.emplace(splitName(input.name).first, &input);
  }
  for (const Node &node : program.graph.nodes)
    for (const auto &[module, own] : llvm::make_range(unused.equal_range(node.module)))
      for (const Argument &argument : node.arguments) {
        auto found = argument.values.size() == 1 ? used.find(argument.values[0]) : used.end();
        if (found == used.end())
          continue;
        const Input *other = found->second;
        if (splitName(other->name).first != module &&
            splitName(other->name).second == splitName(own->name).second &&
            state.at(other->name).meta.shape == state.at(own->name).meta.shape)
          ties.emplace(std::max(own, other)->name, std::min(own, other)->name);
      }
}

void State::add(const Input &input, const Archive::Payload &payload, const Ties &ties) {
  const TensorMeta &meta = payload.meta;
  size_t index = entries.size();
  if (auto tie = ties.find(input.name); tie != ties.end() && byName.contains(tie->second))
    index = byName.at(tie->second);
  else if (payload.hasValues && meta.elements() > 0 && input.role == Input::Parameter)
    index = byStorage.try_emplace({payload.member, meta.storageOffset, meta.requiresGrad}, index)
                .first->second;

  if (index == entries.size()) {
    entries.push_back({.payload = payload, .role = input.role, .name = input.name});
  } else if (Entry &first = entries[index];
             first.payload.meta.shape == meta.shape && first.payload.meta.strides == meta.strides) {
    first.aliases.push_back(input.name);
  } else {
    fail("{}: '{}' and '{}' are different views of the same memory; keep one parameter, and "
         "reshape or transpose it in `forward`",
         archive.path().string(), first.name, input.name);
  }
  if (!byName.emplace(input.name, index).second)
    archive.failDamaged(fmt::format("it has two tensors '{}'", input.name));
}

static bool overlap(const Archive::Payload &first, const Archive::Payload &second) {
  const TensorMeta &a = first.meta, &b = second.meta;
  if (first.member != second.member || !first.hasValues || a.elements() == 0 || b.elements() == 0)
    return false;
  // Strided parts of one tensor, such as its columns, take turns in memory without overlapping.
  if (!a.isContiguous() || !b.isContiguous())
    return a.storageOffset == b.storageOffset;
  return a.storageOffset < b.storageOffset + b.elements() &&
         b.storageOffset < a.storageOffset + a.elements();
}

/// In PyTorch, an optimizer's write to a parameter also changes what shares its memory.
void State::refuseSharedMemory(const Program &program) const {
  std::map<std::string_view, std::set<const Entry *>> usedByMember;
  for (const Input &input : program.inputs)
    if (input.role != Input::Data && input.isUsed) {
      const Entry &entry = entries[byName.at(input.name)];
      usedByMember[entry.payload.member].insert(&entry);
    }

  for (const auto &[member, sharers] : usedByMember)
    for (const Entry *trained : sharers)
      for (const Entry *other : sharers)
        if (other != trained && trained->payload.meta.requiresGrad &&
            overlap(trained->payload, other->payload))
          fail("{}: '{}' shares its memory with the parameter '{}', and so would change as that is "
               "trained; make it a clone, or take it from the parameter in `forward`",
               archive.path().string(), other->name, trained->name);
}

/// A wrapper puts a name in front of each of the model's, and a head another. The files that the
/// weights of a model on the meta device come from may lack both.
void State::addShorterNames() {
  for (int dropped = 1; dropped <= 2; ++dropped) {
    std::map<std::string, std::set<size_t>> claims;
    for (const auto &[name, index] : byName)
      if (StringRef rest = StringRef(name).split('.').second; rest.contains('.'))
        claims[rest.str()].insert(index);
    for (const auto &[name, owners] : claims)
      if (owners.size() == 1 && byName.emplace(name, *owners.begin()).second)
        entries[*owners.begin()].aliases.push_back(name);
  }
}

bool State::hasWeights() const {
  return llvm::all_of(
      entries, [](const Entry &entry) { return entry.payload.hasValues || !entry.isParameter(); });
}

void State::declareParameter(const Entry &entry) const {
  Scope &b = Scope::current();
  const TensorMeta &meta = entry.payload.meta;
  if (meta.type->bytes > 4)
    fail("{}: '{}' is float64, and zerocc trains in 32 bits or 16; export model.float()",
         archive.path().string(), entry.name);
  if (entry.name == graph::kModelFunction)
    fail("{}: the compiler uses the name '{}' itself; give the parameter another",
         archive.path().string(), entry.name);
  b.storedTypes.insert(meta.type->name);

  // For --train_from_scratch: the module's own initialisation is not in the graph.
  bool isVector = meta.shape.size() <= 1;
  double scale = !isVector ? 0.02 : splitName(entry.name).second.contains("bias") ? 0 : 1;
  auto parameter = graph::declareParameter(
      b, b.getLoc(), entry.name, b.typeFor(meta.shape, Kind::Float),
      isVector ? graph::Initializer::Constant : graph::Initializer::Normal, scale,
      entry.aliases.empty() ? ArrayAttr()
                            : b.getStrArrayAttr(llvm::to_vector_of<StringRef>(entry.aliases)));
  parameter.setFrozen(!meta.requiresGrad);
  parameter.setUndecayed(isVector);
  parameter.setScalar(meta.shape.empty());
}

std::vector<uint8_t> State::bytesOf(const Entry &entry) const {
  if (!entry.payload.hasValues)
    fail("{}: the buffer '{}' has no values, since it was exported on the meta device; export "
         "with zerocc-export, which keeps them, or make the buffers on the CPU",
         archive.path().string(), entry.name);
  runtime::StoredTensor stored = archive.open(entry.payload);
  std::vector<uint8_t> bytes(stored.bytes);
  if (!bytes.empty())
    stored.read(0, entry.payload.meta.type->bytes, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

void State::declare(func::FuncOp function, plan::ModelT &model) {
  Scope &b = Scope::current();
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(function);
  for (const Entry &entry : entries) {
    if (entry.isParameter()) {
      declareParameter(entry);
    } else if (entry.role != Input::Constant) {
      plan::BufferT &buffer = *model.buffers.emplace_back(std::make_unique<plan::BufferT>());
      buffer.name = entry.name;
      buffer.aliases = entry.aliases;
      buffer.shape = entry.payload.meta.shape;
      buffer.type = entry.payload.meta.type->name;
      buffer.bytes = bytesOf(entry);
    }
  }
}

Tensor State::constantOf(const Entry &entry) const {
  const TensorMeta &meta = entry.payload.meta;
  std::vector<double> elements(meta.elements());
  meta.type->load(bytesOf(entry).data(), elements);
  if (!meta.type->isFloat && llvm::any_of(elements, [](double number) {
        return number < INT32_MIN || number > INT32_MAX;
      }))
    fail("{}: '{}' holds an integer past 32 bits, in which zerocc computes; use smaller ones",
         archive.path().string(), entry.name);
  return table(meta.shape, Call::kindOf(meta), elements);
}

Tensor State::read(const Input &input) {
  Entry &entry = entries[byName.at(input.name)];
  Scope &b = Scope::current();
  const Shape &shape = entry.payload.meta.shape;
  if (!entry.tensor)
    entry.tensor =
        !entry.isParameter()
            ? constantOf(entry)
            : Scope::tensorOf(graph::ReadOp::create(b, b.typeFor(shape, Kind::Float), entry.name),
                              shape);
  return *entry.tensor;
}

} // namespace zerocc::torch
