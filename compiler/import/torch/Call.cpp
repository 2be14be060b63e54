// Looks up and converts an operator's arguments, and checks that all were read.

#include "compiler/import/torch/Call.h"

#include "compiler/import/torch/Functions.h"
#include "runtime/base/Error.h"

namespace zerocc::torch {

/// These say only what a result's type and shape say, or how PyTorch would go about it.
constexpr std::string_view kIdleArguments[] = {
    "copy",   "cudnn_enable",  "cudnn_enabled", "device",     "dtype",  "implicit",   "keepdim",
    "layout", "memory_format", "non_blocking",  "pin_memory", "sparse", "sparse_grad"};

static int64_t clamped(double number) {
  require(!std::isnan(number));
  return static_cast<int64_t>(std::clamp<double>(number, -INT32_MAX, INT32_MAX));
}

Kind Call::kindOf(const TensorMeta &meta) {
  if (meta.type == nullptr)
    fail("a tensor is complex, sparse or of 8-bit floats; compute it as a dense one of real "
         "numbers");
  return meta.type->isFloat ? Kind::Float : meta.type->name == "BOOL" ? Kind::Bool : Kind::Integer;
}

std::optional<size_t> Call::find(Name name) const {
  auto found = std::ranges::find(node->arguments, name, &Argument::name);
  if (found == node->arguments.end() || found->isNone)
    return std::nullopt;
  return *read.insert(found - node->arguments.begin()).first;
}

Tensor Call::tensorAt(size_t index) const {
  read.insert(index);
  const std::vector<Tensor> &numbers = node->arguments.at(index).numbers;
  return numbers.size() == 1 ? numbers[0] : operands[index].at(0).value();
}

Tensor Call::tensor(Name name, const std::optional<Tensor> &absent) const {
  std::optional<size_t> index = find(name);
  return index ? tensorAt(*index) : absent.value();
}

const std::vector<std::optional<Tensor>> &Call::optionalTensors(Name name) const {
  return operands[find(name).value()];
}

Tensors Call::tensors(Name name) const {
  Tensors list;
  for (const std::optional<Tensor> &element : optionalTensors(name))
    list.push_back(element.value());
  return list;
}

std::vector<double> Call::numbers(Name name) const {
  std::vector<double> list;
  if (std::optional<size_t> index = find(name)) {
    if (!operands[*index].empty())
      fail("'{}' is a tensor; give a plain number", name);
    for (const Tensor &element : node->arguments[*index].numbers)
      list.push_back(element.number);
  }
  return list;
}

double Call::number(Name name, std::optional<double> absent) const {
  return has(name) ? numbers(name).at(0) : absent.value();
}

int64_t Call::integer(Name name, std::optional<int64_t> absent) const {
  return has(name) ? clamped(number(name)) : absent.value();
}

Shape Call::integers(Name name) const {
  Shape list;
  std::ranges::transform(numbers(name), std::back_inserter(list), clamped);
  return list;
}

Shape Call::integers(Name name, size_t count, const Shape &absent) const {
  Shape list = integers(name);
  list = list.empty() ? absent : list;
  require(list.size() == 1 || list.size() == count);
  return list.size() == count ? list : Shape(count, list[0]);
}

bool Call::isText(Name name) const { return has(name) && node->arguments[*find(name)].text; }

std::string Call::text(Name name, std::string_view absent) const {
  return has(name) ? node->arguments[*find(name)].text.value() : std::string(absent);
}

Shape Call::axes() const {
  Shape list = integers("dim");
  return list.empty() ? range(0, x().rank()) : list;
}

void Call::skip(std::initializer_list<Name> names) const {
  for (Name name : names)
    find(name);
}

void Call::checkAllRead() const {
  for (size_t index = 0; index < node->arguments.size(); ++index)
    if (const Argument &argument = node->arguments[index];
        !read.contains(index) && !argument.isNone &&
        std::ranges::count(kIdleArguments, argument.name) == 0)
      fail("its argument '{}' is not supported; leave it out, or write this with other operators",
           argument.name);
}

} // namespace zerocc::torch
