// Speaks the wire protocol of PyTorch's TCP store.

#include "runtime/launch/TorchStore.h"

namespace zerocc::runtime {
namespace {

/// The store's commands, and the number that the first of them must carry.
constexpr char kValidate = 0, kSet = 1, kAdd = 4;
constexpr uint32_t kMagic = 0x3C85F7CE;
constexpr double kAnswerSeconds = 30;

std::string sized(const std::string &text) { return Note<uint64_t>{text.size(), text}.encode(); }

} // namespace

TorchStore::TorchStore(Endpoint endpoint, uint64_t job)
    : endpoint(std::move(endpoint)), key(sized(fmt::format("/zerocc/{:x}", job))) {}

int TorchStore::exchange(int port, std::string &whyNot) {
  if (store.isClosed()) {
    store = endpoint.connect(whyNot);
    store.write(kValidate + Note<uint32_t>{kMagic}.encode());
  }
  if (port != 0)
    store.write(kSet + key + sized(std::to_string(port)));
  store.write(kAdd + key + Note<int64_t>{0}.encode()); // unlike a get, it needs no such key

  for (Naps naps; !store.isClosed() && naps.total() < kAnswerSeconds;) {
    if (std::optional<std::string> value = store.read(sizeof(int64_t)))
      return static_cast<int>(Note<int64_t>::decode(*value).fields);
    naps.until({store.interest()});
  }
  store = Connection();
  whyNot = "torchrun's store does not answer; ZEROCC_PORT names a free port to use instead";
  return 0;
}

} // namespace zerocc::runtime
