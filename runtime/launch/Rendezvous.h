// How the processes that a launcher started find rank 0.

#ifndef ZEROCC_RUNTIME_LAUNCH_RENDEZVOUS_H
#define ZEROCC_RUNTIME_LAUNCH_RENDEZVOUS_H

#include "runtime/flags/RunFlags.h"
#include "runtime/launch/Connection.h"
#include "runtime/launch/Identity.h"
#include "runtime/launch/Launcher.h"

namespace zerocc::runtime {

/// On rank 0, a connection to each of the ranks from 1 on; on the others, the one to rank 0.
using Star = std::vector<Connection>;

/// A star for the ranks themselves, and one for their supervisors.
struct Meeting {
  Star ranks, supervisors;
};

/// Returns once all ranks have come, and nothing listens any more. Each has proved that it can read
/// the `KeyFile` in `--output_dir`, and has the same `identity`; anybody else is turned away. Fails
/// after `--timeout`, naming those that are missing. The world has at least two ranks.
Meeting meet(const Launch &launch, const Identity &identity, const RunFlags &flags);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_LAUNCH_RENDEZVOUS_H
