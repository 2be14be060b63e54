// Reads and writes the cache of matmul algorithms: a JSON object from problems to choices.

#include "runtime/cuda/TunedMatmuls.h"

#include "runtime/base/Error.h"
#include "runtime/base/File.h"
#include "runtime/base/Json.h"
#include "runtime/base/Paths.h"

#include <algorithm>

namespace zerocc::runtime::cuda {

using kernels::cuda::MatmulChoices;

TunedMatmuls::TunedMatmuls(std::string gpuName) {
  std::ranges::replace_if(gpuName, [](unsigned char c) { return std::isalnum(c) == 0; }, '-');
  if (std::optional<std::filesystem::path> cache = userCacheFolder())
    file = *cache / "matmuls-v1" / (gpuName + ".json");
  choices = saved = read();
}

MatmulChoices TunedMatmuls::read() const {
  MatmulChoices stored;
  try {
    for (const auto &[problem, choice] : file ? readJsonObject(*file) : json::object())
      if (choice.is_int64())
        stored[problem] = choice.get_int64();
  } catch (const Error &) {
    return {}; // absent or damaged
  }
  return stored;
}

void TunedMatmuls::save() {
  if (!file || choices == saved)
    return;
  choices.merge(read());
  saved = choices;

  try {
    std::filesystem::create_directories(file->parent_path());
    writeFile(*file, json::serialize(json::object(choices.begin(), choices.end())));
  } catch (const std::runtime_error &error) {
    warn("the next run will time its matmuls again: {}", error.what());
  }
}

} // namespace zerocc::runtime::cuda
