// The tool is spawned and not forked, since a rank has threads and pinned memory.

#include "runtime/data/BackgroundTool.h"

#include "runtime/base/Error.h"

#include <algorithm>
#include <cstring>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <thread>

namespace zerocc::runtime {

/// In a process group of its own, the tool outlasts a Ctrl-C, and can report the run's last step.
static pid_t spawn(std::vector<std::string> words, int input) {
  std::vector<char *> line(words.size() + 1);
  std::ranges::transform(words, line.begin(), [](std::string &word) { return word.data(); });

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  pid_t process = 0;
  int cause = posix_spawnp(&process, line[0], &files, &attributes, line.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (cause != 0)
    fail("'{}' does not run: {}", words[0], std::strerror(cause));
  return process;
}

BackgroundTool::BackgroundTool(const PythonTool &tool, const std::vector<std::string> &arguments,
                               std::string name)
    : task(std::move(name)) {
  try {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
      fail("{}; check `ulimit -n`", std::strerror(errno));
    Descriptor ours(ends[0]), theirs(ends[1]);
    fcntl(ours.get(), F_SETFL, O_NONBLOCK);

    process = spawn(tool.commandLine(arguments), theirs.get());
    input = Connection(std::move(ours));
  } catch (const std::exception &error) {
    warn("{} cannot start: {}", task, error.what());
  }
}

void BackgroundTool::writeLine(const std::string &line) {
  if (process != 0)
    input.write(line + "\n");
}

void BackgroundTool::finish(double seconds) {
  using namespace std::chrono;
  auto deadline = steady_clock::now() + duration<double>(seconds);

  while (process != 0) {
    if (!input.isClosed() && input.flush())
      input = Connection();

    if (int status = 0; waitpid(process, &status, WNOHANG) != 0) {
      process = 0;
      if (status != 0)
        warn("{} has failed; metrics.jsonl has every step", task);
    } else if (steady_clock::now() > deadline) {
      process = 0;
      warn("{} has not finished after {:.0f} s, and goes on by itself", task, seconds);
    } else {
      std::this_thread::sleep_for(10ms);
    }
  }
}

} // namespace zerocc::runtime
