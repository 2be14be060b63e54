// A service that shows a run's scalars.

#ifndef ZEROCC_RUNTIME_TRAIN_DASHBOARD_H
#define ZEROCC_RUNTIME_TRAIN_DASHBOARD_H

#include <cstdint>
#include <string>
#include <vector>

namespace zerocc::runtime {

class Dashboard {
public:
  struct Scalar {
    std::string tag;
    double value;
  };

  virtual ~Dashboard() = default;

  virtual void write(int64_t step, const std::vector<Scalar> &scalars) = 0;

  /// For a run that has not failed. It may wait for so many seconds.
  virtual void finish(double seconds) {}
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_DASHBOARD_H
