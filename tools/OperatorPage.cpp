// Writes docs/reference/operators.md from the table that the importer reads.

#include "compiler/import/torch/Operators.h"
#include "tools/GeneratedPage.h"

int main(int argc, char **argv) {
  return zerocc::writeOrCheckPage(argc, argv, zerocc::torch::formatOperatorPage);
}
