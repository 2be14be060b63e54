// Tells whether two processes were started for the same job.

#ifndef ZEROCC_RUNTIME_LAUNCH_IDENTITY_H
#define ZEROCC_RUNTIME_LAUNCH_IDENTITY_H

#include "runtime/formats/Plan.h"

#include <string>
#include <vector>

namespace zerocc::runtime {

/// What a process was started to do. All ranks of a job have the same, so rank 0 turns away a
/// process that has another.
class Identity {
public:
  /// `words` are run flags, as `givenRunFlags` gives them. Those that do not affect the result do
  /// not count, nor do paths whose contents the ranks compare later.
  explicit Identity(const std::vector<std::string> &words);
  /// The plan's machine code does not count, so that hosts may have different processors.
  Identity(const std::vector<std::string> &words, const plan::Plan &plan);

  /// Ranks meet without a plan to compile one, and again to train with it.
  bool hasPlan() const { return planHash != 0; }

  std::string encode() const;
  static Identity decode(std::string_view message);

  /// The difference and its remedy, to follow "rank N"; empty if there is none.
  std::string differenceFrom(const Identity &rankZero) const;

private:
  Identity() = default;

  uint64_t planHash = 0;
  std::vector<std::string> flags;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_LAUNCH_IDENTITY_H
