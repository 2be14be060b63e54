#include "test/runtime/Support.h"

#include "runtime/data/Batches.h"
#include "runtime/data/Hub.h"
#include "runtime/data/PythonTool.h"
#include "runtime/launch/Processes.h"

#include <numeric>

namespace zerocc::test {
namespace {

using namespace runtime;
using plan::InputKind;
using testing::ElementsAre;
using Words = std::vector<int32_t>;

/// Version 1 has no `ends` and no `labels`.
std::string tokenFile(const Words &tokens, uint32_t version = 1, const Words &ends = {},
                      const Words &labels = {}) {
  auto count = [](const Words &list) { return static_cast<int32_t>(list.size()); };
  Words words{0, static_cast<int32_t>(version), count(tokens), 0};
  if (version > 1)
    words.insert(words.end(), {count(ends), 0, count(labels), 0});
  words.insert(words.end(), tokens.begin(), tokens.end());
  words.insert(words.end(), labels.begin(), labels.end());
  if (version > 1)
    words.resize(words.size() + words.size() % 2);
  for (int32_t end : ends)
    words.insert(words.end(), {end, 0});
  return std::string(reinterpret_cast<const char *>(words.data()), 4 * words.size())
      .replace(0, 4, "ZCCT");
}

class Data : public ScratchTest {
protected:
  Dataset load(std::string_view contents, const char *name = "rows.jsonl",
               DataOptions options = {}) const {
    auto tokenize = [this](const fs::path &) { return write("tokens", tokenFile({9, 8, 7, 6})); };
    options.scratchFolder = folder;
    return {write(name, contents), {kToyRowLength, kToyVocabulary}, tokenize, options};
  }

  /// Row i is [i, i].
  Dataset numberedRows(int count) const {
    std::string text;
    for (int index = 0; index < count; ++index)
      text += fmt::format("{{\"input_ids\": [{0}, {0}]}}\n", index);
    return load(text);
  }

  struct Layout {
    int worldSize = 1, microBatch = 1, accumulation = 1;
    bool shuffle = false, neat = false;
  };

  struct Dealer {
    Dealer(const Dataset &data, Layout layout)
        : builder(layout.worldSize), training(describe(builder, layout)),
          batches(data, training, layout.worldSize, 42, layout.shuffle) {}

    static const plan::Training &describe(PlanBuilder &builder, Layout layout) {
      builder.spec.training->micro_batch = layout.microBatch;
      builder.spec.training->accumulation = layout.accumulation;
      builder.spec.training->neat_packing = layout.neat;
      return *builder.finish().training();
    }

    Words input(int64_t step, int rank, InputKind kind, int64_t length = kToyRowLength) {
      batches.select(step);
      Words words(plan::inputBytes(training, kind) / 4, -1);
      batches.write(kind, rank, reinterpret_cast<std::byte *>(words.data()), length);
      return words;
    }

    /// Of `numberedRows`, those that any rank gets in these steps, sorted.
    Words seen(int64_t firstStep, int64_t endStep) {
      Words numbers;
      for (int64_t step = firstStep; step < endStep; ++step)
        for (int rank = 0; std::cmp_less(rank, builder.spec.world_size); ++rank)
          std::ranges::copy_if(input(step, rank, InputKind::Targets), std::back_inserter(numbers),
                               [](int32_t target) { return target != kIgnoredLabel; });
      std::ranges::sort(numbers);
      return numbers;
    }

    PlanBuilder builder;
    const plan::Training &training;
    Batches batches;
  };

  static Words input(const Dataset &data, Layout layout, int64_t step, int rank, InputKind kind) {
    return Dealer(data, layout).input(step, rank, kind);
  }

  static Words upTo(int count) {
    Words numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
  }

  /// The first word of each row of a step, in the order of the global batch.
  static Words globalBatch(const Dataset &data, Layout layout, int64_t step, InputKind kind) {
    Words firsts;
    size_t width = kind == InputKind::RowKeys ? 2 : kToyRowLength;
    for (int trip = 0; trip < layout.accumulation; ++trip)
      for (int rank = 0; rank < layout.worldSize; ++rank)
        for (int row = 0; row < layout.microBatch; ++row)
          firsts.push_back(
              input(data, layout, step, rank, kind)[(trip * layout.microBatch + row) * width]);
    return firsts;
  }
};

TEST_F(Data, RowsAreShiftedPaddedAndCut) {
  testing::internal::CaptureStderr();
  Dataset data = load("\xEF\xBB\xBF{\"input_ids\": [5, 6, 7], \"labels\": [-100, -100, 7]}\r\n\r\n"
                      "{\"input_ids\": [1, 2, 3, 4, 5, 6], \"id\": 3}");
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::HasSubstr("rows.jsonl:3: 1 of 2 rows"));
  auto words = [&](InputKind kind) { return input(data, {.microBatch = 3}, 0, 0, kind); };
  EXPECT_THAT(words(InputKind::InputIds), ElementsAre(5, 6, 7, 0, 1, 2, 3, 4, 0, 0, 0, 0));
  EXPECT_THAT(words(InputKind::Targets),
              ElementsAre(-100, 7, -100, -100, 2, 3, 4, -100, -100, -100, -100, -100));
  EXPECT_THAT(words(InputKind::Positions), ElementsAre(0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3));
  EXPECT_THAT(words(InputKind::Segments), ElementsAre(0, 0, 0, 1, 0, 0, 0, 0, 1, 1, 1, 1));
  EXPECT_THAT(words(InputKind::ExpectedCount), ElementsAre(std::bit_cast<int32_t>(4.0F)));
}

TEST_F(Data, MasksAreFollowedOrRefused) {
  auto with = [&](const char *columns) {
    return load(fmt::format(R"({{"input_ids": [6, 7, 8, 9], {}}})", columns));
  };
  auto targets = [&](const char *columns) {
    return input(with(columns), {}, 0, 0, InputKind::Targets);
  };
  EXPECT_THAT(targets(R"("attention_mask": [1, 1, 0, 0])"), ElementsAre(7, -100, -100, -100));
  EXPECT_THAT(targets(R"("attention_mask": [0, 1, 1, 1], "position_ids": [0, 0, 1, 2])"),
              ElementsAre(8, 9, -100, -100));
  EXPECT_THAT(targets(R"("assistant_masks": [0, 0, 1, 1], "labels": [6, 7, 8, -100])"),
              ElementsAre(-100, 8, -100, -100));
  EXPECT_THAT(targets(R"("completion_mask": [false, false, false, true], "loss_mask": null)"),
              ElementsAre(-100, -100, 9, -100));

  for (auto [columns, cause] : {std::pair{R"("attention_mask": [1, 0, 1, 1])", "zeros between"},
                                {R"("attention_mask": [1, 1, 2, 2])", "'attention_mask' holds 2"},
                                {R"("loss_mask": [1])", "1 'loss_mask' for 4"},
                                {R"("position_ids": [0, 1, 0, 1])", "'position_ids' shows several"},
                                {R"("train": false)", "'train' is not read"},
                                {R"("seq_lengths": [2, 2])", "'seq_lengths' shows several"},
                                {R"("label": [6, 7, 8, 9])", "'label' is not read"}})
    EXPECT_THAT([&] { with(columns); }, failsWith("rows.jsonl:1", cause));
}

TEST_F(Data, MicroBatchesGoRoundTheRanks) {
  EXPECT_THAT(globalBatch(numberedRows(20), {2, 2, 2}, 1, InputKind::InputIds),
              ElementsAre(8, 9, 10, 11, 12, 13, 14, 15));
}

TEST_F(Data, ShufflingAndRowKeysIgnoreTheLayout) {
  Dataset data = numberedRows(12);
  for (InputKind kind : {InputKind::InputIds, InputKind::RowKeys}) {
    Words first = globalBatch(data, {1, 12, 1, true}, 0, kind);
    EXPECT_EQ(std::set(first.begin(), first.end()).size(), 12);
    EXPECT_FALSE(std::ranges::is_sorted(first));
    EXPECT_EQ(globalBatch(data, {3, 2, 2, true}, 0, kind), first);
    EXPECT_NE(globalBatch(data, {3, 2, 2, true}, 1, kind), first);
  }
}

TEST_F(Data, ABadRowIsNamed) {
  auto expectRefusal = [&](const std::string &row, const char *words) {
    EXPECT_THAT([&] { load("{\"input_ids\": [1, 2]}\n\n" + row); },
                failsWith("rows.jsonl:3", words));
  };
  expectRefusal(R"({"input_ids": [5, 6, 7, 8, 98765]})", "token 98765 in 'input_ids'");
  expectRefusal(R"({"input_ids": [-100]})", "token -100");
  expectRefusal(R"({"input_ids": [5, 6], "labels": [5, -1]})", "token -1 in 'labels'");
  expectRefusal(R"({"input_ids": [5, 6], "labels": [5]})", "1 'labels' for 2");
  expectRefusal(R"({"input_ids": [1.5]})", "whole numbers");
  expectRefusal(R"({"text": "words"})", "no list 'input_ids'");
  expectRefusal(R"([1, 2])", "not a JSON object");
  expectRefusal(R"({"input_ids": [1, 2)", "not valid JSON");
}

TEST_F(Data, AUselessFileIsNamed) {
  EXPECT_THAT([&] { load("\n"); }, failsWith("rows.jsonl", "no rows"));
  EXPECT_THAT([&] { load(R"({"input_ids": [1]})"); }, failsWith("nothing to predict"));
  EXPECT_THAT([&] { load("1,2", "rows.xlsx"); }, failsWith("rows.xlsx", ".jsonl"));
}

TEST_F(Data, ATokenFileIsCheckedAndCutIntoWholeRows) {
  std::string file = tokenFile({1, 2, 3, 4, 5, 6, 7, 8, 9});
  Dataset data = load(file, "a.tokens");
  EXPECT_EQ(data.size(), 2);
  EXPECT_THAT(input(data, {}, 1, 0, InputKind::Targets), ElementsAre(6, 7, 8, -100));

  for (size_t length : {size_t{6}, file.size() - 4})
    EXPECT_THAT([&] { load(file.substr(0, length), "b"); }, failsWith("cut short"));
  EXPECT_THAT([&] { load(tokenFile({1, 2, 3, 4}, 4), "b"); }, failsWith("version 4"));
  EXPECT_THAT([&] { load(tokenFile({1, 100}), "b"); }, failsWith("token 100 at position 2"));
  EXPECT_THAT([&] { load(tokenFile({1, 2}), "b"); }, failsWith("--cutoff_len"));
}

TEST_F(Data, ATokenFileWithLabelsHoldsExamples) {
  Words ids{1, 2, 3, 4, 5};
  Dataset data = load(tokenFile(ids, 2, {2, 5}, {-100, 2, -100, -100, 5}), "a.tokens");
  EXPECT_THAT(input(data, {.microBatch = 2}, 0, 0, InputKind::Targets),
              ElementsAre(2, -100, -100, -100, -100, 5, -100, -100));
  EXPECT_EQ(load(tokenFile(ids, 2, {2, 5}, ids), "b", {.maxSamples = 1}).size(), 1);

  for (const Words &ends : {Words{2, 4}, Words{2, 6}, Words{9, 2, 5}})
    EXPECT_THAT([&] { load(tokenFile(ids, 2, ends, ids), "b"); }, failsWith("damaged"));
  EXPECT_THAT([&] { load(tokenFile(ids, 2, {2, 5}, {1, 2, 3, -1, 5}), "b"); },
              failsWith("label -1 at position 2 of document 2"));
}

TEST_F(Data, AnEpochHasEachRowOnceInAnyLayout) {
  for (int count : {1, 7, 12, 13}) {
    Dataset data = numberedRows(count);
    for (Layout layout : {Layout{1, 1, 1}, {3, 2, 2}, {5, 1, 1, true}, {2, 3, 1, true}}) {
      Dealer dealer(data, layout);
      int64_t steps = dealer.batches.stepsPerEpoch();
      EXPECT_EQ(dealer.seen(0, steps), upTo(count));
      EXPECT_EQ(dealer.seen(steps, 2 * steps), upTo(count));
    }
  }
}

TEST_F(Data, APositionResumesUnderAnotherBatchSize) {
  Dataset data = numberedRows(13);
  Dealer before(data, {2, 2, 1, true}), after(data, {3, 1, 1, true});
  DataPosition position = before.batches.position(5);
  EXPECT_EQ(position, (DataPosition{1, 4}));
  after.batches.resume(5, position);
  Words both = before.seen(4, 5), rest = after.seen(5, 8);
  both.insert(both.end(), rest.begin(), rest.end());
  EXPECT_THAT(both, testing::UnorderedElementsAreArray(upTo(13)));
  EXPECT_EQ(after.batches.position(8), (DataPosition{2, 0}));
  EXPECT_EQ(after.batches.stepsFor(3), 13);
  EXPECT_EQ(after.batches.stepsFor(1), 5);

  before.batches.resume(5, position);
  for (double epochs : {1.5, 2.0, 2.3})
    EXPECT_EQ(before.batches.stepsFor(epochs), std::ceil(4 * epochs));
}

TEST_F(Data, HeldOutRowsAreNotTrainedOn) {
  Dataset data = numberedRows(21), held = data.holdOut(0.1, 42);
  Words all = Dealer(data, {}).seen(0, 18), few = Dealer(held, {}).seen(0, 3);
  EXPECT_EQ(held.size(), 3);
  all.insert(all.end(), few.begin(), few.end());
  EXPECT_THAT(all, testing::UnorderedElementsAreArray(upTo(21)));
  EXPECT_THAT([&] { numberedRows(3).holdOut(3, 42); }, failsWith("'--val_size'"));
}

TEST_F(Data, ExamplesArePackedLongestFirst) {
  Words ids{1, 2, 3, 4, 5, 6, 7, 8};
  std::string file = tokenFile(ids, 2, {1, 3, 6, 8}, ids);
  Dataset data = load(file, "a", {.packing = true});
  auto words = [&](InputKind kind, bool neat = false) {
    return input(data, {.microBatch = 2, .neat = neat}, 0, 0, kind);
  };
  EXPECT_THAT(words(InputKind::InputIds), ElementsAre(4, 5, 6, 1, 7, 8, 2, 3));
  EXPECT_THAT(words(InputKind::Targets), ElementsAre(5, 6, -100, -100, 8, -100, 3, -100));
  EXPECT_THAT(words(InputKind::Positions), ElementsAre(0, 1, 2, 0, 0, 1, 0, 1));
  EXPECT_THAT(words(InputKind::Segments), testing::Each(0));
  EXPECT_THAT(words(InputKind::Segments, true), ElementsAre(0, 0, 0, 1, 0, 0, 1, 1));
  EXPECT_EQ(load(file, "b", {.packing = true, .packingGroup = 2}).size(), 3);
}

TEST_F(Data, NeatPackingKeepsTheDocumentsOfTextApart) {
  std::string file = tokenFile({1, 2, 3, 4, 5, 6, 7, 8, 9}, 2, {2, 7, 9});
  Dataset data = load(file, "a", {.neat = true});
  auto words = [&](InputKind kind) {
    return input(data, {.microBatch = 2, .neat = true}, 0, 0, kind);
  };
  EXPECT_THAT(words(InputKind::Targets), ElementsAre(2, -100, 4, -100, 6, 7, -100, -100));
  EXPECT_THAT(words(InputKind::Positions), ElementsAre(0, 1, 0, 1, 0, 1, 2, 0));
  EXPECT_THAT(words(InputKind::Segments), ElementsAre(0, 0, 1, 1, 0, 0, 0, 1));
  EXPECT_THAT(words(InputKind::ExpectedCount), ElementsAre(std::bit_cast<int32_t>(4.0F)));
}

TEST_F(Data, ShortRowsAreWrittenDensely) {
  Dataset data = numberedRows(4);
  Dealer dealer(data, {.microBatch = 2});
  EXPECT_THAT(dealer.input(1, 0, InputKind::InputIds, 3), ElementsAre(2, 2, 0, 3, 3, 0, -1, -1));
  EXPECT_EQ(dealer.batches.longestRow(), 2);
}

TEST_F(Data, TheFingerprintFollowsTheRowsAndNotTheFile) {
  Words ids{1, 2, 3, 4};
  uint64_t usual = load("{\"input_ids\": [1, 2]}\r\n\r\n{\"input_ids\": [3, 4]}").fingerprint();
  auto of = [&](const Words &ends, const Words &labels, const DataOptions &options = {}) {
    return load(tokenFile(ids, 2, ends, labels), "a", options).fingerprint();
  };
  EXPECT_EQ(of({2, 4}, ids), usual);
  EXPECT_NE(of({1, 4}, ids), usual);
  EXPECT_NE(of({2, 4}, {1, 2, 3, -100}), usual);
  EXPECT_NE(of({2, 4}, ids, {.packing = true}), usual);
}

TEST_F(Data, TextGoesToTheTokenizer) {
  auto firstToken = [&](std::string_view contents, const char *name) {
    return input(load(contents, name), {}, 0, 0, InputKind::InputIds)[0];
  };
  for (const char *name : {"a.txt", "a.JSON", "a.csv", "a.parquet"})
    EXPECT_EQ(firstToken("ZCCT is a word", name), 9);
  EXPECT_EQ(firstToken(R"({"text": "\"input_ids\""})", "a.jsonl"), 9);
  EXPECT_EQ(firstToken(std::string("\xFF\xFE{\0", 4), "a.jsonl"), 9);
}

/// The tools are shell scripts, and `python` runs them.
void withTools(const fs::path &folder, const char *python, const std::function<void()> &body) {
  runInChild("a test", [&] {
    setenv("PATH", folder.c_str(), 1);
    setenv("ZEROCC_PYTHON", python, 1);
    unsetenv("ZEROCC_TOOLS");
    body();
  });
}

TEST_F(Data, TheToolAndItsPythonAreFoundOrNamed) {
  auto run = [&](const char *python) {
    withTools(folder, python, [&] {
      PythonTool tool{.name = "a-tool", .toolsFolder = folder / "bin"};
      require(tool.run({"-a; b.txt"}) == "-a; b.txt", "the name arrives as one word");
    });
  };
  EXPECT_THAT([&] { run(""); }, failsWith("a-tool", "ZEROCC_TOOLS"));
  write("bin/a-tool", R"(printf %s "$2")");
  EXPECT_THAT([&] { run(""); }, failsWith("'python3' does not run", "ZEROCC_PYTHON"));
  EXPECT_NO_THROW(run("/bin/sh"));
  fs::create_directories(folder / "venv/bin");
  fs::create_symlink("/bin/sh", folder / "venv/bin/python");
  EXPECT_NO_THROW(run(""));
  EXPECT_THAT([&] { run("/bin/false"); }, failsWith("exited with status 1"));
  write("bin/a-tool", "printf 'a.txt:3: its own words'; exit 1");
  EXPECT_THAT([&] { run(""); }, failsWith("a.txt:3: its own words"));
}

TEST_F(Data, OnlyWhatIsMissingIsFetched) {
  for (const char *path : {"", "./model", "../model", "/model", "model/", "a/b/c", "a/config.json",
                           "Model.PT2", "model.safetensors", "~model"})
    EXPECT_FALSE(isHubName(path)) << path;
  EXPECT_EQ(portableName("/cache/models--gpt2/snapshots/1f"), "gpt2");
  fs::path cached = write("models--org--a-b/snapshots/1f/config.json", "{}").parent_path();
  EXPECT_EQ(portableName(cached), "org/a-b");
  write("bin/zerocc-fetch", R"(shift; echo "$*")");
  auto expectFetch = [&](const std::string &model, bool weights, const std::string &expected) {
    auto fetch = [&] {
      setenv("ZEROCC_TOOLS", (folder / "bin").c_str(), 1);
      require(fetchModel(model, weights) == expected, expected);
    };
    EXPECT_NO_THROW(withTools(folder, "/bin/sh", fetch));
  };
  expectFetch("org/a-b", false, "org/a-b");
  expectFetch("gpt2", true, "gpt2 --weights");
  expectFetch(cached, false, cached);
  write(cached / "model.safetensors.index.json", R"({"weight_map": {"w": "shard"}})");
  expectFetch(cached, true, "org/a-b --revision=1f --weights");
  write(cached / "shard", "");
  expectFetch(cached, true, cached);
}

} // namespace
} // namespace zerocc::test
