// What all library calls share: reading operands and options, and holding them to a signature.

#include "kernels/Call.h"

#include "kernels/Error.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace zerocc::kernels {
namespace {

template <typename Item>
const Item *findNamed(const std::vector<Item> &items, std::string_view name) {
  auto found = std::ranges::find(items, name, &Item::name);
  return found == items.end() ? nullptr : &*found;
}

bool accepts(Accepts types, ElementType type) {
  switch (types) {
  case Accepts::Floats:
    return isFloat(type);
  case Accepts::Float32:
    return type == ElementType::F32;
  case Accepts::Int32:
    return type == ElementType::I32;
  case Accepts::Bytes:
    return type == ElementType::I8;
  case Accepts::Fp8:
    return isFp8(type);
  }
  return false;
}

/// A size of 0 counts as 1, so that it cannot hide others whose product overflows.
bool isInRange(const Shape &shape) {
  int64_t elements = 1;
  for (int64_t size : shape) {
    if (size < 0 || size > kMaxElements / elements)
      return false;
    elements *= std::max<int64_t>(size, 1);
  }
  return true;
}

bool isOfKind(double value, OptionKind kind) {
  switch (kind) {
  case OptionKind::Flag:
    return value == 0 || value == 1;
  case OptionKind::Integer:
    return std::isfinite(value) && value == std::trunc(value);
  case OptionKind::Real: // kernels take it as a float32
    return !std::isfinite(value) || std::abs(value) <= std::numeric_limits<float>::max();
  }
  return false;
}

Refusal checkOperands(const Call &call, const Signature &signature) {
  for (const Operand &operand : call.operands) {
    const OperandRule *rule = findNamed(signature.inputs, operand.name);
    if (!rule)
      rule = findNamed(signature.outputs, operand.name);

    if (!rule)
      return fmt::format("takes no operand `{}`", operand.name);
    if (call.find(operand.name) != &operand)
      return fmt::format("has the operand `{}` twice", operand.name);
    if (!accepts(rule->types, operand.type))
      return fmt::format("cannot take `{}` in {}", operand.name, typeName(operand.type));
    if (!isInRange(operand.shape))
      return fmt::format("has a size of `{}` that is out of range", operand.name);
  }

  for (const auto *rules : {&signature.inputs, &signature.outputs})
    for (const OperandRule &rule : *rules)
      if (!rule.optional && !call.find(rule.name))
        return fmt::format("needs the operand `{}`", rule.name);
  return {};
}

Refusal checkOptions(const Call &call, const Signature &signature) {
  for (const Option &option : call.options) {
    const OptionRule *rule = findNamed(signature.options, option.name);
    if (!rule)
      return fmt::format("takes no option `{}`", option.name);
    if (findNamed(call.options, option.name) != &option)
      return fmt::format("has the option `{}` twice", option.name);
    if (!isOfKind(option.value, rule->kind))
      return fmt::format("cannot take {} for `{}`", option.value, option.name);
  }

  for (const OptionRule &rule : signature.options)
    if (rule.required && !findNamed(call.options, rule.name))
      return fmt::format("needs the option `{}`", rule.name);
  return {};
}

} // namespace

int64_t productOf(std::span<const int64_t> sizes) {
  int64_t product = 1;
  for (int64_t size : sizes)
    product *= size;
  return product;
}

int64_t Operand::elements() const { return productOf(shape); }

const Operand *Call::find(std::string_view name) const { return findNamed(operands, name); }

const Operand &Call::operator[](std::string_view name) const {
  if (const Operand *operand = find(name))
    return *operand;
  throw std::logic_error(fmt::format("{} reads `{}`, which is absent", kernel, name));
}

double Call::real(std::string_view option) const {
  if (const Option *given = findNamed(options, option))
    return given->value;
  if (const OptionRule *rule = findNamed(findCall(kernel)->signature.options, option))
    return rule->byDefault;
  throw std::logic_error(
      fmt::format("{} reads `{}`, which is not in its signature", kernel, option));
}

int64_t Call::integer(std::string_view option) const {
  constexpr double kLargest = 0x1p62;
  return static_cast<int64_t>(std::clamp(real(option), -kLargest, kLargest));
}

double Call::operandBytes() const {
  double bytes = 0;
  for (const Operand &operand : operands)
    bytes += static_cast<double>(operand.bytes());
  return bytes;
}

Refusal CallDefinition::check(const Call &call) const {
  if (Refusal refusal = checkOperands(call, signature); !refusal.empty())
    return refusal;
  if (Refusal refusal = checkOptions(call, signature); !refusal.empty())
    return refusal;

  std::string_view updated = signature.updatesInPlace, result = signature.outputs.front().name;
  if (!updated.empty() && !haveSameType(call[updated], call[result]))
    return fmt::format("needs `{}` and `{}` of one type", updated, result);
  return checkShapes(call);
}

std::string_view typeName(ElementType type) {
  switch (type) {
  case ElementType::F32:
    return "f32";
  case ElementType::BF16:
    return "bf16";
  case ElementType::F16:
    return "f16";
  case ElementType::I32:
    return "i32";
  case ElementType::I64:
    return "i64";
  case ElementType::I8:
    return "i8";
  case ElementType::I4:
    return "i4";
  case ElementType::F8E4M3:
    return "f8E4M3FN";
  case ElementType::F8E5M2:
    return "f8E5M2";
  }
  return "?";
}

std::string typeName(const Operand &operand) {
  std::string name;
  for (int64_t size : operand.shape)
    name += fmt::format("{}x", size);
  return name.append(typeName(operand.type));
}

} // namespace zerocc::kernels
