// Catches and forwards stop signals, and keeps a closed output from ending the job.

#include "runtime/launch/Signals.h"

#include "runtime/launch/Vitals.h"

#include <mutex>
#include <sys/signalfd.h>

namespace zerocc::runtime {
namespace {

bool isIgnored(int signal) {
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  return action.sa_handler == SIG_IGN;
}

/// A stream that writes to `*descriptor`, and reports success whatever becomes of the bytes.
FILE *openForgiving(int *descriptor, int buffering) {
  auto writeAll = [](void *cookie, const char *bytes, size_t count) {
    for (std::string_view rest(bytes, count); !rest.empty();) {
      ssize_t written = write(*static_cast<int *>(cookie), rest.data(), rest.size());
      if (written <= 0)
        break;
      rest.remove_prefix(written);
    }
    return static_cast<ssize_t>(count);
  };
  FILE *stream = fopencookie(descriptor, "w", {.write = writeAll});
  if (!stream)
    throw std::bad_alloc();
  std::setvbuf(stream, nullptr, buffering, BUFSIZ);
  return stream;
}

} // namespace

Signals::Signals() : stops{SIGTERM} {
  // `nohup` ignores SIGHUP, and a script's `&` SIGINT, so that the job goes on.
  for (int signal : {SIGINT, SIGHUP})
    if (!isIgnored(signal))
      stops.push_back(signal);

  sigset_t caught;
  sigemptyset(&caught);
  sigaddset(&caught, SIGCHLD);
  for (int signal : stops)
    sigaddset(&caught, signal);

  queue = Descriptor(signalfd(-1, &caught, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!queue)
    fail("cannot watch for signals: {}; check `ulimit -n`", std::strerror(errno));
  pthread_sigmask(SIG_BLOCK, &caught, &before);
}

Signals::~Signals() {
  drain();
  release();
}

void Signals::drain() {
  for (signalfd_siginfo signal; read(queue.get(), &signal, sizeof signal) > 0;)
    if (signal.ssi_signo != SIGCHLD && firstStop == 0)
      firstStop = static_cast<int>(signal.ssi_signo);
}

void Signals::release() const { pthread_sigmask(SIG_SETMASK, &before, nullptr); }

void Signals::forwardToParent() const {
  struct sigaction action{};
  action.sa_handler = [](int signal) { kill(ownVitals->parent, signal); };
  action.sa_flags = SA_RESTART;
  for (int signal : stops)
    sigaction(signal, &action, nullptr);
  release();
}

// fmt::print throws when a write fails. Replacing the two streams, which glibc allows, covers every
// message at once.
void outliveReaders() {
  static std::once_flag once;
  static int output = STDOUT_FILENO, errors = STDERR_FILENO;
  std::call_once(once, [] {
    std::signal(SIGPIPE, SIG_IGN);
    std::fflush(stdout);
    stdout = openForgiving(&output, _IOLBF);
    stderr = openForgiving(&errors, _IONBF);
  });
}

} // namespace zerocc::runtime
