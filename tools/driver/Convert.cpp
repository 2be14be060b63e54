// Carries out `zerocc convert`.

#include "runtime/data/PythonTool.h"
#include "tools/driver/Commands.h"

namespace zerocc {

void convert(const CommandLine &line) {
  std::vector<std::string> words{"--output=" + line.output};
  if (!line.run.modelPath.empty())
    words.push_back("--model_name_or_path=" + line.run.modelPath);
  words.insert(words.end(), {"--", line.model});
  runtime::PythonTool{.name = "zerocc-convert", .purpose = "converting"}.run(words);
}

} // namespace zerocc
