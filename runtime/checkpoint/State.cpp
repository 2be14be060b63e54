// Moves a rank's masters, moments and error feedback to and from a checkpoint.

#include "runtime/checkpoint/State.h"

#include "runtime/base/Error.h"
#include "runtime/base/Hash.h"

#include <fmt/format.h>

namespace zerocc::runtime {
namespace {

constexpr std::string_view kMasterPrefix = "master/";

/// Bytes of one tensor's masters or moments, and where a rank keeps them.
struct Piece {
  std::string key;
  uint64_t first, bytes;
  const plan::Span &span;
  uint64_t offset;
};

/// A bucket's masters, or one of its moments.
struct StatePart {
  std::string keyPrefix;
  const plan::Span *span;
  plan::DType type;
};

/// None for frozen weights.
std::vector<StatePart> partsOf(const plan::Plan &plan, const plan::Bucket &bucket) {
  if (std::ranges::none_of(plan::items(bucket.slots()), [&](const plan::Slot *slot) {
        return plan.parameters()->Get(slot->parameter())->trainable();
      }))
    return {};

  if (bucket.type() != plan::DType::F32)
    fail("a checkpoint cannot hold master weights in {}", plan::typeName(bucket.type()));
  std::vector<StatePart> parts = {{std::string(kMasterPrefix), bucket.storage(), bucket.type()}};

  for (uint32_t index = 0; index < plan::items(bucket.moments()).size(); ++index) {
    plan::DType type = bucket.moment_types()->Get(index);

    // The key names any type but float32, so that one is never read as another.
    std::string suffix = type == plan::DType::F32 ? "" : fmt::format(".{}", plan::typeName(type));
    parts.push_back(
        {fmt::format("moment{}{}/", index + 1, suffix), bucket.moments()->Get(index), type});
  }
  return parts;
}

/// Visits what the rank holds of each trainable tensor, or only its slice among the replicas.
void forEachPiece(const plan::Plan &plan, int rank, bool sliced,
                  const std::function<void(const Piece &)> &visit) {
  for (const plan::Bucket *bucket : plan::items(plan.buckets())) {
    plan::Group shards = plan::groupOrAlone(bucket->shards());
    plan::Group parts = plan::groupOrAlone(bucket->parts());
    int64_t elements = bucket->elements() / shards.size(),
            ownPart = plan::indexInGroup(parts, rank);

    auto holdsTheSame = [&](int other) {
      return plan::indexInGroup(shards, other) == plan::indexInGroup(shards, rank) &&
             plan::indexInGroup(parts, other) == ownPart;
    };
    auto replicasBefore = [&](int end) {
      return std::ranges::count_if(std::views::iota(0, end), holdsTheSame);
    };
    int64_t replicas = sliced ? replicasBefore(static_cast<int>(plan.world_size())) : 1;
    int64_t replica = sliced ? replicasBefore(rank) : 0;
    int64_t start = elements * plan::indexInGroup(shards, rank);

    for (const StatePart &part : partsOf(plan, *bucket)) {
      // Quantised blocks are stored as they are, so nothing may cut one.
      int64_t block = plan::storedType(part.type).blockElements;
      int64_t begin = start + elements / block * replica / replicas * block;
      int64_t end = start + elements / block * (replica + 1) / replicas * block;
      auto bytes = [&](int64_t count) {
        return static_cast<uint64_t>(plan::bytesFor(part.type, count));
      };

      for (const plan::Slot *slot : plan::items(bucket->slots())) {
        const plan::Parameter &parameter = *plan.parameters()->Get(slot->parameter());
        int64_t from = std::max(slot->offset(), begin);
        int64_t held = plan::elementsInSlot(*bucket, parameter),
                to = std::min(slot->offset() + held, end);
        if (!parameter.trainable() || from >= to)
          continue;
        visit({.key = fmt::format("{}{}", part.keyPrefix, plan::text(parameter.name())),
               .first = bytes(ownPart * held + from - slot->offset()),
               .bytes = bytes(to - from),
               .span = *part.span,
               .offset = bytes(from - start)});
      }
    }
  }
}

std::string feedbackKey(size_t rank) { return fmt::format("feedback/{}", rank); }

/// LoCo's errors belong to a rank, not to a tensor, so they are stored end to end.
void forEachFeedback(const plan::Plan &plan, int rank,
                     const std::function<void(const Piece &)> &visit) {
  uint64_t end = 0;
  for (const plan::Bucket *bucket : plan::items(plan.buckets()))
    for (const plan::Span *span : plan::items(bucket->feedback()))
      visit({feedbackKey(rank), std::exchange(end, end + span->bytes()), span->bytes(), *span, 0});
}

void loadPiece(CheckpointReader &reader, const Piece &piece, Arena &arena) {
  reader.read(piece.key, piece.first, piece.bytes,
              [&](uint64_t done, std::span<const std::byte> bytes) {
                arena.write(piece.span, piece.offset + done, bytes);
              });
}

/// All that a checkpoint of version 1 knows of a frozen tensor: a hash of four stretches.
uint64_t sampleOf(const InitialWeights &weights, size_t parameter, int64_t elements) {
  constexpr int64_t kStretches = 4, kLongest = 4096;
  int64_t length = std::min(elements, kLongest);
  std::vector<float> values(kStretches * length);
  for (int64_t stretch = 0; stretch < kStretches; ++stretch)
    weights.read(parameter, (elements - length) * stretch / (kStretches - 1),
                 std::span(values).subspan(stretch * length, length));
  return hashName({reinterpret_cast<const char *>(values.data()), values.size() * sizeof(float)});
}

std::string optimizerName(const plan::Bucket &bucket) {
  if (std::ranges::any_of(plan::items(bucket.moment_types()), plan::isQuantized))
    return "8-bit AdamW";

  plan::Algorithm algorithm = bucket.algorithm();
  return algorithm == plan::Algorithm::MuonMomentum ? "Muon"
         : algorithm == plan::Algorithm::Sgd        ? "SGD"
                                                    : EnumNameAlgorithm(algorithm);
}

bool startsDifferently(const Manifest::Tensor &saved, const Manifest::Tensor &own) {
  if (saved.sample)
    return saved.sample != own.sample;
  return saved.checksum && own.checksum && saved.checksum != own.checksum;
}

std::string treatmentOf(const Manifest::Tensor &tensor) {
  return tensor.optimizer.empty() ? "frozen" : "trained by " + tensor.optimizer;
}

} // namespace

Manifest::Tensors describeTensors(const plan::Plan &plan, const InitialWeights &weights) {
  Manifest::Tensors tensors;
  for (const plan::Bucket *bucket : plan::items(plan.buckets()))
    for (const plan::Slot *slot : plan::items(bucket->slots())) {
      const plan::Parameter &parameter = *plan.parameters()->Get(slot->parameter());
      Manifest::Tensor &tensor = tensors[std::string(plan::text(parameter.name()))];
      std::ranges::copy(plan::items(parameter.shape()), std::back_inserter(tensor.shape));
      tensor.checksum = weights.checksum(slot->parameter());
      if (parameter.trainable())
        tensor.optimizer = optimizerName(*bucket);
      else
        tensor.sample = sampleOf(weights, slot->parameter(), plan::elementCount(parameter));
    }
  return tensors;
}

void checkTensors(const Checkpoint &checkpoint, const Manifest::Tensors &tensors,
                  std::string_view origin) {
  constexpr const char *kRemedy = "resume with the model and the LoRA flags that saved it";
  const Manifest::Tensors &saved = checkpoint.manifest.tensors;
  std::string folder = checkpoint.folder;
  for (const auto &[name, tensor] : saved)
    if (!tensors.contains(name))
      fail("{}: belongs to another model, with a tensor '{}'; {}", folder, name, kRemedy);
  for (const auto &[name, tensor] : tensors) {
    if (!saved.contains(name))
      fail("{}: belongs to another model, without a tensor '{}'; {}", folder, name, kRemedy);
    if (saved.at(name).shape != tensor.shape)
      fail("{}: belongs to another model, where '{}' has shape [{}] and not [{}]; {}", folder, name,
           fmt::join(saved.at(name).shape, ", "), fmt::join(tensor.shape, ", "), kRemedy);
  }
  for (const auto &[name, tensor] : tensors) {
    if (saved.at(name).optimizer != tensor.optimizer)
      fail("{}: '{}' was {}, and is now {}; resume with the same 'optimizer' or --optim, or take "
           "the weights out with --export_checkpoint and start from those",
           folder, name, treatmentOf(saved.at(name)), treatmentOf(tensor));
    if (startsDifferently(saved.at(name), tensor))
      fail("{}: was trained from another base model or adapter: '{}' differs in {}; name the "
           "weights that its run started from, with --model_name_or_path or "
           "--adapter_name_or_path, and quantise them as it did",
           folder, name, origin);
  }
}

uint64_t feedbackLayout(const plan::Plan &plan) {
  std::string layout;
  for (const plan::Bucket *bucket : plan::items(plan.buckets())) {
    if (plan::items(bucket->feedback()).empty())
      continue;
    plan::Group shards = plan::groupOrAlone(bucket->shards());
    layout += fmt::format("\n{} {} {}", plan.world_size(), shards.stride(), shards.size());
    for (const plan::Span *span : plan::items(bucket->feedback()))
      layout += fmt::format(" {}", span->bytes());
    for (const plan::Slot *slot : plan::items(bucket->slots()))
      layout += fmt::format(" {}@{}", plan::text(plan.parameters()->Get(slot->parameter())->name()),
                            slot->offset());
  }
  return layout.empty() ? 0 : hashName(layout);
}

std::string masterKey(const plan::Parameter &parameter) {
  return fmt::format("{}{}", kMasterPrefix, plan::text(parameter.name()));
}

uint64_t stateBytes(const plan::Plan &plan) {
  uint64_t bytes = 0;
  for (const plan::Bucket *bucket : plan::items(plan.buckets())) {
    for (const StatePart &part : partsOf(plan, *bucket))
      for (const plan::Slot *slot : plan::items(bucket->slots()))
        if (const plan::Parameter &parameter = *plan.parameters()->Get(slot->parameter());
            parameter.trainable())
          bytes += plan::bytesFor(part.type, plan::elementCount(parameter));
  }
  forEachFeedback(plan, 0, [&](const Piece &piece) { bytes += piece.bytes * plan.world_size(); });
  return bytes;
}

void saveState(const plan::Plan &plan, const Arena &arena, int rank, ShardWriter &writer) {
  auto save = [&](const Piece &piece) {
    writer.add(piece.key, piece.first, piece.bytes, [&](uint64_t done, std::span<std::byte> out) {
      arena.read(piece.span, piece.offset + done, out);
      // Such a checkpoint is of no use, and `--save_total_limit` would remove a good one for it.
      if (piece.key.starts_with(kMasterPrefix) && !areFinite(out, plan::DType::F32))
        fail("training has made '{}' infinite or NaN; lower the learning rate",
             piece.key.substr(kMasterPrefix.size()));
    });
  };
  forEachPiece(plan, rank, /*sliced=*/true, save);
  forEachFeedback(plan, rank, save);
}

void loadState(const plan::Plan &plan, Arena &arena, int rank, const Checkpoint &checkpoint) {
  CheckpointReader reader(checkpoint);
  forEachPiece(plan, rank, /*sliced=*/false,
               [&](const Piece &piece) { loadPiece(reader, piece, arena); });
}

void loadFeedback(const plan::Plan &plan, Arena &arena, int rank, const Checkpoint &checkpoint) {
  CheckpointReader reader(checkpoint);
  uint64_t layout = feedbackLayout(plan);
  if (layout == checkpoint.manifest.feedbackLayout)
    return forEachFeedback(plan, rank,
                           [&](const Piece &piece) { loadPiece(reader, piece, arena); });
  if (layout != 0 && rank == 0)
    warn("{}: has no errors of 'zeropp_loco_param' for these ranks and buckets, so they start "
         "from zero",
         checkpoint.folder.string());
  // Damage is reported wherever it lies.
  for (size_t shard = rank; shard < checkpoint.manifest.shards.size(); shard += plan.world_size())
    reader.verify(feedbackKey(shard));
}

} // namespace zerocc::runtime
