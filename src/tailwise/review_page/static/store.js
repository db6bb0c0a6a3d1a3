// What the page knows, and who hears when it changes.

export const store = {
  file: undefined, // the labels file that this tab is for
  server: null, // the last answer to `state`
  classes: [],
  view: { kind: "suggested" }, // the open queue
  groups: [], // its images, by proposed class
  waiting: true, // for the groups
  check: null, // how far checking has come, while that queue is open and has its answers
  frames: [], // those of the burst or visit that is shown at full size
  saved: new Map(), // id -> its label in the file: a class, "" for left out, or null for none
  outbox: [], // lists of changes that are on their way to the file
  answers: 0, // how often `saved` has been written, by which a late answer is known
  skipped: new Map(), // viewKey -> Set of ids
  faults: {}, // by source: "saving", "server"
  lastLabel: "",
  wholeFrames: false, // even where the model has found a subject to enlarge
};

const listeners = {};

export const on = (event, listener) => (listeners[event] ??= []).push(listener);

export const emit = (event) => listeners[event]?.forEach((listener) => listener());

const viewKey = (view) => JSON.stringify([view.kind, view.name, view.like, view.text]);

// These queues list labelled images, so going on to the next screen passes over all of this one.
export const isListing = (view = store.view) => view.kind === "mine" || view.kind === "members";

// While a visit is being checked, all of its frames in order, on this screen or not.
export const visitFrames = () => (store.check?.visit ? store.groups[0].items : []);

export function skippedHere(view = store.view) {
  const key = viewKey(view);
  if (!store.skipped.has(key)) store.skipped.set(key, new Set());
  return store.skipped.get(key);
}

// The images whose labels the server sends with each state, since any tab may change them.
export const watched = () =>
  [
    ...store.groups.flatMap((group) => group.items),
    ...store.frames,
    ...store.outbox.flat().map(({ item }) => item),
  ].map(({ id }) => id);

export const pendingFor = (item) => store.outbox.flat().findLast((change) => change.item.id === item.id);

export const labelOf = (item) => (pendingFor(item) ?? { label: store.saved.get(item.id) ?? null }).label;

// One that came with a label, since taken back, is under the very name that was withdrawn.
export const isOpen = (item) => labelOf(item) === null && item.saved === null && !skippedHere().has(item.id);

// Puts an image under a class, with the model's likeliest other guess beside it.
export function propose(item, label) {
  item.proposed = label;
  item.other = item.rival ? { name: item.rival } : item.guesses.find(({ name }) => name !== label);
  return item;
}

// Returns whether anything changed.
export function learn(labels) {
  const news = labels.filter(([id, label]) => (store.saved.get(id) ?? null) !== label);
  for (const [id, label] of news) store.saved.set(id, label);
  store.answers++;
  return news.length > 0;
}

export function heard(state) {
  const names = new Set(state.classes?.map(({ name }) => name));
  const vanished = state.classes && store.classes.some(({ name }) => !names.has(name));
  const renamed =
    store.server && (state.renamings !== store.server.renamings || (vanished && state.model !== store.server.model));
  if (state.classes) store.classes = state.classes;
  store.server = state;
  if (learn(Object.entries(state.saved))) emit("marks");
  emit("state");
  if (state.classes) emit("classes");
  if (renamed) emit("renamed");
}
