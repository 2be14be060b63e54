// Seeded random choices for property tests.

#ifndef ZEROCC_TEST_PASSES_DRAW_H
#define ZEROCC_TEST_PASSES_DRAW_H

#include <cstdint>
#include <random>

namespace zerocc {

/// The standard distributions differ between libraries; these draws do not.
class Draw {
public:
  explicit Draw(int seed) : engine(seed) {}

  /// Both ends are included.
  int64_t between(int64_t lowest, int64_t highest) {
    return lowest + static_cast<int64_t>(engine() % (highest - lowest + 1));
  }

  template <typename T>
  T among(std::initializer_list<T> values) {
    return values.begin()[between(0, std::ssize(values) - 1)];
  }

private:
  std::mt19937_64 engine;
};

} // namespace zerocc

#endif // ZEROCC_TEST_PASSES_DRAW_H
