// Opening a plan, and small helpers for reading one.

#ifndef ZEROCC_RUNTIME_FORMATS_PLAN_H
#define ZEROCC_RUNTIME_FORMATS_PLAN_H

#include "kernels/Arguments.h"
#include "kernels/Layout.h"
#include "runtime/base/File.h"
#include "runtime/formats/Objective.h"

#include <ranges>
#include <span>

namespace zerocc::plan {

constexpr uint32_t kPlanVersion = 3;

/// Checks the encoding, the version, and that no op reaches outside its spans, its arena or the
/// plan's tables. `bytes` must be aligned to 8 and outlive the result; errors name `origin`.
/// It takes only the current version.
const Plan &loadPlan(std::span<const uint8_t> bytes, std::string_view origin);

/// The checked plan of a plan file or a training binary, upgraded if it is of an older version.
class PlanFile {
public:
  explicit PlanFile(const std::filesystem::path &path);

  const Plan &operator*() const { return *plan; }
  const Plan *operator->() const { return plan; }

private:
  std::vector<uint8_t> bytes;
  const Plan *plan;
};

/// The first entry of that name, or null.
const Entry *findEntry(const Plan &plan, std::string_view name);

/// Every entry of that name: one for each row length, the longest first.
std::vector<const Entry *> findEntries(const Plan &plan, std::string_view name);

inline int64_t rowLength(const Plan &plan, const Entry &entry) {
  return entry.row_length() > 0 ? entry.row_length() : plan.training()->row_length();
}

inline int streamCount(const Plan &plan) { return static_cast<int>(plan.streams()->size()); }
inline StreamKind streamKind(const Plan &plan, int stream) { return plan.streams()->Get(stream); }

int64_t elementCount(const Parameter &parameter);
/// Of one row.
int64_t elementCount(const Column &column);

/// What the host writes to one rank for one input of a step, at the longest.
int64_t inputBytes(const Training &training, InputKind kind);
int64_t inputBytes(const Plan &plan, const Input &input);

/// The size of a step's statistics, in 64-bit words.
int64_t statisticsWords(const Plan &plan);

/// Whether the thread that issues ops waits for this one's stream. Other host ops are only queued.
inline bool blocksHost(const Op &op) { return op.command_type() == Command::Save; }

/// Calls `visitor` with the op's command as its own type.
template <typename Visitor, typename... Commands>
void visitCommandAs(const Op &op, Visitor &visitor) {
  // Every member but NONE.
  static_assert(sizeof...(Commands) + 1 ==
                std::extent_v<std::remove_reference_t<decltype(EnumValuesCommand())>>);
  ((op.command_type() == CommandTraits<Commands>::enum_value
        ? void(visitor(*static_cast<const Commands *>(op.command())))
        : void()),
   ...);
}

template <typename Visitor>
void visitCommand(const Op &op, Visitor visitor) {
  visitCommandAs<Visitor, Launch, Call, Clear, Copy, Sum, BeginStep, RecordLoss, PartialNorm,
                 DecideStep, Update, Collective, Exchange, Record, Wait, Save>(op, visitor);
}

//===--- FlatBuffers leaves out what is empty; these read it as empty ---===//

template <typename T>
auto items(const flatbuffers::Vector<T> *vector) {
  return std::views::iota(0U, vector ? vector->size() : 0U) |
         std::views::transform([vector](uint32_t index) { return vector->Get(index); });
}

inline std::string_view text(const flatbuffers::String *string) {
  return string ? string->string_view() : std::string_view();
}

inline uint64_t byteCount(const Span *span) { return span ? span->bytes() : 0; }

inline bool isOnHost(const Span *span) {
  return byteCount(span) > 0 && span->place() == Place::Host;
}
inline bool isOnDisk(const Span *span) {
  return byteCount(span) > 0 && span->place() == Place::Disk;
}

/// A group that is absent or empty holds each rank alone.
inline Group groupOrAlone(const Group *group) {
  return group && group->size() > 0 ? *group : Group(1, 1);
}

//===--- Groups and types ---===//

/// What one rank's bucket holds of a parameter: all of it, unless ranks have different experts.
inline int64_t elementsInSlot(const Bucket &bucket, const Parameter &parameter) {
  return elementCount(parameter) / groupOrAlone(bucket.parts()).size();
}

inline int indexInGroup(Group group, int rank) { return rank / group.stride() % group.size(); }

/// The rank at `index` in the group that holds `rank`.
inline int groupMember(Group group, int rank, int index) {
  return rank + (index - indexInGroup(group, rank)) * static_cast<int>(group.stride());
}

constexpr bool isFloat(DType type) {
  return type == DType::F32 || type == DType::BF16 || type == DType::F16;
}

constexpr kernels::StoredType storedType(DType type) {
  using kernels::ElementType;
  switch (type) {
  case DType::F32:
    return {ElementType::F32};
  case DType::BF16:
    return {ElementType::BF16};
  case DType::F16:
    return {ElementType::F16};
  case DType::I32:
    return {ElementType::I32};
  case DType::I64:
    return {ElementType::I64};
  case DType::I8:
    return {ElementType::I8};
  case DType::Q8:
    return kernels::kQ8;
  case DType::Q4:
    return kernels::kQ4;
  case DType::NF4:
  case DType::NF4Nested:
    return kernels::fourBitType(kernels::Codebook::NF4, type == DType::NF4Nested);
  case DType::FP4:
  case DType::FP4Nested:
    return kernels::fourBitType(kernels::Codebook::FP4, type == DType::FP4Nested);
  case DType::Signed8:
    return kernels::kSigned8;
  case DType::Unsigned8:
    return kernels::kUnsigned8;
  case DType::F8E4M3:
    return {ElementType::F8E4M3};
  case DType::F8E5M2:
    return {ElementType::F8E5M2};
  }
  return {};
}

constexpr bool isQuantized(DType type) { return storedType(type).isQuantized(); }

/// The type in which QLoRA keeps the frozen layers.
std::optional<DType> fourBitTypeOf(const Plan &plan);

/// The size of one element. `type` must not be quantised.
int64_t byteWidth(DType type);

/// The size of `elements` of any type, rounded up to whole blocks if it is quantised.
constexpr int64_t bytesFor(DType type, int64_t elements) {
  return storedType(type).bytesFor(elements);
}

/// As MLIR spells it, such as bf16; and for blocks q8, q4, nf4, nf4-nested, signed8 and so on.
std::string_view typeName(DType type);

/// `type` must be a float.
constexpr kernels::FloatType floatType(DType type) { return storedType(type).asFloat(); }

} // namespace zerocc::plan

#endif // ZEROCC_RUNTIME_FORMATS_PLAN_H
