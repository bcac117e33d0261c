// A matrix is one stop for the Tab key, and the arrow keys move among its cells.

/** For each key, the row and column that it leads to. A place outside the table means its edge. */
const MOVES = {
  ArrowUp: (row, column) => [row - 1, column],
  ArrowDown: (row, column) => [row + 1, column],
  ArrowLeft: (row, column) => [row, column - 1],
  ArrowRight: (row, column) => [row, column + 1],
  Home: (row) => [row, 0],
  End: (row) => [row, Infinity],
  PageUp: (row, column) => [0, column],
  PageDown: (row, column) => [Infinity, column],
};

/** Make a table a grid in the sense of WAI-ARIA. Tab stops at the cell that last had the focus. */
function navigateByArrows(table) {
  const focusable = (cell) => cell.querySelector("a") ?? cell;
  const clamp = (index, first, items) => items[Math.max(first, Math.min(index, items.length - 1))];
  let tabStop = focusable(table.rows[1].cells[0]); // Row 0 holds the headings.

  table.setAttribute("role", "grid");
  for (const link of table.querySelectorAll("a")) link.tabIndex = -1;
  tabStop.tabIndex = 0;

  table.addEventListener("focusin", (event) => {
    tabStop.tabIndex = -1;
    tabStop = event.target;
    tabStop.tabIndex = 0;
  });
  table.addEventListener("keydown", (event) => {
    const move = MOVES[event.key];
    if (!move || event.altKey || event.metaKey) return; // With those, an arrow is Back or Forward.
    event.preventDefault();
    const cell = event.target.closest("td, th");
    const [row, column] = move(cell.parentElement.rowIndex, cell.cellIndex);
    const target = focusable(clamp(column, 0, clamp(row, 1, table.rows).cells));
    target.tabIndex = 0;
    target.focus({ preventScroll: true });
    target.scrollIntoView({ block: "nearest", inline: "nearest" });
  });
}
