#include "runtime/Backend.h"
#include "runtime/cuda/Device.h"
#include "test/cuda/SmallPlan.h"
#include "test/cuda/fake/Machine.h"
#include "test/kernels/Tensor.h"

#include <barrier>
#include <thread>
#include <unistd.h>

namespace zerocc::runtime::test {
namespace {

using kernels::test::Tensor;
using plan::CollectiveKind;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using Values = std::vector<double>;

class ThreadChannel final : public HostChannel {
public:
  ThreadChannel(std::barrier<> &meeting, std::vector<std::byte> &message, int rank)
      : meeting(meeting), message(message), rank(rank) {}

  void barrier() override { meeting.arrive_and_wait(); }

  void broadcast(std::span<std::byte> bytes, int root) override {
    if (rank == root)
      message.assign(bytes.begin(), bytes.end());
    barrier();
    std::ranges::copy(message, bytes.begin());
    barrier();
  }

  std::vector<std::string> allGather(std::string_view) override {
    throw std::logic_error("the CUDA target only broadcasts");
  }

private:
  std::barrier<> &meeting;
  std::vector<std::byte> &message;
  int rank;
};

class CudaCommunicator : public testing::Test {
protected:
  CudaCommunicator() { fake::machine = {}; }

  static void onRanks(int ranks, const std::function<void(int, RankResources &)> &body,
                      const BackendOptions &options = {}) {
    SmallPlan plan(ranks);
    std::unique_ptr<Backend> backend = createBackend(*plan, options);
    std::barrier<> meeting(ranks);
    std::vector<std::byte> message;
    std::vector<std::jthread> threads(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      threads[rank] = std::jthread([&, rank] {
        ThreadChannel channel(meeting, message, rank);
        RankResources resources = backend->openRank(rank, channel);
        body(rank, resources);
      });
    }
  }

  /// What rank 0 of a launcher's eight says when a collective fails.
  static std::string errorOnEightRanks(int ranksPerHost = 8) {
    fake::machine.eventStatus = cudaErrorNotReady;
    fake::machine.asyncError = ncclUnhandledCudaError;
    std::string message;
    auto waitOnFirst = [&](int rank, RankResources &resources) {
      try {
        if (rank == 0)
          resources.device->await(resources.device->createEvent(false));
      } catch (const Error &error) {
        message = error.what();
      }
    };
    onRanks(8, waitOnFirst, {.placement = Placement{.ranksPerHost = ranksPerHost}});
    EXPECT_THAT(message, HasSubstr("NCCL failed"));
    return message;
  }
};

constexpr int kPiece = 3;

/// Small enough that their sums are exact in bf16.
Values inputOf(int rank, int size) {
  Values values(size);
  for (int index = 0; index < size; ++index)
    values[index] = 7 * rank + index;
  return values;
}

Values expectedResult(CollectiveKind kind, plan::Group group, int rank) {
  int whole = kPiece * static_cast<int>(group.size());
  int own = kPiece * plan::indexInGroup(group, rank);
  Values gathered, exchanged, sum(whole);
  for (int member = 0; member < static_cast<int>(group.size()); ++member) {
    Values input = inputOf(plan::groupMember(group, rank, member), whole);
    gathered.insert(gathered.end(), input.begin(), input.begin() + kPiece);
    exchanged.insert(exchanged.end(), input.begin() + own, input.begin() + own + kPiece);
    std::ranges::transform(sum, input, sum.begin(), std::plus());
  }
  if (kind == CollectiveKind::ReduceScatter)
    return {sum.begin() + own, sum.begin() + own + kPiece};
  return kind == CollectiveKind::AllGather  ? gathered
         : kind == CollectiveKind::AllToAll ? exchanged
                                            : sum;
}

void checkEveryCollective(Communicator &communicator, plan::Group group) {
  for (CollectiveKind kind : plan::EnumValuesCollectiveKind()) {
    for (plan::DType type : {plan::DType::F32, plan::DType::BF16, plan::DType::F16}) {
      int rank = communicator.rank(), whole = kPiece * static_cast<int>(group.size());
      Tensor source(plan::floatType(type), inputOf(rank, whole));
      Tensor expected(source.type, expectedResult(kind, group, rank));
      Tensor result(source.type, expected.size());
      size_t bytes = whole * plan::byteWidth(type);
      communicator.prepare(1, {kind, source.data(), result.data(), bytes, type, group})();
      EXPECT_TRUE(result == expected) << plan::EnumNameCollectiveKind(kind) << " on rank " << rank
                                      << " in " << group.stride() << " x " << group.size();
    }
  }
}

TEST_F(CudaCommunicator, EveryCollectiveOverEveryGroup) {
  onRanks(6, [](int, RankResources &resources) {
    for (plan::Group group : {plan::Group(1, 6), {1, 2}, {2, 3}, {3, 2}, {1, 3}, {1, 1}})
      checkEveryCollective(*resources.communicator, group);
  });
  onRanks(1, [](int, RankResources &resources) {
    checkEveryCollective(*resources.communicator, {1, 1});
  });
}

TEST_F(CudaCommunicator, SumsIntegersInPlace) {
  onRanks(2, [](int rank, RankResources &resources) {
    int64_t words[2] = {};
    words[rank] = INT64_MAX - rank;
    resources.communicator->prepare(
        1, {CollectiveKind::AllReduce, words, words, sizeof words, plan::DType::I64, {1, 2}})();
    EXPECT_THAT(words, testing::ElementsAre(INT64_MAX, INT64_MAX - 1));
  });
}

// Rank 3 has no part in it.
TEST_F(CudaCommunicator, ExchangesUnequalTransfers) {
  onRanks(4, [](int rank, RankResources &resources) {
    std::string source(4, static_cast<char>('a' + rank)), result = "....";
    source[3] = '!';
    auto transfer = [&](int from, int to, size_t bytes, int sender, int receiver) {
      return TransferArguments{&source[from], &result[to], bytes, sender, receiver};
    };
    resources.communicator->prepare(
        1, ExchangeArguments{{transfer(0, 0, 2, 0, 1), transfer(3, 2, 1, 0, 1),
                              transfer(0, 1, 3, 1, 0), transfer(0, 3, 1, 2, 2),
                              transfer(0, 0, 0, 2, 0)}})();
    EXPECT_EQ(result, (std::array{".bbb", "aa!.", "...c", "...."})[rank]);
  });
}

TEST_F(CudaCommunicator, WaitingReportsAPeerThatFailed) {
  fake::machine.eventStatus = cudaErrorNotReady;
  fake::machine.asyncError = ncclRemoteError;
  onRanks(2, [](int, RankResources &resources) {
    Device &device = *resources.device;
    EXPECT_THAT([&] { device.await(device.createEvent(false)); },
                failsWith("NCCL failed to finish a collective", "NCCL_DEBUG"));
  });
}

TEST_F(CudaCommunicator, AnErrorGivesNcclsLastWarning) {
  fake::machine.ncclWarning = "Cuda failure 2\n'out of memory'";
  EXPECT_THAT(errorOnEightRanks(), HasSubstr("Cuda failure 2 'out of memory'"));
  fake::machine.ncclWarning = "";
  EXPECT_THAT(errorOnEightRanks(), Not(HasSubstr("warning")));
}

TEST_F(CudaCommunicator, AnErrorNamesSlurmsBindingOnlyWhereItHidesANeighbour) {
  auto namesTheRemedy = AllOf(HasSubstr("--gpus-per-node"), HasSubstr("allow-task-sharing"));
  setenv("SLURM_PROCID", "0", 1);
  EXPECT_THAT(errorOnEightRanks(), Not(namesTheRemedy));

  fake::machine.gpus.resize(1);
  EXPECT_THAT(errorOnEightRanks(), namesTheRemedy);
  EXPECT_THAT(errorOnEightRanks(/*ranksPerHost=*/1), Not(namesTheRemedy));

  unsetenv("SLURM_PROCID");
  EXPECT_THAT(errorOnEightRanks(), Not(namesTheRemedy));
}

TEST_F(CudaCommunicator, APeerThatFailedEndsACallThatBlocks) {
  fake::machine.asyncError = ncclRemoteError;
  auto block = [](int, RankResources &resources) {
    static_cast<cuda::CudaDevice &>(*resources.device).watched([] { pause(); })();
  };
  EXPECT_EXIT(onRanks(2, block, {.timeoutSeconds = 0.4}), testing::ExitedWithCode(1),
              "error: NCCL failed to finish a collective");
}

} // namespace
} // namespace zerocc::runtime::test
