// Writes docs/reference/options.md from the table that the passes read.

#include "passes/OptionTable.h"
#include "tools/GeneratedPage.h"

static std::string formatPage() {
  std::string page = R"(<!-- Written by `ninja -C build reference`. -->

# Options of passes and pipelines

`zerocc-opt` takes these for each of its pipelines: `--graph-pipeline`, `--zero-pipeline`, `--sched-pipeline`, and
`--zerocc-pipeline` for all three. A [pass](passes.md) takes those that it reads. The hardware is the module's
`zero.hardware` attribute.

```sh
zerocc-opt examples/mlp.mlir --zerocc-pipeline="world-size=4 stage=3 type=bf16 gradient-type=bf16"
```

| Option | Meaning |
|---|---|
)";
  for (const zerocc::OptionRow &row : zerocc::optionTable())
    page += "| `" + row.name.str() + "` | " + row.help.str() + " |\n";
  return page;
}

int main(int argc, char **argv) { return zerocc::writeOrCheckPage(argc, argv, formatPage); }
