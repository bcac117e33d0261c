// Draws the explorer's panels in their places, and follows the reader's choices.

const MOST_SIDE_BY_SIDE = 8; // Groups, in the small matrices that compare classifiers.

/** The levels at which the chosen group divides further. */
function levelsBelow(group) {
  let most = 1;
  const below = levels.filter((level) => {
    const before = most;
    most = Math.max(most, groupsWithin(level, group).filter((one) => !one.isNoAnswer).length);
    return most > before;
  });
  // The last of them divides it as finely as whole codes do, and those have the titles.
  return below.length || !group ? [...below.slice(0, -1), codes] : [];
}

const groupsWithin = (level, group) => level.groups.filter((one) => isWithin(one, group));

function byMeasure(draw) {
  return choice("Measure", MEASURES, chosen.measure, (measure) => {
    chosen.measure = measure;
    return [note(measure.meaning), draw(measure)];
  });
}

/** A choice of level, which is remembered under `key` until another group is chosen. */
function byLevel(key, open, draw) {
  return choice("Level", open, chosen.levels[key], (level) => {
    chosen.levels[key] = level;
    return draw(level);
  });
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
  fill(
    byId("example"),
    examplePanel(view, view.cell?.count ? view.cell : tellingCell(view, levels)),
  );
}

function drawParts() {
  if (!byId("part")) return;
  const draw = (part) => {
    chosen.part = part;
    return matrix(confusionOf(chosen.classifier, part), part.groups, MEASURES[0]);
  };
  const heading = element("h3", {}, "Confusion of one subclass by itself");
  fill(byId("part"), heading, choice("Subclass", parts, chosen.part, draw));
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

titleByExample();
drawExplorer();
drawParts();
drawCompared();
if (address.has("label")) reveal("cell");
else if (address.get("code")) reveal("profile");
