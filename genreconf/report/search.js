// The search for a code or title.

/** Without capitals or accents. */
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

/** Groups whose code and title hold every word. Codes that start with the query come first. */
function searchPanel(view, levels, typed) {
  const query = folded(typed.trim());
  if (!query) return null;
  const words = query.split(/\s+/);
  const repeatsChild = (group) =>
    group.children.length === 1 && group.children[0].code === group.code;
  const matches = (group) => {
    group.searchText ??= `${folded(group.name)} `;
    return words.every((word) => group.searchText.includes(word));
  };
  const rank = (group) =>
    group.searchText.startsWith(query) + group.searchText.startsWith(`${query} `);
  const found = levels
    .flatMap((level) => level.groups)
    .filter((group) => !repeatsChild(group) && matches(group))
    .sort((a, b) => rank(b) - rank(a));
  const columns = [
    linkColumn("Code", view.toGroup),
    figures("Records", (group) => view.confusion(group.level).labelled[group.index]),
    figures("Recall", (group) => view.confusion(group.level).recall(group), share),
    figures("Precision", (group) => view.confusion(group.level).precision(group), share),
  ];
  const results = found.length
    ? list(columns, found)
    : note("No label or prediction in these results matches that.");
  return element("div", { class: "panel" }, results);
}
