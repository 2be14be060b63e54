// The files that go with a model besides its weights and config.

#ifndef ZEROCC_RUNTIME_WEIGHTS_COMPANIONS_H
#define ZEROCC_RUNTIME_WEIGHTS_COMPANIONS_H

#include "runtime/base/File.h"
#include "runtime/formats/TokenDescription.h"

#include <memory>

namespace zerocc::runtime {

/// What transformers keeps beside a model's weights and config: the tokenizer, the chat templates
/// and the generation config. They are the starting model's, changed so that inference asks as
/// training did and stops where it did. All are opened at once, so a fault shows before training.
class Companions {
public:
  Companions() = default;
  /// Either folder may be empty.
  Companions(const std::filesystem::path &model, const std::filesystem::path &adapter,
             const TokenDescription &tokens, const AddedTokens &added = {});

  /// Whether a file or folder beside a model is one of them.
  static bool includes(std::string_view name);

  uint64_t bytes() const;

  void write(const std::filesystem::path &folder) const;

private:
  struct File {
    std::filesystem::path source;
    std::shared_ptr<const MappedFile> original;
    /// Replaces the original, unless it is empty.
    std::string changed;

    std::string_view contents() const { return changed.empty() ? original->bytes() : changed; }
  };

  void take(const std::filesystem::path &folder, const std::string &name);
  json::object read(const std::string &name) const;
  void store(const std::string &name, const json::object &object);

  void addTokens(const ExtendedTokenizer &tokenizer);
  void setTemplates(const std::map<std::string, std::string> &templates);
  void setTokenizerConfig(const json::object &settings);
  void addStopTokens(const std::vector<int64_t> &tokens, const std::filesystem::path &model);
  std::vector<int64_t> endTokenOfTokenizer() const;

  /// By their paths within a model's folder.
  std::map<std::string, File> files;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_WEIGHTS_COMPANIONS_H
