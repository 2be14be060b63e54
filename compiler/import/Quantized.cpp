// Reads `quantization_config`, and finds the weights that a pre-quantised model has left alone.

#include "compiler/import/Quantized.h"

#include "compiler/import/Lora.h"
#include "runtime/formats/Pieces.h"
#include "runtime/formats/Safetensors.h"

#include "llvm/Support/Regex.h"

using namespace mlir;

namespace zerocc {
namespace {

/// The names under which a file may have the parameter, or its first piece.
std::vector<std::string> namesInFile(graph::ParameterOp parameter) {
  std::vector<std::string> names = storedNamesOf(parameter);
  if (ArrayAttr pieces = parameter.getPiecesAttr()) {
    std::string first = cast<StringAttr>(pieces[0]).str();
    names.push_back(plan::piecesOf({first}, parameter.getType().getShape()).front().name);
  }
  return names;
}

bool isPackedIn(const runtime::StoredTensors &weights, graph::ParameterOp parameter) {
  return llvm::any_of(namesInFile(parameter), [&](const std::string &name) {
    auto found = weights.byName.find(name);
    return found != weights.byName.end() && found->second.packed;
  });
}

bool isSkipped(const Prequantized &model, graph::ParameterOp parameter) {
  std::string module = moduleOf(parameter.getName());
  return llvm::any_of(model.skipped, [&](const std::string &entry) {
    return StringRef(module).ends_with(entry) || llvm::Regex("^(" + entry + ")").match(module);
  });
}

} // namespace

std::optional<Prequantized> readQuantizationConfig(const Field &section) {
  if (!section.isSet())
    return std::nullopt;

  constexpr const char *kRemedy =
      "of quantised models only those in bitsandbytes' 4 bits are supported, so use the original "
      "model, with '--quantization_bit 4' for QLoRA";
  if (Field method = section["quant_method"]; method && !method.is("bitsandbytes"))
    method.reject("{}", kRemedy);
  if (section["load_in_8bit"].isSet())
    section["load_in_8bit"].reject("{}", kRemedy);
  if (!section["load_in_4bit"].orElse(section["_load_in_4bit"]).isSet())
    section.reject("{}", kRemedy);

  // The defaults are those of transformers, and not of the flags.
  Field type = section["bnb_4bit_quant_type"], nested = section["bnb_4bit_use_double_quant"];
  Prequantized model{.section = section,
                     .format = {.fp4 = !type || type.choice({"nf4", "fp4"}) == 1,
                                .nested = nested && nested.boolean()}};

  constexpr size_t kLongestEntry = 1000;
  for (const Field &entry : section["llm_int8_skip_modules"].elements())
    if (model.skipped.emplace_back(entry.string()).size() > kLongestEntry)
      entry.reject("a module's name has at most {} characters", kLongestEntry);
  return model;
}

FourBitOptions formatOf(const Prequantized &model, const QuantizationFlags &flags, ModuleOp module,
                        const std::string &folder) {
  FourBitOptions format = model.format;
  const char *type = format.fp4 ? "fp4" : "nf4";
  if (flags.type && !StringRef(*flags.type).equals_insensitive(type))
    warn("'--quantization_type' has no effect, since {} has the weights in {} already",
         model.section.place(), type);
  if (flags.nested && flags.nested != format.nested)
    warn("'--double_quantization' has no effect, since {} has the weights {} it already",
         model.section.place(), format.nested ? "with" : "without");

  std::optional<runtime::StoredTensors> weights;
  if (!folder.empty() && runtime::StoredTensors::existIn(folder, "model"))
    weights.emplace(folder, "model");

  for (graph::ParameterOp parameter : module.getOps<graph::ParameterOp>())
    if (weights ? !isPackedIn(*weights, parameter) : isSkipped(model, parameter))
      format.spared.push_back(parameter.getName().str());
  return format;
}

void checkLowPrecision(const Options &options, const QuantizationFlags &flags,
                       const Prequantized *model, bool trainsWeights) {
  if (!options.fourBit && (flags.type || flags.nested.has_value() || flags.method))
    warn("'{}' has no effect without '--quantization_bit 4'", flags.type ? "--quantization_type"
                                                              : flags.method
                                                                  ? "--quantization_method"
                                                                  : "--double_quantization");

  std::string origin = model ? model->section.place() : "'--quantization_bit'";
  if (options.fourBit && trainsWeights)
    fail("{} keeps the weights in 4 bits, where they cannot be trained; give '--finetuning_type "
         "lora', or {}",
         origin, model ? "use the original model" : "leave it out");
  if (options.fourBit && options.fp8)
    fail("'--fp8' does not go with {}; leave out {}", origin, model ? "the flag" : "one of them");

  // DoRA divides by the lengths of the weights, which would then be those of rounded ones.
  if (options.fp8 && options.lora && options.lora->decomposed)
    fail("'--fp8' does not go with '--use_dora'; leave out one of them");
}

} // namespace zerocc
