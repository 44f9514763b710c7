// JSON values in localStorage, shared by all tabs that show this page. Each value has its own key,
// so that tabs which change different values never overwrite each other.

// Chromium gives all file:// pages one storage, and Firefox gives each path its own. With the path
// in every key, both behave like Firefox.
const STORAGE_PREFIX = `uie ${location.pathname} `;

const storage = {
  values: new Map(),
  unstoredValues: new Map(), // those that localStorage refused; they last until the tab is closed
  isAvailable: true,
};

function readStoredValue(key) {
  return storage.unstoredValues.get(key) ?? storage.values.get(key);
}

function writeStoredValue(key, value) {
  try {
    localStorage.setItem(STORAGE_PREFIX + key, JSON.stringify(value));
    storage.values.set(key, value);
    storage.unstoredValues.delete(key);
  } catch {
    storage.unstoredValues.set(key, value); // storage is disabled or full
  }
}

function isStorageFailing() {
  return !storage.isAvailable || storage.unstoredValues.size > 0;
}

function parseStoredValue(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Replace `storage.values` with the current contents of localStorage. */
function loadStoredValues() {
  try {
    const keys = Object.keys(localStorage).filter(key => key.startsWith(STORAGE_PREFIX));
    storage.values = new Map(
      keys.map(key => [key.slice(STORAGE_PREFIX.length), parseStoredValue(localStorage.getItem(key))]));
  } catch {
    storage.isAvailable = false;
  }
}

/** Call `onChange` whenever another tab may have changed a value. */
function watchStoredValues(onChange) {
  let isUpdateScheduled = false;
  const update = () => {
    isUpdateScheduled = false;
    loadStoredValues();
    onChange();
  };
  // One action in another tab can raise thousands of events.
  addEventListener("storage", () => {
    if (!isUpdateScheduled) setTimeout(update);
    isUpdateScheduled = true;
  });
  // A page in the back/forward cache receives no storage events.
  addEventListener("pageshow", event => {
    if (event.persisted) update();
  });
}
