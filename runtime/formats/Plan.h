// Opening a plan, and small helpers for reading one.

#ifndef ZEROCC_RUNTIME_FORMATS_PLAN_H
#define ZEROCC_RUNTIME_FORMATS_PLAN_H

#include "kernels/Arguments.h"
#include "runtime/base/File.h"
#include "runtime/formats/Plan_generated.h"

#include <ranges>
#include <span>

namespace zerocc::plan {

constexpr uint32_t kPlanVersion = 2;

constexpr int kCollectiveStream = 1;

/// The ELF section in which a training binary holds its plan.
constexpr std::string_view kPlanSection = ".zerocc_plan";

/// Checks the encoding, the version, and that no op reaches outside its spans, its arena or the
/// plan's tables. `bytes` must be aligned to 8 and outlive the result; errors name `origin`.
const Plan &loadPlan(std::span<const uint8_t> bytes, std::string_view origin);

/// The checked plan of a plan file or a training binary.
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

/// The most streams that any entry uses, and at least 1.
int streamCount(const Plan &plan);

int64_t elementCount(const Parameter &parameter);
/// Of one row.
int64_t elementCount(const Column &column);

/// What the host writes to one rank for one input of a step, at the longest.
int64_t inputBytes(const Training &training, InputKind kind);
int64_t inputBytes(const Plan &plan, const Input &input);

/// Whether the thread that issues ops waits for this one's stream. Other host ops are only queued.
inline bool blocksHost(const Op &op) { return op.command_type() == Command::Save; }

/// Calls `visitor` with the op's command as its own type.
template <typename Visitor, typename... Commands>
void visitCommandAs(const Op &op, Visitor &visitor) {
  static_assert(sizeof...(Commands) == static_cast<size_t>(Command::MAX));
  ((op.command_type() == CommandTraits<Commands>::enum_value
        ? void(visitor(*static_cast<const Commands *>(op.command())))
        : void()),
   ...);
}

template <typename Visitor>
void visitCommand(const Op &op, Visitor visitor) {
  visitCommandAs<Visitor, Launch, Matmul, Attention, AttentionGrad, ScatterAdd, Clear, Copy, Sum,
                 BeginStep, RecordLoss, PartialNorm, DecideStep, Update, Collective, Exchange,
                 Record, Wait, Save>(op, visitor);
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

inline int indexInGroup(Group group, int rank) { return rank / group.stride() % group.size(); }

/// The rank at `index` in the group that holds `rank`.
inline int groupMember(Group group, int rank, int index) {
  return rank + (index - indexInGroup(group, rank)) * static_cast<int>(group.stride());
}

constexpr bool isFloat(DType type) {
  return type == DType::F32 || type == DType::BF16 || type == DType::F16;
}

/// The bits of an element of Q8 or Q4, and 0 for a type that is not quantised.
constexpr int quantizedBits(DType type) {
  return type == DType::Q8 ? 8 : type == DType::Q4 ? 4 : 0;
}

/// The size of one element. `type` must not be quantised.
int64_t byteWidth(DType type);

/// The size of `elements` of any type, rounded up to whole blocks if it is quantised.
int64_t bytesFor(DType type, int64_t elements);

/// As MLIR spells it: f32, bf16, f16, i32, i64, i8; and q8, q4.
std::string_view typeName(DType type);

/// `type` must be a float.
constexpr kernels::FloatType floatType(DType type) {
  return type == DType::F32    ? kernels::FloatType::F32
         : type == DType::BF16 ? kernels::FloatType::BF16
                               : kernels::FloatType::F16;
}

} // namespace zerocc::plan

#endif // ZEROCC_RUNTIME_FORMATS_PLAN_H
