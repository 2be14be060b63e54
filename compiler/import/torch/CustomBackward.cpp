#include "compiler/import/torch/CustomBackward.h"

#include "runtime/support/Error.h"

#include <algorithm>

namespace zerocc::torch {
namespace {

/// A function's `forward` is one more than the modules on the stack have. So is that of a module
/// which is made on the spot, as a loss often is, and only the call tells the two apart.
bool isInFunction(const Node &node) {
  if (std::ssize(node.forwards) <= node.moduleDepth)
    return false;
  auto applies = [](const Place &caller) {
    return caller.code.find(".apply(") != std::string::npos;
  };
  auto checkpoints = [](const Place &own) {
    return own.file.ends_with("torch/utils/checkpoint.py");
  };
  return std::any_of(node.forwards.begin(), node.forwards.end() - 1, applies) ||
         std::ranges::any_of(node.forwards, checkpoints);
}

/// Autograd adds this where a function returns its argument, as one that reverses a gradient does.
bool isViewOfItself(const Node &node) {
  return node.atenName() == "view_as" && node.arguments.size() == 2 &&
         node.arguments[0].values == node.arguments[1].values;
}

void refuseFunctions(const Graph &graph, const std::string &file) {
  for (const Node &node : graph.nodes) {
    if (const Argument *wrapped = node.wrappedGraph())
      refuseFunctions(*wrapped->graph, file);
    if (isInFunction(node) || isViewOfItself(node))
      fail("{}: the model uses a custom autograd function, whose backward export has dropped; "
           "write it with plain operators and detach, as in x + (x.round() - x).detach(), and "
           "leave checkpointing to --gradient_checkpointing\n  at {}",
           file, node.describePlace());
  }
}

} // namespace

void checkForLostGradients(const Program &program, const std::string &file) {
  refuseFunctions(program.graph, file);
  warn("{}: torch.export drops a custom backward, backward hooks and inference_mode, and the "
       "archive may not show that; zerocc-export checks the model for them",
       file);
}

} // namespace zerocc::torch
