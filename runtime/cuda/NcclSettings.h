// The environment variables by which NCCL is fitted to a plan. It reads each once, at its start.

#ifndef ZEROCC_RUNTIME_CUDA_NCCLSETTINGS_H
#define ZEROCC_RUNTIME_CUDA_NCCLSETTINGS_H

#include "runtime/formats/Plan.h"

namespace zerocc::runtime::cuda {

/// Keeps the buffers of NCCL's sends and receives within their share of the reserve, unless the
/// user has chosen their number.
void limitTransferBuffers(const plan::Plan &plan, int ranksPerHost);

/// NCCL refuses two ranks on one GPU of one host. So each rank claims a host of its own, and they
/// talk through loopback sockets.
void poseAsOwnHost(int rank);

} // namespace zerocc::runtime::cuda

#endif // ZEROCC_RUNTIME_CUDA_NCCLSETTINGS_H
