// What the page knows, and who hears when it changes.

export const store = {
  file: undefined, // the labels file that this tab is for
  server: null, // the last answer to `state`
  classes: [],
  view: { kind: "suggested" }, // the open queue
  groups: [], // its images, by proposed class
  waiting: true, // for the groups
  marks: new Map(), // id -> {label, status}; label is a class, "" for left out, or null for none
  skipped: new Map(), // viewKey -> Set of ids
  faults: {}, // by source: "saving", "server"
  lastLabel: "",
};

const listeners = {};

export const on = (event, listener) => (listeners[event] ??= []).push(listener);

export const emit = (event) => listeners[event]?.forEach((listener) => listener());

const viewKey = (view) => JSON.stringify([view.kind, view.name, view.like]);

// These queues list labelled images, so going on to the next screen passes over all of this one.
export const isListing = (view = store.view) => view.kind === "mine" || view.kind === "members";

export function skippedHere(view = store.view) {
  const key = viewKey(view);
  if (!store.skipped.has(key)) store.skipped.set(key, new Set());
  return store.skipped.get(key);
}

// An image's row in the labels file, counting the changes that are on their way there.
export const labelOf = (item) => (store.marks.has(item.id) ? store.marks.get(item.id).label : item.saved);

export const isOpen = (item) => labelOf(item) === null && !skippedHere().has(item.id);

export function heard(state) {
  if (state.classes) store.classes = state.classes;
  store.server = state;
  emit("state");
  if (state.classes) emit("classes");
}
