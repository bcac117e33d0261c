// Elements of the page. Strings become text nodes, so a user's text is never read as markup.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 2 });

const number = (value) => whole.format(value);
const share = (value) => (Number.isNaN(value) ? "–" : `${(100 * value).toFixed(1)}%`);
const decimal = (value) => value.toFixed(2);
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const byId = (id) => document.getElementById(id);

/** Replace an element's children. Arrays are flattened, and null and false are left out. */
function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter((one) => one != null && one !== false));
  return parent;
}

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return fill(made, children);
}

const note = (...children) => element("p", { class: "note" }, children);
const small = (...children) => element("small", {}, children);

function button(onClick, ...children) {
  const made = element("button", { type: "button" }, children);
  made.addEventListener("click", onClick);
  return made;
}

let choicesMade = 0;

/** Radio buttons for things that have a `name`, and below them what `draw` makes of the chosen. */
function choice(legend, things, first, draw) {
  if (!things.includes(first)) first = things[0];
  const holder = fill(element("div", {}), draw(first));
  const name = `choice${choicesMade++}`;
  const options = things.map((thing) => {
    const input = element("input", { type: "radio", name });
    input.checked = thing === first;
    input.addEventListener("change", () => fill(holder, draw(thing)));
    return element("label", {}, input, thing.name);
  });
  const attributes = { class: "choice", role: "radiogroup", "aria-label": legend };
  return [things.length > 1 && element("div", attributes, options), holder];
}

/**
 * A table that shows its first rows, and says how many there are.
 *
 * A column has a `heading`, a `kind` (its CSS class) and `show(row)`. If it has `rank(row)`, its
 * heading is a button that sorts the rows by that, the highest first, and then the other way.
 */
function list(columns, rows, { first = 10, rankedBy = null } = {}) {
  const holder = element("div", {});
  let shown = first;
  let direction = 1;

  function sort() {
    const rank = (row) =>
      Number.isNaN(rankedBy.rank(row)) ? -Infinity : direction * rankedBy.rank(row);
    rows = rows.toSorted((a, b) => rank(b) - rank(a));
  }

  function heading(column) {
    const attributes = { class: column.kind ?? "" };
    if (column === rankedBy) attributes["aria-sort"] = direction > 0 ? "descending" : "ascending";
    if (!column.rank) return element("th", attributes, column.heading);
    const onClick = () => {
      direction = column === rankedBy ? -direction : 1;
      rankedBy = column;
      sort();
      draw();
      holder.querySelector("[aria-sort] button").focus();
    };
    return element("th", attributes, button(onClick, column.heading));
  }

  function showMore() {
    shown *= 4;
    draw();
  }

  function draw() {
    const cells = (row) =>
      columns.map((one) => element("td", { class: one.kind ?? "" }, one.show(row)));
    const head = element("thead", {}, element("tr", {}, columns.map(heading)));
    const body = element(
      "tbody",
      {},
      rows.slice(0, shown).map((row) => element("tr", {}, cells(row))),
    );
    const cut = `The first ${number(shown)} of ${number(rows.length)}. `;
    fill(
      holder,
      element("table", { class: "list" }, head, body),
      rows.length > shown && note(cut, button(showMore, "Show more")),
    );
  }

  if (rankedBy) sort();
  draw();
  return holder;
}

/** A column of numbers for `list`. */
function figures(heading, value, format = number) {
  return { heading, kind: "n", rank: value, show: (row) => format(value(row)) };
}
