// Checks that ranks which were started apart have read the same inputs. Every rank makes the same
// calls, and one that differs from rank 0 fails.

#ifndef ZEROCC_RUNTIME_LAUNCH_AGREEMENT_H
#define ZEROCC_RUNTIME_LAUNCH_AGREEMENT_H

#include "runtime/Backend.h"

namespace zerocc::runtime {

class Agreement {
public:
  Agreement(HostChannel &channel, int rank) : channel(channel), rank(rank) {}

  void checkData(std::string_view flag, uint64_t fingerprint);
  /// Each rank loads its own part of the model, so two models would be spliced.
  void checkWeights(std::string_view origin, uint64_t checksum);

  bool isRankZero() const { return rank == 0; }

private:
  std::string ofRankZero(std::string_view own);

  HostChannel &channel;
  int rank;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_LAUNCH_AGREEMENT_H
