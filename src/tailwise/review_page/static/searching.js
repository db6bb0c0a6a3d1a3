// Finding images by a description. The large download starts only when the user agrees to it.

import { ask } from "./api.js";
import { $, fill, keyed, make, onEnter, tell } from "./dom.js";
import * as queues from "./queues.js";
import { heard, store } from "./store.js";

const dialog = $("#search");

async function search(text) {
  dialog.close();
  try {
    heard(await ask("search"));
    queues.open({ kind: "search", text });
  } catch (failure) {
    tell(failure.message);
  }
}

export function show() {
  if (!store.server.pool) return queues.open({ kind: "search", text: "" });
  const { started, download } = store.server.search;
  const input = make("input", {
    "aria-label": "A description",
    placeholder: "a fox in the snow",
    maxlength: 200,
    autocomplete: "off",
  });
  const go = () => input.value.trim() && search(input.value.trim());
  onEnter(input, go);
  fill(
    dialog,
    make("h2", "Find images by a description"),
    input,
    !started && make("p", `${download} Your images and your words stay on this computer.`),
    make(
      "div.buttons",
      keyed("Esc", "Cancel", { onclick: () => dialog.close() }),
      keyed("Enter", started ? "Search" : "Download and search", { class: "primary", onclick: go }),
    ),
  );
  dialog.showModal();
  input.focus();
}
