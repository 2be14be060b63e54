// The state behind the stand-in for kernels/cuda/Cudnn.cpp.

#ifndef ZEROCC_TEST_CUDA_FAKE_CUDNN_H
#define ZEROCC_TEST_CUDA_FAKE_CUDNN_H

#include "kernels/cuda/Cudnn.h"

#include <set>
#include <vector>

namespace zerocc::fake {

struct Cudnn {
  // Set by tests.
  std::set<kernels::cuda::cudnn::Pass> refused;
  int64_t workspacePerHead = 0; // of each row, in the backward pass

  // Read by tests.
  std::vector<kernels::cuda::cudnn::Problem> built;
  int calls = 0;
  std::vector<int64_t> packedTokens; // in the slots of each packed call
};

inline Cudnn cudnn;

} // namespace zerocc::fake

#endif // ZEROCC_TEST_CUDA_FAKE_CUDNN_H
