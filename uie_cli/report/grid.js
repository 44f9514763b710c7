// The grid of thumbnails, with its filters and its selection.

const CARD_BATCH_SIZE = 120;
const MAX_EXPANDED_FAILURE_COUNT = 10;
const CATEGORY_FILTERS = {
  all: () => true,
  notes: item => item.notes.length > 0,
  unchanged: item => item.isUnchanged,
  edited: isEdited,
  unsaved: item => getSaveState(item) === "unsaved",
  failed: () => false,
};

const grid = {
  items: [], // those that pass the filters, in display order
  cardLimit: CARD_BATCH_SIZE, // only the first items have a card
  cards: new Map(), // by item
};
const selectedItems = new Set(); // only items that have a card

// Only thumbnails near the viewport are decoded and kept in memory.
const cardsByElement = new WeakMap();
const visibilityObserver = new IntersectionObserver(entries => {
  for (const { target, isIntersecting } of entries) {
    const card = cardsByElement.get(target);
    card.isNearViewport = isIntersecting;
    drawThumbnail(card);
  }
}, { rootMargin: "400px" });

async function drawThumbnail(card) {
  const { item, canvas } = card;
  const values = getSliderValues(item);
  const requestedState = card.isNearViewport ? JSON.stringify(values) : null;
  if (card.requestedState === requestedState) return;
  card.requestedState = requestedState;
  canvas.ariaBusy = "true";
  const preview = card.isNearViewport ? await loadPreview(`${item.previewId}.thumbnail.js`) : null;
  if (card.requestedState !== requestedState) return;
  if (preview) drawPixels(canvas, preview, renderPreview(preview, values));
  else canvas.width = 0;
  canvas.ariaBusy = String(!card.isNearViewport);
}

function createBadges(item) {
  const saveState = getSaveState(item);
  const badges = [];
  const addBadge = (className, text) => badges.push(createElement("span", { className: `badge ${className}` }, text));
  if (isEdited(item)) addBadge("", areEditsEqual(getEdit(item), ORIGINAL_EDIT) ? "Original" : "Edited");
  if (saveState === "unsaved") addBadge("unsaved", "Unsaved");
  if (saveState === "saved") addBadge("saved", "Saved");
  if (item.isUnchanged) addBadge("", "Left unchanged");
  if (item.notes.length > 0) addBadge("", "Has a note");
  return badges;
}

function createCard(item) {
  const canvas = createElement("canvas", { width: 0, ariaBusy: "true" });
  const badges = createElement("span", { className: "badges" });
  const button = createElement("button", { title: item.name, onclick: () => openViewer(item) },
    createElement("span", { className: "thumbnail" }, canvas),
    createElement("span", { className: "path" }, ...createPathElements(item.name)),
    badges);
  const checkbox = createElement("input", { type: "checkbox", ariaLabel: `Select ${item.name}` });
  checkbox.onchange = () => toggleSelection(item);
  const element = createElement("div", { className: "card" }, button, checkbox);
  const card = { item, element, button, canvas, badges, checkbox, isNearViewport: false, requestedState: null };
  cardsByElement.set(element, card);
  visibilityObserver.observe(element);
  return card;
}

/** Make the grid hold the cards of `items`, reusing those that it already has. */
function replaceCards(items) {
  const currentItems = [...grid.cards.keys()];
  // Moving the elements would lose the keyboard focus.
  if (items.length === currentItems.length && items.every((item, index) => item === currentItems[index])) return;
  const cards = new Map(items.map(item => [item, grid.cards.get(item) ?? createCard(item)]));
  for (const [item, card] of grid.cards) {
    if (!cards.has(item)) visibilityObserver.unobserve(card.element);
  }
  grid.cards = cards;
  getElement("grid").replaceChildren();
  for (const card of cards.values()) getElement("grid").append(card.element);
}

function drawSelectAllButton() {
  const button = getElement("select-all");
  button.textContent = selectedItems.size > 0 ? `Unselect ${selectedItems.size}` : `Select all ${grid.items.length}`;
  button.disabled = grid.items.length === 0;
}

function toggleSelection(item) {
  if (!selectedItems.delete(item)) selectedItems.add(item);
  drawSelectAllButton();
}

function toggleSelectAll() {
  if (selectedItems.size > 0) {
    selectedItems.clear();
  } else {
    grid.cardLimit = Math.max(grid.cardLimit, grid.items.length);
    for (const item of grid.items) selectedItems.add(item);
  }
  drawGrid();
}

function matchesQuery({ name }) {
  // macOS stores accented letters in file names decomposed, and keyboards type them composed.
  const normalize = text => text.normalize().toLowerCase();
  return normalize(name).includes(normalize(getElement("filter").value));
}

function drawFailures() {
  const category = getElement("category").value;
  const failures = category === "all" || category === "failed" ? report.failures.filter(matchesQuery) : [];
  const details = getElement("failures");
  details.hidden = failures.length === 0;
  details.open = category === "failed" || failures.length <= MAX_EXPANDED_FAILURE_COUNT;
  details.querySelector("summary").textContent = `${failures.length} failed`;
  const list = details.querySelector("ul");
  list.replaceChildren();
  for (const { name, message } of failures) {
    list.append(createElement("li", {}, createElement("strong", {}, name), `: ${message}`));
  }
}

function drawGrid() {
  const sortDirection = Number(getElement("order").value);
  grid.items = report.items.filter(CATEGORY_FILTERS[getElement("category").value]).filter(matchesQuery);
  grid.items.sort((first, second) => sortDirection * ((first.meanChange ?? 0) - (second.meanChange ?? 0)));
  replaceCards(grid.items.slice(0, grid.cardLimit));
  for (const item of selectedItems) {
    if (!grid.cards.has(item)) selectedItems.delete(item);
  }
  for (const [item, card] of grid.cards) {
    card.checkbox.checked = selectedItems.has(item);
    card.badges.replaceChildren(...createBadges(item));
    drawThumbnail(card);
  }
  drawSelectAllButton();
  const remainingCount = grid.items.length - grid.cards.size;
  getElement("show-more").hidden = remainingCount === 0;
  getElement("show-more").textContent = `Show more (${remainingCount} remaining)`;
  getElement("no-match").hidden = grid.items.length > 0 || !getElement("failures").hidden;
}

function onFilterChange() {
  grid.cardLimit = CARD_BATCH_SIZE;
  drawFailures();
  drawGrid();
  storeViewState();
}

function initializeGrid() {
  getElement("filter").oninput = onFilterChange;
  getElement("category").onchange = onFilterChange;
  getElement("order").onchange = onFilterChange;
  getElement("select-all").onclick = toggleSelectAll;
  getElement("clear-filters").onclick = () => {
    getElement("filter").value = "";
    getElement("category").value = "all";
    onFilterChange();
  };
  getElement("show-more").onclick = () => {
    grid.cardLimit += CARD_BATCH_SIZE;
    drawGrid();
    storeViewState();
  };
}
