#include "test/runtime/Support.h"

#include "kernels/cpu/ThreadPool.h"
#include "runtime/launch/Cluster.h"
#include "runtime/launch/Coordinator.h"
#include "runtime/launch/LocalChannel.h"
#include "runtime/launch/Processes.h"
#include "runtime/launch/Signals.h"

namespace zerocc::test {
namespace {

using namespace runtime;
using testing::HasSubstr;
using testing::StartsWith;

/// For a channel of three ranks. The messages are longer than its buffers.
void checkChannel(HostChannel &channel, int rank) {
  auto messageOf = [](int sender) { return std::string(150'000 * sender, "abc"[sender]); };
  require(channel.allGather(messageOf(rank)) ==
              std::vector{messageOf(0), messageOf(1), messageOf(2)},
          "all have every rank's bytes");
  for (int root = 0; root < 3; ++root) {
    std::vector<int> values(2500, rank);
    channel.broadcast(std::as_writable_bytes(std::span(values)), root);
    require(values == std::vector<int>(2500, root), "all have the root's bytes");
  }
}

TEST(Launch, TheLocalChannelBroadcastsAndGathers) {
  LocalChannel channel(3, 120);
  runRanks(3, [&](int rank) {
    channel.join(rank);
    checkChannel(channel, rank);
  });
}

TEST(Launch, OneFailureStopsEveryRank) {
  for (bool killed : {false, true}) {
    SharedArray<pid_t> processes(4);
    LocalChannel channel(4, 120);
    auto run = [&] {
      runRanks(4, [&](int rank) {
        processes[rank] = getpid();
        channel.join(rank);
        channel.barrier();
        if (rank != 2)
          pause();
        if (killed)
          std::raise(SIGKILL);
        fail("the disk is full");
      });
    };
    EXPECT_THAT(run, failsWith(killed ? "rank 2 died of signal 9" : "rank 2: the disk is full"));
    for (int rank = 0; rank < 4; ++rank)
      EXPECT_FALSE(fs::exists(fmt::format("/proc/{}", processes[rank])));
  }
}

TEST(Launch, NoRankOutlivesItsParent) {
  // The pipe reads as ended only once every process that inherited it has gone.
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  auto run = [] {
    runInChild("the parent", [] {
      pid_t parent = getpid();
      runRanks(3, [&](int rank) {
        if (rank == 2)
          kill(parent, SIGKILL);
        pause();
      });
    });
  };
  EXPECT_THAT(run, failsWith("the parent died of signal 9"));
  close(ends[1]);
  char byte = 0;
  EXPECT_EQ(::read(ends[0], &byte, 1), 0);
  close(ends[0]);
}

TEST(Launch, AWaitStartsAgainWhenAnotherRankAdvancesWithinOneLoop) {
  SharedArray<std::atomic<int>> restarts(1);
  auto run = [&](int rank) {
    if (rank == 1) {
      kernels::cpu::ThreadPool(1).parallelFor(INT64_MAX, [&](int64_t, int) {
        usleep(1000);
        if (restarts[0] == 3)
          fail("it was heard");
      });
    }
    for (Stall stall; restarts[0] < 3; usleep(1000)) {
      stall.add(1);
      restarts[0] += stall.seconds() == 0;
    }
  };
  EXPECT_THAT([&] { runRanks(2, run, /*timeoutSeconds=*/0.5); }, failsWith("it was heard"));
}

TEST(Launch, ARankThatHangsAfterItHasAdvancedIsNamed) {
  LocalChannel channel(2, 0.3);
  auto run = [&](int rank) {
    channel.join(rank);
    kernels::cpu::ThreadPool(1).parallelFor(1, [](int64_t, int) {});
    if (rank == 1)
      pause();
    channel.barrier();
  };
  EXPECT_THAT([&] { runRanks(2, run, 0.3); }, failsWith("rank 1 has been silent"));
}

TEST(Launch, RanksThatRunApartStopAtTheSameCall) {
  SharedArray<std::atomic<int>> steps(3);
  int status = runRanks(3, [&](int rank) {
    for (; !mustStop(); ++steps[rank]) {
      usleep(1000 * rank);
      if (rank == 2 && steps[rank] == 5)
        kill(getpid(), SIGTERM);
      while (steps[rank] > steps[2] + 20) // as if inside a collective
        usleep(100);
    }
    require(mustStop(), "it stays so");
  });
  EXPECT_EQ(status, stoppedStatus(SIGTERM));
  EXPECT_GT(steps[0].load(), 5);
  EXPECT_EQ(steps[0].load(), steps[1].load());
  EXPECT_EQ(steps[0].load(), steps[2].load());
}

TEST(Launch, ASigtermBeforeTheFirstStepEndsTheJobAtOnce) {
  auto load = [](int) {
    kill(getppid(), SIGTERM);
    sleep(120);
    fail("it was not stopped");
  };
  EXPECT_EQ(runRanks(2, load), stoppedStatus(SIGTERM));
}

/// What `findNodes` or `findLaunch` makes of these variables alone.
std::string launchWith(const std::map<std::string, std::string> &variables) {
  SharedArray<char> text(200);
  runInChild("a test", [&] {
    clearenv();
    for (const auto &[name, value] : variables)
      setenv(name.c_str(), value.c_str(), 1);
    if (std::optional<Nodes> nodes = findNodes())
      fmt::format_to(&text[0], "node {} of {} with {} at {}", nodes->index.value_or(-1),
                     nodes->count, nodes->ranksEach.value_or(0), nodes->meeting.address);
    if (std::optional<Launch> launch = findLaunch())
      fmt::format_to(&text[0], "{} of {} by {} at {}", launch->rank.value_or(-1), launch->worldSize,
                     launch->localSize.value_or(0),
                     launch->isOnOneMachine() ? "home" : launch->address);
  });
  return &text[0];
}

TEST(Launcher, EachIsReadAndTheInnermostWins) {
  std::map<std::string, std::string> variables{
      {"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}, {"SLURM_JOB_ID", "7"}};
  auto with = [&](decltype(variables) more) {
    more.merge(variables);
    return launchWith(variables = more);
  };
  EXPECT_EQ(with({}), "") << "an sbatch script runs once";
  EXPECT_EQ(with({{"SLURM_STEP_NUM_TASKS", "1"}}), "");
  EXPECT_EQ(with({{"SLURM_STEP_NUM_TASKS", "4"}, {"SLURM_STEP_NODELIST", "gpu-1"}}),
            "0 of 4 by 4 at home");
  EXPECT_EQ(with({{"SLURM_STEP_NODELIST", "r[1-2]-n[07,09],x"},
                  {"SLURM_STEP_TASKS_PER_NODE", "2(x2)"},
                  {"WORLD_SIZE", "4"}}),
            "0 of 4 by 2 at r1-n07");
  EXPECT_EQ(with({{"PMI_RANK", "2"}, {"PMI_SIZE", "3"}, {"MPI_LOCALNRANKS", "3"}}),
            "2 of 3 by 3 at home");
  EXPECT_EQ(with({{"OMPI_COMM_WORLD_RANK", "5"},
                  {"OMPI_COMM_WORLD_SIZE", "6"},
                  {"OMPI_COMM_WORLD_LOCAL_SIZE", "3"},
                  {"MASTER_ADDR", "head"}}),
            "5 of 6 by 3 at head");
  EXPECT_EQ(with({{"RANK", "3"}, {"LOCAL_SIZE", "2"}}), "3 of 4 by 2 at head");
  EXPECT_EQ(with({{"LOCAL_WORLD_SIZE", "4"}}), "3 of 4 by 4 at home");
  variables["RANK"] = "4";
  EXPECT_THAT([&] { launchWith(variables); }, failsWith("'RANK' is '4'", "0 to 3"));
}

TEST(Launcher, ASlurmTaskNeedsNoVariableOfItsStep) {
  EXPECT_EQ(launchWith({{"SLURM_PROCID", "1"}, {"SLURM_NTASKS", "2"}}), "1 of 2 by 0 at home");
  std::map<std::string, std::string> variables{
      {"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "2"}, {"SLURM_JOB_ID", "7"}, {"MASTER_ADDR", "head"}};
  EXPECT_EQ(launchWith(variables), "0 of 2 by 0 at head");
  variables["ENVIRONMENT"] = "BATCH";
  EXPECT_EQ(launchWith(variables), "");
}

TEST(Launcher, AWorldOfOneCountsOnlyIfAskedFor) {
  EXPECT_EQ(launchWith({{"WORLD_SIZE", "1"}, {"RANK", "0"}}), "");
  EXPECT_EQ(launchWith({{"WORLD_SIZE", "1"}, {"RANK", "0"}, {"LOCAL_RANK", "0"}}),
            "0 of 1 by 0 at home");
}

TEST(Launcher, NodeVariablesCountUnlessEachRankHasBeenStarted) {
  auto with = [](std::map<std::string, std::string> more) {
    more.insert({{"NNODES", "2"}, {"NPROC_PER_NODE", "4"}, {"MASTER_ADDR", "head"}});
    return launchWith(more);
  };
  auto slurm = [&](const char *tasks, const char *nodeRank = "") {
    return with({{"SLURM_PROCID", "1"}, {"SLURM_STEP_NUM_TASKS", tasks}, {"NODE_RANK", nodeRank}});
  };
  EXPECT_EQ(with({{"NODE_RANK", "1"}}), "node 1 of 2 with 4 at head");
  EXPECT_EQ(with({{"NODE_RANK", "1"}, {"WORLD_SIZE", "8"}}), "node 1 of 2 with 4 at head");
  EXPECT_EQ(with({{"RANK", "1"}, {"WORLD_SIZE", "2"}}), "node 1 of 2 with 4 at head") << "Kubeflow";
  EXPECT_EQ(with({{"RANK", "5"}, {"WORLD_SIZE", "8"}, {"LOCAL_RANK", "1"}, {"NNODES", "1:2"}}),
            "5 of 8 by 0 at head")
      << "torchrun";
  EXPECT_EQ(slurm("2"), "node 1 of 2 with 4 at head");
  EXPECT_EQ(slurm("8"), "1 of 8 by 0 at head");
  EXPECT_THAT([&] { slurm("4"); }, failsWith("NPROC_PER_NODE is 4", "SLURM_STEP_NUM_TASKS"));
  EXPECT_THAT([&] { slurm("2", "0"); }, failsWith("NODE_RANK is 0"));
  EXPECT_THAT(
      [&] {
        with({{"PMI_RANK", "0"}, {"PMI_SIZE", "2"}, {"MPI_LOCALNRANKS", "1"}, {"NNODES", ""}});
      },
      failsWith("NPROC_PER_NODE is 4", "NNODES"));
  EXPECT_EQ(launchWith({{"NNODES", "1"}, {"NODE_RANK", "0"}}), "");
}

class Rendezvous : public ScratchTest {
protected:
  Launch launchOf(int rank, int worldSize) const {
    return {.worldSize = worldSize, .rank = rank, .job = folder};
  }

  RunFlags flags{.outputDir = folder};
  const Identity identity{std::vector<std::string>{"--seed=1", "--threads=1"}};
};

TEST_F(Rendezvous, RanksMeetInAnyOrderAndTalk) {
  runRanks(3, [&](int rank) {
    usleep(rank == 0 ? 50'000 : 0);
    Cluster cluster(launchOf(rank, 3), identity, flags);
    require(cluster.placement().ranksPerHost == 3, "they find themselves on one host");
    checkChannel(cluster, rank);
  });
}

TEST_F(Rendezvous, ThoseMissingAreNamed) {
  flags.timeoutSeconds = 0.1;
  EXPECT_THAT([&] { meet(launchOf(0, 3), identity, flags); },
              failsWith("rank 1, rank 2 did not join", "--timeout"));
  EXPECT_THAT([&] { meet(launchOf(1, 3), identity, flags); },
              failsWith("rank 0 was not found", "--timeout"));
}

TEST_F(Rendezvous, AProcessOfAnotherJobIsTurnedAwayAndTheJobGoesOn) {
  auto isRefused = [&](int worldSize, const std::vector<std::string> &words, const RunFlags &own,
                       const char *reason) {
    auto join = [&] { meet(launchOf(1, worldSize), Identity(words), own); };
    require(testing::Value(join, failsWith(reason)), reason);
  };
  runRanks(2, [&](int rank) {
    if (rank == 1) {
      isRefused(5, {"--seed=1"}, flags, "world size 5");
      isRefused(2, {"--seed=2"}, flags, "was given '--seed=2'");
      isRefused(2, {}, flags, "was not given '--seed=1'");
      isRefused(2, {"--seed=1"}, {.outputDir = folder / "other"}, "lacks the key");
    }
    meet(launchOf(rank, 2), identity, flags);
  });
}

class Coordination : public testing::Test {
protected:
  /// The ranks that have a report repeat it every second until the job ends. Returns the error.
  std::string runFor(int seconds, const std::map<int, Report> &reports) {
    for (int second = 0; second < seconds; ++second) {
      for (const auto &[rank, report] : reports)
        coordinator.hear(rank, report);
      if (const Verdict &verdict = coordinator.decide(1); verdict.fields.hasEnded)
        return verdict.text;
    }
    return "running";
  }

  Coordinator coordinator{{"rank 0", "rank 1", "rank 2 on b"}, 60};
  const Report working{}, waiting{{Activity::Waiting}};
};

TEST_F(Coordination, LongWorkIsNoSilenceButAHostThatSendsNothingIs) {
  EXPECT_EQ(runFor(500, {{0, working}, {1, working}, {2, working}}), "running");
  EXPECT_EQ(runFor(55, {{0, waiting}, {1, working}}), "running");
  EXPECT_THAT(runFor(10, {{0, waiting}, {1, working}}), StartsWith("rank 2 on b has been silent"));
}

TEST_F(Coordination, AnnouncesProgressOnceABeatAndOnlyIfThereIsSome) {
  auto announcedAfter = [&](uint32_t advances, double seconds) {
    coordinator.hear(2, {{.advances = advances}});
    return coordinator.decide(seconds).fields.advances;
  };
  EXPECT_EQ(announcedAfter(0, 5), 0U);
  EXPECT_EQ(announcedAfter(1, 0), 1U);
  EXPECT_EQ(announcedAfter(2, 0.5), 1U);
  EXPECT_EQ(announcedAfter(2, 0.5), 2U);
  EXPECT_EQ(announcedAfter(2, 5), 2U);
}

TEST_F(Coordination, ACauseIsPreferredToItsEffect) {
  Report effect{{Activity::LostPeer}, "connection closed"};
  EXPECT_EQ(runFor(1, {{0, effect}, {1, working}, {2, working}}), "running");
  coordinator.lose(2);
  EXPECT_THAT(runFor(1, {{0, effect}}), StartsWith("rank 2 on b has gone"));
}

TEST_F(Coordination, ASuspendedRankIsBlamedBeforeABusyOne) {
  Report timedOut{{Activity::TimedOut}}, suspended{{Activity::Suspended}};
  EXPECT_THAT(runFor(9, {{0, timedOut}, {1, working}, {2, suspended}}),
              AllOf(StartsWith("rank 2"), HasSubstr("suspended")));
}

TEST_F(Coordination, WithNobodyToBlameTheComplaintStands) {
  Report timedOut{{Activity::TimedOut}, "stuck"};
  EXPECT_EQ(runFor(9, {{0, waiting}, {1, timedOut}, {2, waiting}}), "stuck");
}

} // namespace
} // namespace zerocc::test
