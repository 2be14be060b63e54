// The bytes that one step puts on each link, and what ZeRO++, MiCS and offload spare.

#ifndef ZEROCC_TOOLS_DUMP_LINKS_H
#define ZEROCC_TOOLS_DUMP_LINKS_H

#include "runtime/formats/Traffic.h"

namespace zerocc::report {

/// Each op of an entry, which may be null, with the number of times it runs.
std::vector<std::pair<const plan::Op *, int64_t>> opsOf(const plan::Entry *entry);
inline auto stepOps(const plan::Plan &plan) { return opsOf(plan::findEntry(plan, "step")); }

/// What the ranks of the busiest node send to one another, and to other nodes.
struct NodeTraffic {
  uint64_t within = 0, leaving = 0;
};
NodeTraffic nodeTraffic(const plan::Plan &plan);

/// What the busiest rank copies between its device and the host, and between the host and the disk.
struct OffloadTraffic {
  uint64_t toHost = 0, fromHost = 0, toDisk = 0, fromDisk = 0;
};
OffloadTraffic offloadTraffic(const plan::Plan &plan);

/// A name in JSON, and the same for a reader.
struct Term {
  std::string_view key, words;
};

/// How much more of `resource` the plan would take without `option`, all else being the same.
struct Saving {
  Term option, resource;
  uint64_t bytes;
};
/// Only those above zero.
std::vector<Saving> savings(const plan::Plan &plan);

} // namespace zerocc::report

#endif // ZEROCC_TOOLS_DUMP_LINKS_H
