// The filters and the open item live in the browser's history, so that reloading, Back and Forward
// restore them. The open viewer is one history entry on top of the grid's.

const DEFAULT_VIEW_STATE = { query: "", category: "all", order: "0", cardLimit: CARD_BATCH_SIZE, itemId: null };
let isLeavingViewerEntry = false; // `history.back()` is asynchronous

function storeViewState() {
  if (isLeavingViewerEntry) return;
  const state = {
    query: getElement("filter").value,
    category: getElement("category").value,
    order: getElement("order").value,
    cardLimit: grid.cardLimit,
    itemId: viewer.item?.id ?? null,
  };
  const isViewerEntry = Boolean(history.state?.itemId);
  try {
    if (viewer.item && !isViewerEntry) {
      history.pushState(state, "");
    } else if (!viewer.item && isViewerEntry) {
      history.back();
      isLeavingViewerEntry = true;
    } else {
      history.replaceState(state, "");
    }
  } catch (error) {
    if (error.name !== "SecurityError") throw error; // browsers limit the rate of these calls
  }
}

function restoreViewState() {
  const state = { ...DEFAULT_VIEW_STATE, ...history.state };
  closeViewer();
  getElement("filter").value = state.query;
  getElement("category").value = state.category;
  getElement("order").value = state.order;
  grid.cardLimit = Math.max(grid.cardLimit, state.cardLimit);
  drawFailures();
  drawPage();
  const item = grid.items.find(item => item.id === state.itemId);
  if (item) openViewer(item);
  else storeViewState();
}

function onHistoryChange() {
  if (isLeavingViewerEntry) {
    isLeavingViewerEntry = false;
    storeViewState();
  } else {
    restoreViewState();
  }
  // The browser restores the scroll position from before the viewer was opened.
  setTimeout(() => document.activeElement?.closest(".card")?.scrollIntoView({ block: "nearest" }));
}
