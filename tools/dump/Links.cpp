// Counts the traffic between nodes and for offload, and what each option saves.

#include "tools/dump/Links.h"

#include "kernels/Layout.h"

#include <functional>
#include <map>

namespace zerocc::report {
namespace {

using plan::CollectiveKind;
using plan::Place;

constexpr Term kQuantizedWeights{"quantized_weights", "quantised weights"};
constexpr Term kQuantizedGradients{"quantized_gradients", "quantised gradients"};
constexpr Term kGroupGathers{"group_gathers", "gathers within a group"};
constexpr Term kQuantizedFrozen{"quantized_frozen_weights", "quantised frozen weights"};
constexpr Term kHostOffload{"host_offload", "state on the host"};
constexpr Term kDiskOffload{"disk_offload", "state on the disk"};

constexpr Term kWithin{"intra_node_bytes_per_step", "less a step within a node"};
constexpr Term kLeaving{"inter_node_bytes_per_step", "less a step between nodes"};
constexpr Term kStored{"stored_bytes", "less stored by a rank"};
constexpr Term kDevice{"device_bytes", "less on a device"};

/// As much of a collective as its traffic depends on.
struct Shape {
  CollectiveKind kind;
  plan::DType type;
  plan::Group group;
  uint64_t wholeBytes;
};

uint64_t excess(uint64_t value, uint64_t over) { return value - std::min(value, over); }

/// Adds to each node what it sends when every group runs a collective on `wholeBytes`.
void addCollective(std::vector<NodeTraffic> &nodes, const plan::Plan &plan, CollectiveKind kind,
                   plan::Group group, uint64_t wholeBytes) {
  uint32_t perNode = plan.ranks_per_node();
  std::map<std::pair<uint32_t, int>, uint64_t> members; // by node, and by the group's first rank
  for (uint32_t rank = 0; rank < plan.world_size(); ++rank)
    ++members[{rank / perNode, plan::groupMember(group, rank, 0)}];
  std::map<int, uint64_t> nodesSpanned;
  for (const auto &[place, count] : members)
    ++nodesSpanned[place.second];
  for (const auto &[place, count] : members) {
    uint64_t leaving = kind == CollectiveKind::AllToAll
                           ? count * (group.size() - count) * (wholeBytes / group.size())
                           : plan::sentBytes(kind, wholeBytes, nodesSpanned[place.second]);
    nodes[place.first].leaving += leaving;
    nodes[place.first].within +=
        excess(count * plan::sentBytes(kind, wholeBytes, group.size()), leaving);
  }
}

/// The traffic if each collective were as `change` leaves it.
NodeTraffic nodeTrafficIf(const plan::Plan &plan, const std::function<void(Shape &)> &change) {
  uint32_t perNode = plan.ranks_per_node();
  std::vector<NodeTraffic> nodes((plan.world_size() - 1) / perNode + 1);
  std::map<std::tuple<CollectiveKind, uint32_t, uint32_t>, uint64_t> wholeBytes;
  for (auto [op, runs] : stepOps(plan)) {
    if (const plan::Collective *collective = op->command_as_Collective()) {
      Shape shape{collective->kind(), collective->type(), plan::groupOrAlone(collective->group()),
                  plan::wholeBytes(*collective)};
      change(shape);
      wholeBytes[{shape.kind, shape.group.stride(), shape.group.size()}] += runs * shape.wholeBytes;
    } else if (const plan::Exchange *exchange = op->command_as_Exchange()) {
      for (const plan::Transfer *transfer : plan::items(exchange->transfers())) {
        uint32_t sender = transfer->sender(), receiver = transfer->receiver();
        NodeTraffic &node = nodes[sender / perNode];
        (sender / perNode == receiver / perNode ? node.within : node.leaving) +=
            runs * plan::sentBytes(sender, sender, receiver, transfer->source().bytes());
      }
    }
  }
  for (const auto &[key, bytes] : wholeBytes) {
    auto [kind, stride, size] = key;
    addCollective(nodes, plan, kind, {stride, size}, bytes);
  }
  return {std::ranges::max(nodes, {}, &NodeTraffic::within).within,
          std::ranges::max(nodes, {}, &NodeTraffic::leaving).leaving};
}

/// The size in the training type of what takes `bytes` in `type`, if that is quantised.
uint64_t unquantized(const plan::Plan &plan, plan::DType type, uint64_t bytes) {
  if (!plan::isQuantized(type))
    return bytes;
  kernels::StoredType stored = plan::storedType(type);
  uint64_t blocks = bytes / stored.blockBytes();
  return blocks * plan::bytesFor(plan.training()->type(), stored.blockElements);
}

void addTrafficSavings(std::vector<Saving> &list, const plan::Plan &plan) {
  NodeTraffic planned = nodeTraffic(plan);
  for (bool gathers : {true, false}) {
    NodeTraffic plain = nodeTrafficIf(plan, [&](Shape &shape) {
      if ((shape.kind == CollectiveKind::AllGather) == gathers)
        shape.wholeBytes = unquantized(plan, shape.type, shape.wholeBytes);
    });
    Term option = gathers ? kQuantizedWeights : kQuantizedGradients;
    list.push_back({option, kWithin, excess(plain.within, planned.within)});
    list.push_back({option, kLeaving, excess(plain.leaving, planned.leaving)});
  }

  NodeTraffic overWorld = nodeTrafficIf(plan, [&](Shape &shape) {
    if (shape.kind != CollectiveKind::AllGather || shape.group.size() == 1)
      return;
    // A gather across groups only feeds those within them, and would go with them.
    if (shape.group.stride() > 1)
      shape.wholeBytes = 0;
    shape.group = {1, plan.world_size()};
  });
  list.push_back({kGroupGathers, kLeaving, excess(overWorld.leaving, planned.leaving)});
}

void addMemorySavings(std::vector<Saving> &list, const plan::Plan &plan) {
  std::map<Place, uint64_t> held;
  uint64_t quantized = 0;
  for (const plan::Bucket *bucket : plan::items(plan.buckets())) {
    if (uint64_t bytes = plan::byteCount(bucket->storage()); bytes > 0) {
      held[bucket->storage()->place()] += bytes;
      quantized += excess(unquantized(plan, bucket->type(), bytes), bytes);
    }
    for (const plan::Span *moment : plan::items(bucket->moments()))
      held[moment->place()] += moment->bytes();
  }
  list.push_back({kQuantizedFrozen, kStored, quantized});
  list.push_back({kHostOffload, kDevice, held[Place::Host]});
  list.push_back({kDiskOffload, kDevice, held[Place::Disk]});
}

} // namespace

std::vector<std::pair<const plan::Op *, int64_t>> opsOf(const plan::Entry *entry) {
  std::vector<std::pair<const plan::Op *, int64_t>> ops;
  for (const plan::Section *section : plan::items(entry ? entry->sections() : nullptr))
    for (const plan::Op *op : plan::items(section->ops()))
      if (section->trips() > 0)
        ops.emplace_back(op, section->trips());
  return ops;
}

NodeTraffic nodeTraffic(const plan::Plan &plan) {
  return nodeTrafficIf(plan, [](Shape &) {});
}

OffloadTraffic offloadTraffic(const plan::Plan &plan) {
  std::map<std::pair<Place, Place>, std::map<int, uint64_t>> copied; // by direction, then by rank
  for (auto [op, runs] : stepOps(plan))
    if (const plan::Copy *copy = op->command_as_Copy(); copy && plan::byteCount(copy->source()) > 0)
      copied[{copy->source()->place(), copy->destination()->place()}][op->rank()] +=
          runs * copy->source()->bytes();
  auto most = [&](Place from, Place to) {
    uint64_t byAll = 0, byOne = 0;
    for (auto [rank, bytes] : copied[{from, to}]) {
      uint64_t &largest = rank < 0 ? byAll : byOne;
      largest = std::max(largest, bytes);
    }
    return byAll + byOne;
  };
  return {most(Place::Device, Place::Host), most(Place::Host, Place::Device),
          most(Place::Host, Place::Disk), most(Place::Disk, Place::Host)};
}

std::vector<Saving> savings(const plan::Plan &plan) {
  std::vector<Saving> list;
  addTrafficSavings(list, plan);
  addMemorySavings(list, plan);
  std::erase_if(list, [](const Saving &saving) { return saving.bytes == 0; });
  return list;
}

} // namespace zerocc::report
