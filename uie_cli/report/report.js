// The header of the page, and its entry point.

const PAGE_TITLE = document.title;

function countItems(saveState) {
  return report.items.filter(item => getSaveState(item) === saveState).length;
}

function showMessage(text) {
  for (const element of document.querySelectorAll(".message")) element.textContent = text;
}

function drawCommands() {
  const input = getElement("download-directory");
  if (document.activeElement !== input) input.value = getDownloadDirectory();
  const commands = formatCommands(getLastFilename());
  getElement("commands").replaceChildren(...commands.flatMap(({ shell, text }) => [
    createElement("p", {}, `To apply the edits at full size, run this in ${shell}:`),
    createElement("code", { className: "command", tabIndex: 0 }, text),
  ]));
}

function drawHeader() {
  const unsavedCount = countItems("unsaved");
  const savedCount = countItems("saved");
  let [className, text] = ["", report.items.some(isEdited) ? "All edits applied" : "No edits"];
  if (savedCount > 0) [className, text] = ["saved", "All changes saved"];
  if (unsavedCount > 0) [className, text] = ["unsaved", formatCount(unsavedCount, "unsaved change")];
  Object.assign(getElement("save-state"), { className: `badge ${className}`, textContent: text });
  document.title = unsavedCount > 0 ? `• ${PAGE_TITLE}` : PAGE_TITLE;

  // The command would not apply an unsaved change, so it is shown only when there is none.
  const isCommandCurrent = savedCount > 0 && unsavedCount === 0;
  getElement("apply").hidden = !isCommandCurrent;
  if (isCommandCurrent) drawCommands();
  Object.assign(getElement("save"), {
    textContent: isCommandCurrent ? "Save again" : "Save edits",
    className: unsavedCount > 0 ? "primary" : "",
    disabled: unsavedCount + savedCount === 0,
  });
  getElement("storage-warning").hidden = !isStorageFailing();
  for (const button of document.querySelectorAll(".undo")) button.disabled = undoSteps.length === 0;
  for (const button of document.querySelectorAll(".redo")) button.disabled = redoSteps.length === 0;
}

/** Draw everything that depends on the edits. Behind the viewer, the grid keeps its items. */
function drawPage() {
  drawHeader();
  if (viewer.item) drawViewer();
  else drawGrid();
}

function reportRestoredItems(verb, items) {
  if (items.length === 0) return;
  viewer.isDraggingSlider = false;
  showMessage(`${verb} the change to ${items.length === 1 ? items[0].name : formatCount(items.length, "image")}.`);
  drawPage();
}

const undoChange = () => reportRestoredItems("Undid", transferStep(undoSteps, redoSteps));
const redoChange = () => reportRestoredItems("Redid", transferStep(redoSteps, undoSteps));

function onUndoKeyDown(event) {
  const isTextFieldFocused = ["search", "text"].includes(event.target.type);
  if (!(event.ctrlKey || event.metaKey) || event.altKey || isTextFieldFocused) return;
  const key = event.key.toLowerCase();
  if (key !== "z" && key !== "y") return;
  event.preventDefault();
  if (key === "z" && !event.shiftKey) undoChange();
  else redoChange();
}

function initializeHeader() {
  const unchangedCount = report.items.filter(item => item.isUnchanged).length;
  const enhancedCount = report.items.length - unchangedCount;
  getElement("title").textContent =
    `${enhancedCount} enhanced, ${unchangedCount} left unchanged, ${report.failures.length} failed`;
  getElement("save").onclick = () => {
    downloadEdits();
    showMessage("");
    drawPage();
    scrollTo(0, 0); // to the command
  };
  getElement("download-directory").oninput = ({ target }) => {
    setDownloadDirectory(target.value);
    drawCommands();
  };
  for (const button of document.querySelectorAll(".undo")) button.onclick = undoChange;
  for (const button of document.querySelectorAll(".redo")) button.onclick = redoChange;
  document.addEventListener("keydown", onUndoKeyDown);
}

loadStoredValues();
mergeAppliedEdits();
initializeHeader();
initializeViewer();
initializeGrid();
restoreViewState();
watchStoredValues(drawPage);
addEventListener("popstate", onHistoryChange);
addEventListener("beforeunload", event => {
  if (isStorageFailing() && countItems("unsaved") > 0) event.preventDefault();
});
