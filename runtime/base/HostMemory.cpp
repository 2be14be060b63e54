// Containers and Slurm limit memory through control groups, whose files cgroups(7) describes. A
// machine may have the first version's hierarchy, the second's, or both.

#include "runtime/base/HostMemory.h"

#include <algorithm>
#include <fstream>
#include <optional>
#include <sstream>
#include <unistd.h>
#include <vector>

namespace fs = std::filesystem;

namespace zerocc {
namespace {

constexpr uint64_t kUnlimited = UINT64_MAX;

struct Hierarchy {
  std::string_view fileSystem;
  /// How /proc lists it. The second version has one hierarchy for all controllers, and names none.
  std::string_view controller;
  std::string_view limitFile;
};

constexpr Hierarchy kHierarchies[] = {{"cgroup", "memory", "memory.limit_in_bytes"},
                                      {"cgroup2", "", "memory.max"}};

/// A container's mount shows only the groups below its own.
struct Mount {
  fs::path topGroup, folder;
};

bool listHas(const std::string &commaSeparated, std::string_view word) {
  return ("," + commaSeparated + ",").find("," + std::string(word) + ",") != std::string::npos;
}

/// Each line reads NUMBER:CONTROLLERS:GROUP.
std::optional<fs::path> ownGroup(const fs::path &root, const Hierarchy &hierarchy) {
  std::ifstream file(root / "proc/self/cgroup");
  std::string number, controllers, group;
  while (std::getline(file, number, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, group))
    if (listHas(controllers, hierarchy.controller))
      return group;
  return std::nullopt;
}

/// Each line reads ID PARENT DEVICE TOP FOLDER ... - TYPE SOURCE OPTIONS.
std::vector<Mount> mountsOf(const fs::path &root, const Hierarchy &hierarchy) {
  std::vector<Mount> mounts;
  std::ifstream file(root / "proc/self/mountinfo");
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    std::string skipped, top, folder, type, options;
    fields >> skipped >> skipped >> skipped >> top >> folder;
    while (fields && skipped != "-")
      fields >> skipped;
    fields >> type >> skipped >> options;

    if (type == hierarchy.fileSystem &&
        (hierarchy.controller.empty() || listHas(options, hierarchy.controller)))
      mounts.push_back({top, root / fs::path(folder).relative_path()});
  }
  return mounts;
}

/// A group without a limit lacks the file, or has "max" in it.
uint64_t readLimit(const fs::path &file) {
  uint64_t bytes = 0;
  return std::ifstream(file) >> bytes ? bytes : kUnlimited;
}

/// The limit of every group above this process's binds it too.
uint64_t leastLimit(const Mount &mount, const fs::path &group, std::string_view limitFile) {
  fs::path below = group.lexically_relative(mount.topGroup);
  if (below.empty() || *below.begin() == "..")
    return kUnlimited; // the mount shows other groups

  fs::path folder = mount.folder;
  uint64_t least = readLimit(folder / limitFile);
  for (const fs::path &name : below) {
    folder /= name;
    least = std::min(least, readLimit(folder / limitFile));
  }
  return least;
}

} // namespace

uint64_t usableHostBytes(const fs::path &root) {
  uint64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const Hierarchy &hierarchy : kHierarchies)
    if (std::optional<fs::path> group = ownGroup(root, hierarchy))
      for (const Mount &mount : mountsOf(root, hierarchy))
        bytes = std::min(bytes, leastLimit(mount, *group, hierarchy.limitFile));
  return bytes;
}

} // namespace zerocc
