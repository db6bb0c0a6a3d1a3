// Changes go to the server in order, and show as saved only when it has them on disk.

import { ask } from "./api.js";
import { counted, tell } from "./dom.js";
import { emit, heard, labelOf, store } from "./store.js";

const RETRY_MILLISECONDS = 2000;

const outbox = [];
let sending = Promise.resolve();

export const unsaved = () => outbox.flat().length;

export const allSaved = () => sending;

// `changes` has {item, label}. With `was`, a change applies only if the image still has that label.
export function save(changes) {
  if (!changes.length) return;
  const batch = changes.map(({ item, label, was = labelOf(item) }) => {
    const mark = { label, status: "saving" };
    store.marks.set(item.id, mark);
    return { mark, sent: { id: item.id, label, was, why: item.why } };
  });
  outbox.push(batch);
  sending = sending.then(() => deliver(batch));
  emit("marks");
}

async function deliver(batch) {
  const changes = batch.map(({ sent }) => sent);
  while (outbox[0] === batch) {
    try {
      const { standing, refused, state } = await ask("labels", { changes });
      if (refused) tell(`Another tab had already changed ${counted(refused, "image")}. Its choice stands.`);
      settle(batch, standing);
      store.faults.saving = "";
      heard(state);
    } catch (failure) {
      store.faults.saving = `Not saved. ${failure.message}`;
      if (failure.lasting) settle(batch, changes.map((change) => change.was));
      else for (const { mark } of outbox.flat()) mark.status = "failed";
    }
    emit("marks");
    if (outbox[0] === batch) await new Promise((resume) => setTimeout(resume, RETRY_MILLISECONDS));
  }
}

function settle(batch, labels) {
  batch.forEach(({ mark }, index) => Object.assign(mark, { label: labels[index], status: "saved" }));
  outbox.shift();
}

addEventListener("beforeunload", (event) => outbox.length && event.preventDefault());
