// An input is a manifest's members, a NUL, a shard's index, a NUL and its data. Checksums are put
// right, or they would stop every input at the door.

#include "runtime/base/Error.h"
#include "runtime/base/Hash.h"
#include "runtime/formats/CheckpointShards.h"
#include "test/fuzz/Fuzz.h"

using namespace zerocc::runtime;

static std::string takePart(std::string_view &bytes) {
  std::string part(bytes.substr(0, bytes.find('\0')));
  bytes.remove_prefix(std::min(bytes.size(), part.size() + 1));
  return part;
}

static void fillIn(std::string &text, std::string_view mark, uint64_t value) {
  if (size_t place = text.find(mark); place != std::string::npos)
    text.replace(place, mark.size(), std::to_string(value));
}

void zerocc::fuzz(std::string_view bytes) {
  std::string members = takePart(bytes), index = takePart(bytes);
  fillIn(index, "$C", hashName(bytes));
  fillIn(members, "$D", bytes.size());
  fillIn(members, "$I", index.size());
  fillIn(members, "$C", hashName(index));
  fuzzFile(shardPath("", 0), std::string(bytes) + index);
  Checkpoint checkpoint(fuzzFile(kManifestName, sealManifest(members)).parent_path());
  CheckpointReader reader(checkpoint);
  for (const auto &[name, tensor] : checkpoint.manifest.tensors)
    reader.verify("master/" + name);
  formatManifest(checkpoint.manifest);
}
