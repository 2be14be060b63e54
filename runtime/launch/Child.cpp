// Forks a process, and follows whether it runs, is suspended or has died.

#include "runtime/launch/Child.h"

#include "kernels/cpu/Progress.h"

#include <sys/prctl.h>
#include <sys/wait.h>

namespace zerocc::runtime {

Child::Child(const std::function<void()> &body, Vitals &vitals) : vitals(vitals) {
  std::signal(SIGCHLD, SIG_DFL); // if it is ignored, there is no status to wait for
  std::fflush(nullptr);
  vitals.parent = getpid();
  process = fork();
  if (process < 0)
    fail("cannot start a process: {}; check `ulimit -u`", std::strerror(errno));
  if (process > 0)
    return;

  // The parent may have died before the signal was asked for.
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != vitals.parent)
    _exit(EXIT_FAILURE);
  ownVitals = &vitals;
  kernels::cpu::progressFlag = &vitals.hasAdvanced;
  try {
    body();
  } catch (const std::exception &error) {
    exitWith(error);
  }
  std::fflush(nullptr);
  _exit(EXIT_SUCCESS);
}

Child::~Child() {
  kill();
  await();
}

void Child::kill(int signal) const {
  if (!status)
    ::kill(process, signal);
}

void Child::await() {
  while (!status)
    update(0);
}

Activity Child::activity() {
  update(WNOHANG | WUNTRACED | WCONTINUED);
  if (status)
    return status == 0 ? Activity::Finished : vitals.ending;
  if (isSuspended)
    return Activity::Suspended;
  return vitals.waits > 0 ? Activity::Waiting : Activity::Working;
}

int Child::fatalSignal() const { return status && WIFSIGNALED(*status) ? WTERMSIG(*status) : 0; }

std::string Child::death(std::string_view name) const {
  int signal = fatalSignal();
  if (signal == 0)
    return fmt::format("{} exited with status {}", name, WEXITSTATUS(status.value_or(0)));
  return fmt::format("{} died of signal {} ({}){}", name, signal, strsignal(signal),
                     signal == SIGKILL ? "; if nobody killed it, the machine ran out of memory"
                                       : "");
}

void Child::update(int options) {
  for (int news = 0; !status && waitpid(process, &news, options) > 0;) {
    isSuspended = WIFSTOPPED(news);
    if (WIFEXITED(news) || WIFSIGNALED(news))
      status = news;
  }
}

} // namespace zerocc::runtime
