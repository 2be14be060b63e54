#include "test/runtime/Support.h"

#include "kernels/Float16.h"
#include "runtime/base/Hash.h"
#include "runtime/cpu/Communicator.h"
#include "runtime/launch/LocalChannel.h"
#include "runtime/launch/Processes.h"

#include <unistd.h>

namespace zerocc::test {
namespace {

using namespace runtime;
using plan::CollectiveKind;
using plan::DType;
using plan::Group;
using Bytes = std::vector<std::byte>;

/// With `ranksPerHost`, hosts are only pretended, and TCP joins them over loopback.
void onRanks(int worldSize, const std::function<void(Communicator &)> &body, int ranksPerHost = 0,
             double timeout = 120) {
  LocalChannel channel(worldSize, 120);
  auto run = [&](int rank) {
    channel.join(rank);
    Placement placement{rank, ranksPerHost > 0 ? ranksPerHost : worldSize};
    SharedArray<cpu::Outbox> outboxes(placement.ranksPerHost, channel, placement);
    cpu::Streams streams(2, std::nullopt);
    cpu::CpuCommunicator communicator(
        streams, outboxes, placement.ranksPerHost, rank, timeout,
        ranksPerHost > 0 ? std::make_unique<cpu::Network>(channel, placement, worldSize, timeout)
                         : nullptr);
    body(communicator);
    channel.barrier();
  };
  runRanks(worldSize, run, timeout);
}

/// Elements from `first` of what a rank sends. The floats vary enough in size that the order and
/// the precision of a sum show.
Bytes contents(int rank, DType type, size_t first, size_t elements) {
  Bytes bytes(elements * plan::byteWidth(type));
  for (size_t index = 0; index < elements; ++index) {
    uint64_t bits = hashSeed(0, SeedUse::Weights, rank, first + index);
    if (type == DType::I64)
      std::memcpy(&bytes[index * sizeof bits], &bits, sizeof bits);
    else
      kernels::storeFloat(bytes.data(), plan::floatType(type), index,
                          static_cast<float>(static_cast<int32_t>(bits)) /
                              static_cast<float>(int64_t{1} << (24 + (bits >> 61))));
  }
  return bytes;
}

Bytes sumOf(const std::vector<Bytes> &terms, DType type) {
  Bytes sum(terms[0].size());
  for (size_t index = 0; index < sum.size() / plan::byteWidth(type); ++index) {
    float real = 0;
    for (const Bytes &term : terms)
      if (type == DType::I64)
        reinterpret_cast<uint64_t *>(sum.data())[index] +=
            reinterpret_cast<const uint64_t *>(term.data())[index];
      else
        real += kernels::loadFloat(term.data(), plan::floatType(type), index);
    if (type != DType::I64)
      kernels::storeFloat(sum.data(), plan::floatType(type), index, real);
  }
  return sum;
}

/// The members on one host, `neighbours` of them, are summed first.
void checkCollective(Communicator &communicator, CollectiveKind kind, DType type, Group group,
                     size_t piece, bool inPlace = false, int neighbours = 1) {
  int rank = communicator.rank();
  bool scatters = kind == CollectiveKind::ReduceScatter || kind == CollectiveKind::AllToAll;
  std::vector<Bytes> received;
  Bytes expected;
  for (uint32_t index = 0; index < group.size(); ++index) {
    size_t first = scatters ? piece * plan::indexInGroup(group, rank) : 0;
    received.push_back(contents(plan::groupMember(group, rank, index), type, first, piece));
    expected.insert(expected.end(), received.back().begin(), received.back().end());
  }
  if (kind == CollectiveKind::ReduceScatter || kind == CollectiveKind::AllReduce) {
    std::vector<Bytes> ofHosts;
    for (auto first = received.begin(); first != received.end(); first += neighbours)
      ofHosts.push_back(neighbours == 1 ? *first : sumOf({first, first + neighbours}, type));
    expected = sumOf(ofHosts, type);
  }

  Bytes source = contents(rank, type, 0, scatters ? piece * group.size() : piece);
  Bytes separate(expected.size());
  Bytes &destination = inPlace ? source : separate;
  communicator.prepare(1, CollectiveArguments{kind, source.data(), destination.data(),
                                              std::max(source.size(), expected.size()), type,
                                              group})();
  require(destination == expected,
          fmt::format("{} of {} x {} over {} by {}", EnumNameCollectiveKind(kind), piece,
                      plan::typeName(type), group.size(), group.stride()));
}

TEST(Communicator, EveryKindAndTypeHasTheBitsOfAnOrderedFloat32Sum) {
  for (int worldSize : {1, 2, 3, 5})
    onRanks(worldSize, [&](Communicator &communicator) {
      for (DType type : {DType::F32, DType::BF16, DType::F16, DType::I64})
        for (size_t piece : {size_t{1}, cpu::kSlotBytes / 2 + 1}) {
          for (CollectiveKind kind : plan::EnumValuesCollectiveKind())
            checkCollective(communicator, kind, type, {1, static_cast<uint32_t>(worldSize)}, piece);
          checkCollective(communicator, CollectiveKind::AllReduce, type,
                          {1, static_cast<uint32_t>(worldSize)}, piece, true);
        }
    });
}

/// Across hosts, each host's part travels in the terms' own type.
void checkTotal(Communicator &communicator, DType type, uint32_t ranks, int neighbours,
                plan::Total total) {
  constexpr size_t kPiece = cpu::kSlotBytes / 2 + 1;
  int rank = communicator.rank();
  Bytes destination = contents(rank, DType::F32, /*first=*/7, kPiece);

  std::vector<Bytes> received;
  for (int first = 0; std::cmp_less(first, ranks); first += neighbours) {
    std::vector<Bytes> ofHost;
    for (int member = first; member < first + neighbours; ++member)
      ofHost.push_back(contents(member, type, kPiece * rank, kPiece));
    received.push_back(sumOf(ofHost, type));
  }

  std::vector<float> expected(kPiece);
  for (size_t index = 0; index < kPiece; ++index) {
    for (const Bytes &term : received)
      expected[index] += kernels::loadFloat(term.data(), plan::floatType(type), index);
    if (total == plan::Total::Add)
      expected[index] += kernels::loadFloat(destination.data(), kernels::FloatType::F32, index);
  }

  Bytes source = contents(rank, type, 0, kPiece * ranks);
  communicator.prepare(1, CollectiveArguments{CollectiveKind::ReduceScatter, source.data(),
                                              destination.data(), source.size(), type,
                                              Group(1, ranks), total})();
  require(std::ranges::equal(destination, std::as_bytes(std::span(expected))),
          fmt::format("{} of {}", EnumNameTotal(total), plan::typeName(type)));
}

TEST(Communicator, AReduceScatterStartsOrAddsToAFloat32Total) {
  for (auto [ranks, ranksPerHost] : {std::pair(2, 0), {3, 0}, {2, 1}, {4, 2}}) {
    auto check = [&](Communicator &communicator) {
      for (DType type : {DType::F32, DType::BF16})
        for (plan::Total total : {plan::Total::Start, plan::Total::Add})
          checkTotal(communicator, type, ranks, std::max(ranksPerHost, 1), total);
    };
    onRanks(ranks, check, ranksPerHost);
  }
}

TEST(Communicator, BuffersMayBeLargerThanTheRing) {
  onRanks(2, [](Communicator &communicator) {
    for (CollectiveKind kind : plan::EnumValuesCollectiveKind())
      checkCollective(communicator, kind, DType::F32, {1, 2},
                      cpu::kSlots * cpu::kSlotBytes / 2 + 3);
  });
}

TEST(Communicator, SixteenRanksChangeGroupsFreely) {
  onRanks(16, [](Communicator &communicator) {
    for (size_t piece : {3, 9000})
      for (CollectiveKind kind : plan::EnumValuesCollectiveKind())
        for (Group group : {Group(1, 16), Group(1, 4), Group(4, 4), Group(2, 2), Group(8, 2)})
          checkCollective(communicator, kind, DType::F32, group, piece);
  });
}

TEST(Communicator, GroupsSpanHostsInEveryWay) {
  struct Case {
    Group group;
    int neighbours;
  };
  auto check = [](int worldSize, int ranksPerHost, const std::vector<Case> &cases) {
    auto body = [&](Communicator &communicator) {
      for (auto [group, neighbours] : cases)
        for (DType type : {DType::BF16, DType::I64}) {
          for (CollectiveKind kind : plan::EnumValuesCollectiveKind())
            checkCollective(communicator, kind, type, group, 301, false, neighbours);
          checkCollective(communicator, CollectiveKind::AllReduce, type, group, 7, true,
                          neighbours);
        }
    };
    onRanks(worldSize, body, ranksPerHost);
  };
  check(2, 1, {{{1, 2}, 1}});
  check(6, 2, {{{1, 6}, 2}, {{1, 2}, 2}, {{2, 3}, 1}, {{1, 3}, 1}, {{3, 2}, 1}});
  check(8, 4, {{{2, 4}, 2}, {{2, 2}, 2}, {{1, 8}, 4}});
}

TEST(Communicator, ASumAcrossHostsMayBeLargerThanItsBuffers) {
  auto body = [](Communicator &communicator) {
    constexpr size_t kPiece = (size_t{1} << 18) + 3; // of 8 bytes: past a lane of 2 MiB
    checkCollective(communicator, CollectiveKind::ReduceScatter, DType::I64, {1, 4}, kPiece);
    checkCollective(communicator, CollectiveKind::AllReduce, DType::I64, {1, 4}, kPiece, true);
    checkCollective(communicator, CollectiveKind::AllReduce, DType::I64, {2, 2}, kPiece, true);
  };
  onRanks(4, body, 2);
}

/// Each member writes `mark`, and must find it in every member's slot.
struct MarkPass final : cpu::Pass {
  MarkPass(size_t count, uint8_t mark, bool late)
      : count(count), mark(std::byte{mark}), late(late) {}

  size_t rounds() const override { return count; }
  void write(size_t, std::byte *slot) const override { *slot = mark; }
  void read(size_t, std::span<const std::byte *const> slots) const override {
    if (late)
      usleep(50'000);
    for (const std::byte *slot : slots)
      require(*slot == mark, "a slot is unchanged until it is read");
  }

  size_t count;
  std::byte mark;
  bool late;
};

TEST(Staging, ASlotIsKeptUntilItsEarlierGroupHasReadIt) {
  // Rank 2 is late to read rank 0's slot, while ranks 0 and 1 go on to fill their rings.
  SharedArray<cpu::Outbox> outboxes(4);
  runRanks(4, [&](int rank) {
    cpu::Staging staging(outboxes, 4, rank, 120);
    staging.run(MarkPass(1, 1, rank == 2), {2, 2});
    staging.run(MarkPass(size_t{2} * cpu::kSlots, 2, false), {1, 2});
  });
}

TEST(Communicator, AnExchangeMovesUnevenTransfersAndCountsOnlyWhatLeaves) {
  struct Move {
    int sender, receiver;
    size_t elements;
  };
  const std::vector<Move> moves{{0, 1, 50000}, {0, 0, 7}, {0, 2, 400000}, {2, 1, 1}, {0, 1, 9}};
  auto body = [&](Communicator &communicator) {
    int rank = communicator.rank();
    std::deque<Bytes> sources, destinations;
    ExchangeArguments exchange;
    for (const Move &move : moves) {
      Bytes &source =
          sources.emplace_back(contents(rank, DType::F32, move.elements, move.elements));
      exchange.transfers.push_back({source.data(), destinations.emplace_back(source.size()).data(),
                                    source.size(), move.sender, move.receiver});
    }
    communicator.prepare(1, exchange)();
    for (size_t index = 0; index < moves.size(); ++index) {
      auto [sender, receiver, elements] = moves[index];
      require(destinations[index] == (rank == receiver
                                          ? contents(sender, DType::F32, elements, elements)
                                          : Bytes(elements * 4)),
              "only the receiver gets a transfer");
    }
    const uint64_t sent[] = {4 * 450009, 0, 4, 0};
    require(communicator.traffic().collectives == 1 &&
                communicator.traffic().sentBytes == sent[rank],
            "the traffic is counted");
  };
  for (int ranksPerHost : {0, 1, 2})
    onRanks(4, body, ranksPerHost);
}

TEST(Communicator, TheSilentRankIsNamedThoughOthersWaitForThoseWhoWaitForIt) {
  auto body = [](Communicator &communicator) {
    if (communicator.rank() == 3)
      pause();
    for (Group group : {Group(2, 2), Group(1, 2)})
      checkCollective(communicator, CollectiveKind::AllReduce, DType::F32, group, 1);
  };
  for (int ranksPerHost : {0, 2})
    EXPECT_THAT([&] { onRanks(4, body, ranksPerHost, 1); },
                testing::ThrowsMessage<Error>(testing::StartsWith("rank 3 has been silent")));
}

} // namespace
} // namespace zerocc::test
