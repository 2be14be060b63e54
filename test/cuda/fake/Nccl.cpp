// Ranks are threads, and everything is built on ordered messages between pairs of them.

#include "kernels/Float16.h"
#include "runtime/base/Environment.h"
#include "test/cuda/fake/Machine.h"
#include "test/cuda/fake/Trace.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <utility>

struct ncclComm { // NOLINT(readability-identifier-naming): NCCL's name
  std::string name;
  int rank, size;
  int splits = 0;
};

namespace {

using namespace zerocc::kernels;
using zerocc::fake::record;

std::mutex mutex;
std::condition_variable posted;
std::map<std::tuple<std::string, int, int>, std::deque<std::string>> mailboxes;

thread_local bool grouping = false;
thread_local std::vector<std::function<bool()>> groupedReceives;

size_t widthOf(ncclDataType_t type) {
  return type == ncclUint8 ? 1 : type == ncclInt64 ? 8 : type == ncclFloat32 ? 4 : 2;
}

void post(ncclComm_t comm, int peer, const void *data, size_t bytes) {
  std::lock_guard lock(mutex);
  mailboxes[{comm->name, comm->rank, peer}].emplace_back(static_cast<const char *>(data), bytes);
  posted.notify_all();
}

/// Returns whether the message had the expected size.
bool collect(ncclComm_t comm, int peer, void *data, size_t bytes) {
  std::unique_lock lock(mutex);
  std::deque<std::string> &mailbox = mailboxes[{comm->name, peer, comm->rank}];
  posted.wait(lock, [&] { return !mailbox.empty(); });
  bool fits = mailbox.front().size() == bytes;
  mailbox.front().copy(static_cast<char *>(data), bytes);
  mailbox.pop_front();
  return fits;
}

ncclResult_t resultOf(bool valid) { return valid ? ncclSuccess : ncclInvalidUsage; }

/// `peer` is for a send or a receive.
bool recordTransfer(const void *source, void *destination, size_t count, ncclDataType_t type,
                    ncclComm_t comm, cudaStream_t stream, int peer = 0,
                    const char *call = __builtin_FUNCTION()) {
  return record({{"stream", stream},
                 {"comm", comm},
                 {"from", source},
                 {"to", destination},
                 {"count", count},
                 {"type", type},
                 {"width", widthOf(type)},
                 {"peer", peer}},
                call);
}

/// Sums elements `first` onwards of every member's `total`.
ncclResult_t reduce(const void *source, size_t total, void *destination, size_t first, size_t count,
                    ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm) {
  std::vector<int64_t> all(total * comm->size);
  ncclResult_t result = ncclAllGather(source, all.data(), total, type, comm, nullptr);
  FloatType floatType = type == ncclFloat32    ? FloatType::F32
                        : type == ncclBfloat16 ? FloatType::BF16
                                               : FloatType::F16;
  for (size_t index = 0; index < count; ++index) {
    int64_t integer = 0;
    float real = 0;
    for (size_t at = first + index; at < all.size(); at += total) {
      if (type == ncclInt64)
        integer += all[at];
      else
        real += loadFloat(all.data(), floatType, static_cast<int64_t>(at));
    }
    if (type == ncclInt64)
      static_cast<int64_t *>(destination)[index] = integer;
    else
      storeFloat(destination, floatType, static_cast<int64_t>(index), real);
  }
  return op == ncclSum ? result : ncclInvalidArgument;
}

} // namespace

const char *ncclGetErrorString(ncclResult_t) { return "a fake error"; }
const char *ncclGetLastError(ncclComm_t) { return zerocc::fake::machine.ncclWarning.c_str(); }

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  static std::atomic<int> issued;
  *id = {};
  std::to_string(++issued).copy(id->internal, sizeof id->internal);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t *config) {
  *comm = new ncclComm{id.internal, rank, size};
  record({{"handle", *comm},
          {"rank", rank},
          {"efficient", config->CTAPolicy == NCCL_CTA_POLICY_EFFICIENCY},
          {"host", zerocc::environment("NCCL_HOSTID")},
          {"channels", zerocc::environment("NCCL_MAX_P2P_NCHANNELS")}});
  return resultOf(id.internal[0] != 0);
}

ncclResult_t ncclCommSplit(ncclComm_t parent, int color, int key, ncclComm_t *comm,
                           ncclConfig_t *config) {
  if (!zerocc::fake::traceFolder.empty()) { // the ranks are processes, and do not meet
    *comm = new ncclComm{};
    record({{"handle", *comm},
            {"comm", parent},
            {"color", color},
            {"key", key},
            {"efficient", config->CTAPolicy == NCCL_CTA_POLICY_EFFICIENCY}});
    return ncclSuccess;
  }
  struct Choice {
    int color, key;
  } own = {color, key};
  std::vector<Choice> choices(parent->size);
  ncclResult_t result = ncclAllGather(&own, choices.data(), sizeof own, ncclUint8, parent, nullptr);
  std::erase_if(choices, [&](Choice other) { return other.color != color; });
  auto rank = std::ranges::count_if(choices, [&](Choice other) { return other.key < key; });
  *comm = new ncclComm{parent->name + "/" + std::to_string(++parent->splits) + "/" +
                           std::to_string(color),
                       static_cast<int>(rank), static_cast<int>(choices.size())};
  return result;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  record({{"handle", comm}});
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclMemAlloc(void **memory, size_t bytes) {
  constexpr size_t kMappingBytes = size_t{2} << 20;
  size_t mapped = (bytes + kMappingBytes - 1) / kMappingBytes * kMappingBytes;
  return resultOf(cudaMalloc(memory, mapped) == cudaSuccess);
}

ncclResult_t ncclMemFree(void *memory) { return resultOf(cudaFree(memory) == cudaSuccess); }

ncclResult_t ncclCommRegister(ncclComm_t comm, void *memory, size_t bytes, void **handle) {
  *handle = memory;
  record({{"comm", comm}, {"memory", memory}, {"bytes", bytes}});
  return ncclSuccess;
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void *handle) {
  record({{"comm", comm}, {"memory", handle}});
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t *error) {
  *error = zerocc::fake::machine.asyncError;
  return ncclSuccess;
}

ncclResult_t ncclAllGather(const void *source, void *destination, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  if (recordTransfer(source, destination, count, type, comm, stream))
    return ncclSuccess;
  size_t bytes = count * widthOf(type);
  for (int peer = 0; peer < comm->size; ++peer)
    post(comm, peer, source, bytes);
  bool fits = true;
  for (int peer = 0; peer < comm->size; ++peer)
    fits &= collect(comm, peer, static_cast<char *>(destination) + peer * bytes, bytes);
  return resultOf(fits);
}

ncclResult_t ncclAllReduce(const void *source, void *destination, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  if (recordTransfer(source, destination, count, type, comm, stream))
    return ncclSuccess;
  return reduce(source, count, destination, 0, count, type, op, comm);
}

ncclResult_t ncclReduceScatter(const void *source, void *destination, size_t count,
                               ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
  if (recordTransfer(source, destination, count, type, comm, stream))
    return ncclSuccess;
  return reduce(source, count * comm->size, destination, count * comm->rank, count, type, op, comm);
}

// Outside a group, sends and receives can deadlock, so they are refused.

ncclResult_t ncclGroupStart() {
  record();
  return resultOf(!std::exchange(grouping, true));
}

ncclResult_t ncclSend(const void *source, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  if (recordTransfer(source, nullptr, count, type, comm, stream, peer))
    return resultOf(grouping);
  post(comm, peer, source, count * widthOf(type));
  return resultOf(grouping && peer < comm->size);
}

ncclResult_t ncclRecv(void *destination, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  if (recordTransfer(nullptr, destination, count, type, comm, stream, peer))
    return resultOf(grouping);
  groupedReceives.emplace_back(
      [=] { return collect(comm, peer, destination, count * widthOf(type)); });
  return resultOf(grouping && peer < comm->size);
}

ncclResult_t ncclGroupEnd() {
  record();
  bool valid = std::exchange(grouping, false);
  for (const auto &receive : std::exchange(groupedReceives, {}))
    valid &= receive();
  return resultOf(valid);
}
