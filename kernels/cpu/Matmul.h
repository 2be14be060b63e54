// Declares the CPU's threaded matrix products.

#ifndef ZEROCC_KERNELS_CPU_MATMUL_H
#define ZEROCC_KERNELS_CPU_MATMUL_H

#include "kernels/Arguments.h"
#include "kernels/cpu/Workspace.h"

#include <memory>

namespace zerocc::kernels::cpu {

/// Matrix products, cut into tiles for the threads of a workspace.
class Matmuls {
public:
  /// oneDNN's bits depend on a tile's shape. If `reproducible`, the number of threads has no say in
  /// that shape.
  explicit Matmuls(Workspace &workspace, bool reproducible = false);
  ~Matmuls();

  /// Makes the primitives for a product, unless it has them, and reserves their scratch. `run` may
  /// be given other buffers, but an addend must be present in both calls or in neither.
  void prepare(const MatmulArguments &args);

  /// No result depends on where a buffer lies.
  void run(const MatmulArguments &args);

private:
  class Implementation;
  std::unique_ptr<Implementation> implementation;
};

} // namespace zerocc::kernels::cpu

#endif // ZEROCC_KERNELS_CPU_MATMUL_H
