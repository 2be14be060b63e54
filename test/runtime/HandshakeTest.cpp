#include "test/runtime/Support.h"

#include "runtime/launch/Handshake.h"
#include "runtime/launch/KeyFile.h"
#include "runtime/launch/Processes.h"

#include <future>

namespace zerocc::test {
namespace {

using namespace runtime;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr double kPatience = 120;

Connection knockWith(const Endpoint &host, const std::string &key, std::string &whyNot) {
  return knock(host, [&](std::string_view) { return key; }, kPatience, whyNot);
}

/// A doorkeeper on loopback, at work until it has admitted the guest who says "last".
class Handshake : public testing::Test {
protected:
  Handshake() {
    Listener listener = Listener::atAddress(host.host);
    host.port = listener.port();
    requests = std::async(std::launch::async, [listener = std::move(listener)]() mutable {
      Doorkeeper door(std::move(listener), "the key", "the label", 1);
      std::vector<std::string> heard;
      for (Naps naps; heard.empty() || heard.back() != "last";)
        for (Guest &guest : door.admit(naps))
          heard.push_back(guest.request);
      return heard;
    });
  }

  /// The requests of all who got in.
  std::vector<std::string> finish() {
    Connection last = knockWith(host, "the key", whyNot);
    last.send("last");
    return requests.get();
  }

  Endpoint host{"127.0.0.1"};
  std::string whyNot;
  std::future<std::vector<std::string>> requests;
};

TEST_F(Handshake, AnotherKeyDoesNotGetIn) {
  EXPECT_TRUE(knockWith(host, "another key", whyNot).isClosed());
  EXPECT_THAT(whyNot, HasSubstr("another key"));
  EXPECT_THAT(finish(), ElementsAre("last"));
}

TEST_F(Handshake, SilentAndGarbledCallersHoldNobodyUp) {
  std::vector<Connection> callers(300); // more than there is room for
  for (Connection &caller : callers)
    caller = host.connect(whyNot);

  callers.emplace_back(host.connect(whyNot)).write("GET / HTTP/1.0\r\n\r\n");
  callers.emplace_back(host.connect(whyNot)).write("\x40"); // the start of a length
  for (size_t bytes : {0, 5, 64, 65}) {
    callers.emplace_back(host.connect(whyNot)).send(std::string(bytes, 'x'));
    callers.back().send("let me in");
  }
  EXPECT_THAT(finish(), ElementsAre("last"));
}

TEST_F(Handshake, AProofIsNoGoodAtAnotherPort) {
  Listener between = Listener::atAddress(host.host);
  auto guest = std::async(std::launch::async, [&] {
    std::string reason;
    return knockWith({host.host, between.port()}, "the key", reason).isClosed();
  });

  Connection toHost = host.connect(whyNot);
  std::optional<Connection> toGuest;
  for (Naps naps; !(toGuest = between.accept());)
    naps.until({between.interest()});
  toGuest->send(toHost.await(kPatience));
  toHost.send(toGuest->await(kPatience));
  EXPECT_EQ(toHost.await(kPatience), "");

  // Nor does the guest tell its request to a host that has not proved itself.
  toGuest->send(std::string(32, 'x'));
  EXPECT_TRUE(guest.get());
  EXPECT_THAT(finish(), ElementsAre("last"));
}

using Keys = ScratchTest;

TEST_F(Keys, AKeyIsFreshPrivateAndGoesWithItsObject) {
  {
    KeyFile first(folder), second(folder);
    EXPECT_NE(first.key(), second.key());
    EXPECT_EQ(KeyFile::read(folder, first.number()), first.key());
    EXPECT_EQ(KeyFile::read(folder / "other", first.number()), std::nullopt);
    for (const fs::directory_entry &file : fs::directory_iterator(folder))
      EXPECT_EQ(file.status().permissions(), fs::perms::owner_read | fs::perms::owner_write);
  }
  EXPECT_TRUE(fs::is_empty(folder));
}

TEST_F(Keys, AKeyThatOthersCanReadNeedsTheUsersSecret) {
  KeyFile file(folder);
  fs::permissions(*fs::directory_iterator(folder), fs::perms::all);
  EXPECT_THAT([&] { file.checkPrivate(); }, failsWith("'--output_dir'", "ZEROCC_SECRET"));

  runInChild("a test", [&] {
    setenv("ZEROCC_SECRET", "text", 1);
    file.checkPrivate();
    require(KeyFile::read(folder, file.number()) == file.key() + "text", "the secret counts");
  });
}

TEST_F(Keys, AnotherUsersFileIsNoKey) {
  KeyFile file(folder);
  if (chown(fs::directory_iterator(folder)->path().c_str(), geteuid() + 1, -1) != 0)
    GTEST_SKIP() << "giving a file away takes root";
  EXPECT_EQ(KeyFile::read(folder, file.number()), std::nullopt);
}

} // namespace
} // namespace zerocc::test
