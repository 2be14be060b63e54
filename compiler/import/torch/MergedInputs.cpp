// Reads an archive's example inputs, to find a tensor that was given twice.

#include "compiler/import/torch/MergedInputs.h"

#include "runtime/base/Error.h"

#include <algorithm>

namespace zerocc::torch {
namespace {

/// The unsigned little-endian number in `bytes`.
size_t numberIn(std::string_view bytes) {
  size_t number = 0;
  for (char byte : std::views::reverse(bytes))
    number = number << 8 | static_cast<unsigned char>(byte);
  return number;
}

/// The example's pickle and whatever follows it, or nothing if the archive has not kept it.
std::string readExample(const Archive &archive) {
  constexpr uint64_t kMostBytes = 1 << 20;
  Archive::Payload payload{.member = "data/sample_inputs/model.pt"};
  if (!archive.has(payload.member))
    return "";
  payload.meta.type = runtime::NumberType::ofTorchCode(1); // bytes
  runtime::StoredTensor stored = archive.open(payload);
  uint64_t rest = std::filesystem::file_size(archive.path()) - stored.offset;
  std::string bytes(std::min(rest, kMostBytes), '\0');
  stored.file->read(stored.offset, std::as_writable_bytes(std::span(bytes)));

  // The example is a ZIP file of its own, whose first member is the pickle.
  constexpr size_t kNameLengthAt = 26, kExtraLengthAt = 28, kNameAt = 30;
  if (bytes.size() < kNameAt)
    return "";
  size_t name = numberIn(bytes.substr(kNameLengthAt, 2));
  size_t start = kNameAt + name + numberIn(bytes.substr(kExtraLengthAt, 2));
  bool isPickle = start < bytes.size() && bytes.substr(kNameAt, name).ends_with("/data.pkl");
  return isPickle ? bytes.substr(start) : "";
}

/// The length of what follows an opcode of pickle's protocol 2, at the start of `rest`. It is npos
/// for one that no example of tensors and plain values has.
size_t argumentLength(char opcode, std::string_view rest) {
  constexpr std::pair<std::string_view, size_t> kFixed[] = {
      {"()]}NQRabestu\x81\x85\x86\x87\x88\x89", 0}, {"Khq\x80", 1}, {"M", 2}, {"Jjr", 4}, {"G", 8}};
  for (auto [opcodes, length] : kFixed)
    if (opcodes.find(opcode) != opcodes.npos)
      return length;

  switch (opcode) {
  case 'X': // a string
    return 4 + numberIn(rest.substr(0, 4));
  case '\x8a': // a long integer
    return 1 + numberIn(rest.substr(0, 1));
  case 'c': { // a module and a name in it, each on a line
    size_t end = rest.find('\n', rest.find('\n') + 1);
    return end == rest.npos ? end : end + 1;
  }
  default:
    return rest.npos;
  }
}

/// How many different tensors `pickle` holds, or 0 if it does not tell. It is scanned, never run.
/// Each tensor names its storage once, and one that comes again only refers back to the first time.
int64_t countTensors(std::string_view pickle) {
  constexpr char kStorage = 'Q', kStop = '.';
  int64_t count = 0;
  while (!pickle.empty()) {
    char opcode = pickle.front();
    pickle.remove_prefix(1);
    if (opcode == kStop)
      return count;
    count += opcode == kStorage;
    pickle.remove_prefix(std::min(argumentLength(opcode, pickle), pickle.size()));
  }
  return 0;
}

/// A later input that export may have put in the place of the `unused` one, or null.
const Input *findTwin(const Input &unused, const Program &program) {
  const TensorMeta &meta = program.graph.tensors.at(unused.value);
  for (const Input &other : std::span(program.inputs).subspan(&unused - program.inputs.data())) {
    const TensorMeta &twin = program.graph.tensors.at(other.value);
    if (other.role == Input::Data && other.isUsed && twin.shape == meta.shape &&
        twin.type == meta.type)
      return &other;
  }
  return nullptr;
}

} // namespace

void checkForMergedInputs(const Archive &archive, const Program &program) {
  for (const Input &input : program.inputs) {
    const Input *twin =
        input.role == Input::Data && !input.isUsed ? findTwin(input, program) : nullptr;
    if (twin == nullptr)
      continue;
    if (countTensors(readExample(archive)) ==
        std::ranges::count(program.inputs, Input::Data, &Input::role))
      return;
    fail("{}: the loss does not depend on '{}'. If the example gave one tensor for it and for "
         "'{}', export took them for the same input; give a clone. Otherwise leave it out, or "
         "export with zerocc-export",
         archive.path().string(), input.name, twin->name);
  }
}

} // namespace zerocc::torch
