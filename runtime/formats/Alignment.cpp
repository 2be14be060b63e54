// Visits each vector in Plan.fbs whose elements hold 64-bit numbers.

#include "runtime/formats/Alignment.h"

#include "runtime/formats/Plan.h"

#include <algorithm>

namespace zerocc::plan {
namespace {

template <typename T>
bool isAligned(const flatbuffers::Vector<T> *vector) {
  return items(vector).empty() || reinterpret_cast<uintptr_t>(vector->Data()) % 8 == 0;
}

bool hasAlignedShape(const auto *table) { return isAligned(table->shape()); }

template <typename T, typename Predicate>
bool holdsForAll(const flatbuffers::Vector<T> *tables, Predicate predicate) {
  return std::ranges::all_of(items(tables), predicate);
}

bool isAlignedOp(const Op *op) {
  const Launch *launch = op->command_as_Launch();
  const Exchange *exchange = op->command_as_Exchange();
  const Call *call = op->command_as_Call();

  return isAligned(op->live_bytes()) && (!launch || isAligned(launch->buffers())) &&
         (!exchange || isAligned(exchange->transfers())) &&
         (!call || holdsForAll(call->operands(), hasAlignedShape<Operand>));
}

bool isAlignedEntry(const Entry *entry) {
  return holdsForAll(entry->sections(), [](const Section *section) {
    return holdsForAll(section->ops(), isAlignedOp);
  });
}

bool isAlignedBucket(const Bucket *bucket) {
  return isAligned(bucket->slots()) && isAligned(bucket->moments()) &&
         isAligned(bucket->feedback());
}

bool isAlignedModel(const Model &model) {
  return holdsForAll(model.columns(), hasAlignedShape<Column>) &&
         holdsForAll(model.buffers(), hasAlignedShape<Buffer>) &&
         holdsForAll(model.trained_rows(),
                     [](const TrainedRows *trained) { return isAligned(trained->rows()); });
}

} // namespace

bool hasAlignedVectors(const Plan &plan) {
  return holdsForAll(plan.parameters(), hasAlignedShape<Parameter>) &&
         holdsForAll(plan.buckets(), isAlignedBucket) &&
         holdsForAll(plan.entries(), isAlignedEntry) &&
         (!plan.model() || isAlignedModel(*plan.model()));
}

} // namespace zerocc::plan
