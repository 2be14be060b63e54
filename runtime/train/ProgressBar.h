// The last line of a terminal, while a run trains.

#ifndef ZEROCC_RUNTIME_TRAIN_PROGRESSBAR_H
#define ZEROCC_RUNTIME_TRAIN_PROGRESSBAR_H

#include <chrono>
#include <cstdint>

namespace zerocc::runtime {

/// It shows nothing unless standard output is a terminal.
class ProgressBar {
public:
  ProgressBar(int64_t steps, bool isWanted);

  /// At most ten times a second, unless it was cleared.
  void draw(int64_t step, double secondsLeft);
  /// Call it before printing.
  void clear();

private:
  int64_t steps;
  bool isEnabled, isShown = false;
  std::chrono::steady_clock::time_point drawnAt;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_PROGRESSBAR_H
