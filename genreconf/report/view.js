// The view: all that the reader has chosen. It is held only in the address, after the #.
//
//   classifier             whose figures are shown
//   code, level            the chosen group of classes
//   label, predicted, at   the chosen cell, and its level
//   search                 the text in the search box
//   place                  the id of the element at which the page opens
//   (others)               the state of each control in controls.js, under that control's key
//
// A key that is missing, or whose value is unknown, stands for the default.

const CELL_KEYS = ["label", "predicted", "at"];

/** The keys and values of an address. A plain #id, as in the contents list, names a place. */
function parseAddress(hash) {
  const text = hash.replace(/^#/, "");
  return new URLSearchParams(text.includes("=") ? text : { place: text });
}

/**
 * An address with some keys changed, as a hash. An empty value removes its key. Choosing a group
 * also ends the search, closes the cell and shortens the lists again.
 */
function changedAddress(address, changes) {
  const isOutdated = (key) =>
    changes.has("code")
      ? ["level", "search", ...CELL_KEYS].includes(key) || key.endsWith("-rows")
      : changes.has("label") && key === "at";
  const kept = [...address].filter(([key]) => !changes.has(key) && !isOutdated(key));
  return `#${new URLSearchParams([...kept, ...changes].filter(([, value]) => value))}`;
}

/** An address as one panel reads it. It notes the keys read, to tell when the panel is stale. */
class View {
  #address;
  #keysRead = new Set();

  constructor(address) {
    this.#address = address;
  }

  get(key) {
    this.#keysRead.add(key);
    return this.#address.get(key);
  }

  /** Whether another address would give this view's panel the same values. */
  agreesWith(address) {
    return [...this.#keysRead].every((key) => address.get(key) === this.#address.get(key));
  }

  /** The option whose `name` is the value of a key, or else the default. */
  chosen(key, options, byDefault = options[0]) {
    const name = this.get(key);
    return options.find((option) => option.name === name) ?? byDefault;
  }

  get classifier() {
    return this.chosen("classifier", data.classifiers);
  }

  get group() {
    return this.chosen("level", levels, wholeCodes).find(this.get("code"));
  }

  get cell() {
    const level = this.chosen("at", levels, wholeCodes);
    const [label, predicted] = [level.find(this.get("label")), level.find(this.get("predicted"))];
    return label && predicted && this.confusion(level).cell(label, predicted);
  }

  confusion(level) {
    return confusionOf(this.classifier, level);
  }
}

/** A link that changes some keys of the view. explorer.js adds the other keys to its address. */
function link(changes, attributes, ...children) {
  return element("a", { href: `#${new URLSearchParams(changes)}`, ...attributes }, children);
}

const levelName = (level) => (level === wholeCodes ? "" : level.name);
const choosing = (group) => ({ level: levelName(group.level), code: group.code, place: "profile" });

const linkToAllCodes = (text, place) => link({ code: "", place }, {}, text);
const linkToCode = (group) => link(choosing(group), { title: group.title }, group.code);
const linkToGroup = (group) =>
  link(choosing(group), { class: "code", title: group.title }, codeAndTitle(group));

function linkToCell({ label, predicted }, text) {
  const cell = { at: levelName(label.level), label: label.code, predicted: predicted.code };
  return link({ ...cell, place: "cell" }, {}, text);
}
