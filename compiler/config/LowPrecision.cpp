// Checks the flags of QLoRA, 8-bit AdamW and FP8 against each other, the config and the hardware.

#include "compiler/config/LowPrecision.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

namespace zerocc {
namespace {

void resolveFourBit(Options &options, const QuantizationFlags &flags) {
  if (!flags.bits)
    return;
  if (flags.bits != 4)
    fail("'--quantization_bit' is {}; make it 4, or leave it out", *flags.bits);

  std::string method = llvm::StringRef(flags.method.value_or("bnb")).lower();
  if (method != "bnb" && method != "bitsandbytes")
    fail("'--quantization_method' is '{}'; only bnb is supported", *flags.method);
  std::string type = llvm::StringRef(flags.type.value_or("nf4")).lower();
  if (type != "nf4" && type != "fp4")
    fail("'--quantization_type' is '{}'; make it nf4 or fp4", *flags.type);

  options.fourBit = {.fp4 = type == "fp4", .nested = flags.nested.value_or(true)};
}

void resolveMoments(Options &options, const CompileFlags &flags, const DeepSpeedConfig &config) {
  // Paging does nothing, since offload is planned.
  constexpr std::string_view kPlain[] = {"adamw_torch", "adamw_torch_fused", "adamw_hf",
                                         "adamw_apex_fused", "paged_adamw_32bit"};
  constexpr std::string_view kSmall[] = {"adamw_8bit", "adamw_bnb_8bit", "paged_adamw_8bit"};
  if (!flags.optimizer)
    return;
  if (llvm::is_contained(kPlain, *flags.optimizer)) {
    if (options.optimizer != Optimizer::AdamW)
      warn("'--optim' has no effect, since {}", config["optimizer.type"].statement());
    return;
  }

  if (!llvm::is_contained(kSmall, *flags.optimizer))
    fail("'--optim' is '{}'; make it adamw_torch or adamw_8bit, or leave it out and name another "
         "'optimizer' in a DeepSpeed config",
         *flags.optimizer);
  if (Field named = config["optimizer.type"])
    named.reject("'--optim' is {}, so leave that out or remove the section 'optimizer'",
                 *flags.optimizer);
  if (flags.usesMuon)
    fail("'--optim' is {}, and '--use_muon' is given; leave one out", *flags.optimizer);
  options.smallMoments = true;
}

} // namespace

bool hasFp8(const Options &options) {
  constexpr int64_t kFirstWithFp8 = 89;
  return options.architecture == 0 || options.architecture >= kFirstWithFp8;
}

void resolveLowPrecision(Options &options, const CompileFlags &flags,
                         const DeepSpeedConfig &config) {
  resolveFourBit(options, flags.quantization);
  resolveMoments(options, flags, config);

  if (options.fp8 && !hasFp8(options))
    fail("'--fp8' needs a GPU from sm_89 on, and {} is sm_{}; leave it out", options.hardware,
         options.architecture);
}

} // namespace zerocc
