#include "runtime/base/Json.h"
#include "runtime/formats/Safetensors.h"
#include "test/compiler/Helpers.h"
#include "tools/driver/Cache.h"
#include "tools/driver/Commands.h"

#include <atomic>
#include <fstream>
#include <sys/stat.h>
#include <thread>

namespace zerocc {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::IsEmpty;

CommandLine parse(const std::vector<std::string> &words) {
  std::vector<const char *> argv{"zerocc"};
  for (const std::string &word : words)
    argv.push_back(word.c_str());
  return parseCommandLine(argv.size(), argv.data()).value();
}

TEST(CommandLine, RunFlagsAndFileNamesDoNotShapeTheBinary) {
  CommandLine line = parse({"train", "m", "--deepspeed", "ds.json", "--world-size", "2", "--bf16",
                            "--gradient_checkpointing", "False", "--norm_type", "inf", "--seed=3"});
  EXPECT_EQ(line.compile.bf16, true);
  EXPECT_EQ(line.compile.fp16, std::nullopt);
  EXPECT_EQ(line.compile.options.recompute, false);
  EXPECT_EQ(line.compile.options.normType, INFINITY);
  EXPECT_THAT(line.shapingWords,
              testing::UnorderedElementsAre("world_size=2", "bf16=true",
                                            "gradient_checkpointing=false", "norm_type=inf"));
  EXPECT_THAT(line.runWords, ElementsAre("--seed=3"));
  expectError([] { parse({"train", "m", "--bf16=maybe"}); }, {"'--bf16' is 'maybe'"});
}

TEST(CommandLine, TheModelFlagIsTheModelOrElseOtherWeights) {
  CommandLine alone = parse({"train", "--model_name_or_path", "m"});
  EXPECT_EQ(alone.model, "m");
  EXPECT_THAT(alone.runWords, IsEmpty());
  EXPECT_THAT(parse({"train", "m", "--model_name_or_path", "w"}).runWords,
              ElementsAre("--model_name_or_path=w"));
  expectError([] { parse({"compile", "m", "--model_name_or_path", "w", "-o", "t"}); }, {"both"});
  expectError([] { parse({"compile", "-o", "t"}); }, {"MODEL"});
  expectError([] { parse({"compile", "m", "-o", "t", "--data", "d"}); }, {"--data"});
  expectError([] { parse({}); }, {"give a command"});
}

TEST(Commands, BadInputIsRefusedBeforeCompiling) {
  Scratch scratch;
  std::string model = scratch.write("shape.json", R"({"model_type": "gpt2", "n_layer": 1})");
  std::string config = scratch.write("ds.json", R"({"gradient_clipping": 3})");
  auto run = [&](std::vector<std::string> words) {
    words.insert(words.begin(), {"train", model, "--target", "cpu", "--deepspeed", config});
    train(parse(words));
  };
  expectError([&] { run({"--max_grad_norm", "1"}); }, {"'gradient_clipping'", "--max_grad_norm"});
  expectError([&] { run({"--lr_scheduler_type", "wavy"}); }, {"wavy"});
  expectError([&] { run({}); }, {"'--data'"});
  expectError([&] { run({"--data", scratch.path / "absent.txt"}); }, {"absent.txt"});
  expectError([&] { run({"--data", config}); }, {"--train_from_scratch"});
  expectError([&] { compile(parse({"compile", model, "-o", model})); }, {"also an input"});
}

TEST(Commands, NoOutputReplacesAnInput) {
  Scratch scratch;
  scratch.write("model/config.json", R"({"model_type": "gpt2", "n_layer": 1})");
  scratch.write("model/model.safetensors.index.json", R"({"weight_map": {"a": "part"}})");
  fs::create_symlink(scratch.write("blob", "weights"), scratch.path / "model/tokenizer.json");
  std::string model = scratch.path / "model", adapter = scratch.path / "adapter";
  for (const std::string &input :
       {scratch.write("model/part", ""), scratch.write("adapter/adapter_model.safetensors", ""),
        std::string(scratch.path / "blob")})
    expectError(
        [&] { compile(parse({"compile", model, "--adapter_name_or_path", adapter, "-o", input})); },
        {"'-o'", "also an input"});
  checkOutput(parse({"compile", model, "-o", scratch.write("model/train", "an earlier binary")}));

  std::string pipe = scratch.path / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), S_IRWXU), 0);
  expectError([&] { checkOutput(parse({"compile", model, "-o", pipe})); }, {"device or a pipe"});

  // A training binary never hears of these two.
  std::string config = scratch.write("out/config.json", "{}");
  std::string job = scratch.write("job.yaml", "target: cpu\noverwrite_output_dir: true\n");
  auto run = [&](const char *flag, const std::string &value) {
    train(parse({"train", job, model, "--deepspeed", config, "--data", job, flag, value}));
  };
  expectError([&] { run("--output_dir", scratch.path / "out"); }, {"'--output_dir'", config});
  expectError([&] { run("--profile", job); }, {"'--profile'", "also an input"});
}

TEST(Cache, MakesADamagedEntryAgain) {
  Scratch scratch;
  int made = 0;
  auto get = [&] {
    return Cache(scratch.path).get({"key"}, [&](const fs::path &file) {
      ++made;
      writeFile(file, "a program");
    });
  };
  fs::path entry = get();
  std::string whole(MappedFile(entry).bytes());
  std::function<void()> damages[] = {
      [&] { fs::resize_file(entry, whole.size() / 2); }, [&] { fs::resize_file(entry, 0); },
      [&] { std::fstream(entry) << 'A'; }, [&] { fs::permissions(entry, fs::perms::owner_read); }};
  for (const std::function<void()> &damage : damages) {
    damage();
    made = 0;
    EXPECT_EQ(MappedFile(get()).bytes(), whole);
    get();
    EXPECT_EQ(made, 1);
  }
}

TEST(Cache, IsPrivateAndNamesAFolderThatItCannotUse) {
  Scratch scratch;
  fs::create_directories(scratch.path / "binaries-v1");
  fs::permissions(scratch.path / "binaries-v1", fs::perms::all);
  fs::path entry = Cache(scratch.path).get({}, [](const fs::path &file) { writeFile(file, ""); });
  EXPECT_EQ(fs::status(entry.parent_path()).permissions(), fs::perms::owner_all);
  expectError([&] { Cache(entry / "within"); }, {"cannot keep binaries", "ZEROCC_CACHE"});
}

TEST(Cache, MakesEachKeyOnceEvenWhenManyAskTogether) {
  Scratch scratch;
  std::atomic<int> made = 0;
  auto get = [&](const std::vector<std::string> &key) {
    return Cache(scratch.path).get(key, [&](const fs::path &file) {
      ++made;
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      writeFile(file, "binary");
    });
  };
  {
    std::jthread first([&] { get({"ab", "c"}); }), second([&] { get({"ab", "c"}); });
  }
  EXPECT_EQ(made, 1);
  EXPECT_NE(get({"ab", "c"}), get({"a", "bc"}));
  EXPECT_EQ(made, 2);
}

TEST(Cache, EvictsTheLeastRecentlyUsedThatNobodyHolds) {
  Scratch scratch;
  auto make = [](const fs::path &file) { writeFile(file, std::string(1000, ' ')); };
  auto get = [&](const char *key, int hoursAgo) {
    fs::path file = Cache(scratch.path, 3500).get({key}, make);
    fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(hoursAgo));
    return file;
  };
  fs::path held = get("held", 4), reused = get("reused", 3), idle = get("idle", 2);
  Cache holder(scratch.path);
  fs::last_write_time(holder.get({"held"}, make), fs::last_write_time(reused));
  get("reused", 0);
  fs::path fresh = get("fresh", 0);
  get("fresher", 0);
  EXPECT_TRUE(fs::exists(held) && fs::exists(reused) && fs::exists(fresh));
  EXPECT_FALSE(fs::exists(idle));
}

class Merge : public testing::Test {
protected:
  struct Matrix {
    std::string name;
    int64_t rows;
    std::vector<float> values;
  };

  void save(const std::string &file, const std::vector<Matrix> &matrices) {
    json::object header;
    std::string data;
    for (const auto &[name, rows, values] : matrices) {
      size_t start = data.size();
      data.append(reinterpret_cast<const char *>(values.data()), values.size() * sizeof(float));
      header[name] = {{"dtype", "F32"},
                      {"shape", {rows, std::ssize(values) / rows}},
                      {"data_offsets", {start, data.size()}}};
    }
    std::string text = json::serialize(header);
    uint64_t length = text.size();
    scratch.write(file,
                  std::string(reinterpret_cast<char *>(&length), sizeof length) + text + data);
  }

  /// Saves a 2 x 3 weight of ones as `stored`, and factors of rank 1 and scale 2 for `module`.
  void prepare(const char *config, const std::string &stored, const std::string &module,
               const std::vector<float> &a, const std::vector<float> &b) {
    scratch.write("model/config.json", config);
    save("model/model.safetensors", {{"other", 1, {7}}, {stored, 2, std::vector<float>(6, 1)}});
    scratch.write("adapter/adapter_config.json",
                  fmt::format(R"({{"peft_type": "LORA", "r": 1, "lora_alpha": 2,
                                   "target_modules": ["{}"]}})",
                              module));
    save("adapter/adapter_model.safetensors",
         {{"base_model.model." + module + ".lora_A.weight", 1, a},
          {"base_model.model." + module + ".lora_B.weight", std::ssize(b), b}});
  }

  void run() {
    merge(parse({"merge", scratch.path / "model", "--adapter_name_or_path",
                 scratch.path / "adapter", "-o", scratch.path / "out/"}));
  }

  std::vector<float> read(const char *folder, const std::string &name) {
    runtime::StoredTensor tensor =
        runtime::StoredTensors(scratch.path / folder, "model").byName.at(name);
    std::vector<float> values(tensor.bytes / sizeof(float));
    tensor.file->read(tensor.offset, std::as_writable_bytes(std::span(values)));
    return values;
  }

  static constexpr const char *kLlama = R"({"model_type": "llama", "hidden_size": 2,
    "num_attention_heads": 1, "intermediate_size": 3, "num_hidden_layers": 1})";
  const std::string down = "model.layers.0.mlp.down_proj", downWeight = down + ".weight";
  Scratch scratch;
};

TEST_F(Merge, AddsTheScaledProductAndLeavesTheRest) {
  prepare(kLlama, downWeight, down, {1, 2, 3}, {1, 10});
  run();
  EXPECT_THAT(read("out", downWeight), ElementsAre(3, 5, 7, 21, 41, 61));
  EXPECT_THAT(read("out", "other"), ElementsAre(7));
  EXPECT_THAT(read("model", downWeight), testing::Each(1));
  EXPECT_TRUE(fs::exists(scratch.path / "out/config.json"));
  expectError([&] { run(); }, {"'-o'", "new or empty"});
}

TEST_F(Merge, TransposesForConv1dAndFindsNamesWithoutThePrefix) {
  prepare(R"({"model_type": "gpt2", "n_embd": 2, "n_head": 1, "n_inner": 3, "n_layer": 1})",
          "h.0.mlp.c_fc.weight", "transformer.h.0.mlp.c_fc", {1, 10}, {1, 2, 3});
  run();
  EXPECT_THAT(read("out", "h.0.mlp.c_fc.weight"), ElementsAre(3, 5, 7, 21, 41, 61));
}

TEST_F(Merge, AMisshapenFactorWritesNothing) {
  prepare(kLlama, downWeight, down, {1, 2}, {1, 10});
  expectError([&] { run(); }, {"adapter_model.safetensors", "lora_A.weight' is [1, 2]", "[1, 3]"});
  EXPECT_FALSE(fs::exists(scratch.path / "out"));
}

} // namespace
} // namespace zerocc
