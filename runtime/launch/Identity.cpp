// Encodes a process's identity, and words how two of them differ.

#include "runtime/launch/Identity.h"

#include "runtime/base/Hash.h"
#include "runtime/launch/Connection.h"

#include <algorithm>
#include <sstream>

namespace zerocc::runtime {
namespace {

constexpr std::string_view kOwnFlags[] = {"--cuda_graphs", "--data",       "--dataset_dir",
                                          "--eval_data",   "--output_dir", "--profile",
                                          "--threads",     "--timeout",    "--tokenized_path"};

uint64_t fingerprint(const plan::Plan &original) {
  std::unique_ptr<plan::PlanT> plan(original.UnPack());
  plan->cpu = plan->hardware = plan->tools_path = "";
  plan->cpu_features.clear();
  plan->cubins.clear();
  plan->ptx.clear();
  plan->prediction.reset();
  plan->memory->limit = 0;
  for (const std::unique_ptr<plan::KernelT> &kernel : plan->kernels)
    kernel->work_items = 0;

  flatbuffers::FlatBufferBuilder bytes;
  bytes.Finish(plan::Plan::Pack(bytes, plan.get()));
  return hashName({reinterpret_cast<const char *>(bytes.GetBufferPointer()), bytes.GetSize()});
}

} // namespace

Identity::Identity(const std::vector<std::string> &words) {
  for (const std::string &word : words)
    if (std::ranges::count(kOwnFlags, word.substr(0, word.find('='))) == 0)
      flags.push_back(word);
}

Identity::Identity(const std::vector<std::string> &words, const plan::Plan &plan)
    : Identity(words) {
  planHash = fingerprint(plan);
}

std::string Identity::encode() const {
  Note<uint64_t> note{planHash};
  for (const std::string &flag : flags)
    note.text.append(flag).push_back('\0');
  return note.encode();
}

Identity Identity::decode(std::string_view message) {
  Note<uint64_t> note = Note<uint64_t>::decode(message);
  Identity identity;
  identity.planHash = note.fields;
  std::istringstream words(note.text);
  for (std::string flag; std::getline(words, flag, '\0');)
    identity.flags.push_back(flag);
  return identity;
}

std::string Identity::differenceFrom(const Identity &rankZero) const {
  if (planHash != rankZero.planHash)
    return "runs another plan than rank 0; copy one binary to all hosts, or give `zerocc train` "
           "the same model, config and flags on all";

  for (const std::string &flag : flags)
    if (std::ranges::count(rankZero.flags, flag) == 0)
      return fmt::format("was given '{}', and rank 0 was not; give all ranks the same flags", flag);
  for (const std::string &flag : rankZero.flags)
    if (std::ranges::count(flags, flag) == 0)
      return fmt::format("was not given '{}', and rank 0 was; give all ranks the same flags", flag);
  return "";
}

} // namespace zerocc::runtime
