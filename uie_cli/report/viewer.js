// The dialog that shows one item with its sliders.

const LINK_LABELS = {
  result: "Full-size result",
  compare: "Side by side",
  edges: "Edges",
  lightfield: "Light field",
  sketch: "Sketch",
};

const viewer = {
  item: null, // null while the dialog is closed
  preview: null,
  isLoading: false,
  showsInput: false,
  isPickingGray: false,
  isDraggingSlider: false, // the current drag already has an undo step
  hasReceivedClick: false,
};

function getPreviewLabel() {
  if (viewer.isLoading) return "Loading";
  if (!viewer.preview) return "No preview";
  if (viewer.isPickingGray) return "Click something grey or white";
  return viewer.showsInput ? "Before" : "After";
}

function drawViewer() {
  const { item, preview } = viewer;
  const values = getSliderValues(item);
  for (const name of sliderNames) {
    getElement(name).value = values[name];
    getElement(name).nextSibling.value = values[name].toFixed(2);
  }
  const index = grid.items.indexOf(item);
  getElement("previous").disabled = index === 0;
  getElement("next").disabled = index === grid.items.length - 1;
  getElement("select").checked = selectedItems.has(item);
  getElement("copy").textContent = `Copy these settings to ${selectedItems.size} selected`;
  getElement("copy").disabled = selectedItems.size === 0;
  getElement("pick-gray").ariaPressed = String(viewer.isPickingGray);
  getElement("pick-gray").disabled = !preview;
  getElement("item-badges").replaceChildren(...createBadges(item));
  getElement("preview-state").textContent = getPreviewLabel();

  const canvas = getElement("preview");
  canvas.classList.toggle("picking", viewer.isPickingGray);
  if (preview) drawPixels(canvas, preview, viewer.showsInput ? preview.input : renderPreview(preview, values));
  else canvas.width = 0;
}

function editViewedItem(edit, options) {
  viewer.showsInput = false;
  viewer.isPickingGray = false;
  const hasChanged = setEdit([viewer.item], edit, options);
  showMessage("");
  drawPage();
  return hasChanged;
}

function pickGray(x, y) {
  if (!viewer.preview) return;
  const { strength } = getSliderValues(viewer.item);
  editViewedItem(mergeSliderValues(viewer.item, computeWhiteBalance(viewer.preview, strength, x, y)));
}

function toggleInputView() {
  viewer.showsInput = !viewer.showsInput;
  drawViewer();
}

function toggleViewedSelection() {
  toggleSelection(viewer.item);
  drawViewer();
}

function copyEditToSelection() {
  setEdit([...selectedItems], getEdit(viewer.item));
  showMessage(`Copied to ${formatCount(selectedItems.size, "image")}.`);
  selectedItems.clear(); // or the next copy would overwrite these too
  getElement("preview").focus(); // the button is about to be disabled
  drawPage();
}

function createLink([kind, href]) {
  const isMap = kind !== "result" && kind !== "compare";
  const images = isMap ? [createElement("img", { src: href, alt: "" })] : [];
  return createElement("a", { href, target: "_blank" }, ...images, LINK_LABELS[kind]);
}

async function openViewer(item) {
  Object.assign(viewer, {
    item,
    preview: null,
    isLoading: true,
    showsInput: false,
    isPickingGray: false,
    isDraggingSlider: false,
  });
  grid.cardLimit = Math.max(grid.cardLimit, grid.items.indexOf(item) + 1);
  getElement("name").replaceChildren(...createPathElements(item.name));
  getElement("notes").replaceChildren(...item.notes.map(note => createElement("li", {}, note)));
  getElement("links").replaceChildren(...Object.entries(item.links).map(createLink));
  showMessage("");
  if (!getElement("viewer").open) {
    viewer.hasReceivedClick = false;
    getElement("viewer").showModal();
  }
  drawViewer();
  storeViewState();

  const preview = await loadPreview(`${item.previewId}.js`);
  if (viewer.item !== item) return;
  Object.assign(viewer, { preview, isLoading: false });
  drawViewer();
}

function openAdjacentItem(indexOffset) {
  const item = grid.items[grid.items.indexOf(viewer.item) + indexOffset];
  if (item) openViewer(item);
}

function closeViewer() {
  const { item } = viewer;
  if (!item) return;
  Object.assign(viewer, { item: null, preview: null });
  getElement("viewer").close();
  showMessage("");
  drawPage();
  grid.cards.get(item)?.button.focus();
  storeViewState();
}

function onViewerKeyDown(event) {
  if (!viewer.item || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const isSliderFocused = event.target.type === "range";
  if (key === "arrowleft" && !isSliderFocused) openAdjacentItem(-1);
  if (key === "arrowright" && !isSliderFocused) openAdjacentItem(1);
  if (key === "b") toggleInputView();
  if (key === "g") pickGray(0.5, 0.5);
  if (key === "s") toggleViewedSelection();
  if (key === "escape") {
    event.preventDefault();
    if (viewer.isPickingGray) toggleGrayPicker();
    else closeViewer();
  }
}

function toggleGrayPicker() {
  viewer.isPickingGray = !viewer.isPickingGray;
  drawViewer();
}

/** A double click on a thumbnail opens the dialog, and its second click must not press a control. */
function discardOpeningClick(event) {
  if (event.detail === 1) viewer.hasReceivedClick = true;
  if (event.detail > 1 && !viewer.hasReceivedClick) {
    event.preventDefault();
    event.stopPropagation();
  }
}

function createSlider(name) {
  const { min, max } = report.sliders[name];
  const slider = createElement("input", { id: name, type: "range", min, max, step: 0.01 });
  slider.oninput = () => {
    const edit = mergeSliderValues(viewer.item, { [name]: slider.valueAsNumber });
    const hasChanged = editViewedItem(edit, { extendsLastStep: viewer.isDraggingSlider });
    viewer.isDraggingSlider ||= hasChanged;
  };
  slider.onchange = slider.onpointerdown = slider.onkeydown = () => {
    viewer.isDraggingSlider = false;
  };
  return createElement("label", {}, name, slider, createElement("output", {}));
}

function initializeViewer() {
  getElement("sliders").append(...sliderNames.map(createSlider));
  // After a drag the arrow keys navigate again. A slider that was focused with Tab keeps them.
  getElement("sliders").onpointerup = () => getElement("preview").focus();
  getElement("previous").onclick = () => openAdjacentItem(-1);
  getElement("next").onclick = () => openAdjacentItem(1);
  getElement("close").onclick = closeViewer;
  getElement("toggle-before").onclick = toggleInputView;
  getElement("pick-gray").onclick = toggleGrayPicker;
  getElement("original").onclick = () => editViewedItem(ORIGINAL_EDIT);
  getElement("reset").onclick = () => editViewedItem({});
  getElement("select").onchange = toggleViewedSelection;
  getElement("copy").onclick = copyEditToSelection;
  getElement("preview").onclick = ({ offsetX, offsetY, target }) => {
    if (viewer.isPickingGray) pickGray(offsetX / target.clientWidth, offsetY / target.clientHeight);
  };

  const dialog = getElement("viewer");
  for (const type of ["mousedown", "click"]) dialog.addEventListener(type, discardOpeningClick, { capture: true });
  // The browser can also close the dialog itself, such as for a phone's back gesture.
  dialog.onclose = () => {
    if (!dialog.open) closeViewer();
  };
  document.addEventListener("keydown", onViewerKeyDown);
}
