// Checking the model's answers: how many errors are left, and the table that results.

import { download } from "./api.js";
import * as board from "./board.js";
import { $, counted, fill, keyed, make, number } from "./dom.js";
import { allSaved } from "./saving.js";
import { on, store } from "./store.js";
import * as visit from "./visit.js";

const dialog = $("#download");

export function errorsLeft() {
  const { errors, images, checked } = store.check;
  if (checked === images) return "All are checked";
  return errors < 1 ? "Probably under 1 error left" : `About ${counted(Math.round(errors), "error")} left`;
}

export const progress = () => `Checked: ${number(store.check.checked)} of ${counted(store.check.images, "image")}.`;

export function hint() {
  const shown = store.check.visit ? `These frames are one ${store.check.unit}.` : "The likeliest errors come first.";
  return `${progress()} ${shown} Fix the ones under a wrong name, then accept the rest.`;
}

export function describeVisit() {
  $("#visit").hidden = !store.check?.visit;
  if ($("#visit").hidden) return;
  $("#visit h3").textContent = $("#visit h3").title = visit.heading();
  $("#visit p").textContent = $("#visit p").title = visit.answer();
}

function showPosition() {
  if (!store.check?.visit) return;
  const [earlier, position, later] = $("#visit nav").children;
  position.textContent = visit.position();
  [earlier.disabled, later.disabled] = [!board.beyond(-1), !board.beyond(1)];
  earlier.hidden = later.hidden = earlier.disabled && later.disabled;
}

async function fetchTable(table, name) {
  const status = dialog.querySelector("[role=status]");
  const buttons = dialog.querySelectorAll(".buttons button:not(:first-child)");
  for (const button of buttons) button.disabled = true;
  status.textContent = "Writing the table…";
  try {
    await allSaved();
    await download(`table/${table}`, name);
    status.textContent = `Your browser has ${name}.`;
  } catch (failure) {
    status.textContent = failure.message;
  }
  for (const button of buttons) button.disabled = false;
}

export function offerTables() {
  if (store.view.kind !== "check" || !store.check) return;
  const choice = (table, noun) =>
    make(
      "button.primary",
      { onclick: () => fetchTable(table, `${store.server.run}-${noun}s.csv`) },
      `A row for each ${noun}`,
    );
  fill(
    dialog,
    make("h2", "Download the table"),
    make(
      "p",
      "It has your answer for each image that you have checked, and the model’s for the rest. " +
        "The column “checked” says which.",
    ),
    make("p.soft", { role: "status" }),
    make(
      "div.buttons",
      keyed("Esc", "Close", { onclick: () => dialog.close() }),
      choice("groups", store.check.unit),
      choice("images", "image"),
    ),
  );
  dialog.showModal();
  dialog.querySelector(".buttons > :last-child").focus();
}

on("marks", showPosition);
