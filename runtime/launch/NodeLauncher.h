// Starts the ranks of one node, in place of torchrun.

#ifndef ZEROCC_RUNTIME_LAUNCH_NODELAUNCHER_H
#define ZEROCC_RUNTIME_LAUNCH_NODELAUNCHER_H

#include <functional>

namespace zerocc::runtime {

/// Does for one node what torchrun would: runs `body(rank)` in a forked process for each of `count`
/// ranks from `firstRank` on, and passes stop signals on to them. Returns the exit status that
/// `body` gave, or throws the first failure. None outlives the caller.
int launchNode(int firstRank, int count, const std::function<int(int)> &body);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_LAUNCH_NODELAUNCHER_H
