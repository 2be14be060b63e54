// A service that shows a run's scalars.

#ifndef ZEROCC_RUNTIME_TRAIN_DASHBOARD_H
#define ZEROCC_RUNTIME_TRAIN_DASHBOARD_H

#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace zerocc::runtime {

class Dashboard {
public:
  struct Scalar {
    std::string_view tag;
    double value;
  };

  virtual ~Dashboard() = default;

  virtual void write(int64_t step, std::initializer_list<Scalar> scalars) = 0;

  /// For a run that has not failed. It may wait for so many seconds.
  virtual void finish(double seconds) {}
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_DASHBOARD_H
