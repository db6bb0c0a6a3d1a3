// Changes go to the server in order, and show as saved only when it has them on disk.

import { ask } from "./api.js";
import { counted, tell } from "./dom.js";
import { emit, heard, labelOf, store, watched } from "./store.js";

const RETRY_MILLISECONDS = 2000;

let sending = Promise.resolve();

export const allSaved = () => sending;

// Each change is {item, label, was}, and applies only if the image's label is still `was`.
// It is marked `applied` if it was this tab that made it so.
export function save(changes) {
  if (!changes.length) return;
  store.outbox.push(changes);
  const { renamings } = store.server; // by which the server knows what these names meant
  sending = sending.then(() => deliver(changes, renamings));
  emit("marks");
}

// What another tab decided first, or in the same way, is not this tab's to undo.
export function reverse(changes) {
  const own = changes.filter((change) => change.applied !== false && labelOf(change.item) === change.label);
  save(own.map((change) => ({ item: change.item, label: change.was, was: change.label, undoes: change })));
  return own;
}

async function deliver(batch, renamings) {
  const due = batch.filter(({ undoes }) => !undoes || undoes.applied);
  const changes = due.map(({ item, label, was }) => ({ id: item.id, label, was, why: item.why, renamings }));
  while (store.outbox[0] === batch) {
    try {
      const { applied, refused, state } = await ask("labels", { changes, watched: watched() });
      if (refused) tell(`Another tab had already changed ${counted(refused, "image")}. Its choice stands.`);
      due.forEach((change, index) => (change.applied = applied[index]));
      store.outbox.shift();
      store.faults.saving = "";
      heard(state);
    } catch (failure) {
      store.faults.saving = `Not saved. ${failure.message}`;
      if (failure.lasting) store.outbox.shift();
    }
    emit("marks");
    if (store.outbox[0] === batch) await new Promise((resume) => setTimeout(resume, RETRY_MILLISECONDS));
  }
}

addEventListener("beforeunload", (event) => store.outbox.length && event.preventDefault());
