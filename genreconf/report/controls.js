// Radio buttons and sortable tables. They keep no state: each reads its keys from the view, and
// explorer.js writes what the reader does to the address. Their ids let the focus outlast a redraw.

/** Radio buttons for options that have a `name`, and below them what `draw` makes of the chosen. */
function choice(view, { key, legend, options, byDefault }, draw) {
  const chosen = view.chosen(key, options, byDefault);
  const buttons = options.map((option, index) => {
    const attributes = { type: "radio", id: `${key}-${index}`, name: key, value: option.name };
    const input = element("input", { ...attributes, checked: option === chosen });
    return element("label", {}, input, option.name);
  });
  const attributes = { class: "choice", role: "radiogroup", "aria-label": legend };
  return [options.length > 1 && element("div", attributes, buttons), draw(chosen)];
}

/** A button that gives a key of the view a new value. */
function button(id, key, value, text) {
  return element("button", { type: "button", id, name: key, value }, text);
}

/** A column of numbers for `list`. */
function numberColumn(heading, value, format = number) {
  return { heading, kind: "n", rank: value, show: (row) => format(value(row)) };
}

/** A column of codes and titles for `list`. */
const nameColumn = (heading, show) => ({ heading, kind: "wide", show });

/**
 * A table of the chosen classifier's figures. It shows its first rows, and counts the rest.
 *
 * A column has a `heading`, a `kind` (its CSS class) and `show(row)`. If it has `rank(row)`, its
 * heading is a button that sorts the rows by that, the highest first, and then the other way.
 * The view's KEY-order is that heading, after a minus if the lowest come first. Its KEY-rows is the
 * number of rows shown.
 */
function list(view, key, columns, rows, { firstRows = 10, rankedBy = null } = {}) {
  const [orderKey, rowsKey] = [`${key}-order`, `${key}-rows`];
  const orders = columns
    .filter((column) => column.rank)
    .flatMap((column) => [
      { name: column.heading, column, direction: "descending" },
      { name: `-${column.heading}`, column, direction: "ascending" },
    ]);
  const order = view.chosen(orderKey, orders, { column: rankedBy, direction: "descending" });
  const rowCount = Math.max(firstRows, parseInt(view.get(rowsKey)) || 0);

  function heading(column, index) {
    if (!column.rank) return element("th", { class: column.kind }, column.heading);
    const direction = column === order.column && order.direction;
    const nextOrder = direction === "descending" ? `-${column.heading}` : column.heading;
    const sort = button(`${orderKey}-${index}`, orderKey, nextOrder, column.heading);
    return element("th", { class: column.kind, "aria-sort": direction }, sort);
  }

  const cells = (row) =>
    columns.map((column) => element("td", { class: column.kind }, column.show(row)));
  const shownRows = (order.column ? sorted(rows, order) : rows).slice(0, rowCount);
  const table = element(
    "table",
    { class: "list" },
    classifierCaption(view.classifier, "caption"),
    element("thead", {}, element("tr", {}, columns.map(heading))),
    element(
      "tbody",
      {},
      shownRows.map((row) => element("tr", {}, cells(row))),
    ),
  );
  const showMore = button(rowsKey, rowsKey, 4 * rowCount, "Show more");
  const cut = `The first ${number(rowCount)} of ${number(rows.length)}. `;
  return [table, rows.length > rowCount && note(cut, showMore)];
}

/** The rows in the order of a column. Those for which it has no number come last either way. */
function sorted(rows, { column, direction }) {
  const sign = direction === "descending" ? -1 : 1;
  return rows
    .map((row) => ({ row, rank: sign * column.rank(row) }))
    .sort((a, b) => Number.isNaN(a.rank) - Number.isNaN(b.rank) || a.rank - b.rank)
    .map(({ row }) => row);
}
