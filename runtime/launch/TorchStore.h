// A small client of torchrun's store.

#ifndef ZEROCC_RUNTIME_LAUNCH_TORCHSTORE_H
#define ZEROCC_RUNTIME_LAUNCH_TORCHSTORE_H

#include "runtime/launch/Connection.h"

namespace zerocc::runtime {

/// Just enough of torchrun's store to leave a port there, and to read it. Anybody may use that
/// store, so no secret goes there.
class TorchStore {
public:
  TorchStore(Endpoint endpoint, uint64_t job);

  /// Sets the port, unless `port` is 0, and returns it; 0 if there is none yet or no answer.
  int exchange(int port, std::string &whyNot);

private:
  Endpoint endpoint;
  std::string key;
  Connection store;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_LAUNCH_TORCHSTORE_H
