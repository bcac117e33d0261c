// The worked example of belief and error impact.

const MOST_TERMS = 4; // Of a sum. The smaller terms are shown as one.

/** A large cell at the highest level with errors. One of several in its row shows every step. */
function defaultExample(view) {
  const confusedLevel = levels.find((level) => view.confusion(level).pairs.length);
  if (!confusedLevel) return null;
  const { pairs, missed } = view.confusion(confusedLevel);
  return (pairs.find(({ cell }) => cell.count < missed[cell.label.index]) ?? pairs[0]).cell;
}

/** Both measures of one cell, step by step. */
function examplePanel(view) {
  const cell = view.cell?.count ? view.cell : defaultExample(view);
  if (!cell) return note("There is no error here to work out.");
  const { label, predicted, count } = cell;
  const confusion = view.confusion(label.level);
  const step = (...text) => element("li", {}, text);
  const result = (raw, total) => [
    `${share(raw)} ÷ ${share(total)} = `,
    element("b", {}, decimal(raw / total)),
    ".",
  ];

  function addition(cells, side, raw) {
    const terms = cells.filter(raw).sort((a, b) => raw(b) - raw(a));
    const shown = terms
      .slice(0, MOST_TERMS)
      .map((term) => `${share(raw(term))} (${term[side].code})`);
    const rest = terms.slice(MOST_TERMS);
    if (rest.length) shown.push(`${share(sum(rest.map(raw)))} (${number(rest.length)} more)`);
    return `${shown.join(" + ")} = ${share(sum(terms.map(raw)))}.`;
  }

  const column = label.level.groups.map((group) => confusion.cell(group, predicted));
  const belief = [
    step(
      `Of the ${counted(confusion.labelled[label.index], "record")} labelled `,
      boldCode(label),
      `, ${number(count)} got the prediction `,
      boldCode(predicted),
      `: ${share(confusion.rawBelief(cell))}.`,
    ),
    step(
      "Add up that share for every label: ",
      addition(column, "label", (term) => confusion.rawBelief(term)),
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
      boldCode(predicted),
      ` was wrong ${counted(confusion.wronglyPredicted[predicted.index], "time")}, ${number(count)} of them for the label `,
      boldCode(label),
      `: ${share(confusion.rawImpact(cell))}.`,
    ),
    step(
      "Add up that label's share in every wrong prediction: ",
      addition(row, "predicted", (term) => confusion.rawImpact(term)),
    ),
    step(
      "The error impact is ",
      result(confusion.rawImpact(cell), confusion.rawImpacts[label.index]),
    ),
  ];
  const worked = (heading, steps, ...meaning) =>
    block(heading, element("ol", {}, steps), element("p", {}, meaning));
  return [
    classifierCaption(view.classifier),
    element(
      "p",
      { class: "inline" },
      "Take the records labelled ",
      linkToGroup(label),
      " and predicted ",
      linkToGroup(predicted),
      ".",
    ),
    sideBySide(
      worked(
        "Belief: what is a prediction worth?",
        belief,
        `If all classes were of one size, ${share(confusion.belief(cell))} of the records predicted `,
        boldCode(predicted),
        " would have the label ",
        boldCode(label),
        ".",
      ),
      worked(
        "Error impact: what do a class's errors spoil?",
        impact,
        "Of the harm that the records labelled ",
        boldCode(label),
        ` do to other predictions, ${share(confusion.impact(cell))} falls on `,
        boldCode(predicted),
        ".",
      ),
    ),
  ];
}
