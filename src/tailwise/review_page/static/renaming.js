// Giving a class another name, or merging it into another class.

import { ask } from "./api.js";
import { $, counted, fill, keyed, make, onEnter, tell } from "./dom.js";
import { faultOfName, pick } from "./picker.js";
import { allSaved } from "./saving.js";
import { heard, store } from "./store.js";

const dialog = $("#rename");

async function send(from, to, said) {
  dialog.close();
  try {
    await allSaved();
    heard(await ask("rename", { from, to }));
    tell(said);
  } catch (failure) {
    tell(failure.message);
  }
}

function edit(old) {
  const input = make("input", {
    "aria-label": "Its new name",
    list: "class-names",
    maxlength: 200,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
  });
  const effect = make("p", { role: "status" });
  const typed = () => input.value.trim().normalize("NFC");
  const other = () => store.classes.find(({ name }) => name === typed() && name !== old);
  const go = () =>
    button.disabled || send(old, typed(), other() ? `Merged ${old} into ${typed()}.` : `Renamed ${old} to ${typed()}.`);
  const button = keyed("Enter", "Rename", { class: "primary", onclick: go });
  input.value = old;
  input.oninput = () => {
    const fault = faultOfName(typed());
    button.disabled = Boolean(fault) || !typed() || typed() === old;
    button.lastChild.textContent = other() ? "Merge" : "Rename";
    effect.textContent =
      fault ||
      (other()
        ? `${old} will join ${typed()}, which has ${counted(other().count, "image")}.`
        : "To merge it with another class, type that class’s name.");
  };
  onEnter(input, go);
  const earlier = store.server.renamed.filter(([, now]) => now === old);
  fill(
    dialog,
    make("h2", `Rename ${old}`),
    input,
    make(
      "datalist",
      { id: "class-names" },
      store.classes.map(({ name }) => make("option", { value: name })),
    ),
    effect,
    make("p.soft", "Your labels, the test images and the next model will follow. No file or folder is changed."),
    earlier.map(([was]) =>
      make("button", { onclick: () => send(was, null, `${was} is back.`) }, `Undo the renaming of ${was}`),
    ),
    make("div.buttons", keyed("Esc", "Cancel", { onclick: () => dialog.close() }), button),
  );
  input.oninput();
  dialog.showModal();
  input.select();
}

export function show() {
  if (store.classes.length) pick({ question: "Rename or merge which class?" }, edit);
  else tell("There is no class yet.");
}
