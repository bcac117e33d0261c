// The explorer's panels. Each is made from a `view`, as view.js gives it.

const named = (group) => element("b", {}, group.code);
const titled = (group) => [named(group), group.title && element("span", {}, ` ${group.title}`)];
const linkColumn = (heading, show) => ({ heading, kind: "wide", show });

/** Where the chosen group is in the hierarchy, and its measures. */
function profilePanel(view) {
  const { group } = view;
  if (!group) return null;
  const confusion = view.confusion(group.level);
  const [labelled, predicted] = [confusion.labelled[group.index], confusion.predicted[group.index]];
  const [auto, right] = [confusion.auto[group.index], confusion.right(group)];
  const card = (name, value, ...text) =>
    element("div", {}, element("strong", {}, share(value), " ", small(name)), text);
  const interval = (total) =>
    view.hasIntervals && total > 0 && ` (${wilson(right, total).map(share).join(" to ")})`;
  const above = lineage(group).filter((one) => one.code !== group.code && one.children.length > 1);
  return [
    element(
      "p",
      { class: "trail" },
      view.toTop("All codes"),
      above.map((one) => [" › ", view.toGroup(one)]),
    ),
    element("h3", { class: "code" }, titled(group)),
    element(
      "div",
      { class: "cards" },
      card(
        "recall",
        confusion.recall(group),
        `${number(right)} of the ${number(labelled)} with this label are predicted so`,
        interval(labelled),
        ".",
      ),
      card(
        "precision",
        confusion.precision(group),
        `${number(right)} of the ${number(predicted)} with this prediction are labelled so`,
        interval(predicted),
        ".",
      ),
      view.classifier.auto &&
        card(
          "auto",
          auto / labelled,
          `${number(auto)} of the ${number(labelled)} with this label are coded automatically`,
          auto > 0 &&
            `, ${number(confusion.autoRight[group.index])} of them with the right whole code`,
          ".",
        ),
    ),
  ];
}

/** The measures of some groups of one level. */
function classesPanel(view, groups) {
  const confusion = view.confusion(groups[0].level);
  const errors = figures("Errors", (group) => confusion.missed[group.index]);
  const columns = [
    linkColumn("Class", view.toGroup),
    figures("Records", (group) => confusion.labelled[group.index]),
    errors,
    figures("Recall", (group) => confusion.recall(group), share),
    figures("Precision", (group) => confusion.precision(group), share),
  ];
  if (view.classifier.auto) {
    columns.push(
      figures("Auto", ({ index }) => confusion.auto[index] / confusion.labelled[index], share),
    );
  }
  return list(
    columns,
    groups.filter((group) => !group.isNoAnswer),
    { rankedBy: errors },
  );
}

/** What the chosen group is confused with, in both directions, and its misclassified records. */
function partnersPanel(view) {
  const { group } = view;
  const confusion = view.confusion(group.level);

  function direction(heading, own, other, partner) {
    const cells = confusion.errors.filter((cell) => cell[own] === group);
    const count = {
      ...figures("Records", (cell) => cell.count),
      show: (cell) => view.toCell(cell, number(cell.count)),
    };
    const columns = [
      linkColumn(partner, (cell) => view.toGroup(cell[other])),
      count,
      figures("Belief", (cell) => confusion.belief(cell), decimal),
      figures("Impact", (cell) => confusion.impact(cell), decimal),
    ];
    const isOwn = (error) => isWithin(error[own], group) && !isWithin(error[other], group);
    return element(
      "div",
      {},
      element("h4", {}, heading),
      cells.length ? list(columns, cells, { first: 5, rankedBy: count }) : note("None."),
      records(view, isOwn, sum(cells.map((cell) => cell.count)), true),
    );
  }

  return element(
    "div",
    { class: "columns" },
    direction(
      `Labelled ${group.code}, but predicted otherwise`,
      "label",
      "predicted",
      "Prediction",
    ),
    direction(`Predicted ${group.code}, but labelled otherwise`, "predicted", "label", "Label"),
  );
}

/** The chosen cell and its mirror image, with their records. */
function cellPanel(view) {
  if (!view.cell) return null;
  const { label, predicted } = view.cell;
  const confusion = view.confusion(label.level);

  function direction(cell) {
    const isOwn = (error) =>
      isWithin(error.label, cell.label) && isWithin(error.predicted, cell.predicted);
    const countOf = (rival) =>
      `${rival.name} ${number(view.confusion(label.level, rival).cell(cell.label, cell.predicted).count)}`;
    return element(
      "div",
      {},
      element("h4", {}, `Labelled ${cell.label.code}, predicted ${cell.predicted.code}`),
      note(
        element("b", {}, number(cell.count)),
        ` of the ${counted(confusion.labelled[cell.label.index], "record")} with that label. `,
        `Belief ${decimal(confusion.belief(cell))}, error impact ${decimal(confusion.impact(cell))}.`,
      ),
      view.rivals.length > 0 &&
        note("Other classifiers: ", view.rivals.map(countOf).join("; "), "."),
      records(view, isOwn, cell.count, label.children.length > 0),
    );
  }

  const cells = [view.cell, confusion.cell(predicted, label)].filter(
    (cell) => !cell.label.isNoAnswer,
  );
  return element(
    "div",
    { class: "panel" },
    element("h3", {}, view.toGroup(label), view.toGroup(predicted)),
    element("div", { class: "columns" }, cells.map(direction)),
  );
}

/** The misclassified records that the page holds, of the `total` that pass a test. */
function records(view, test, total, withCodes) {
  if (!total) return null;
  if (!view.errors) return note("Only counts were read, so there are no records to list.");
  const rows = view.errors.filter(test);
  const codes = (error) =>
    small("labelled ", view.toCode(error.label), ", predicted ", view.toCode(error.predicted));
  const record = (error) => [
    element("code", {}, error.id ?? ""),
    " ",
    error.text,
    withCodes && codes(error),
  ];
  const confidence = {
    ...figures("Confidence", (error) => error.confidence),
    show: (error) => [share(error.confidence), view.classifier.auto && small(error.status)],
  };
  const columns = [{ heading: "Record", show: record }];
  if (rows[0]?.confidence != null) columns.push(confidence);
  const file = element("a", { href: "errors.csv" }, "errors.csv");
  return element(
    "div",
    { class: "records" },
    rows.length > 0 && list(columns, rows, { first: 8, rankedBy: columns[1] }),
    rows.length < total &&
      note(
        `This list is cut: the page holds ${number(rows.length)} of the ${number(total)}. All are in `,
        file,
        ".",
      ),
  );
}

/** The confused pairs at a level, of which one at least is inside the chosen group. */
function pairsPanel(view, level) {
  const confusion = view.confusion(level);
  const touches = ({ there }) =>
    isWithin(there.label, view.group) || isWithin(there.predicted, view.group);
  const pairs = view.group ? confusion.pairs.filter(touches) : confusion.pairs;
  const errors = {
    ...figures("Errors", (pair) => pair.count),
    show: ({ there, back, count }) => [
      view.toCell(there, number(count)),
      small(`${number(there.count)} + ${number(back.count)}`),
    ],
  };
  const columns = [
    linkColumn("Pair", ({ there }) => [view.toGroup(there.label), view.toGroup(there.predicted)]),
    errors,
    figures(
      "Belief",
      ({ there, back }) => confusion.belief(there) + confusion.belief(back),
      decimal,
    ),
    figures(
      "Impact",
      ({ there, back }) => confusion.impact(there) + confusion.impact(back),
      decimal,
    ),
  ];
  return [
    view.group &&
      note("Only pairs that involve ", named(view.group), ". ", view.toTop("Show all", "pairs")),
    pairs.length ? list(columns, pairs, { rankedBy: errors }) : note("No pair is confused."),
  ];
}
