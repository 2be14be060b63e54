#include "test/runtime/Support.h"

#include "runtime/cpu/Device.h"
#include "runtime/weights/InitialWeights.h"
#include "runtime/weights/LoadShards.h"
#include "runtime/weights/ModelWriter.h"
#include "runtime/weights/RandomWeights.h"

#include <cmath>
#include <numeric>

namespace zerocc::test {
namespace {

using namespace runtime;
using plan::DType;
using Floats = std::vector<float>;

/// Values that every float type holds exactly.
Floats pattern(size_t count, int start = 0) {
  Floats values(count);
  for (size_t index = 0; index < count; ++index)
    values[index] = static_cast<float>((index + start) % 251);
  return values;
}

class Weights : public ScratchTest {
protected:
  static constexpr int64_t kLong = kChunkElements + 300;

  /// One bucket: "embed" [kLong], which "head" is tied to, and "bias" [2, 3].
  void build(int worldSize, DType type = DType::F32) {
    builder = PlanBuilder(worldSize);
    builder.addParameter("embed", {kLong}).aliases = {"head"};
    builder.addParameter("bias", {2, 3});
    builder.addBucket({1, static_cast<uint32_t>(worldSize)}, type);
  }

  /// The shards of all ranks, end to end.
  Floats load(const std::optional<fs::path> &from) {
    const plan::Plan &plan = builder.finish();
    const plan::Bucket &bucket = *plan.buckets()->Get(0);
    InitialWeights weights(plan, from, 42);
    Floats whole(bucket.elements());
    int64_t shard = bucket.elements() / plan.world_size();
    for (uint32_t rank = 0; rank < plan.world_size(); ++rank) {
      cpu::CpuDevice device(plan, nullptr, 1, std::nullopt);
      Arena arena(*plan.memory(), device);
      arena.poison();
      loadShards(plan, weights, arena, static_cast<int>(rank));
      convertFloats(arena.address(bucket.storage()), bucket.type(), &whole[rank * shard],
                    DType::F32, shard);
    }
    return whole;
  }

  Floats expected() const {
    const plan::BucketT &bucket = *builder.spec.buckets[0];
    Floats whole = embed.values;
    whole.resize(bucket.elements);
    std::ranges::copy(bias.values, whole.begin() + bucket.slots[1].offset());
    return whole;
  }

  void store(const std::vector<Tensor> &tensors) {
    write("model.safetensors", safetensors(tensors));
  }

  PlanBuilder builder;
  Tensor embed{"embed", {kLong}, pattern(kLong)}, bias{"bias", {2, 3}, pattern(6, 1)};
};

TEST_F(Weights, ShardsOfAnyTypeMakeUpTheBucket) {
  for (DType stored : {DType::F32, DType::BF16, DType::F16}) {
    embed.type = stored;
    store({bias, embed});
    for (auto [worldSize, type] : {std::pair(1, DType::F32), {3, DType::BF16}}) {
      build(worldSize, type);
      EXPECT_TRUE(load(folder) == expected());
    }
  }
}

TEST_F(Weights, AnIndexAndAnAliasAreFollowed) {
  embed.name = "head";
  write("a.safetensors", safetensors({embed}));
  write("b.safetensors", safetensors({bias}));
  write("model.safetensors.index.json",
        R"({"weight_map": {"head": "a.safetensors", "bias": "b.safetensors"}})");
  build(2);
  EXPECT_TRUE(load(folder) == expected());
  fs::remove(folder / "b.safetensors");
  EXPECT_THAT([&] { load(folder); }, failsWith("b.safetensors"));
}

TEST_F(Weights, BadFilesAreNamed) {
  build(1);
  auto loading = [&] { load(folder); };
  EXPECT_THAT(loading, failsWith("neither model.safetensors", "--train_from_scratch"));
  store({embed});
  EXPECT_THAT(loading, failsWith("model.safetensors", "no tensor 'bias'"));
  store({embed, {"bias", {3, 2}, bias.values}});
  EXPECT_THAT(loading, failsWith("'bias' has shape [3, 2]", "[2, 3]"));
  store({embed, {"bias", {2, 3}, {1}}});
  EXPECT_THAT(loading, failsWith("'bias' has 4 bytes"));
  store({embed, {"bias", {2, 3}, bias.values, DType::I32}});
  EXPECT_THAT(loading, failsWith("'bias' has type I32"));
  for (size_t length : {0, 20, 1000}) {
    write("model.safetensors", safetensors({embed, bias}).substr(0, length));
    EXPECT_THAT(loading, failsWith("model.safetensors", "truncated"));
  }
  std::string overlapping = safetensors({bias, {"twin", {2, 3}, bias.values}});
  write("model.safetensors", overlapping.replace(overlapping.find("[24,48]"), 7, "[20,44]"));
  EXPECT_THAT(loading, failsWith("'bias' and 'twin' in the same bytes"));
  fs::rename(folder / "model.safetensors", folder / "pytorch_model.bin");
  EXPECT_THAT(loading, failsWith("zerocc convert"));
  write("model.safetensors", "version 1 of a pointer file");
  EXPECT_THAT(loading, failsWith("Git LFS"));
}

TEST_F(Weights, ADifferingTwinAndAStrayTensorAreRefused) {
  build(1);
  Tensor head{"head", {kLong}, embed.values, DType::BF16};
  store({embed, bias, head, {"h.0.attn.bias", {1}, {1}}, {"h.0.c_attn.bias", {1}, {1}}});
  EXPECT_THAT([&] { load(folder); }, failsWith("no place for 'h.0.c_attn.bias'; "));
  store({embed, bias, head, {"h.0.attn.bias", {1}, {1}}});
  EXPECT_TRUE(load(folder) == expected());
  head.values.back() += 1;
  store({embed, bias, head});
  EXPECT_THAT([&] { load(folder); }, failsWith("'embed' and 'head' differ", "tie_word_embeddings"));
}

TEST_F(Weights, EveryValueIsCheckedAndHashed) {
  build(1);
  auto checksum = [&] { return InitialWeights(builder.finish(), folder, 0).checksum(); };
  store({embed, bias});
  uint64_t original = checksum();
  for (DType type : {DType::F32, DType::BF16, DType::F16}) {
    Tensor other = embed;
    other.type = type;
    store({bias, other});
    EXPECT_EQ(checksum(), original);
    other.values.back() += 1;
    store({bias, other});
    EXPECT_NE(checksum(), original);
    for (float bad : {NAN, -INFINITY}) {
      other.values.back() = bad;
      store({bias, other});
      EXPECT_THAT(checksum, failsWith("model.safetensors", "'embed' holds NaN or an infinity"));
    }
  }
}

TEST_F(Weights, RandomWeightsIgnoreTheLayout) {
  build(1);
  Floats alone = load(std::nullopt);
  build(5);
  Floats sharded = load(std::nullopt);
  sharded.resize(alone.size());
  EXPECT_TRUE(sharded == alone);
  EXPECT_NE(alone[0], alone[builder.spec.buckets[0]->slots[1].offset()]);
}

TEST_F(Weights, InitializersHaveTheirMoments) {
  struct Case {
    plan::Initializer initializer;
    double mean, second, fourth; // at a scale of 1
  };
  for (Case c : {Case{plan::Initializer::Normal, 0, 1, 3},
                 Case{plan::Initializer::Uniform, 0, 1.0 / 3, 1.0 / 5},
                 Case{plan::Initializer::Constant, 1, 1, 1}}) {
    build(1);
    builder.spec.parameters[0]->initializer = c.initializer;
    Floats values(1 << 18);
    drawWeights(*builder.finish().parameters()->Get(0), 1, (int64_t{1} << 32) - 1000, values);
    auto moment = [&](int power) {
      double sum = 0;
      for (float value : values)
        sum += std::pow(value / 0.5, power);
      return sum / static_cast<double>(values.size());
    };
    EXPECT_NEAR(moment(1), c.mean, 0.01);
    EXPECT_NEAR(moment(2), c.second, 0.02 * c.second);
    EXPECT_NEAR(moment(4), c.fourth, 0.03 * c.fourth);
  }
}

TEST_F(Weights, AnAdapterIsLoadedAndSavedAlone) {
  build(1);
  store({embed});
  builder.spec.parameters[1]->adapter = true;
  builder.spec.training->type = DType::BF16;
  builder.spec.model->adapter_config = R"({"r": 3})";
  builder.spec.model->adapter_path =
      write("in/adapter_model.safetensors", safetensors({bias})).parent_path();
  EXPECT_THAT([&] { ModelWriter(builder.finish(), folder, "").checkCoverage(); },
              failsWith("never saves 'bias'"));

  builder.addEntry("export");
  builder.save(*builder.spec.buckets[0]->storage);
  const plan::Plan &plan = builder.finish();
  cpu::CpuDevice device(plan, nullptr, 1, std::nullopt);
  Arena arena(*plan.memory(), device);
  loadShards(plan, InitialWeights(plan, folder, 0), arena, 0);
  fs::create_directory(folder / "out");
  ModelWriter writer(plan, folder / "out", "");
  writer.begin();
  writer.save(*plan.entries()->Get(0)->sections()->Get(0)->ops()->Get(0)->command_as_Save(), arena);
  EXPECT_FALSE(fs::exists(folder / "out/adapter_model.safetensors"));
  writer.commit();

  StoredTensors saved(folder / "out", "adapter_model");
  ASSERT_EQ(saved.byName.size(), 1);
  EXPECT_EQ(saved.byName.at("bias").typeName, "BF16");
  EXPECT_EQ(read("out/adapter_config.json"), "{\"r\":3}\n");
  builder.spec.model->adapter_path = folder / "out";
  EXPECT_TRUE(load(folder) == expected());
}

} // namespace
} // namespace zerocc::test
