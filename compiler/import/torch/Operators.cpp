// Finds a supported ATen operator by name, and writes the page that lists them.

#include "compiler/import/torch/Operators.h"

#include <fmt/format.h>

#include <sstream>

namespace zerocc::torch {
namespace {

constexpr std::pair<const char *, Operators (*)()> kFamilies[] = {
    {"Arithmetic and logic", arithmeticOperators},
    {"Activations and dropout", activationOperators},
    {"Reductions", reductionOperators},
    {"Products, attention and norms", layerOperators},
    {"Convolution, pooling and resampling", windowOperators},
    {"Losses", lossOperators},
    {"Shapes, slices and concatenation", shapeOperators},
    {"Indexing", indexingOperators},
    {"Creation and conversion", creationOperators}};

using ByName = std::map<std::string, Operator, std::less<>>;

void addByName(ByName &table, const Operators &operators) {
  for (const Operator &entry : operators) {
    std::istringstream names((std::string(entry.names)));
    for (std::string name; names >> name;)
      table.emplace(name, entry);
  }
}

} // namespace

const Operator *findOperator(const Node &node) {
  static const ByName table = [] {
    ByName all;
    for (auto [title, operators] : kFamilies)
      addByName(all, operators());
    return all;
  }();
  std::string name(node.atenName());
  // `add_` is `add` in place, and `__iand__` is `__and__`.
  if (node.isInPlace() && name.ends_with('_'))
    name.erase(name.starts_with("__") ? 2 : name.size() - 1, 1);
  auto found = table.find(name);
  // This one would reinterpret bits.
  return found == table.end() || node.target == "aten.view.dtype" ? nullptr : &found->second;
}

std::string formatOperatorPage() {
  std::string page =
      "<!-- Generated from compiler/import/torch/operators by `ninja -C build reference`. -->\n\n"
      "# ATen operators\n\n"
      "What [an exported model](../guide/own-model.md) may use. A name stands for its overloads "
      "and "
      "its in-place form.\nAn argument that is not supported is refused by name.\n\n"
      "| | Operators |\n|---|---|\n";
  for (auto [title, operators] : kFamilies) {
    ByName family;
    addByName(family, operators());
    page += fmt::format("| {} |", title);
    for (const auto &[name, entry] : family)
      page += fmt::format(" `{}`", name);
    page += " |\n";
  }
  return page;
}

} // namespace zerocc::torch
