// Searches an archive's nodes for signs of a custom `autograd.Function`.

#include "compiler/import/torch/CustomBackward.h"

#include "runtime/base/Error.h"

#include <algorithm>
#include <map>
#include <regex>
#include <set>

namespace zerocc::torch {
namespace {

using Names = std::set<std::string, std::less<>>;

bool has(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

/// The names along a path such as `layers.0.mlp`.
Names partsOf(const std::string &path) {
  Names parts;
  for (auto part : std::views::split(path, '.'))
    parts.emplace(part.begin(), part.end());
  return parts;
}

/// Whether a `forward` in `file` is sure to be a module's.
bool hasOnlyModules(std::string_view file) {
  return (has(file, "torch/nn/") && !file.ends_with("_functions.py")) ||
         file.ends_with("transformers/activations.py");
}

/// What a line of Python calls.
struct Calls {
  /// Whether it runs a module that export does not put on the stack of modules, and calls nothing
  /// that could be an autograd function.
  bool bypassesStack = false;
  /// The submodules that it calls by name.
  Names submodules;
};

/// The trace of a node has a frame for each `forward`, be it a module's or an autograd function's.
/// This finds the frames that no module accounts for.
class FunctionFinder {
public:
  explicit FunctionFinder(const Graph &graph) { learnNames(graph); }

  bool isInFunction(const Node &node) {
    // Strict export wraps the model in a `forward` of its own.
    std::vector<Place> frames = node.forwards;
    std::erase_if(frames, [](const Place &frame) { return has(frame.file, "torch/_dynamo/"); });
    if (std::ssize(frames) <= node.moduleDepth || node.moduleDepth == 0)
      return false;

    // The first frame is the model's, and the other modules on the stack follow in order.
    int64_t modulesLeft = node.moduleDepth - 1;
    Names path = partsOf(node.module);
    auto isOnPath = [&](const std::string &name) { return path.contains(name); };
    for (size_t index = 1; index < frames.size(); ++index) {
      const std::string &caller = frames[index - 1].code, &file = frames[index].file;
      if (file.ends_with("torch/utils/checkpoint.py") || has(caller, ".apply("))
        return true;

      const Calls &calls = callsOf(caller);
      bool mayBeOnStack = !calls.bypassesStack || std::ranges::any_of(calls.submodules, isOnPath);
      if (mayBeOnStack && modulesLeft > 0)
        --modulesLeft;
      else if (!calls.bypassesStack && !hasOnlyModules(file))
        return true;
    }
    return false;
  }

private:
  void learnNames(const Graph &graph) {
    for (const Node &node : graph.nodes) {
      if (const Argument *wrapped = node.wrappedGraph())
        learnNames(*wrapped->graph);
      submodules.merge(partsOf(node.module));
      methods.emplace(node.atenName());
    }
  }

  /// Whether `owner` and `name`, as in `x.` and `view`, are Python's or PyTorch's own.
  bool isBuiltIn(std::string_view owner, std::string_view name) const {
    if (owner.empty())
      return name == "super" || name == "len" || name == "int" || name == "dict";
    return owner.starts_with("torch.") || owner.starts_with("nn.") || owner == "F." ||
           (owner != "self." && methods.contains(name));
  }

  const Calls &callsOf(const std::string &code) {
    // A longer line is generated code, and would take a regular expression too deep.
    constexpr size_t kLongestLine = 1000;
    static const std::regex kCall(R"(([\w.]*\.)?(\w+)\()");
    // As in `Loss(0.1)(x, y)` and `self.layers[:2](x)`.
    static const std::regex kNewModule(R"(^[A-Z]\w*\([^()]*\)\()"), kSlice(R"(:[^\[\]]*\]\()");

    auto [found, isNew] = lines.try_emplace(code);
    Calls &calls = found->second;
    if (!isNew || code.size() > kLongestLine)
      return calls;

    bool runsModule = std::regex_search(code, kSlice), callsUnknown = false;
    for (std::sregex_iterator call(code.begin(), code.end(), kCall), end; call != end; ++call) {
      std::string owner = call->str(1), name = call->str(2);
      if (name == "forward" || std::regex_search((*call)[2].first, code.end(), kNewModule))
        runsModule = true;
      else if (owner.starts_with("self.") && submodules.contains(name))
        calls.submodules.insert(name);
      else if (!isBuiltIn(owner, name))
        callsUnknown = true;
    }
    calls.bypassesStack = runsModule && !callsUnknown;
    return calls;
  }

  Names submodules;
  /// Those of a tensor: the graph's operators, and the ones that leave none of their name.
  Names methods{"size", "dim", "numel", "float", "long", "bool", "contiguous"};
  std::map<std::string, Calls> lines;
};

/// Autograd adds this where a function returns its argument, as one that reverses a gradient does.
bool isViewOfItself(const Node &node) {
  return node.atenName() == "view_as" && node.arguments.size() == 2 &&
         node.arguments[0].values == node.arguments[1].values;
}

void refuseFunctions(const Graph &graph, FunctionFinder &finder, const std::string &file) {
  for (const Node &node : graph.nodes) {
    if (const Argument *wrapped = node.wrappedGraph())
      refuseFunctions(*wrapped->graph, finder, file);
    if (finder.isInFunction(node) || isViewOfItself(node))
      fail("{}: the model seems to use a custom autograd function, whose backward export has "
           "dropped; "
           "write it with plain operators and detach, as in x + (x.round() - x).detach(), and "
           "leave checkpointing to --gradient_checkpointing. If this is a module's `forward` "
           "instead, export with zerocc-export, which can tell\n  at {}",
           file, node.describePlace());
  }
}

} // namespace

void checkForLostGradients(const Program &program, const std::string &file) {
  FunctionFinder finder(program.graph);
  refuseFunctions(program.graph, finder, file);
  warn("{}: torch.export drops a custom backward, backward hooks and inference_mode, and the "
       "archive may not show that; zerocc-export checks the model for them",
       file);
}

} // namespace zerocc::torch
