// Edits, undo, and the edits file.
//
// An edit maps slider names to values, and the command line supplies the values that it omits.
// `item.appliedEdit` was in the result file when this page was written. It is out of date as soon as
// the user runs the command, so an item that has been changed has a record in storage:
//
//   edit           the current edit
//   savedEdit      the edit that was last saved or applied
//   savedFilename  the edits file that holds `savedEdit`, or null once it is known to be applied

const LAST_FILENAME_KEY = "last edits file";
const commandValues = mapSliders(name => report.sliders[name].commandValue);
// Every value is explicit, so that no option of a later run changes the image.
const ORIGINAL_EDIT = { ...mapSliders(name => report.sliders[name].neutralValue), strength: 0 };

// Each step is an array of `[item, edit]`: the edits to restore.
const undoSteps = [];
const redoSteps = [];

const areEditsEqual = (first, second) => sliderNames.every(name => first[name] === second[name]);
const getRecordKey = item => `edit ${item.id}`;

function findRecord(item) {
  const record = readStoredValue(getRecordKey(item));
  return record?.edit && record.savedEdit ? record : undefined;
}

function getRecord(item) {
  return findRecord(item) ?? { edit: item.appliedEdit, savedEdit: item.appliedEdit, savedFilename: null };
}

function updateRecord(item, changes) {
  writeStoredValue(getRecordKey(item), { ...getRecord(item), ...changes });
}

const getEdit = item => getRecord(item).edit;
const getSliderValues = item => ({ ...commandValues, ...getEdit(item) });
const isEdited = item => Object.keys(getEdit(item)).length > 0;
const getLastFilename = () => readStoredValue(LAST_FILENAME_KEY);

/** Return "unsaved", "saved" (in the last edits file), or "applied" (in the result file). */
function getSaveState(item) {
  const { edit, savedEdit, savedFilename } = getRecord(item);
  if (!areEditsEqual(edit, savedEdit)) return "unsaved";
  if (!savedFilename) return "applied";
  return savedFilename === getLastFilename() ? "saved" : "unsaved";
}

/** Update the records from `item.appliedEdit`, which is current at the time the page is loaded. */
function mergeAppliedEdits() {
  for (const item of report.items.filter(findRecord)) {
    const { edit, savedEdit, savedFilename } = getRecord(item);
    const isSavedEditApplied = areEditsEqual(savedEdit, item.appliedEdit);
    if (savedFilename && isSavedEditApplied) {
      updateRecord(item, { savedFilename: null });
    } else if (!savedFilename && !isSavedEditApplied) {
      // The result was changed without this page. Follow it, but keep an unsaved change.
      const hasUnsavedChange = !areEditsEqual(edit, savedEdit);
      updateRecord(item, { edit: hasUnsavedChange ? edit : item.appliedEdit, savedEdit: item.appliedEdit });
    }
  }
}

/** Return the edit of `item` with the slider `values` changed. */
function mergeSliderValues(item, values) {
  const edit = { ...getEdit(item), ...values };
  // An edit that began as ORIGINAL_EDIT stays independent of the command line.
  const isFullyExplicit = sliderNames.every(name => name in getEdit(item));
  if (isFullyExplicit) return areEditsEqual(edit, commandValues) ? {} : edit;
  for (const name of Object.keys(values)) {
    if (edit[name] === commandValues[name]) delete edit[name];
  }
  return edit;
}

/** Apply the edits in `step`, and return the step that reverts this. */
function applyStep(step) {
  const inverseStep = step.map(([item]) => [item, getEdit(item)]);
  for (const [item, edit] of step) updateRecord(item, { edit });
  return inverseStep;
}

/**
 * Give each of `items` the `edit`, as one undo step. With `extendsLastStep`, the change becomes
 * part of the previous step instead. Return whether anything changed.
 */
function setEdit(items, edit, { extendsLastStep = false } = {}) {
  const changedItems = items.filter(item => !areEditsEqual(getEdit(item), edit));
  if (changedItems.length === 0) return false;
  const inverseStep = applyStep(changedItems.map(item => [item, edit]));
  if (!extendsLastStep) undoSteps.push(inverseStep);
  redoSteps.length = 0;
  return true;
}

/** Apply the last of `sourceSteps`, push its inverse to `targetSteps`, and return its items. */
function transferStep(sourceSteps, targetSteps) {
  const step = sourceSteps.pop();
  if (!step) return [];
  targetSteps.push(applyStep(step));
  return step.map(([item]) => item);
}

function downloadEdits() {
  loadStoredValues();
  // An item that was reset is listed with `{}`, which undoes an edit that an earlier run applied.
  const items = report.items.filter(item => isEdited(item) || findRecord(item));
  const editsFile = {
    ...report.editsHeader,
    photos: Object.fromEntries(items.map(item => [item.key, getEdit(item)])),
    contents: Object.fromEntries(items.filter(item => item.contentHash).map(item => [item.key, item.contentHash])),
  };
  // The name is unique, or the browser would append a number that the command lacks.
  const filename = `uie-edits-${new Date().toISOString().replace(/\D/g, "")}.json`;
  const blob = new Blob([JSON.stringify(editsFile, null, 2)], { type: "application/json" });
  createElement("a", { download: filename, href: URL.createObjectURL(blob) }).click();
  for (const item of items.filter(item => getSaveState(item) !== "applied")) {
    updateRecord(item, { savedEdit: getEdit(item), savedFilename: filename });
  }
  writeStoredValue(LAST_FILENAME_KEY, filename);
}
