// Loads a plan from a file or an executable, and answers simple questions about it.

#include "runtime/formats/Plan.h"

#include "kernels/Call.h"
#include "runtime/base/Error.h"
#include "runtime/formats/Alignment.h"
#include "runtime/formats/Binary.h"
#include "runtime/formats/Upgrade.h"
#include "runtime/formats/Validate.h"

#include <elf.h>

namespace zerocc::plan {
namespace {

/// A well-encoded plan of a version that this zerocc knows.
const Plan &decode(std::span<const uint8_t> bytes, std::string_view origin) {
  constexpr size_t kHeaderBytes = 8, kMaxDepth = 16;
  if (bytes.size() < kHeaderBytes || bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      !PlanBufferHasIdentifier(bytes.data()))
    fail("{}: is not a plan; name a file that `zerocc compile` wrote", origin);
  // A table takes at least four bytes, so this bounds the time by the size and refuses no plan.
  flatbuffers::Verifier verifier(bytes.data(), bytes.size(), kMaxDepth, bytes.size() / 4);
  if (!VerifyPlanBuffer(verifier) || !hasAlignedVectors(*GetPlan(bytes.data())))
    fail("{}: the plan is cut short or damaged; compile it again", origin);
  const Plan &plan = *GetPlan(bytes.data());
  if (plan.version() == 0 || plan.version() > kPlanVersion)
    fail("{}: the plan has version {}, and this zerocc reads up to {}; use the zerocc that "
         "compiled it, or compile it again",
         origin, plan.version(), kPlanVersion);
  return plan;
}

} // namespace

const Plan &loadPlan(std::span<const uint8_t> bytes, std::string_view origin) {
  const Plan &plan = decode(bytes, origin);
  validate(plan, origin);
  return plan;
}

PlanFile::PlanFile(const std::filesystem::path &path) {
  MappedFile file(path);
  std::string_view contents = file.bytes();
  if (contents.starts_with(ELFMAG))
    contents = readSection(contents, ZEROCC_PLAN_SECTION, path.native());
  // Anything else is refused from its first bytes, without copying a large file.
  else if (contents.size() < 8 || !PlanBufferHasIdentifier(contents.data()))
    contents = {};
  checkSize(contents, size_t{FLATBUFFERS_MAX_BUFFER_SIZE} + 1, path.native());
  bytes.assign(contents.begin(), contents.end());

  plan = &decode(bytes, path.native());
  if (plan->version() < kPlanVersion) {
    bytes = upgrade(bytes, path.native());
    plan = GetPlan(bytes.data());
  }
  validate(*plan, path.native());
}

const Entry *findEntry(const Plan &plan, std::string_view name) {
  for (const Entry *entry : items(plan.entries()))
    if (text(entry->name()) == name)
      return entry;
  return nullptr;
}

std::vector<const Entry *> findEntries(const Plan &plan, std::string_view name) {
  std::vector<const Entry *> found;
  for (const Entry *entry : items(plan.entries()))
    if (text(entry->name()) == name)
      found.push_back(entry);
  return found;
}

static int64_t productOf(const flatbuffers::Vector<int64_t> *shape) {
  int64_t count = 1;
  for (int64_t size : items(shape))
    count *= size;
  return count;
}

int64_t elementCount(const Parameter &parameter) { return productOf(parameter.shape()); }
int64_t elementCount(const Column &column) { return productOf(column.shape()); }

int64_t inputBytes(const Training &training, InputKind kind) {
  if (kind == InputKind::ExpectedCount)
    return sizeof(float);
  if (kind == InputKind::Shares || kind == InputKind::MeanCount || kind == InputKind::Shard)
    return training.accumulation() * int64_t{sizeof(float)};
  if (kind == InputKind::Numbers)
    return training.accumulation() * int64_t{sizeof(PreferenceNumbers<float>)};

  int64_t width = kind == InputKind::RowKeys || kind == InputKind::Answers ? 2
                  : kind == InputKind::Lengths                             ? 1
                                                                           : training.row_length();
  return training.accumulation() * rowsInMicroBatch(training) * width * int64_t{sizeof(int32_t)};
}

int64_t inputBytes(const Plan &plan, const Input &input) {
  const Training &training = *plan.training();
  if (input.kind() != InputKind::Column)
    return inputBytes(training, input.kind());
  const Column &column = *plan.model()->columns()->Get(input.column());
  return training.accumulation() * training.micro_batch() * elementCount(column) *
         byteWidth(column.type());
}

int64_t statisticsWords(const Plan &plan) {
  const Training &training = *plan.training();
  return kernels::statisticsWords(plan.world_size(), training.accumulation(),
                                  training.expert_loads(), scoredRows(training));
}

std::optional<DType> fourBitTypeOf(const Plan &plan) {
  for (const Bucket *bucket : items(plan.buckets()))
    if (bucket->type() >= DType::NF4 && bucket->type() <= DType::FP4Nested)
      return bucket->type();
  return std::nullopt;
}

int64_t byteWidth(DType type) {
  if (isQuantized(type))
    fail("an element of {} has no size of its own", typeName(type));
  return bytesFor(type, 1);
}

std::string_view typeName(DType type) {
  constexpr std::string_view kBlocks[] = {"q8",  "q4",         "nf4",     "nf4-nested",
                                          "fp4", "fp4-nested", "signed8", "unsigned8"};
  if (isQuantized(type))
    return kBlocks[static_cast<int>(type) - static_cast<int>(DType::Q8)];
  return kernels::typeName(storedType(type).element);
}

} // namespace zerocc::plan
