// Starts the page, and keeps its header and footer true.

import { ask } from "./api.js";
import * as board from "./board.js";
import { install } from "./commands.js";
import { acceptable, canUndo, labelVisitWould, unnamed } from "./deciding.js";
import { $, counted } from "./dom.js";
import * as queues from "./queues.js";
import { heard, isOpen, on, store, watched } from "./store.js";
import { openFrames } from "./visit.js";

const POLL_MILLISECONDS = 1000;
const PATIENCE_MILLISECONDS = 8000;

function enterWould() {
  const chosen = board.selection().filter(isOpen).length;
  if (board.selection().length) return chosen ? `Accept ${chosen} selected` : "Keep as decided";
  const open = acceptable().length;
  if (openFrames().length > open) return open ? `Accept ${open} and go on` : "Next frames";
  if (open) return `Accept ${open === board.shown().length ? "all" : "the other"} ${open}`;
  return unnamed().length ? "Name this group" : "Next screen";
}

function showStatus() {
  const fault = store.faults.saving || store.faults.server || "";
  if ($("#fault").textContent !== fault) $("#fault").textContent = fault;
  $("#fault").togglePopover(Boolean(fault));
  if (!store.server) return;
  const { labelled, lost } = store.server;
  const pending = counted(store.outbox.flat().length, "label");
  const saved = `✓ ${counted(labelled, "label")} saved${lost ? `, ${counted(lost, "image")} missing` : ""}`;
  const [status, words] = !store.outbox.length
    ? ["saved", labelled ? saved : "Labels are saved as you go"]
    : store.faults.saving
      ? ["failed", `${pending} not saved`]
      : ["saving", `Saving ${pending}…`];
  $("#saving").dataset.status = status;
  if ($("#saving").textContent !== words) $("#saving").textContent = words;
  $("#board").ariaBusy = store.waiting;
  $("footer .primary span").textContent = enterWould();
  const whole = $("footer [data-command=whole]");
  whole.hidden = !store.check?.visit;
  whole.title = whole.lastChild.textContent = labelVisitWould() || "All are decided";
  $("header [data-command=frames]").hidden = !store.server.closer;
  $("header [data-command=frames] span").textContent = store.wholeFrames ? "Subjects" : "Whole frames";
  $("footer [data-command=play]").hidden = !store.groups.some(({ items }) => items.some((item) => item.clip));
  for (const button of document.querySelectorAll("footer button")) {
    button.disabled = button.dataset.command === "undo" ? !canUndo() : !board.shown().length;
  }
  whole.disabled = !labelVisitWould();
  $("footer [data-command=play]").disabled = !board.current()?.clip;
}

function introduce(state) {
  store.file = state.file;
  document.title = `${state.run} · tailwise review`;
  $("#run").textContent = state.run;
  $("#file").textContent = $("#saving").title = state.file;
  queues.openFirst();
}

async function poll() {
  try {
    const { server: before, answers } = store;
    const state = await ask("state", { revision: before?.revision, watched: watched() }, PATIENCE_MILLISECONDS);
    const wasAway = store.faults.server;
    store.faults.server = "";
    if (answers === store.answers) heard(state);
    if (!before) introduce(state);
    else if (
      wasAway ||
      queues.awaitsAnswers() ||
      String([state.search.done, state.search.reading]) !== String([before.search.done, before.search.reading]) ||
      state.revision !== before.revision ||
      state.pool?.text !== before.pool?.text
    )
      queues.refillIfEmpty();
  } catch (failure) {
    store.faults.server = failure.message;
  }
  showStatus();
  setTimeout(poll, POLL_MILLISECONDS);
}

install();
on("marks", showStatus);
on("state", showStatus);
$("#board").focus();
poll();
