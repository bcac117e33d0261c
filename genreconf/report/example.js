// The worked example of belief and error impact.

const MOST_TERMS = 4; // Of a sum. The smaller terms are shown as one.

/** A large cell at the highest level with errors. One of several in its row shows every step. */
function tellingCell(view, levels) {
  const level = levels.find((one) => view.confusion(one).pairs.length);
  if (!level) return null;
  const { pairs, missed } = view.confusion(level);
  return (pairs.find(({ there }) => there.count < missed[there.label.index]) ?? pairs[0]).there;
}

/** Both measures of one cell, step by step. */
function examplePanel(view, cell) {
  if (!cell?.count) return note("There is no error here to work out.");
  const { label, predicted, count } = cell;
  const confusion = view.confusion(label.level);
  const [a, b] = [() => named(label), () => named(predicted)];
  const step = (...text) => element("li", {}, text);
  const result = (raw, total) => [
    `${share(raw)} ÷ ${share(total)} = `,
    element("b", {}, decimal(raw / total)),
    ".",
  ];

  function addition(cells, side, raw) {
    const terms = cells.filter(raw).sort((one, other) => raw(other) - raw(one));
    const shown = terms.slice(0, MOST_TERMS).map((one) => `${share(raw(one))} (${one[side].code})`);
    const rest = terms.slice(MOST_TERMS);
    if (rest.length) shown.push(`${share(sum(rest.map(raw)))} (${number(rest.length)} more)`);
    return `${shown.join(" + ")} = ${share(sum(terms.map(raw)))}.`;
  }

  const column = label.level.groups.map((group) => confusion.cell(group, predicted));
  const belief = [
    step(
      `Of the ${counted(confusion.labelled[label.index], "record")} labelled `,
      a(),
      `, ${number(count)} got the prediction `,
      b(),
      `: ${share(confusion.rawBelief(cell))}.`,
    ),
    step(
      "Add up that share for every label: ",
      addition(column, "label", (one) => confusion.rawBelief(one)),
    ),
    step(
      "The belief is ",
      result(confusion.rawBelief(cell), confusion.rawBeliefs[predicted.index]),
    ),
  ];
  const row = [...confusion.rows[label.index].values()];
  const impact = [
    step(
      "The prediction ",
      b(),
      ` was wrong ${counted(confusion.wronglyPredicted[predicted.index], "time")}, ${number(count)} of them for the label `,
      a(),
      `: ${share(confusion.rawImpact(cell))}.`,
    ),
    step(
      "Add up that label's share in every wrong prediction: ",
      addition(row, "predicted", (one) => confusion.rawImpact(one)),
    ),
    step(
      "The error impact is ",
      result(confusion.rawImpact(cell), confusion.rawImpacts[label.index]),
    ),
  ];
  const worked = (heading, steps, ...meaning) =>
    element(
      "div",
      {},
      element("h4", {}, heading),
      element("ol", {}, steps),
      element("p", {}, meaning),
    );
  return [
    element(
      "p",
      { class: "inline" },
      "Take the records labelled ",
      view.toGroup(label),
      " and predicted ",
      view.toGroup(predicted),
      ".",
    ),
    element(
      "div",
      { class: "columns" },
      worked(
        "Belief: what is a prediction worth?",
        belief,
        `If all classes were of one size, ${share(confusion.belief(cell))} of the records predicted `,
        b(),
        " would have the label ",
        a(),
        ".",
      ),
      worked(
        "Error impact: what do a class's errors spoil?",
        impact,
        "Of the harm that the records labelled ",
        a(),
        ` do to other predictions, ${share(confusion.impact(cell))} falls on `,
        b(),
        ".",
      ),
    ),
  ];
}
