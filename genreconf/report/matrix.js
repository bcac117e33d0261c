// A confusion matrix, shaded by its errors.

const MOST_SHOWN = 26; // Groups. More do not fit across a page of A4.
const MOST_ROOMY = 12; // With more groups, cells and figures are smaller.
const LONGEST_HEADING = 16; // Characters. With a longer code, the columns are numbered instead.
const MARGIN = 3; // Characters beside the longest name of a row.
const FEW_ERRORS = 10; // Smaller counts never get the deepest shade.
const DARK = 0.7; // On a deeper shade, figures are white.

const briefFormat = new Intl.NumberFormat("en", {
  notation: "compact",
  maximumSignificantDigits: 2,
});
const withoutZero = (value) => decimal(value).replace(/^0/, "").replace("1.00", "1");

const MEASURES = [
  {
    name: "Counts",
    meaning: "How many records with the row's label got the column's prediction.",
    value: (confusion, cell) => cell.count,
    format: (value) =>
      value < 1e4 ? String(Number(value.toFixed(value < 100 ? 1 : 0))) : briefFormat.format(value),
  },
  {
    name: "Share of row",
    meaning: "Of the records with the row's label, the share that got the column's prediction.",
    value: (confusion, cell) => confusion.rawBelief(cell),
    format: withoutZero,
  },
  {
    name: "Belief",
    meaning: "What a prediction really is, if all classes were of one size. Columns add up to 1.",
    value: (confusion, cell) => confusion.belief(cell),
    format: withoutZero,
  },
  {
    name: "Error impact",
    meaning: "Which predictions the errors of the row's label spoil most. Rows add up to 1.",
    value: (confusion, cell) => confusion.impact(cell),
    format: withoutZero,
  },
];
const [COUNTS] = MEASURES;

/** All the groups if they fit, and otherwise whole pairs of them, the most confused first. */
function groupsToShow(confusion, groups) {
  if (groups.length <= MOST_SHOWN) return groups;
  const candidates = new Set(groups);
  let shown = new Set();
  for (const { cell } of confusion.pairs) {
    if (!candidates.has(cell.label) || !candidates.has(cell.predicted)) continue;
    const withPair = new Set([...shown, cell.label, cell.predicted]);
    if (withPair.size > MOST_SHOWN) break;
    shown = withPair;
  }
  return groups.filter((group) => shown.has(group));
}

/** The measure's largest error among some groups, and each one's sums with all the others. */
function errorTotals(confusion, groups, measure) {
  const shown = new Set(groups);
  const totals = { largest: 0, toOthers: new Map(), fromOthers: new Map() };
  const add = (sums, group, value) => sums.set(group, (sums.get(group) ?? 0) + value);
  for (const cell of confusion.errors) {
    const [hasRow, hasColumn] = [shown.has(cell.label), shown.has(cell.predicted)];
    const value = measure.value(confusion, cell);
    if (hasRow && hasColumn) totals.largest = Math.max(totals.largest, value);
    else if (hasRow) add(totals.toOthers, cell.label, value);
    else if (hasColumn) add(totals.fromOthers, cell.predicted, value);
  }
  return totals;
}

/**
 * The matrix of some groups. A last row and column hold their errors with all the others, so that
 * none looks better than it is. With `hasLinks`, codes and cells are links. `darkest` is the
 * value that gets the deepest shade, if several matrices share a scale.
 */
function matrix(confusion, groups, measure, { hasLinks = false, darkest = null } = {}) {
  const columns = groupsToShow(confusion, groups).toSorted((a, b) => a.isNoAnswer - b.isNoAnswer);
  if (columns.every((group) => group.isNoAnswer)) {
    return note(`No two of these ${number(groups.length)} are confused.`);
  }
  const { largest, toOthers, fromOthers } = errorTotals(confusion, columns, measure);
  darkest ??= largest;
  if (measure === COUNTS && Number.isInteger(darkest)) darkest = Math.max(darkest, FEW_ERRORS);
  const hasOthers = toOthers.size + fromOthers.size > 0;
  const isDense = columns.length > MOST_ROOMY;
  const longest = (text) => Math.max(...columns.map((group) => text(group).length));
  const isNumbered = longest((group) => group.code) > LONGEST_HEADING;
  const numberOf = (group) => String(columns.indexOf(group) + 1);
  const heading = (group) => (isNumbered && !group.isNoAnswer ? numberOf(group) : group.code);
  const isUpright = longest((group) => (group.isNoAnswer ? "" : heading(group))) <= 2;

  let longestFigure = 0;

  function figure(value) {
    const text = value > 0 ? measure.format(value) : "";
    longestFigure = Math.max(longestFigure, text.length);
    return text.length > 3 ? element("span", { class: "long" }, text) : text;
  }

  function dataCell(label, predicted) {
    const cell = confusion.cell(label, predicted);
    const value = measure.value(confusion, cell);
    const title = `${number(cell.count)} labelled ${label.name}\nand predicted ${predicted.name}`;
    if (label === predicted) return element("td", { class: "right", title }, figure(value));
    if (!value) return element("td", {});
    const depth = Math.sqrt(value / darkest);
    const shade = { class: depth > DARK ? "error dark" : "error", style: `--depth:${depth}` };
    return element(
      "td",
      { ...shade, title },
      hasLinks ? linkToCell(cell, figure(value)) : figure(value),
    );
  }

  function columnHeading(text, title = "") {
    const turned = isUpright && text.length <= 2 ? text : element("span", {}, text);
    return element("th", { scope: "col", title }, turned);
  }

  const others = (value) => element("td", { class: "others" }, figure(value));
  const rowHeading = (...children) => element("th", { scope: "row" }, children);
  const head = [
    element("td", { class: "corner" }, "Label ↓\nPredicted →"),
    columns.map((group) => columnHeading(heading(group), group.name)),
    hasOthers && columnHeading("others"),
  ];
  const row = (label) => [
    rowHeading(isNumbered && small(numberOf(label)), hasLinks ? linkToGroup(label) : label.code),
    columns.map((predicted) => dataCell(label, predicted)),
    hasOthers && others(toOthers.get(label)),
  ];
  const labels = columns.filter((group) => !group.isNoAnswer);
  const body = labels.map((label) => element("tr", {}, row(label)));
  const foot = hasOthers && [
    rowHeading("others"),
    columns.map((group) => others(fromOthers.get(group))),
    others(0),
  ];
  const sizes = [
    `--columns:${columns.length + hasOthers}`,
    `--digits:${longestFigure}`,
    `--code:${longest((group) => group.code) + MARGIN}`,
    `--name:${longest((group) => (hasLinks ? group.code + group.title : group.code)) + MARGIN}`,
  ];
  const table = element(
    "table",
    { class: isDense ? "matrix dense" : "matrix", style: sizes.join(";") },
    element("thead", {}, element("tr", {}, head)),
    element("tbody", {}, body),
    foot && element("tfoot", {}, element("tr", {}, foot)),
  );
  table.ariaLabel = `Confusion matrix of ${confusion.classifier.name}`;
  navigateByArrows(table);
  const cut = `The ${columns.length} most confused of ${number(groups.length)}, in whole pairs.`;
  const key = [
    darkest > 0 && ["Errors 0", element("i", { class: "ramp" }), measure.format(darkest)],
    [element("i", { class: "right" }), "right"],
    columns.at(-1).isNoAnswer && `${columns.at(-1).code}: no prediction`,
  ].map((entry) => entry && element("span", {}, entry));
  const keyboardHint = element("span", { class: "keyboard" }, "The arrow keys move in the matrix.");
  return element(
    "figure",
    {},
    classifierCaption(confusion.classifier, "figcaption"),
    columns.length < groups.length && note(cut),
    sideways(table),
    element("p", { class: "note key" }, key, keyboardHint),
  );
}

/** Lets a table scroll sideways, and says so while it is too wide. */
function sideways(table) {
  const hint = element("p", { class: "hint", hidden: "" }, "Scroll sideways for more columns →");
  const frame = element("div", { class: "scroll" }, table);
  new ResizeObserver(() => (hint.hidden = frame.scrollWidth <= frame.clientWidth + 1)).observe(
    frame,
  );
  return [hint, frame];
}
