// The explorer: its state, and what it draws where.
//
// The chosen group and cell are in the address, after the #, so that Back works and a view can be
// bookmarked: `level` and `code` name the group, and `at`, `label` and `predicted` the cell.

const MOST_SIDE_BY_SIDE = 8; // Groups, in the small matrices that compare classifiers.

const data = JSON.parse(byId("data").textContent);
const levels = data.levels.map((level) => new Level(level, data.noAnswer));
const parts = data.parts.map((part) => new Level(part, data.noAnswer));
const codes = levels.at(-1);
levels.slice(1).forEach((level, above) => level.placeBelow(levels[above]));

const chosen = {
  classifier: data.classifiers[0],
  group: null,
  levels: {},
  measure: 0,
  part: parts.length - 1,
};
let address = new URLSearchParams(location.hash.slice(1));

function confusionOf(classifier, level) {
  classifier.confusions ??= new Map();
  if (!classifier.confusions.has(level))
    classifier.confusions.set(level, new Confusion(classifier, level));
  return classifier.confusions.get(level);
}

/** A classifier's listed errors, or null if no records were read. */
function errorsOf(classifier) {
  if (!data.errors) return null;
  const { columns, rows } = data.errors;
  classifier.errors ??= rows
    .map((row) => Object.fromEntries(columns.map((name, at) => [name, row[at]])))
    .filter((error) => data.classifiers[error.classifier] === classifier)
    .map((error) => ({
      ...error,
      label: codes.ofClass[error.true],
      predicted: codes.ofClass[error.predicted],
    }));
  return classifier.errors;
}

/** A link to another view. Following it scrolls to the element whose id is `show`. */
function link(place, show, attributes, ...children) {
  return element(
    "a",
    { href: `#${new URLSearchParams(place)}`, "data-show": show, ...attributes },
    children,
  );
}

/** What the panels are made from: the chosen classifier, group and cell, and links to others. */
function currentView() {
  const find = (level, code) =>
    (levels.find((one) => one.name === address.get(level)) ?? codes).find(address.get(code));
  const placeOf = (group) => (group ? { level: group.level.name, code: group.code } : { code: "" });
  const confusion = (level) => confusionOf(chosen.classifier, level);
  const [group, label, predicted] = [
    find("level", "code"),
    find("at", "label"),
    find("at", "predicted"),
  ];
  const cell = label && predicted && confusion(label.level).cell(label, predicted);
  return {
    classifier: chosen.classifier,
    errors: errorsOf(chosen.classifier),
    hasIntervals: data.hasIntervals,
    confusion,
    group,
    cell,
    toTop: (text, show = "explorer") => link(placeOf(null), show, {}, text),
    toGroup: (one) =>
      link(placeOf(one), "profile", { class: "code", title: one.title }, titled(one)),
    toCode: (one) => link(placeOf(one), "profile", { title: one.title }, one.code),
    toCell(one, text) {
      const place = {
        ...placeOf(group),
        at: one.label.level.name,
        label: one.label.code,
        predicted: one.predicted.code,
      };
      return link(place, "cell", {}, text);
    },
  };
}

/** The levels at which the chosen group divides further. */
function levelsBelow(group) {
  let most = 1;
  const below = levels.filter((level) => {
    const before = most;
    most = Math.max(most, groupsWithin(level, group).filter((one) => !one.isNoAnswer).length);
    return most > before;
  });
  return below.length || group ? below : [codes];
}

const groupsWithin = (level, group) => level.groups.filter((one) => isWithin(one, group));

/** A choice between some names, and below it what `draw` makes of the chosen one. */
function switchable(legend, names, first, draw) {
  const holder = fill(element("div", {}), draw(first));
  return [
    names.length > 1 && choice(legend, names, first, (index) => fill(holder, draw(index))),
    holder,
  ];
}

function byMeasure(draw) {
  return switchable(
    "Measure",
    MEASURES.map((one) => one.name),
    chosen.measure,
    (index) => {
      chosen.measure = index;
      return [note(MEASURES[index].meaning), draw(MEASURES[index])];
    },
  );
}

/** A choice of level, which is remembered under `key` until another group is chosen. */
function byLevel(key, open, draw) {
  const first = Math.max(open.indexOf(chosen.levels[key]), 0);
  return switchable(
    "Level",
    open.map((level) => level.name),
    first,
    (index) => {
      chosen.levels[key] = open[index];
      return draw(open[index]);
    },
  );
}

function drawExplorer() {
  const view = currentView();
  const { group } = view;
  if (group !== chosen.group) Object.assign(chosen, { group, levels: { pairs: codes } });
  const below = levelsBelow(group);
  const heading = (text) => element("h3", {}, text, group && ` within ${group.code}`);
  const drawMatrix = (level) =>
    byMeasure((measure) =>
      matrix(view.confusion(level), groupsWithin(level, group), measure, { view }),
    );
  const drawClasses = (level) => classesPanel(view, groupsWithin(level, group));
  const hasGroups = below.length > 0;
  fill(byId("profile"), profilePanel(view));
  fill(
    byId("matrix"),
    hasGroups && [heading("Confusion matrix"), byLevel("matrix", below, drawMatrix)],
  );
  fill(byId("classes"), hasGroups && [heading("Classes"), byLevel("classes", below, drawClasses)]);
  fill(byId("partners"), group && partnersPanel(view));

  const fromGroupDown = levels.slice(group ? levels.indexOf(group.level) : 0);
  fill(
    byId("pair-list"),
    byLevel("pairs", fromGroupDown, (level) => pairsPanel(view, level)),
  );
  drawCell();
}

function drawCell() {
  const view = currentView();
  fill(byId("cell"), cellPanel(view));
  for (const one of document.querySelectorAll(".matrix td a")) {
    one.setAttribute("aria-current", one.hash === location.hash);
  }
  const confused = levels.find((one) => view.confusion(one).pairs.length) ?? codes;
  fill(
    byId("example"),
    examplePanel(view, view.cell?.count ? view.cell : view.confusion(confused).pairs[0]?.there),
  );
}

function drawParts() {
  if (!byId("part")) return;
  const draw = (index) => {
    chosen.part = index;
    return matrix(confusionOf(chosen.classifier, parts[index]), parts[index].groups, MEASURES[0]);
  };
  fill(
    byId("part"),
    element("h3", {}, "Confusion of one subclass by itself"),
    switchable(
      "Subclass",
      parts.map((part) => part.name),
      chosen.part,
      draw,
    ),
  );
}

/** The best classifier of each kind of feature, side by side, as Kim and Ross show them. */
function drawCompared() {
  const compared = data.classifiers.filter((one) => data.compared.includes(one.name));
  const [top] = levels;
  if (!compared.length || top.groups.length > MOST_SIDE_BY_SIDE) return;
  const confusions = compared.map((classifier) => confusionOf(classifier, top));
  const all = (measure) => {
    const largest = confusions.map((one) => errorTotals(one, top.groups, measure).largest);
    const darkest = Math.max(...largest);
    const headed = (one, at) =>
      element(
        "div",
        {},
        element("h4", {}, compared[at].name),
        matrix(one, top.groups, measure, { darkest }),
      );
    return element("div", { class: "columns three" }, confusions.map(headed));
  };
  fill(byId("compared"), element("h3", {}, "The best of each kind of feature"), byMeasure(all));
}

function drawFound() {
  return fill(byId("found"), searchPanel(currentView(), levels, byId("search").value));
}

/** Draw the view that the address names. A link in the contents list leaves the view as it is. */
function followAddress() {
  if (byId(location.hash.slice(1))) return;
  address = new URLSearchParams(location.hash.slice(1));
  if (currentView().group === chosen.group) drawCell();
  else drawExplorer();
}

function reveal(id) {
  byId(id).scrollIntoView({ block: id === "cell" ? "nearest" : "start" });
  byId(id).focus({ preventScroll: true });
}

document.addEventListener("click", (event) => {
  const target = event.target.closest("a[data-show]");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  location.hash = target.hash;
  fill(byId("found"));
  followAddress();
  reveal(target.dataset.show);
});
window.addEventListener("hashchange", followAddress);

byId("search").addEventListener("input", drawFound);
byId("search").addEventListener("keydown", (event) => {
  if (event.key === "Enter") drawFound().querySelector("a")?.click();
});

fill(
  byId("classifier"),
  data.classifiers.map((one) => element("option", {}, one.name)),
);
byId("classifier").hidden = data.classifiers.length < 2;
byId("classifier").addEventListener("change", (event) => {
  chosen.classifier = data.classifiers[event.target.selectedIndex];
  drawExplorer();
  drawParts();
  if (byId("found").hasChildNodes()) drawFound();
});
byId("left-out").hidden = !data.hasMoreClassifiers;

drawExplorer();
drawParts();
drawCompared();
if (address.has("label")) reveal("cell");
else if (address.get("code")) reveal("profile");
