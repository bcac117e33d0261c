// The explorer's data, and the view of it that the reader has chosen.
//
// The chosen group and cell are in the address, after the #, so that Back works and a view can be
// bookmarked: `level` and `code` name the group, and `at`, `label` and `predicted` the cell.

const data = JSON.parse(byId("data").textContent);
const levels = data.levels.map((level) => new Level(level, data.noAnswer));
const parts = data.parts.map((part) => new Level(part, data.noAnswer));
const codes = levels.at(-1);
levels.slice(1).forEach((level, above) => level.placeBelow(levels[above]));

const chosen = {
  classifier: data.classifiers[0],
  group: null,
  levels: {},
  measure: MEASURES[0],
  part: parts.find((part) => part.name === data.hardestPart),
};
let address = new URLSearchParams(location.hash.slice(1));

function confusionOf(classifier, level) {
  classifier.confusions ??= new Map();
  if (!classifier.confusions.has(level)) {
    classifier.confusions.set(level, new Confusion(classifier, level));
  }
  return classifier.confusions.get(level);
}

/** Many code books list no higher levels. Those are then known by their largest class. */
function titleByExample() {
  const { labelled } = confusionOf(data.classifiers[0], codes);
  const withTitles = codes.groups.filter((code) => code.title);
  for (const code of withTitles.sort((a, b) => labelled[b.index] - labelled[a.index])) {
    const start = code.title.replace(/^(.{20,45}) .{10,}/u, "$1…"); // Ends with a whole word.
    for (const group of lineage(code)) group.title ||= `such as ${start}`;
  }
}

/** A classifier's listed errors, or null if no records were read. */
function errorsOf(classifier) {
  if (!data.errors) return null;
  const { columns, rows } = data.errors;
  classifier.errors ??= rows
    .map((row) => Object.fromEntries(columns.map((name, at) => [name, row[at]])))
    .filter((error) => data.classifiers[error.classifier] === classifier)
    .map((error) => ({
      ...error,
      label: codes.ofClass[error.true],
      predicted: codes.ofClass[error.predicted],
    }));
  return classifier.errors;
}

/** A link to another view. Following it scrolls to the element whose id is `show`. */
function link(place, show, attributes, ...children) {
  return element(
    "a",
    { href: `#${new URLSearchParams(place)}`, "data-show": show, ...attributes },
    children,
  );
}

/** What the panels are made from: the chosen classifier, group and cell, and links to others. */
function currentView() {
  const find = (level, code) =>
    (levels.find((one) => one.name === address.get(level)) ?? codes).find(address.get(code));
  const placeOf = (group) => (group ? { level: group.level.name, code: group.code } : { code: "" });
  const confusion = (level, classifier = chosen.classifier) => confusionOf(classifier, level);
  const [group, label, predicted] = [
    find("level", "code"),
    find("at", "label"),
    find("at", "predicted"),
  ];
  const cell = label && predicted && confusion(label.level).cell(label, predicted);
  return {
    classifier: chosen.classifier,
    rivals: data.classifiers.filter((one) => one !== chosen.classifier),
    errors: errorsOf(chosen.classifier),
    hasIntervals: data.hasIntervals,
    confusion,
    group,
    cell,
    toTop: (text, show = "explorer") => link(placeOf(null), show, {}, text),
    toGroup: (one) =>
      link(placeOf(one), "profile", { class: "code", title: one.title }, titled(one)),
    toCode: (one) => link(placeOf(one), "profile", { title: one.title }, one.code),
    toCell(one, text) {
      const place = {
        ...placeOf(group),
        at: one.label.level.name,
        label: one.label.code,
        predicted: one.predicted.code,
      };
      return link(place, "cell", {}, text);
    },
  };
}
