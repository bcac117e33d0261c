// Elements of the page. Strings become text nodes, so a user's text is never read as markup.

const fullFormat = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

const number = (value) => fullFormat.format(value);
const share = (value) => (Number.isNaN(value) ? "–" : `${(100 * value).toFixed(1)}%`);
const decimal = (value) => value.toFixed(2);
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const byId = (id) => document.getElementById(id);
const isGiven = (value) => value != null && value !== false;

/** Replace an element's children. Arrays are flattened, and null and false are left out. */
function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter(isGiven));
  return parent;
}

/** A new element. Attributes that are null or false are left out. */
function element(tag, attributes, ...children) {
  const created = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (isGiven(value)) created.setAttribute(name, value);
  }
  return fill(created, children);
}

const note = (...children) => element("p", { class: "note" }, children);
const small = (...children) => element("small", {}, children);
const boldCode = (group) => element("b", {}, group.code);
const codeAndTitle = (group) => [
  boldCode(group),
  group.title && element("span", {}, ` ${group.title}`),
];

/** Headed blocks, which stand side by side if there is room. */
const sideBySide = (...blocks) => element("div", { class: "columns" }, blocks);
const block = (heading, ...children) => element("div", {}, element("h4", {}, heading), children);
