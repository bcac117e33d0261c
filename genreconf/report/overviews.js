// The panels that set many groups side by side: matrices and rankings. Each is drawn from a `View`.

const MOST_GROUPS_COMPARED = 8; // In the small matrices that compare classifiers.

const groupsWithin = (level, outer) => level.groups.filter((group) => isWithin(group, outer));

/** The levels at which a group divides further. Without a group, those of all the classes. */
function levelsBelow(outer) {
  const dividing = [];
  let groupCount = 1;
  for (const level of levels) {
    const groups = groupsWithin(level, outer).filter((group) => !group.isNoAnswer);
    if (groups.length > groupCount) dividing.push(level);
    groupCount = Math.max(groupCount, groups.length);
  }
  // The last of them divides it as finely as whole codes do, and those have the titles.
  return dividing.length || !outer ? [...dividing.slice(0, -1), wholeCodes] : [];
}

function measureChoice(view, key, draw) {
  const control = { key, legend: "Measure", options: MEASURES };
  return choice(view, control, (measure) => [note(measure.meaning), draw(measure)]);
}

/** The confusion matrix of the groups within the chosen one. */
function matrixPanel(view) {
  const { group } = view;
  const options = levelsBelow(group);
  if (!options.length) return null;
  return [
    element("h3", {}, "Confusion matrix", group && ` within ${group.code}`),
    choice(view, { key: "matrix-level", legend: "Level", options }, (level) =>
      measureChoice(view, "measure", (measure) =>
        matrix(view.confusion(level), groupsWithin(level, group), measure, { hasLinks: true }),
      ),
    ),
  ];
}

/** The codes with most errors, counted by the classifier's prediction and by the person's label. */
function wrongCodesPanel(view) {
  const { group } = view;
  const options = levelsBelow(group);
  const control = { key: "codes-level", legend: "Level", options, byDefault: wholeCodes };
  const draw = (level) => {
    const groups = groupsWithin(level, group).filter(({ isNoAnswer }) => !isNoAnswer);
    return sideBySide(wrongPredictions(view, level, groups), missedLabels(view, level, groups));
  };
  const showAll = linkToAllCodes("Show all", "wrong-codes");
  if (!options.length) return note("There are no codes within ", boldCode(group), ". ", showAll);
  return [
    group && note("Only codes within ", boldCode(group), ". ", showAll),
    choice(view, control, draw),
  ];
}

function wrongPredictions(view, level, groups) {
  const confusion = view.confusion(level);
  const wrong = numberColumn("Wrong", ({ index }) => confusion.wronglyPredicted[index]);
  const columns = [
    nameColumn("Prediction", linkToGroup),
    numberColumn("Predicted", ({ index }) => confusion.predicted[index]),
    wrong,
    numberColumn("Precision", (group) => confusion.precision(group), share),
  ];
  const rows = groups.filter(({ index }) => confusion.predicted[index]);
  return block(
    "Predictions that are most often wrong",
    note("The classifier gave this code, and the person gave another."),
    list(view, "predictions", columns, rows, { rankedBy: wrong }),
  );
}

function missedLabels(view, level, groups) {
  const confusion = view.confusion(level);
  const missed = numberColumn("Missed", ({ index }) => confusion.missed[index]);
  const columns = [
    nameColumn("Label", linkToGroup),
    numberColumn("Labelled", ({ index }) => confusion.labelled[index]),
    missed,
    numberColumn("Recall", (group) => confusion.recall(group), share),
  ];
  const autoShare = ({ index }) => confusion.auto[index] / confusion.labelled[index];
  if (view.classifier.auto) columns.push(numberColumn("Auto", autoShare, share));
  const rows = groups.filter(({ index }) => confusion.labelled[index]);
  return block(
    "Labels that are most often missed",
    note("The person gave this code, and the classifier did not."),
    list(view, "labels", columns, rows, { rankedBy: missed }),
  );
}

/** The confused pairs of which at least one side is within the chosen group. */
function pairsPanel(view) {
  const { group } = view;
  const options = levels.slice(group ? levels.indexOf(group.level) : 0);
  const control = { key: "pairs-level", legend: "Level", options, byDefault: wholeCodes };
  const showAll = linkToAllCodes("Show all", "pairs");
  return [
    group && note("Only pairs that involve ", boldCode(group), ". ", showAll),
    choice(view, control, (level) => pairList(view, view.confusion(level), group)),
  ];
}

function pairList(view, confusion, group) {
  const pairs = confusion.pairs.filter(
    ({ cell }) => isWithin(cell.label, group) || isWithin(cell.predicted, group),
  );
  const errors = {
    ...numberColumn("Errors", (pair) => pair.count),
    show: ({ cell, mirror, count }) => [
      linkToCell(cell, number(count)),
      small(`${number(cell.count)} + ${number(mirror.count)}`),
    ],
  };
  const bothWays = (heading, measure) =>
    numberColumn(heading, ({ cell, mirror }) => measure(cell) + measure(mirror), decimal);
  const columns = [
    nameColumn("Pair", ({ cell }) => [linkToGroup(cell.label), linkToGroup(cell.predicted)]),
    errors,
    bothWays("Belief", (cell) => confusion.belief(cell)),
    bothWays("Impact", (cell) => confusion.impact(cell)),
  ];
  if (!pairs.length) return note("No pair is confused.");
  return list(view, "pairs", columns, pairs, { rankedBy: errors });
}

/** The matrix of one subclass. By default it is the one that the classifier gets wrong most. */
function subclassPanel(view) {
  const byDefault = parts.find((part) => part.name === view.classifier.hardestPart);
  return [
    element("h3", {}, "Confusion of one subclass by itself"),
    choice(view, { key: "subclass", legend: "Subclass", options: parts, byDefault }, (part) =>
      matrix(view.confusion(part), part.groups, COUNTS),
    ),
  ];
}

/** The best classifier of each kind of feature, side by side, as Kim and Ross show them. */
function comparedPanel(view) {
  const classifiers = data.classifiers.filter(({ name }) => data.compared.includes(name));
  const [{ groups }] = levels;
  if (!classifiers.length || groups.length > MOST_GROUPS_COMPARED) return null;
  const confusions = classifiers.map((classifier) => confusionOf(classifier, levels[0]));
  const draw = (measure) => {
    const largest = confusions.map((confusion) => errorTotals(confusion, groups, measure).largest);
    const darkest = Math.max(...largest);
    const matrices = confusions.map((confusion) => matrix(confusion, groups, measure, { darkest }));
    return element("div", { class: "columns three" }, matrices);
  };
  return [
    element("h3", {}, "The best of each kind of feature"),
    measureChoice(view, "compared-measure", draw),
  ];
}
