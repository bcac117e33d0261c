// The panels about the chosen group and the chosen cell. Each is drawn from a `View`.

/** Where the chosen group is in the hierarchy, and its measures. */
function profilePanel(view) {
  const { group } = view;
  if (!group) return null;
  const confusion = view.confusion(group.level);
  const [labelled, predicted] = [confusion.labelled[group.index], confusion.predicted[group.index]];
  const [auto, right] = [confusion.auto[group.index], confusion.right(group)];
  const card = (name, value, ...text) =>
    element("div", {}, element("strong", {}, share(value), " ", small(name)), text, ".");
  const interval = (total) =>
    data.hasIntervals && total > 0 && ` (${wilson(right, total).map(share).join(" to ")})`;
  const ancestors = lineage(group).filter(
    ({ code, children }) => code !== group.code && children.length > 1,
  );
  return [
    element(
      "p",
      { class: "trail" },
      linkToAllCodes("All codes", "explorer"),
      ancestors.map((ancestor) => [" › ", linkToGroup(ancestor)]),
    ),
    element("h3", { class: "code" }, codeAndTitle(group)),
    classifierCaption(view.classifier),
    element(
      "div",
      { class: "cards" },
      card(
        "recall",
        confusion.recall(group),
        `${number(right)} of the ${number(labelled)} with this label are predicted so`,
        interval(labelled),
      ),
      card(
        "precision",
        confusion.precision(group),
        `${number(right)} of the ${number(predicted)} with this prediction are labelled so`,
        interval(predicted),
      ),
      view.classifier.auto &&
        card(
          "auto",
          auto / labelled,
          `${number(auto)} of the ${number(labelled)} with this label are coded automatically`,
          auto > 0 &&
            `, ${number(confusion.autoRight[group.index])} of them with the right whole code`,
        ),
    ),
  ];
}

/** What the chosen group is confused with, in both directions, and its misclassified records. */
function partnersPanel(view) {
  const { group } = view;
  if (!group) return null;
  const confusion = view.confusion(group.level);

  /** The errors that have the group on one side of their cell: "label" or "predicted". */
  function direction(heading, side, otherSide, partnerHeading) {
    const cells = confusion.errors.filter((cell) => cell[side] === group);
    const count = {
      ...numberColumn("Records", (cell) => cell.count),
      show: (cell) => linkToCell(cell, number(cell.count)),
    };
    const columns = [
      nameColumn(partnerHeading, (cell) => linkToGroup(cell[otherSide])),
      count,
      numberColumn("Belief", (cell) => confusion.belief(cell), decimal),
      numberColumn("Impact", (cell) => confusion.impact(cell), decimal),
    ];
    const options = { firstRows: 5, rankedBy: count };
    return block(
      heading,
      cells.length ? list(view, `${side}-partners`, columns, cells, options) : note("None."),
      recordList(view, `${side}-records`, {
        belongs: (error) => isWithin(error[side], group) && !isWithin(error[otherSide], group),
        total: sum(cells.map((cell) => cell.count)),
        showsCodes: true,
      }),
    );
  }

  const { code } = group;
  return sideBySide(
    direction(`Labelled ${code}, but predicted otherwise`, "label", "predicted", "Prediction"),
    direction(`Predicted ${code}, but labelled otherwise`, "predicted", "label", "Label"),
  );
}

/** The chosen cell and its mirror image, with their records. */
function cellPanel(view) {
  if (!view.cell) return null;
  const { label, predicted } = view.cell;
  const confusion = view.confusion(label.level);
  const otherClassifiers = data.classifiers.filter((other) => other !== view.classifier);

  function direction(key, cell) {
    if (cell.label.isNoAnswer) return null;
    const otherCounts = otherClassifiers.map((other) => {
      const { count } = confusionOf(other, label.level).cell(cell.label, cell.predicted);
      return `${other.name} ${number(count)}`;
    });
    return block(
      `Labelled ${cell.label.code}, predicted ${cell.predicted.code}`,
      note(
        element("b", {}, number(cell.count)),
        ` of the ${counted(confusion.labelled[cell.label.index], "record")} with that label. `,
        `Belief ${decimal(confusion.belief(cell))}, error impact ${decimal(confusion.impact(cell))}.`,
      ),
      otherCounts.length > 0 && note(`Other classifiers: ${otherCounts.join("; ")}.`),
      recordList(view, key, {
        belongs: (error) =>
          isWithin(error.label, cell.label) && isWithin(error.predicted, cell.predicted),
        total: cell.count,
        showsCodes: label.children.length > 0,
      }),
    );
  }

  return element(
    "div",
    { class: "panel" },
    element("h3", {}, linkToGroup(label), linkToGroup(predicted)),
    classifierCaption(view.classifier),
    sideBySide(direction("cell", view.cell), direction("mirror", confusion.cell(predicted, label))),
  );
}

/** The misclassified records that pass the test `belongs`. The page may not hold their `total`. */
function recordList(view, key, { belongs, total, showsCodes }) {
  if (!total) return null;
  if (!data.errors) return note("Only counts were read, so there are no records to list.");
  const rows = errorsOf(view.classifier).filter(belongs);
  const record = ({ id, text, label, predicted }) => [
    element("code", {}, id ?? ""),
    " ",
    text,
    showsCodes && small("labelled ", linkToCode(label), ", predicted ", linkToCode(predicted)),
  ];
  const confidence = {
    ...numberColumn("Confidence", (error) => error.confidence),
    show: (error) => [share(error.confidence), view.classifier.auto && small(error.status)],
  };
  const columns = [{ heading: "Record", show: record }];
  if (rows[0]?.confidence != null) columns.push(confidence);
  const file = element("a", { href: "errors.csv" }, "errors.csv");
  const cut = `This list is cut: the page holds ${number(rows.length)} of the ${number(total)}. `;
  return element(
    "div",
    { class: "records" },
    rows.length > 0 && list(view, key, columns, rows, { firstRows: 8, rankedBy: columns[1] }),
    rows.length < total && note(cut, "All are in ", file, "."),
  );
}
