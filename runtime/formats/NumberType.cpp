// The table of element types, by name and by PyTorch's code.

#include "runtime/formats/NumberType.h"

#include "kernels/Float16.h"

#include <algorithm>
#include <cstring>

namespace zerocc::runtime {
namespace {

template <typename Stored, auto Widen>
void load(const void *elements, std::span<double> numbers) {
  const auto *next = static_cast<const std::byte *>(elements);
  for (double &number : numbers) {
    Stored stored;
    std::memcpy(&stored, next, sizeof stored);
    number = static_cast<double>(Widen(stored));
    next += sizeof stored;
  }
}

template <typename Stored, auto Widen = [](Stored stored) { return stored; }>
constexpr NumberType describe(std::string_view name, int64_t torchCode) {
  return {name, torchCode, sizeof(Stored), std::is_floating_point_v<decltype(Widen(Stored()))>,
          load<Stored, Widen>};
}

constexpr NumberType kTypes[] = {
    describe<uint8_t>("U8", 1),    describe<int8_t>("I8", 2),
    describe<int16_t>("I16", 3),   describe<int32_t>("I32", 4),
    describe<int64_t>("I64", 5),   describe<uint16_t, kernels::f16ToFloat>("F16", 6),
    describe<float>("F32", 7),     describe<double>("F64", 8),
    describe<uint8_t>("BOOL", 12), describe<uint16_t, kernels::bf16ToFloat>("BF16", 13),
    describe<uint16_t>("U16", 28), describe<uint32_t>("U32", 34),
    describe<uint64_t>("U64", 35)};

const NumberType *find(const auto &key, auto member) {
  const NumberType *found = std::ranges::find(kTypes, key, member);
  return found == std::end(kTypes) ? nullptr : found;
}

} // namespace

const NumberType *NumberType::named(std::string_view name) { return find(name, &NumberType::name); }
const NumberType *NumberType::ofTorchCode(int64_t code) {
  return find(code, &NumberType::torchCode);
}

} // namespace zerocc::runtime
