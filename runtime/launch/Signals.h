// The signals that ask a job to save and stop: SIGTERM, SIGINT and SIGHUP.

#ifndef ZEROCC_RUNTIME_LAUNCH_SIGNALS_H
#define ZEROCC_RUNTIME_LAUNCH_SIGNALS_H

#include "runtime/launch/Connection.h"

#include <csignal>

namespace zerocc::runtime {

/// The exit status of a job that `signal` has stopped, as a shell would report that signal.
constexpr int stoppedStatus(int signal) { return 128 + signal; }

/// While it lives, the stop signals and SIGCHLD arrive through a descriptor.
class Signals {
public:
  Signals();
  Signals(const Signals &) = delete;
  ~Signals();

  /// Takes in what has arrived.
  void drain();
  /// The first stop signal that was taken in, or 0.
  int stopSignal() const { return firstStop; }
  pollfd interest() const { return {queue.get(), POLLIN, 0}; }

  /// For a forked child: signals act as they did before this object.
  void release() const;
  /// For a rank: a stop signal goes on to the supervisor, and interrupts nothing.
  void forwardToParent() const;

private:
  std::vector<int> stops;
  Descriptor queue;
  sigset_t before;
  int firstStop = 0;
};

/// From now on, what cannot be written to standard output or error is dropped. A job whose terminal
/// has closed, or whose `tee` has gone, must still train and save.
void outliveReaders();

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_LAUNCH_SIGNALS_H
