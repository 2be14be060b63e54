// Parses the JSON graph of a torch.export archive.

#include "compiler/import/torch/Program.h"

#include "runtime/base/Error.h"

#include <fmt/format.h>

#include <charconv>
#include <set>

namespace zerocc::torch {
namespace {

constexpr int64_t kSchemaMajor = 8;
constexpr size_t kMostNodes = 200'000;
constexpr std::string_view kOps = "torch.ops.", kAten = "aten.";

using Names = std::set<std::string, std::less<>>;

std::string stringOf(const json::value &value) { return std::string(value.as_string()); }

/// The schema writes a union as an object with one key.
std::pair<std::string_view, const json::value &> choiceOf(const json::value &value) {
  const json::object &object = value.as_object();
  if (object.size() != 1)
    throw std::invalid_argument("union");
  return {object.begin()->key(), object.begin()->value()};
}

double readFloat(const json::value &value) {
  return value.is_string() ? std::stod(stringOf(value)) : value.to_number<double>();
}

/// Adds the members of a union, or of a list of them, whose key is `kind` or its plural.
void readInto(Argument &argument, std::string_view kind, const json::value &value) {
  if (value.is_array()) {
    kind.remove_suffix(kind.ends_with('s'));
    for (const json::value &element : value.get_array())
      readInto(argument, kind, element);
  } else if (kind == "as_optional_tensor" || kind.starts_with("as_sym_")) {
    auto [innerKind, inner] = choiceOf(value);
    readInto(argument, innerKind, inner);
  } else if (kind == "as_tensor") {
    argument.values.push_back(stringOf(value.at("name")));
  } else if (kind == "as_name") {
    argument.values.push_back(stringOf(value));
  } else if (kind == "as_none") {
    argument.values.emplace_back();
  } else if (kind == "as_int") {
    argument.numbers.emplace_back(value.as_int64());
  } else if (kind == "as_float") {
    argument.numbers.emplace_back(readFloat(value));
  } else if (kind == "as_bool") {
    argument.numbers.emplace_back(value.as_bool());
  } else if (kind == "as_string") {
    argument.text = stringOf(value);
  }
}

Graph readGraph(const json::value &graph);

Argument readArgument(const json::value &choice) {
  auto [kind, value] = choiceOf(choice);
  Argument argument{.isNone = kind == "as_none"};
  if (kind == "as_graph")
    argument.graph = std::make_shared<Graph>(readGraph(value.at("graph")));
  else if (!argument.isNone)
    readInto(argument, kind, value);
  return argument;
}

std::vector<std::string> readNames(const json::value &list) {
  std::vector<std::string> names;
  for (const json::value &element : list.as_array()) {
    std::vector<std::string> values = readArgument(element).values;
    values.resize(std::max<size_t>(values.size(), 1));
    names.insert(names.end(), values.begin(), values.end());
  }
  return names;
}

std::string_view lineAt(std::string_view text, size_t start) {
  text.remove_prefix(std::min(text.find_first_not_of(' ', start), text.size()));
  return text.substr(0, text.find('\n'));
}

/// A frame is `File "NAME", line N, in FUNCTION`, and then a line of code.
void readTrace(std::string_view trace, Node &node) {
  constexpr std::string_view kFile = "File \"", kLine = "\", line ";
  for (size_t at = trace.find(kFile); at != trace.npos; at = trace.find(kFile, at + 1)) {
    std::string_view frame = lineAt(trace, at + kFile.size());
    size_t fileEnd = frame.rfind(kLine);
    if (fileEnd == frame.npos)
      continue;
    at = frame.end() - trace.begin();
    Place place{.file = std::string(frame.substr(0, fileEnd))};
    std::from_chars(frame.begin() + fileEnd + kLine.size(), frame.end(), place.line);
    place.code = lineAt(trace, at + 1).starts_with(kFile) ? "" : lineAt(trace, at + 1);

    if (frame.ends_with(", in forward"))
      node.forwards.push_back(place);
    if (node.place.line == 0 || place.file.find("-packages/torch/") == std::string::npos)
      node.place = place;
  }
}

/// The stack is `KEY,PATH,CLASS` for each module, with semicolons between.
std::string readModule(std::string_view stack) {
  std::string_view last = stack.substr(stack.rfind(';') + 1);
  last = last.substr(0, last.rfind(','));
  return std::string(last.substr(last.find(',') + 1));
}

Node readNode(const json::value &entry) {
  Node node{.target = stringOf(entry.at("target")), .results = readNames(entry.at("outputs"))};
  if (node.target.starts_with(kOps))
    node.target.erase(0, kOps.size());
  for (const json::value &input : entry.at("inputs").as_array())
    node.arguments.emplace_back(readArgument(input.at("arg"))).name = stringOf(input.at("name"));
  for (const json::value &output : entry.at("outputs").as_array())
    node.isSymbolic |= choiceOf(output).first.starts_with("as_sym_");
  const json::object &metadata = entry.at("metadata").as_object();
  if (const json::value *trace = metadata.if_contains("stack_trace"))
    readTrace(trace->as_string(), node);
  if (const json::value *function = metadata.if_contains("torch_fn")) {
    std::string name = stringOf(*function);
    node.function = name.substr(name.rfind('.') + 1);
  }
  if (const json::value *stack = metadata.if_contains("nn_module_stack")) {
    node.module = readModule(stack->as_string());
    node.moduleDepth = 1 + std::ranges::count(stack->as_string(), ';');
  }
  return node;
}

Graph readGraph(const json::value &graph) {
  Graph result{.inputs = readNames(graph.at("inputs")), .outputs = readNames(graph.at("outputs"))};
  for (const json::value &node : graph.at("nodes").as_array())
    result.nodes.push_back(readNode(node));
  for (const auto &[name, meta] : graph.at("tensor_values").as_object())
    result.tensors.emplace(name, meta);
  return result;
}

/// Keeps the nodes that `needed` depends on, and adds what they read to it.
void dropUnneeded(Graph &graph, Names &needed) {
  std::vector<Node> kept;
  for (Node &node : std::views::reverse(graph.nodes)) {
    // What a write or a wrapped graph changes is known only once it has been translated.
    if (!node.isInPlace() && !node.wrappedGraph() &&
        std::ranges::none_of(node.results, [&](auto &name) { return needed.contains(name); }))
      continue;
    for (Argument &argument : node.arguments) {
      needed.insert(argument.values.begin(), argument.values.end());
      if (!argument.graph)
        continue;
      Names inner;
      argument.graph->outputs.resize(node.results.size());
      for (size_t index = 0; index < node.results.size(); ++index)
        if (std::string &output = argument.graph->outputs[index];
            needed.contains(node.results[index]))
          inner.insert(output);
        else
          output.clear();
      inner.erase("");
      dropUnneeded(*argument.graph, inner);
    }
    needed.erase("");
    kept.push_back(std::move(node));
  }
  graph.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

void checkSchema(const json::object &model, const std::string &file) {
  const json::value &version = model.at("schema_version");
  if (int64_t major = version.at("major").as_int64(); major != kSchemaMajor)
    fail("{}: has schema version {}.{}, and zerocc reads version {}; export the model again with "
         "PyTorch 2.13",
         file, major, version.at("minor").as_int64(), kSchemaMajor);
  if (std::ranges::count(model.at("verifiers").as_array(), json::value("TRAINING")) == 0)
    fail("{}: has been decomposed, which erases detach and no_grad and so changes gradients; save "
         "what torch.export.export returns, without run_decompositions",
         file);
  if (model.at("graph_module").at("graph").at("nodes").as_array().size() > kMostNodes)
    fail("{}: has more operations than the limit of {}; export a smaller model", file, kMostNodes);
}

std::vector<Input> readInputs(const json::value &signature, const std::string &file) {
  std::vector<Input> inputs;
  for (const json::value &choice : signature.at("input_specs").as_array()) {
    auto [kind, spec] = choiceOf(choice);
    auto add = [&](Input::Role role) {
      inputs.push_back({role, stringOf(spec.at("arg").at("name")),
                        stringOf(spec.at(fmt::format("{}_name", kind)))});
    };
    if (kind == "parameter")
      add(Input::Parameter);
    else if (kind == "buffer")
      add(spec.at("persistent").as_bool() ? Input::Buffer : Input::Constant);
    else if (kind == "tensor_constant")
      add(Input::Constant);
    else if (kind == "user_input")
      for (const std::string &name : readArgument(spec.at("arg")).values)
        inputs.push_back({Input::Data, name, name});
    else if (kind != "constant_input")
      fail("{}: the model holds a custom object, which is pickled, or has a side effect; export it "
           "without that",
           file);
  }
  return inputs;
}

void checkStatic(const Program &program, const std::string &file) {
  for (const Input &input : program.inputs)
    if (auto found = program.graph.tensors.find(input.value);
        found == program.graph.tensors.end() ||
        std::ranges::count(found->second.shape, TensorMeta::kDynamic) > 0)
      fail("{}: the input '{}' has a dynamic shape, and a plan is for one shape; export without "
           "dynamic_shapes, with an example of the micro-batch's size",
           file, input.name);
}

/// The first result, as in transformers, or else the only one that could be a loss.
std::string findLoss(const Graph &graph, const std::string &file) {
  std::vector<std::string> losses;
  for (const std::string &name : graph.outputs)
    if (auto found = graph.tensors.find(name); found != graph.tensors.end())
      if (const TensorMeta &meta = found->second;
          meta.type && meta.type->isFloat &&
          std::ranges::all_of(meta.shape, [](int64_t size) { return size == 1; }))
        losses.push_back(name);
  if (losses.empty() || (losses.size() > 1 && losses[0] != graph.outputs[0]))
    fail("{}: the model returns {}; make `forward` take the labels too, and return the mean loss "
         "first",
         file, losses.empty() ? "no single number that could be its loss" : "several numbers");
  return losses[0];
}

} // namespace

std::string_view Node::atenName() const {
  if (!target.starts_with(kAten))
    return "";
  std::string_view name = std::string_view(target).substr(kAten.size());
  return name.substr(0, name.find('.'));
}

bool Node::isInPlace() const {
  std::string_view name = atenName();
  if (name.starts_with("__"))
    return name.starts_with("__i") && name != "__invert__";
  return name.ends_with('_') || std::ranges::count(arguments, "out", &Argument::name) > 0;
}

const Argument *Node::wrappedGraph() const {
  if (target != "higher_order.wrap_with_set_grad_enabled" &&
      target != "higher_order.wrap_with_autocast")
    return nullptr;
  auto found = std::ranges::find_if(arguments, [](auto &each) { return each.graph != nullptr; });
  return found == arguments.end() ? nullptr : &*found;
}

std::string Node::describePlace() const {
  if (place.line > 0)
    return fmt::format("{}:{}{}{:.200}", place.file, place.line, place.code.empty() ? "" : ": ",
                       place.code);
  return module.empty() ? "the model's forward" : fmt::format("the module '{}'", module);
}

Program::Program(const Archive &archive) try {
  std::string file = archive.path();
  json::object model = archive.readJson("models/model.json");
  checkSchema(model, file);
  const json::value &module = model.at("graph_module");
  graph = readGraph(module.at("graph"));
  inputs = readInputs(module.at("signature"), file);
  checkStatic(*this, file);
  loss = findLoss(graph, file);
  Names needed{loss};
  dropUnneeded(graph, needed);
  for (Input &input : inputs)
    input.isUsed = needed.contains(input.value);
} catch (const Error &) {
  throw;
} catch (const std::exception &) {
  archive.failDamaged(fmt::format("'models/model.json' is malformed, or has a tensor of more than "
                                  "{} axes or 2^{} elements",
                                  runtime::kMostAxes, runtime::kMostElementsLog2));
}

} // namespace zerocc::torch
