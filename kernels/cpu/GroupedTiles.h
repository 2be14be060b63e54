// The grouped matmul on a kernel of our own.

#ifndef ZEROCC_KERNELS_CPU_GROUPEDTILES_H
#define ZEROCC_KERNELS_CPU_GROUPEDTILES_H

#include "kernels/Groups.h"
#include "kernels/cpu/OwnKernel.h"
#include "kernels/cpu/Workspace.h"

namespace zerocc::kernels::cpu {

/// Where a product goes. `addend` is null or has the same type, and may be `data`.
struct ProductOutput {
  void *data;
  const void *addend;
  FloatType type;
};

/// The matmul of `height` rows of one group.
MatmulArguments productOfRows(const GroupedMatmulArguments &args, int64_t height, const void *lhs,
                              const void *rhs, ProductOutput output);

/// Such a kernel takes any shape, so nothing is padded or copied, and the threads share the tiles
/// of all groups. No bit of a row depends on the other rows, or on the threads.
class GroupedTiles {
public:
  /// Reserves the scratch for groups of any size.
  GroupedTiles(Workspace &workspace, OwnKernel kernel, const GroupedMatmulArguments &args);

  /// Writes the results of the groups that are not empty.
  void run() const;

private:
  /// Calls `visit(product)` for each group that is not empty, until it returns false.
  template <typename Visit>
  void forEachProduct(const Visit &visit) const;

  MatmulArguments productOf(int64_t group, int64_t first, int64_t size) const;
  int64_t mostColumns() const;

  Workspace &workspace;
  OwnKernel kernel;
  GroupedMatmulArguments args;
};

} // namespace zerocc::kernels::cpu

#endif // ZEROCC_KERNELS_CPU_GROUPEDTILES_H
