// The search for a code or title.

const RANGE = /^(\d+)-(\d+)$/;
const INFLECTION = /(?<=\p{L}{3})(?:ing|[aeiouyns]){1,6}$/u;

/** A text without capitals or accents, and with a plain hyphen for each dash between digits. */
const normalised = (text) =>
  text
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .replace(/(?<=\d)\s*\p{Pd}\s*(?=\d)/gu, "-")
    .toLowerCase();

/**
 * The words of a text without their endings, so that "bakery" and "bakeries" are the same.
 * The endings are those of most plurals in western European languages, and the English "ing".
 */
const stems = (text) =>
  (text.match(/[\p{L}\p{N}]+/gu) ?? []).map((word) => word.replace(INFLECTION, ""));

let searchIndex = null;

/** An entry for each group. A group whose only child has the same code is left to that child. */
function buildSearchIndex() {
  const repeatsChild = ({ code, children }) => children.length === 1 && children[0].code === code;
  return levels
    .flatMap((level) => level.groups)
    .filter((group) => !repeatsChild(group))
    .map((group) => {
      const [code, name] = [normalised(group.code), normalised(group.name)];
      const unpunctuatedCode = code.replace(/\p{P}/gu, "");
      return { group, code, text: `${name} ${unpunctuatedCode}`, stems: stems(name) };
    });
}

/** The test of whether an entry matches one word of a query. */
function matcher(word) {
  const hasWord = (entry) => entry.text.includes(word);
  const [, first, last] = word.match(RANGE) ?? [];
  // A code book may list a sector as 31-33. But in other books, 11-30 is the start of a code.
  if (first && !searchIndex.some((entry) => entry.code.includes(word))) {
    const isInRange = ({ code }) => code.length === first.length && first <= code && code <= last;
    return (entry) => isInRange(entry) || hasWord(entry);
  }
  const wanted = /\d/.test(word) ? [] : stems(word);
  return (entry) => hasWord(entry) || hasStems(entry, wanted);
}

const hasStems = (entry, wanted) =>
  wanted.length > 0 && wanted.every((stem) => entry.stems.includes(stem));

/** The groups that match every word. Codes that start so come first, and parts of words last. */
function matchingGroups(query) {
  searchIndex ??= buildSearchIndex();
  const matchers = query.split(/\s+/).map(matcher);
  const wanted = stems(query);
  const rank = (entry) =>
    4 * entry.code.startsWith(query) + 2 * hasStems(entry, wanted) + entry.text.includes(query);
  return searchIndex
    .filter((entry) => matchers.every((matches) => matches(entry)))
    .map((entry) => ({ group: entry.group, rank: rank(entry) }))
    .sort((a, b) => b.rank - a.rank)
    .map(({ group }) => group);
}

function searchPanel(view) {
  const query = normalised(view.get("search") ?? "").trim();
  if (!query) return null;
  const groups = matchingGroups(query);
  const columns = [
    nameColumn("Code", linkToGroup),
    numberColumn("Records", (group) => view.confusion(group.level).labelled[group.index]),
    numberColumn("Recall", (group) => view.confusion(group.level).recall(group), share),
    numberColumn("Precision", (group) => view.confusion(group.level).precision(group), share),
  ];
  const results = groups.length
    ? list(view, "matches", columns, groups)
    : note("No label or prediction in these results matches that.");
  return element("div", { class: "panel" }, results);
}
