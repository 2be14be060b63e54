// Runs a plan's collectives and exchanges with NCCL.

#include "runtime/cuda/Communicator.h"

#include <algorithm>

namespace zerocc::runtime::cuda {
namespace {

/// The unit in which the driver maps what NCCL allocates.
constexpr size_t kMappingBytes = size_t{2} << 20;

/// On one line. NCCL keeps it even with logging off, and it often holds the only cause.
std::string lastWarning() {
  std::string warning = ncclGetLastError(nullptr);
  std::ranges::replace(warning, '\n', ' ');
  return warning;
}

ncclDataType_t sumType(plan::DType type) {
  switch (type) {
  case plan::DType::F32:
    return ncclFloat32;
  case plan::DType::BF16:
    return ncclBfloat16;
  case plan::DType::F16:
    return ncclFloat16;
  case plan::DType::I64:
    return ncclInt64;
  default:
    fail("a collective cannot sum {}", plan::typeName(type));
  }
}

/// On registered buffers, the efficient policy has the switch do a node's gathers and scatters with
/// a few blocks, and leaves the other multiprocessors to compute. But the switch moves n / (n - 1)
/// times a ring's bytes, and NCCL then takes it whatever that costs, so small groups go without.
ncclConfig_t configFor(plan::Group group, const NcclOptions &options) {
  constexpr uint32_t kLeastRanksForSwitch = 8;
  bool isEfficient = options.registers && group.size() >= kLeastRanksForSwitch;

  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  if (isEfficient)
    config.CTAPolicy = NCCL_CTA_POLICY_EFFICIENCY;
  return config;
}

} // namespace

NcclCommunicator::NcclCommunicator(CudaDevice &device, int worldSize, int rank,
                                   HostChannel &channel, NcclOptions options)
    : Communicator(rank), device(device), world(1, worldSize), options(std::move(options)) {
  if (worldSize == 1)
    return;
  ncclUniqueId id = {};
  if (rank == 0)
    check(ncclGetUniqueId(&id), "start");
  channel.broadcast(std::as_writable_bytes(std::span(id.internal)), 0);

  ncclConfig_t config = configFor(world, this->options);
  ncclComm_t handle = nullptr;
  device.watched([&] {
    check(ncclCommInitRankConfig(&handle, worldSize, id, rank, &config),
          "join the ranks, each on its own GPU");
  })();
  addGroup(world, handle);
  device.join(*this);
}

NcclCommunicator::~NcclCommunicator() {
  // Destroying may wait for the other members, so all ranks go in one order.
  device.watched([this] {
    device.leavePeers();
    for (; !groups.empty(); groups.pop_back())
      for (void *registration : groups.back().registrations)
        if (std::uncaught_exceptions() == 0) // as in `Owned`: it calls on peers
          ncclCommDeregister(groups.back().handle.get(), registration);
    buffers.clear();
  })();
}

void NcclCommunicator::check(ncclResult_t result, std::string_view action) const {
  if (result == ncclSuccess)
    return;

  std::string message = fmt::format("NCCL failed to {}: {}", action, ncclGetErrorString(result));
  if (std::string warning = lastWarning(); !warning.empty())
    message += fmt::format(" (its last warning: {})", warning);
  if (!options.advice.empty())
    message += "; " + options.advice;
  message += "; NCCL_DEBUG=INFO tells more";

  if (result == ncclRemoteError || result == ncclSystemError)
    throw PeerError(Activity::LostPeer, message);
  throw Error(message);
}

ncclComm_t NcclCommunicator::handleOf(plan::Group group) {
  if (group.size() == 1)
    return nullptr;
  for (const GroupCommunicator &known : groups)
    if (known.group.stride() == group.stride() && known.group.size() == group.size())
      return known.handle.get();

  ncclConfig_t config = configFor(group, options);
  ncclComm_t handle = nullptr;
  device.watched([&] {
    check(ncclCommSplit(groups.front().handle.get(), /*color=*/plan::groupMember(group, rank(), 0),
                        /*key=*/plan::indexInGroup(group, rank()), &handle, &config),
          "form a group of ranks");
  })();
  addGroup(group, handle);
  return handle;
}

void NcclCommunicator::addGroup(plan::Group group, ncclComm_t handle) {
  std::lock_guard lock(mutex);
  groups.push_back({group, Owned<ncclComm_t, ncclCommDestroy>(handle), {}});
  registerBuffers();
}

// NCCL needs a buffer registered on all ranks or on none, and used at the same offsets. One arena
// for every rank gives both.
std::byte *NcclCommunicator::allocateRegistered(size_t bytes) {
  if (!options.registers)
    return nullptr;

  // A capture registers the whole mapping. Were that longer than this registration, NCCL would keep
  // two, and each captured call would leak some of a node's few multicast objects.
  bytes = (bytes + kMappingBytes - 1) / kMappingBytes * kMappingBytes;
  void *memory = nullptr;
  check(ncclMemAlloc(&memory, bytes), fmt::format("allocate {} bytes on the GPU", bytes));
  buffers.push_back({Owned<void *, ncclMemFree>(memory), bytes});
  registerBuffers();
  return static_cast<std::byte *>(memory);
}

void NcclCommunicator::registerBuffers() {
  for (GroupCommunicator &known : groups) {
    while (known.registrations.size() < buffers.size()) {
      const Buffer &buffer = buffers[known.registrations.size()];
      check(ncclCommRegister(known.handle.get(), buffer.memory.get(), buffer.bytes,
                             &known.registrations.emplace_back()),
            "register memory");
    }
  }
}

void NcclCommunicator::checkHealth() const {
  std::lock_guard lock(mutex);
  for (const GroupCommunicator &known : groups) {
    ncclResult_t state = ncclSuccess;
    check(ncclCommGetAsyncError(known.handle.get(), &state), "report its state");
    if (state != ncclInProgress)
      check(state, "finish a collective");
  }
}

Task NcclCommunicator::prepareCollective(Stream stream, const CollectiveArguments &collective) {
  const void *source = collective.source;
  void *destination = collective.destination;
  size_t members = collective.group.size();
  if (members == 1)
    return device.prepare(stream, CopyArguments{source, destination, collective.bytes});
  if (collective.kind == plan::CollectiveKind::AllToAll)
    return prepareAllToAll(stream, collective);

  ncclComm_t handle = handleOf(collective.group);
  cudaStream_t queue = device.handleOf(stream);
  if (collective.kind == plan::CollectiveKind::AllGather) {
    return device.watched([=, this, piece = collective.bytes / members] {
      check(ncclAllGather(source, destination, piece, ncclUint8, handle, queue), "all-gather");
    });
  }
  ncclDataType_t type = sumType(collective.type);
  size_t elements = collective.bytes / plan::byteWidth(collective.type);
  if (collective.kind == plan::CollectiveKind::ReduceScatter) {
    return device.watched([=, this] {
      check(
          ncclReduceScatter(source, destination, elements / members, type, ncclSum, handle, queue),
          "reduce-scatter");
    });
  }
  return device.watched([=, this] {
    check(ncclAllReduce(source, destination, elements, type, ncclSum, handle, queue), "all-reduce");
  });
}

// NCCL's own all-to-all expands into the same sends and receives, and exists only from 2.28.
Task NcclCommunicator::prepareAllToAll(Stream stream, const CollectiveArguments &collective) {
  auto members = static_cast<int>(collective.group.size());
  int self = plan::indexInGroup(collective.group, rank());
  size_t piece = collective.bytes / members;
  std::vector<TransferArguments> transfers;
  for (int peer = 0; peer < members; ++peer) {
    const void *source = static_cast<const std::byte *>(collective.source) + peer * piece;
    void *destination = static_cast<std::byte *>(collective.destination) + peer * piece;
    transfers.push_back({source, destination, piece, self, peer});
    if (peer != self)
      transfers.push_back({source, destination, piece, peer, self});
  }
  return prepareTransfers(stream, collective.group, transfers);
}

Task NcclCommunicator::prepareExchange(Stream stream, const ExchangeArguments &exchange) {
  return prepareTransfers(stream, world, exchange.transfers);
}

Task NcclCommunicator::prepareTransfers(Stream stream, plan::Group group,
                                        const std::vector<TransferArguments> &transfers) {
  int self = plan::indexInGroup(group, rank());
  std::vector<CopyArguments> local;
  std::vector<TransferArguments> remote;
  for (const TransferArguments &transfer : transfers) {
    if (transfer.sender == self && transfer.receiver == self)
      local.push_back({transfer.source, transfer.destination, transfer.bytes});
    else if (transfer.bytes > 0 && (transfer.sender == self || transfer.receiver == self))
      remote.push_back(transfer);
  }
  return device.watched([this, stream, self, local, remote, handle = handleOf(group),
                         queue = device.handleOf(stream)] {
    for (const CopyArguments &copy : local)
      device.issueCopy(stream, copy);
    if (remote.empty())
      return;
    // Within a group they all progress together, and those between two ranks pair up in order.
    check(ncclGroupStart(), "begin an exchange");
    for (const TransferArguments &t : remote) {
      if (t.sender == self)
        check(ncclSend(t.source, t.bytes, ncclUint8, t.receiver, handle, queue), "send");
      else
        check(ncclRecv(t.destination, t.bytes, ncclUint8, t.sender, handle, queue), "receive");
    }
    check(ncclGroupEnd(), "issue an exchange");
  });
}

} // namespace zerocc::runtime::cuda
