// Sorts uses by their evidence, and prints them.
#include "emulator/evidence/Report.h"

#include "emulator/evidence/Sources.h"
#include "support/Text.h"

#include <regex>

namespace deploy::emulator {
namespace {

/// PublicUses.tsv names all the cases of a use.
constexpr size_t kCasesShown = 2;

const UseTable &publicUses() {
  static const UseTable table = parseUseTable(kPublicUsesText);
  return table;
}

/// Moves the uses that satisfy `predicate` to the result.
template <typename Predicate>
Uses take(Uses &uses, Predicate predicate) {
  Uses taken;
  std::erase_if(uses,
                [&](const std::string &use) { return predicate(use) && taken.insert(use).second; });
  return taken;
}

struct SortedUses {
  Uses exercised;
  std::vector<std::pair<const Source *, Uses>> documented;
  Uses rest;
};

SortedUses sortByEvidence(Uses uses) {
  SortedUses sorted;
  sorted.exercised = take(uses, [](const std::string &use) { return publicUses().contains(use); });
  for (const Source &source : sources()) {
    const std::regex pattern(source.pattern.begin(), source.pattern.end());
    Uses covered = take(uses, [&](const std::string &use) { return regex_search(use, pattern); });
    if (!covered.empty())
      sorted.documented.emplace_back(&source, std::move(covered));
  }
  sorted.rest = std::move(uses);
  return sorted;
}

std::string listUses(const Uses &uses) {
  std::string text;
  for (const std::string &use : uses)
    text += std::format("- `{}`\n", use);
  return text;
}

std::string listCases(const std::set<std::string> &cases) {
  std::vector names(cases.begin(), cases.end());
  names.resize(std::min(names.size(), kCasesShown));
  const std::string text = joinWithCommas(names, std::identity());
  const size_t others = cases.size() - names.size();
  return others == 0 ? text : std::format("{} and {} more", text, others);
}

} // namespace

Uses usesWithoutEvidence(const Uses &uses) { return sortByEvidence(uses).rest; }

std::string describeEvidence(const Uses &uses) {
  const auto [exercised, documented, rest] = sortByEvidence(uses);
  std::string text = std::format("Of {} uses of the hardware, a public binary exercises {}, {} "
                                 "rest on documents alone, and {} "
                                 "have no source.\n",
                                 uses.size(), exercised.size(),
                                 uses.size() - exercised.size() - rest.size(), rest.size());
  if (!rest.empty())
    text += "\n## Without a source\n\n" + listUses(rest);
  if (!documented.empty())
    text += "\n## Resting on documents alone\n\nThe largest risks come first.\n";
  for (const auto &[source, covered] : documented)
    text += std::format("\n### {}\n{}\n{}", source->title, source->text, listUses(covered));
  if (!exercised.empty())
    text += "\n## Exercised by a public binary\n\n| use | binaries |\n|---|---|\n";
  for (const std::string &use : exercised)
    text += std::format("| `{}` | {} |\n", use, listCases(publicUses().at(use)));
  return text;
}

} // namespace deploy::emulator
