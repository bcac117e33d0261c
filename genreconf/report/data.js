// The data that explorer.py wrote into the page.

const data = JSON.parse(byId("data").textContent);
const levels = data.levels.map((level) => new Level(level, data.noAnswer));
const parts = data.parts.map((part) => new Level(part, data.noAnswer));
const wholeCodes = levels.at(-1);
levels.slice(1).forEach((level, above) => level.placeBelow(levels[above]));
titleByExample();

/** A classifier's counts at a level. They are added up when they are first needed. */
function confusionOf(classifier, level) {
  classifier.confusions ??= new Map();
  if (!classifier.confusions.has(level)) {
    classifier.confusions.set(level, new Confusion(classifier, level));
  }
  return classifier.confusions.get(level);
}

/** Many code books list no higher levels. Those are then known by their largest class. */
function titleByExample() {
  const { labelled } = confusionOf(data.classifiers[0], wholeCodes);
  const withTitles = wholeCodes.groups.filter((code) => code.title);
  for (const code of withTitles.sort((a, b) => labelled[b.index] - labelled[a.index])) {
    const start = code.title.replace(/^(.{20,45}) .{10,}/u, "$1…"); // Ends with a whole word.
    for (const group of lineage(code)) group.title ||= `such as ${start}`;
  }
}

/** The misclassified records of a classifier that the page holds. */
function errorsOf(classifier) {
  const { columns, rows } = data.errors;
  const classifierColumn = columns.indexOf("classifier");
  classifier.errors ??= rows
    .filter((row) => data.classifiers[row[classifierColumn]] === classifier)
    .map((row) => Object.fromEntries(columns.map((name, index) => [name, row[index]])))
    .map((error) => ({
      ...error,
      label: wholeCodes.ofClass[error.true],
      predicted: wholeCodes.ofClass[error.predicted],
    }));
  return classifier.errors;
}

/** A caption that says whose figures follow. With only one classifier, the page's title does. */
function classifierCaption(classifier, tag = "p") {
  const isNeeded = data.classifiers.length > 1 || data.hasMoreClassifiers;
  return isNeeded && element(tag, { class: "caption" }, "Classifier: ", classifier.name);
}
