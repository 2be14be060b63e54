// The names that `--stage` takes.

#include "runtime/formats/Objective.h"

#include "runtime/base/Error.h"

namespace zerocc::plan {

std::string_view stageName(Objective objective) {
  constexpr std::string_view kNames[] = {"", "pt", "sft", "dpo", "kto", "rm"};
  return kNames[static_cast<int>(objective)];
}

Objective objectiveNamed(std::string_view stage) {
  for (Objective objective : EnumValuesObjective())
    if (stageName(objective) == stage && !stage.empty())
      return objective;

  bool generates = stage == "ppo" || stage == "grpo";
  fail("'--stage' is '{}', which is {}; use pt, sft, dpo, kto or rm", stage,
       generates ? "not built, since zerocc generates no text" : "not supported");
}

} // namespace zerocc::plan
