// Checks that every rank has the same data and weights as rank 0.

#include "runtime/launch/Agreement.h"

#include "runtime/base/Error.h"

namespace zerocc::runtime {

std::string Agreement::ofRankZero(std::string_view own) {
  return channel.allGather(rank == 0 ? own : "").front();
}

void Agreement::checkData(std::string_view flag, uint64_t fingerprint) {
  std::string own = std::to_string(fingerprint);
  if (ofRankZero(own) != own)
    fail("its '{}' has other rows than rank 0's; give all hosts the same data and tokenizer", flag);
}

void Agreement::checkWeights(std::string_view origin, uint64_t checksum) {
  std::string own = std::to_string(checksum);
  if (ofRankZero(own) != own)
    fail("its weights, from {}, differ from rank 0's; copy the same model to all hosts", origin);
}

} // namespace zerocc::runtime
