// The bar is short and leaves the cursor at its start, so another process's message covers it.

#include "runtime/train/ProgressBar.h"

#include "runtime/base/Environment.h"
#include "runtime/base/Format.h"

#include <sys/ioctl.h>
#include <unistd.h>
#include <utility>

namespace zerocc::runtime {

constexpr const char *kEraseLine = "\x1b[K";

ProgressBar::ProgressBar(int64_t steps, bool isWanted)
    : steps(steps),
      isEnabled(isWanted && isatty(STDOUT_FILENO) != 0 && environment("TERM") != "dumb") {}

void ProgressBar::draw(int64_t step, double secondsLeft) {
  using namespace std::chrono;
  if (!isEnabled || (isShown && steady_clock::now() - drawnAt < 100ms))
    return;

  constexpr int64_t kCells = 20;
  std::string line = fmt::format("{:3}% [{:<{}}] {}/{}  {} left", 100 * step / steps,
                                 std::string(kCells * step / steps, '#'), kCells, step, steps,
                                 formatClock(secondsLeft));
  // A line that wraps could not be erased.
  if (winsize size{}; ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
    line = line.substr(0, size.ws_col - 1);

  fmt::print("{}{}\r", line, kEraseLine);
  std::fflush(stdout);
  isShown = true;
  drawnAt = steady_clock::now();
}

void ProgressBar::clear() {
  if (!std::exchange(isShown, false))
    return;
  fmt::print("{}", kEraseLine);
  std::fflush(stdout);
}

} // namespace zerocc::runtime
