// Resolves the config's extensions of plain ZeRO, such as offload.

#include "compiler/config/Extensions.h"

namespace zerocc {
namespace {

constexpr int kAllSharded = 3;
constexpr int64_t kMostCount = int64_t{1} << 40;

/// Where one kind of state goes, and the key that says so.
struct OffloadRequest {
  Offload place = Offload::None;
  std::string key;
};

class Resolver {
public:
  Resolver(Options &options, const DeepSpeedConfig &config)
      : options(options), extensions(options.extensions), config(config) {}

  void resolveGroups() {
    if (Field size = field("zero_hpz_partition_size")) {
      extensions.secondaryGroup = std::max<int64_t>(size.integer(0, kMostCount), 1);
      if (extensions.secondaryGroup > 1)
        checkGroup(size, *extensions.secondaryGroup, "hpZ");
    }
    Field size = field("mics_shard_size");
    int64_t ranks = size ? size.integer(-1, kMostCount) : -1;
    if (ranks <= 0)
      return;
    checkGroup(size, ranks, "MiCS");
    extensions.shardGroup = ranks;
    if (ranks % extensions.secondaryGroup.value_or(1) != 0)
      field("zero_hpz_partition_size")
          .reject("hpZ groups lie within MiCS groups, so make it divide '{}', which is {}",
                  size.path(), ranks);
  }

  void resolveQuantization() {
    extensions.quantizedWeights = quantizes("zero_quantized_weights");
    extensions.quantizedFrozen = quantizes("zero_quantized_nontrainable_weights");
    extensions.quantizedGradients = quantizes("zero_quantized_gradients");

    Field loco = field("zeropp_loco_param");
    if (!loco) // as in DeepSpeed, an empty section is on
      return;
    if (!extensions.quantizedGradients)
      fail("{} corrects quantised gradients, which are off; set 'zero_quantized_gradients' to "
           "true, or remove the key",
           loco.place());
    ErrorFeedback &feedback = extensions.feedback.emplace();
    if (Field beta = field("zeropp_loco_param.err_beta"))
      feedback.beta = beta.number(0, 1);
    if (Field period = field("zeropp_loco_param.reset_T"))
      feedback.resetPeriod = period.integer(1, kMostCount);
  }

  void resolveOptimizerOffload() {
    OffloadRequest request = offloadRequest("offload_optimizer", "cpu_offload");
    if (request.place == Offload::None)
      return;
    requireStage(request.key, "offloading the optimizer", 1);
    extensions.optimizer = request.place;
    if (request.place == Offload::Disk)
      resolveDiskPath("offload_optimizer");
    if (Field ratio = field("offload_optimizer.ratio");
        ratio && ratio.number(0, 1) < 1 && request.place != Offload::Auto)
      warn("{}, but all of the optimizer's state is offloaded; to offload only what does not fit, "
           "set 'device' to \"auto\"",
           ratio.statement());
  }

  void resolveParameterOffload() {
    OffloadRequest request = offloadRequest("offload_param", "cpu_offload_param");
    if (request.place == Offload::None)
      return;
    if (options.stage.value_or(kAllSharded) < kAllSharded) {
      warn("{} has no effect at stage {}, as in DeepSpeed; to offload the parameters, set "
           "'zero_optimization.stage' to 3",
           request.key, *options.stage);
      return;
    }

    options.stage = kAllSharded;
    extensions.parameters = request.place;
    if (request.place == Offload::Disk)
      resolveDiskPath("offload_param");
  }

private:
  static std::string pathOf(const std::string &key) { return "zero_optimization." + key; }
  Field field(const std::string &key) const { return config[pathOf(key)]; }

  void requireStage(const std::string &key, std::string_view feature, int least) {
    int stage = options.stage.value_or(kAllSharded);
    if (stage < least)
      fail("{} turns on {}, which stage {} lacks; set 'zero_optimization.stage' to {}{}, or remove "
           "the key",
           key, feature, stage, least, least < kAllSharded ? " or more" : "");
    options.stage = stage;
  }

  void checkGroup(const Field &size, int64_t ranks, std::string_view feature) {
    requireStage(size.place(), feature, kAllSharded);
    if (options.worldSize % ranks != 0)
      size.reject("make it divide the world size of {}, such as {} for a node", options.worldSize,
                  options.ranksPerNode);
  }

  bool quantizes(const std::string &key) {
    Field flag = field(key);
    if (!flag || !flag.boolean())
      return false;
    requireStage(flag.place(), "quantisation", kAllSharded);
    if (options.reproducible)
      warn("{}, so the bits depend on the layout even under '--reproducible'; turn it off to "
           "compare layouts",
           flag.statement());
    return true;
  }

  OffloadRequest offloadRequest(const std::string &section, const std::string &olderKey) const {
    using enum Offload;
    constexpr Offload kPlaces[] = {None, Host, Disk, Auto};
    Field device = field(section + ".device"), older = field(olderKey);
    bool isAuto = config.isAuto(pathOf(section + ".device"));
    Offload place = isAuto   ? Auto
                    : device ? kPlaces[device.choice({"none", "cpu", "nvme", "auto"})]
                             : None;
    if (!older || !older.boolean())
      return {place, field(section).place()};
    if ((device || isAuto) && place != Host)
      fail("{} is the older way to set '{}.device' to \"cpu\", and the two disagree; remove it",
           older.place(), section);
    return {Host, older.place()};
  }

  void resolveDiskPath(const std::string &section) {
    Field path = field(section + ".nvme_path");
    if (!path || path.is(""))
      fail("{} is \"nvme\", but 'nvme_path' is missing beside it; name a folder on a fast disk",
           field(section + ".device").place());
    auto normal = [](const std::filesystem::path &folder) {
      return (folder / "").lexically_normal();
    };
    if (extensions.diskPath.empty())
      extensions.diskPath = path.folder();
    else if (normal(extensions.diskPath) != normal(path.folder()))
      path.reject("a rank keeps one file for both, so make it the optimizer's, \"{}\"",
                  extensions.diskPath);
  }

  Options &options;
  Extensions &extensions;
  const DeepSpeedConfig &config;
};

} // namespace

void resolveExtensions(Options &options, const DeepSpeedConfig &config) {
  Resolver resolver(options, config);
  resolver.resolveGroups();
  resolver.resolveQuantization();
  resolver.resolveOptimizerOffload();
  resolver.resolveParameterOffload();
}

} // namespace zerocc
