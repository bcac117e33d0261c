// Keeps the page in step with its address. What the reader does changes only the address, and the
// page is then drawn from that, exactly as after Back or a reload.

/** The functions that draw the panels, by the id of the element that holds each. */
const PANELS = {
  matches: searchPanel,
  profile: profilePanel,
  matrix: matrixPanel,
  cell: cellPanel,
  partners: partnersPanel,
  "code-lists": wrongCodesPanel,
  "pair-list": pairsPanel,
  example: examplePanel,
  compared: comparedPanel,
  part: subclassPanel,
};

const drawnViews = new Map(); // For each panel's id, the view that it was last drawn from.

function drawPage() {
  const address = parseAddress(location.hash);
  const focused = document.activeElement;
  const focusedPanel = focused.closest("[data-panel]");
  for (const holder of document.querySelectorAll("[data-panel]")) {
    if (drawnViews.get(holder.id)?.agreesWith(address)) continue;
    const view = new View(address);
    fill(holder, PANELS[holder.id](view));
    drawnViews.set(holder.id, view);
  }
  if (!focused.isConnected) focusWithoutScrolling(byId(focused.id) ?? focusedPanel);
  showClassifier(new View(address).classifier);
  const query = address.get("search") ?? "";
  if (byId("search").value !== query) byId("search").value = query;
  completeLinks(address);
}

/** The templates write some tables once for each classifier. Only the chosen one's are shown. */
function showClassifier({ name }) {
  for (const section of document.querySelectorAll("[data-classifier]")) {
    section.hidden = section.dataset.classifier !== name;
  }
  if (!byId("classifier")) return;
  byId("classifier").value = name;
  byId("classifier-bar").hidden = false;
}

/** A link is written with only the keys that it changes. It must lead to a whole view. */
function completeLinks(address) {
  for (const link of document.querySelectorAll('a[href^="#"]')) {
    link.dataset.changes ??= link.hash;
    const changes = parseAddress(link.dataset.changes);
    link.setAttribute("href", changedAddress(address, changes));
    if (!changes.has("label")) continue;
    link.ariaCurrent = CELL_KEYS.every((key) => (changes.get(key) || null) === address.get(key));
  }
}

function focusWithoutScrolling(target) {
  if (target.tabIndex < 0) target.tabIndex = -1; // Only then can a section take the focus.
  target.focus({ preventScroll: true });
}

function scrollToPlace() {
  const place = byId(parseAddress(location.hash).get("place"));
  if (!place) return;
  place.scrollIntoView({ block: place.id === "cell" ? "nearest" : "start" });
  focusWithoutScrolling(place);
}

// An entry of the history is marked once it has been shown. On a return to such an entry, the
// browser restores the reader's scroll position, which is more exact than the address's place.
const VISITED = "visited";

function goTo(hash, { replacesEntry = false } = {}) {
  if (replacesEntry || hash === location.hash) history.replaceState(VISITED, "", hash);
  else history.pushState(VISITED, "", hash);
  drawPage();
}

function followAddress() {
  drawPage();
  if (history.state === VISITED) return;
  history.replaceState(VISITED, "");
  scrollToPlace();
}

/** A control's name is a key of the view. A bookmark should then open where the control is. */
function followControl(control) {
  const changes = new URLSearchParams({ [control.name]: control.value });
  const place = control.closest("[data-panel], section");
  if (place) changes.set("place", place.id);
  const hash = changedAddress(parseAddress(location.hash), changes);
  goTo(hash, { replacesEntry: control.id === "search" }); // Back should not undo single letters.
}

document.addEventListener("input", (event) => followControl(event.target));
document.addEventListener("click", (event) => {
  const [button, link] = [event.target.closest("button"), event.target.closest("a[data-changes]")];
  if (button) followControl(button);
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  goTo(link.hash);
  scrollToPlace();
});
byId("search").addEventListener("keydown", (event) => {
  if (event.key === "Enter") byId("matches").querySelector("a")?.click();
});
window.addEventListener("popstate", followAddress);
followAddress();
