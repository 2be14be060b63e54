// Translates einsum by arranging and multiplying its operands.

#include "compiler/import/torch/Functions.h"
#include "runtime/base/Error.h"

#include <algorithm>
#include <sstream>

namespace zerocc::torch {
namespace {

/// A tensor with a letter for each axis.
struct Term {
  Tensor tensor;
  std::string letters;

  bool has(char letter) const { return letters.find(letter) != std::string::npos; }
  int64_t size(char letter) const { return tensor.shape.at(letters.find(letter)); }
};

std::string keepIf(std::string letters, const auto &keeps) {
  std::erase_if(letters, [&](char letter) { return !keeps(letter); });
  return letters;
}

/// Gives the axes that an ellipsis stands for letters below all others, counted from the last.
std::string withoutEllipsis(std::string letters, int64_t rank) {
  size_t at = letters.find("...");
  if (at == std::string::npos)
    return letters;
  letters.erase(at, 3);
  for (char letter = ' '; std::ssize(letters) < rank; --letter)
    letters.insert(at, 1, letter);
  return letters;
}

/// Sums away the other letters, and makes one axis of each group.
Tensor arrange(const Term &term, const std::vector<std::string> &groups) {
  Shape order, sizes, summed = range(0, term.tensor.rank());
  for (const std::string &group : groups) {
    int64_t &size = sizes.emplace_back(1);
    for (char letter : group) {
      size *= term.size(letter);
      require(std::erase(summed, order.emplace_back(term.letters.find(letter))) == 1);
    }
  }
  order.insert(order.end(), summed.begin(), summed.end());
  return reshape(permute(summed.empty() ? term.tensor : sum(term.tensor, summed), order), sizes);
}

/// An axis of size 1 goes with one of any size.
void broadcastTo(Term &term, const Term &other) {
  Shape shape;
  for (char letter : term.letters)
    shape.push_back(std::max(term.size(letter), other.has(letter) ? other.size(letter) : 1));
  term.tensor = expand(term.tensor, shape);
}

Term multiply(Term x, Term y, const std::string &needed) {
  broadcastTo(x, y);
  broadcastTo(y, x);
  auto isNeeded = [&](char letter) { return needed.find(letter) != std::string::npos; };
  std::string batch = keepIf(x.letters, [&](char l) { return y.has(l) && isNeeded(l); });
  std::string inner = keepIf(x.letters, [&](char l) { return y.has(l) && !isNeeded(l); });
  std::string rows = keepIf(x.letters, [&](char l) { return !y.has(l) && isNeeded(l); });
  std::string columns = keepIf(y.letters, [&](char l) { return !x.has(l) && isNeeded(l); });
  auto matrices = [&](const Term &term, const std::string &first, const std::string &second) {
    std::vector<std::string> groups;
    for (char letter : batch)
      groups.emplace_back(1, letter);
    groups.insert(groups.end(), {first, second});
    return arrange(term, groups);
  };
  std::string letters = batch + rows + columns;
  Shape shape;
  for (char letter : letters)
    shape.push_back((x.has(letter) ? x : y).size(letter));
  Tensor left = matrices(x, rows, inner);
  return {reshape(matmul(left, matrices(y, inner, columns)), shape), letters};
}

} // namespace

Tensor einsum(std::string_view equation, const Tensors &operands) {
  std::string text = keepIf(std::string(equation), [](char letter) { return letter > ' '; });
  size_t arrow = text.find("->");
  std::istringstream sources(text.substr(0, arrow));
  std::vector<Term> terms;
  std::string all;
  for (const Tensor &operand : operands) {
    std::string letters;
    std::getline(sources, letters, ',');
    letters = withoutEllipsis(letters, operand.rank());
    require(std::ssize(letters) == operand.rank());
    if (std::ranges::any_of(letters, [&](char l) { return std::ranges::count(letters, l) > 1; }))
      fail("an operand has a letter twice; take its diagonal first");
    terms.push_back({operand, letters});
    all += letters;
  }

  std::ranges::sort(all);
  std::string output = keepIf(
      all, [&](char letter) { return letter <= ' ' || std::ranges::count(all, letter) == 1; });
  output.erase(std::unique(output.begin(), output.end()), output.end());
  if (arrow != std::string::npos) {
    std::string unnamed = keepIf(output, [](char letter) { return letter <= ' '; });
    output = text.substr(arrow + 2);
    if (size_t at = output.find("..."); at != std::string::npos)
      output.replace(at, 3, unnamed);
  }

  Term result = terms.at(0);
  for (size_t next = 1; next < terms.size(); ++next) {
    std::string needed = output;
    for (size_t later = next + 1; later < terms.size(); ++later)
      needed += terms[later].letters;
    result = multiply(result, terms[next], needed);
  }
  std::vector<std::string> axes;
  for (char letter : output)
    axes.emplace_back(1, letter);
  return arrange(result, axes);
}

} // namespace zerocc::torch
