// Connects CPU ranks to each other with sockets.

#ifndef ZEROCC_RUNTIME_CPU_MESH_H
#define ZEROCC_RUNTIME_CPU_MESH_H

#include "runtime/Backend.h"
#include "runtime/launch/Connection.h"

namespace zerocc::runtime::cpu {

/// Returns a socket to each other rank, by rank. All ranks call this together. The two ends of each
/// prove that they have a key that only `channel` has carried. Afterwards nothing listens.
std::vector<Descriptor> connectMesh(HostChannel &channel, const Placement &placement, int worldSize,
                                    double timeoutSeconds);

} // namespace zerocc::runtime::cpu

#endif // ZEROCC_RUNTIME_CPU_MESH_H
