// Lets the processes of a job find rank 0 and join it.

#include "runtime/launch/Rendezvous.h"

#include "runtime/base/Hash.h"
#include "runtime/launch/Handshake.h"
#include "runtime/launch/KeyFile.h"
#include "runtime/launch/TorchStore.h"

#include <fmt/format.h>

#include <filesystem>
#include <sys/resource.h>

namespace zerocc::runtime {
namespace {

/// Covers every message between the processes of a job.
constexpr uint32_t kProtocolVersion = 3;
constexpr double kRetrySeconds = 0.02, kNoticeSeconds = 30, kCheckSeconds = 0.2;
/// Lets rank 0 give up first, since only it knows who is missing.
constexpr double kSlackSeconds = 2;
constexpr size_t kMostNamed = 8;

/// The handshake's label: all that rank 0 tells a caller who has proved nothing.
struct Label {
  uint64_t job, keyNumber;
};

/// A request for a seat, with the process's `Identity` as its text.
struct Greeting {
  uint32_t version, worldSize, rank, isSupervisor;
};

/// Rank 0's answers. A refusal is followed by its reason.
constexpr std::string_view kSeated = "zerocc seated", kAllHere = "zerocc all here",
                           kRefused = "zerocc refused: ";

/// What rank 0 and the others both know of their meeting.
struct Venue {
  Venue(const Launch &launch, const Identity &identity, const RunFlags &flags)
      : launch(launch), identity(identity), folder(flags.outputDir), timeout(flags.timeoutSeconds),
        job(hashName(fmt::format("{} {}", launch.job, identity.hasPlan() ? "train" : "compile"))),
        store({launch.address, launch.port}, job) {}

  std::string socketName() const {
    // Where the launcher does not tell two jobs apart, their output folders do.
    std::string place = launch.isJobUnique ? "" : std::filesystem::absolute(folder);
    return fmt::format("zerocc-{}-{:x}-{:x}", geteuid(), job, hashName(place));
  }

  std::string where() const {
    return launch.isOnOneMachine() ? "on this host"
                                   : fmt::format("at {}:{}", launch.address, launch.port);
  }

  const Launch &launch;
  const Identity &identity;
  std::filesystem::path folder;
  double timeout;
  uint64_t job;
  TorchStore store;
};

/// Rank 0's side.
class Host : Venue {
public:
  using Venue::Venue;

  Meeting run() {
    seats.resize(2 * static_cast<size_t>(launch.worldSize - 1));
    try {
      fillSeats();
    } catch (const Error &error) {
      for (Connection &seat : seats)
        seat.send(fmt::format("{}{}", kRefused, error.what()));
      throw;
    }

    Meeting meeting;
    for (size_t index = 0; index < seats.size(); ++index) {
      seats[index].send(kAllHere);
      (index % 2 ? meeting.supervisors : meeting.ranks).push_back(std::move(seats[index]));
    }
    return meeting;
  }

private:
  Listener listen() {
    bool isLocal = launch.isOnOneMachine();
    std::optional<Listener> listener =
        isLocal ? Listener::onThisMachine(socketName())
                : Listener::onAllInterfaces(launch.portHasStore ? 0 : launch.port);
    if (!listener)
      fail("another program or job on this host has the port {}; give this job another MASTER_PORT",
           launch.port);

    // After a restart this replaces a dead port, which the others meanwhile find closed.
    std::string whyNot;
    if (!isLocal && launch.portHasStore && !store.exchange(listener->port(), whyNot))
      fail("cannot use {}:{}: {}", launch.address, launch.port, whyNot);
    return std::move(*listener);
  }

  void fillSeats() {
    KeyFile keyFile(folder);
    // On one machine the kernel keeps other users out, whether or not they have the key.
    if (!launch.isOnOneMachine())
      keyFile.checkPrivate();
    Doorkeeper door(listen(), keyFile.key(), Note<Label>{{job, keyFile.number()}}.encode(),
                    seats.size());

    bool noticed = false;
    for (Naps naps; seated < seats.size();) {
      if (naps.total() > timeout)
        fail("{} did not join within {} seconds; check that every rank started, has the same "
             "'--output_dir' and reaches rank 0 {}, or raise --timeout{}",
             missing(), timeout, where(), lastRefusal.empty() ? "" : "\n" + lastRefusal);
      if (naps.total() > kNoticeSeconds && !std::exchange(noticed, true))
        fmt::print(stderr, "note: waiting for {} to join {}\n", missing(), where());

      for (Guest &guest : door.admit(naps))
        seat(std::move(guest));
      if (naps.total() > nextCheck)
        checkSeated(naps.total());
    }
  }

  /// Whoever does not belong is turned away, and the job goes on.
  void seat(Guest guest) {
    Note<Greeting> greeting = Note<Greeting>::decode(guest.request);
    if (std::string reason = objectionTo(greeting); !reason.empty()) {
      lastRefusal = fmt::format("turned a process away: rank {} {}", greeting.fields.rank, reason);
      warn("{}", lastRefusal);
      guest.connection.send(fmt::format("{}rank {} {}", kRefused, greeting.fields.rank, reason));
      return;
    }
    guest.connection.send(kSeated);
    seats[seatOf(greeting.fields)] = std::move(guest.connection);
    ++seated;
  }

  static size_t seatOf(const Greeting &greeting) {
    return 2 * (size_t{greeting.rank} - 1) + (greeting.isSupervisor ? 1 : 0);
  }

  /// Empty if there is none.
  std::string objectionTo(const Note<Greeting> &greeting) const {
    if (greeting.fields.version != kProtocolVersion)
      return "runs another version of zerocc than rank 0; install the same on all hosts";
    if (std::cmp_not_equal(greeting.fields.worldSize, launch.worldSize))
      return fmt::format("has the world size {} ({}), and rank 0 has {}; start all ranks alike",
                         greeting.fields.worldSize, launch.sizeVariable, launch.worldSize);
    if (size_t index = seatOf(greeting.fields); index >= seats.size() || !seats[index].isClosed())
      return "has joined already; give each process its own RANK or NODE_RANK, and each job its "
             "MASTER_PORT";
    return Identity::decode(greeting.text).differenceFrom(identity);
  }

  void checkSeated(double now) {
    nextCheck = now + kCheckSeconds;
    for (size_t index = 0; index < seats.size(); ++index)
      if (!seats[index].isClosed() && !seats[index].receive(0) && seats[index].isClosed())
        fail("rank {} died while the ranks were meeting; see its own output", index / 2 + 1);
  }

  std::string missing() const {
    std::vector<std::string> names;
    for (size_t index = 1; index < seats.size(); index += 2)
      if (seats[index].isClosed())
        names.push_back(fmt::format("rank {}", index / 2 + 1));
    if (names.size() > kMostNamed) {
      names[kMostNamed] = fmt::format("and {} more", names.size() - kMostNamed);
      names.resize(kMostNamed + 1);
    }
    return fmt::to_string(fmt::join(names, ", "));
  }

  std::vector<Connection> seats; // for each rank from 1 on, its own and then its supervisor's
  size_t seated = 0;
  double nextCheck = 0;
  std::string lastRefusal;
};

/// The side of every other rank.
class Visitor : Venue {
public:
  using Venue::Venue;

  Meeting run() {
    Meeting meeting;
    meeting.ranks.push_back(takeSeat(/*isSupervisor=*/false));
    meeting.supervisors.push_back(takeSeat(/*isSupervisor=*/true));
    for (Star *star : {&meeting.ranks, &meeting.supervisors})
      if (awaitAnswer(star->front(), timeout + kSlackSeconds) != kAllHere)
        fail("rank 0 died or fell silent while the ranks were meeting; see its own output");
    return meeting;
  }

private:
  Connection takeSeat(bool isSupervisor) {
    Note<Greeting> greeting{{kProtocolVersion, static_cast<uint32_t>(launch.worldSize),
                             static_cast<uint32_t>(*launch.rank), isSupervisor},
                            identity.encode()};
    auto start = std::chrono::steady_clock::now();
    std::string whyNot = "it has not started";
    bool noticed = false;

    for (double waited = 0; waited < timeout;) {
      Connection connection = reachRankZero(std::min(timeout - waited, kNoticeSeconds), whyNot);
      if (!connection.isClosed()) {
        connection.send(greeting.encode());
        if (awaitAnswer(connection, timeout - waited) == kSeated)
          return connection;
        whyNot = "it gave no answer";
      }
      if (waited > kNoticeSeconds && !std::exchange(noticed, true))
        fmt::print(stderr, "note: waiting for rank 0 {}: {}\n", where(), whyNot);
      Naps(kRetrySeconds + std::min(waited / 20, 0.5)).until({});
      waited = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    fail("rank 0 was not found {} within {} seconds ({}); check that it started, and MASTER_ADDR "
         "and MASTER_PORT, or raise --timeout",
         where(), timeout, whyNot);
  }

  Connection reachRankZero(double seconds, std::string &whyNot) {
    Endpoint endpoint{socketName()};
    if (!launch.isOnOneMachine()) {
      endpoint = {launch.address, launch.portHasStore ? store.exchange(0, whyNot) : launch.port};
      if (endpoint.port == 0)
        return Connection();
    }
    return knock(endpoint, std::bind_front(&Visitor::findKey, this), seconds, whyNot);
  }

  std::optional<std::string> findKey(std::string_view text) const {
    if (text.size() != sizeof(Label))
      return std::nullopt;
    Label label = Note<Label>::decode(text).fields;
    if (label.job != job)
      return std::nullopt;

    std::optional<std::string> key = KeyFile::read(folder, label.keyNumber);
    if (!key)
      fail("rank {} is turned away: its '--output_dir', {}, lacks the key that rank 0 {} left in "
           "its own; run all ranks as one user, with one folder on a file system that all hosts "
           "share, and give each job its MASTER_PORT",
           *launch.rank, folder.string(), where());
    return key;
  }

  /// Empty if none comes.
  static std::string awaitAnswer(Connection &connection, double seconds) {
    std::string answer = connection.await(seconds);
    if (answer.starts_with(kRefused))
      throw Error(answer.substr(kRefused.size()));
    return answer;
  }
};

/// Every rank does this, so that none waits for a rank 0 that could not leave its key.
void makeOutputFolder(const std::string &folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK) != 0)
    error.assign(errno, std::generic_category());
  if (error)
    fail("'--output_dir' is '{}', which cannot be made or written: {}; name another folder", folder,
         error.message());
}

} // namespace

Meeting meet(const Launch &launch, const Identity &identity, const RunFlags &flags) {
  if (!launch.rank)
    fail("WORLD_SIZE is {}, but RANK is not set; start the job with torchrun, deepspeed, mpirun or "
         "srun, or unset WORLD_SIZE so that it starts its own ranks",
         launch.worldSize);
  if (!launch.isOnOneMachine() && launch.address.empty())
    fail("the job spans hosts, and MASTER_ADDR is not set; set it to rank 0's host for all ranks, "
         "as with `mpirun -x MASTER_ADDR=host`");
  makeOutputFolder(flags.outputDir);

  // Rank 0 holds two connections to every rank, and a CPU rank one more to each.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  return launch.rank == 0 ? Host(launch, identity, flags).run()
                          : Visitor(launch, identity, flags).run();
}

} // namespace zerocc::runtime
