// Owns a forked process.

#ifndef ZEROCC_RUNTIME_LAUNCH_CHILD_H
#define ZEROCC_RUNTIME_LAUNCH_CHILD_H

#include "runtime/launch/Vitals.h"

#include <functional>
#include <optional>

namespace zerocc::runtime {

/// A forked process, which is killed with this object or with its parent.
class Child {
public:
  Child(const std::function<void()> &body, Vitals &vitals);
  Child(const Child &) = delete;
  ~Child();

  void kill(int signal = SIGKILL) const;
  void await();

  Activity activity();
  /// The signal that it died of, or 0.
  int fatalSignal() const;
  /// Why it ended without a word.
  std::string death(std::string_view name) const;

  Vitals &vitals;

private:
  void update(int options);

  pid_t process;
  std::optional<int> status;
  bool isSuspended = false;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_LAUNCH_CHILD_H
