// What version 3 of the token file adds: a checksum, origins and a description.

#include "test/runtime/Support.h"

#include "runtime/data/Dataset.h"
#include "runtime/formats/TokenDescription.h"

#include <fstream>
#include <set>
#include <zlib.h>

namespace zerocc::test {
namespace {

using namespace runtime;

template <typename T>
void append(std::string &bytes, const std::vector<T> &values) {
  bytes.append(reinterpret_cast<const char *>(values.data()), values.size() * sizeof(T));
}

/// Each document is its origin twice, as tokens and as labels.
std::string tokenFile(const std::vector<uint64_t> &origins, std::string_view description = "{}") {
  std::vector<int32_t> tokens;
  std::vector<uint64_t> ends;
  for (uint64_t origin : origins) {
    tokens.insert(tokens.end(), 2, static_cast<int32_t>(origin));
    ends.push_back(tokens.size());
  }

  std::string bytes = "ZCCT";
  append<uint32_t>(bytes, {3});
  append<uint64_t>(bytes, {tokens.size(), ends.size(), tokens.size()});
  append(bytes, tokens);
  append(bytes, tokens);
  append(bytes, ends);
  append<uint64_t>(bytes, {origins.size(), description.size()});
  append(bytes, origins);
  bytes += description;

  auto checksum = crc32_z(0, reinterpret_cast<const Bytef *>(bytes.data()), bytes.size());
  append<uint32_t>(bytes, {static_cast<uint32_t>(checksum)});
  return bytes;
}

class TokenFile : public ScratchTest {
protected:
  Dataset load(std::string_view contents, DataOptions options = {}) const {
    options.scratchFolder = folder;
    return {write("a.tokens", contents), {kToyRowLength, kToyVocabulary}, {}, options};
  }

  /// Unlike `write`, it keeps the file that a run has open.
  void overwrite(std::string_view contents) const {
    std::ofstream(folder / "a.tokens") << contents;
  }

  static std::multiset<int32_t> originsOf(const Dataset &data) {
    std::multiset<int32_t> origins;
    for (int64_t index = 0; index < data.size(); ++index)
      for (Dataset::Piece piece : data.pieces(data.row(index)))
        origins.insert(piece.ids[0]);
    return origins;
  }
};

TEST_F(TokenFile, AnyDamageIsNoticed) {
  std::string whole = tokenFile({0, 0, 1}, R"({"stop_tokens": [1]})");
  EXPECT_EQ(load(whole).description(), R"({"stop_tokens": [1]})");

  for (size_t at = 0; at < whole.size(); ++at) {
    std::string flipped = whole;
    flipped[at] ^= 1;
    EXPECT_THAT([&] { load(flipped); }, failsWith("a.tokens")) << at;
    EXPECT_THAT([&] { load(whole.substr(0, at)); }, failsWith("a.tokens")) << at;
  }
}

TEST_F(TokenFile, MaxSamplesCountsTheRowsOfTheData) {
  EXPECT_THAT(originsOf(load(tokenFile({0, 0, 2, 2, 2, 3}), {.maxSamples = 2})),
              testing::ElementsAre(0, 0, 2, 2, 2));
}

TEST_F(TokenFile, NoRowIsBothHeldOutAndLearnt) {
  std::vector<uint64_t> origins{0, 0, 0, 2, 3, 3, 7, 8, 0, 2, 3, 7};
  std::set<std::multiset<int32_t>> draws;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Dataset data = load(tokenFile(origins), {.packing = seed % 2 == 0});
    std::multiset<int32_t> held = originsOf(data.holdOut(2, seed)), learnt = originsOf(data);

    EXPECT_EQ(std::set(held.begin(), held.end()).size(), 2);
    EXPECT_EQ(held.size() + learnt.size(), origins.size());
    EXPECT_TRUE(
        std::ranges::none_of(held, [&](int32_t origin) { return learnt.contains(origin); }));
    draws.insert(held);
  }
  EXPECT_GT(draws.size(), 1);
  EXPECT_THAT([&] { load(tokenFile(origins)).holdOut(5, 0); }, failsWith("none of the 5 rows"));
}

TEST_F(TokenFile, AChangeDuringTheRunIsNamed) {
  Dataset data = load(tokenFile({1, 2}));
  auto touch = [&] {
    fs::last_write_time(folder / "a.tokens",
                        fs::last_write_time(folder / "a.tokens") - std::chrono::hours(1));
  };
  touch();
  data.checkUnchanged();

  overwrite(tokenFile({2, 1}));
  EXPECT_THAT([&] { data.checkUnchanged(); }, failsWith("a.tokens", "changed"));
  overwrite("");
  EXPECT_THAT([&] { data.checkUnchanged(); }, failsWith("a.tokens", "changed"));
  EXPECT_EXIT(originsOf(data), testing::ExitedWithCode(1), "a.tokens: the file changed");
}

TEST_F(TokenFile, AFileThatIsReplacedKeepsItsContents) {
  Dataset data = load(tokenFile({1, 2}));
  fs::rename(write("new", tokenFile({3})), folder / "a.tokens");
  data.checkUnchanged();
  EXPECT_THAT(originsOf(data), testing::ElementsAre(1, 2));
}

TEST_F(TokenFile, ADescriptionThatIsDamagedIsNamed) {
  for (const char *text : {"[]", R"({"stop_tokens": ["a"]})", R"({"special_tokens": {"a": "b"}})"})
    EXPECT_THAT([&] { TokenDescription(text, "a.tokens"); }, failsWith("a.tokens", "damaged"));
  EXPECT_THAT([] { TokenDescription(R"({"chat_templates": {"../a": "b"}})", "a.tokens"); },
              failsWith("'../a'"));
}

} // namespace
} // namespace zerocc::test
