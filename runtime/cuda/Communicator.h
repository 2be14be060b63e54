// Collectives through NCCL.

#ifndef ZEROCC_RUNTIME_CUDA_COMMUNICATOR_H
#define ZEROCC_RUNTIME_CUDA_COMMUNICATOR_H

#include "runtime/Backend.h"
#include "runtime/cuda/Device.h"

#include <nccl.h>

namespace zerocc::runtime::cuda {

struct NcclOptions {
  /// Then NCCL allocates the arena, and may move it between GPUs with no staging copy.
  bool registers = true;
  /// A likely cause and its remedy, to add to each of NCCL's errors; or empty.
  std::string advice;
};

/// Several NCCL communicators are safe together only in one global order, which the plan gives by
/// putting every collective on one stream. A lone rank never starts NCCL.
class NcclCommunicator final : public Communicator, private Peers {
public:
  NcclCommunicator(CudaDevice &device, int worldSize, int rank, HostChannel &channel,
                   NcclOptions options);
  ~NcclCommunicator() override;

private:
  struct GroupCommunicator {
    plan::Group group;
    Owned<ncclComm_t, ncclCommDestroy> handle;
    std::vector<void *> registrations; // one for each of `buffers`
  };

  struct Buffer {
    Owned<void *, ncclMemFree> memory;
    size_t bytes;
  };

  /// `action` completes "NCCL failed to ...".
  void check(ncclResult_t result, std::string_view action) const;

  void checkHealth() const override;
  std::byte *allocateRegistered(size_t bytes) override;

  Task prepareCollective(Stream stream, const CollectiveArguments &collective) override;
  Task prepareExchange(Stream stream, const ExchangeArguments &exchange) override;

  /// Senders and receivers are indices in `group`.
  Task prepareTransfers(Stream stream, plan::Group group,
                        const std::vector<TransferArguments> &transfers);
  Task prepareAllToAll(Stream stream, const CollectiveArguments &collective);

  /// The first use of a group splits it from the world, which all ranks do together.
  ncclComm_t handleOf(plan::Group group);
  void addGroup(plan::Group group, ncclComm_t handle);
  void registerBuffers();

  CudaDevice &device;
  plan::Group world;
  NcclOptions options;
  std::vector<Buffer> buffers;
  mutable std::mutex mutex;              // lets `checkHealth` read `groups` while it grows
  std::vector<GroupCommunicator> groups; // the world's is first
};

} // namespace zerocc::runtime::cuda

#endif // ZEROCC_RUNTIME_CUDA_COMMUNICATOR_H
