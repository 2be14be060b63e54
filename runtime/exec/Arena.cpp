// Allocates a rank's memory, and reads, writes, copies and fills its spans.

#include "runtime/exec/Arena.h"

#include "runtime/base/Error.h"
#include "runtime/base/Format.h"

#include <cstring>

namespace zerocc::runtime {

Arena::Arena(const plan::Memory &memory, Device &device)
    : memory(memory), device(device),
      file(memory.disk_bytes() > 0
               ? std::make_shared<SwapFile>(plan::text(memory.disk_path()), memory.disk_bytes())
               : nullptr),
      onDevice(memory.device_bytes() > 0 ? device.allocateForCollectives(memory.device_bytes())
                                         : nullptr),
      host(memory.host_bytes() > 0 ? device.allocatePinned(memory.host_bytes()) : nullptr) {}

void Arena::checkRoom(const plan::Memory &memory, uint64_t ranks, uint64_t hostBytes) {
  // Pinned memory cannot be swapped out.
  if (memory.host_bytes() > hostBytes / ranks)
    fail("the plan offloads {} to the host from each of {} ranks, and they may use {} of memory "
         "here; raise the limit of the container or the Slurm job if it has one, or set the "
         "offload's 'device' to \"nvme\" and compile again",
         formatBytes(memory.host_bytes()), ranks, formatBytes(hostBytes));
  if (memory.disk_bytes() > 0)
    SwapFile::checkRoom(plan::text(memory.disk_path()), memory.disk_bytes() * ranks);
}

void Arena::write(const plan::Span &span, uint64_t offset, std::span<const std::byte> bytes) {
  if (plan::isOnDisk(&span))
    file->write(span.offset() + offset, bytes);
  else if (!bytes.empty())
    copy(span, address(&span) + offset, bytes.data(), bytes.size());
}

void Arena::read(const plan::Span &span, uint64_t offset, std::span<std::byte> bytes) const {
  if (plan::isOnDisk(&span))
    file->read(span.offset() + offset, bytes);
  else if (!bytes.empty())
    copy(span, bytes.data(), address(&span) + offset, bytes.size());
}

void Arena::copy(const plan::Span &span, void *destination, const void *source,
                 size_t bytes) const {
  if (plan::isOnHost(&span))
    std::memcpy(destination, source, bytes);
  else
    device.copyNow(destination, source, bytes);
}

void Arena::fill(const plan::Span &span, uint8_t value) {
  if (plan::isOnDisk(&span))
    file->fill(span.offset(), span.bytes(), value);
  else if (plan::isOnHost(&span))
    std::memset(host + span.offset(), value, span.bytes());
  else if (span.bytes() > 0)
    device.fillNow(address(&span), value, span.bytes());
}

void Arena::poison() {
  fill({0, memory.device_bytes(), plan::Place::Device}, 0xff);
  fill({0, memory.host_bytes(), plan::Place::Host}, 0xff);
  fill({0, memory.disk_bytes(), plan::Place::Disk}, 0xff);
}

} // namespace zerocc::runtime
