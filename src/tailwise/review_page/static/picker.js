// Choosing a class by typing part of its name, with its known images in sight.

import { ask, picture } from "./api.js";
import { $, confidence, counted, fill, make } from "./dom.js";
import { store } from "./store.js";

const LISTED = 7;
const SHOWN = 8;
const LEAST_LIKENESS = 0.5;
const INSIDE_A_WORD = 2;
const NONE = -1;

const dialog = $("#picker");
const input = $("#picker input");
const recent = [];
const examples = new Map(); // class -> a promise of ids
let asked, answer, options, active;
let clicked = false; // the last single click chose a class

export const faultOfName = (name) =>
  new RegExp(`^(?:${store.server.errors})$`).test(name)
    ? `A spreadsheet takes ${name} for an error. Choose another name.`
    : "";

const folded = (text) =>
  text
    .normalize("NFD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .replace(/[\s_-]+/g, " ")
    .trim();

const pairs = (text) => new Set([...` ${text}`].map((letter, index) => letter + (text[index] ?? " ")));

// Above 1 if the name holds every typed word, and otherwise its share of letter pairs, for typos.
function likeness(typed, name) {
  const words = typed.split(" ");
  if (name === typed) return 5;
  if (name.startsWith(typed)) return 4;
  if (words.every((word) => ` ${name}`.includes(` ${word}`))) return 3;
  if (words.every((word) => name.includes(word))) return INSIDE_A_WORD;
  const [ours, theirs] = [pairs(typed), pairs(name)];
  return (2 * [...ours].filter((pair) => theirs.has(pair)).length) / (ours.size + theirs.size);
}

// Whether they differ by one letter, or by two that have changed places.
function isSlip(typed, name) {
  const at = [...typed].findIndex((letter, index) => letter !== name[index]);
  if (at < 0) return name.length === typed.length + 1;
  const [ours, theirs] = [typed.slice(at), name.slice(at)];
  return [ours.slice(1), theirs[0] + ours.slice(1), theirs[0] + ours, ours[1] + ours[0] + ours.slice(2)].includes(
    theirs,
  );
}

// Enter takes a class only if what was typed starts its words. If that may be either a slip or
// a new name, such as "moose" beside "mouse", the user must choose.
function offerNewClass(typed) {
  const made = { name: input.value.trim(), note: "Make a new class", isNew: true };
  const close = ({ name, likeness }) => likeness >= INSIDE_A_WORD || isSlip(typed, folded(name));
  const first = asked.making || !options.some(close);
  options[first ? "unshift" : "push"](made);
  return first || options[0].likeness > INSIDE_A_WORD ? 0 : NONE;
}

// The model's other guesses, then the classes last chosen, then the rest.
function likeliestFirst() {
  const guesses = (asked.items[0]?.guesses ?? []).filter(({ name }) => name !== asked.items[0].proposed);
  const inUse = new Set([...store.classes.map(({ name }) => name), ...store.outbox.flat().map(({ label }) => label)]);
  const all = new Map(
    [...guesses.map(({ name }) => name), ...recent].filter((name) => inUse.has(name)).map((name) => [name, {}]),
  );
  for (const { name, count } of store.classes) all.set(name, { note: counted(count, "image") });
  for (const guess of guesses)
    all.has(guess.name) && all.set(guess.name, { note: `model: ${confidence(guess.confidence)}` });
  const renamed = new Map(store.server.renamed);
  for (const name of asked.items.length ? store.server.search.names : [])
    all.has(name) || renamed.has(name) || all.set(name, { note: "no image yet" });
  return [...all].map(([name, { note }]) => ({ name, note }));
}

function list() {
  const typed = folded(input.value);
  options = asked.making && !typed ? [] : likeliestFirst();
  if (typed) {
    for (const option of options) option.likeness = likeness(typed, folded(option.name));
    options = options
      .filter((option) => option.likeness >= LEAST_LIKENESS || isSlip(typed, folded(option.name)))
      .sort((a, b) => b.likeness - a.likeness);
  }
  options = options.slice(0, LISTED);
  const unknown = typed && asked.items.length && !options.some((option) => folded(option.name) === typed);
  const fault = unknown && faultOfName(input.value.trim());
  const offered = fault ? NONE : unknown ? offerNewClass(typed) : 0;
  $("#picker form p").textContent =
    fault || (offered === NONE ? "No class has that name. Choose one, or make it." : "");
  const rows = options.map(({ name, note, isNew }, index) =>
    make(
      isNew ? "div.new" : "div",
      {
        id: `option-${index}`,
        role: "option",
        onclick: () => ((clicked = true), choose(index)),
        onmousemove: () => index !== active && highlight(index),
      },
      make("div"),
      make("span", name),
      make("small", note),
    ),
  );
  fill($("#options"), rows);
  fetchExamples(options.filter(({ name, isNew }) => !isNew && !examples.has(name)).map(({ name }) => name));
  options.forEach(async ({ name }, index) => {
    const [typical] = (await examples.get(name)) ?? [];
    fill(rows[index].firstChild, typical && picture(typical));
  });
  highlight(offered);
}

function fetchExamples(classes) {
  if (!classes.length) return;
  const fetched = ask("known", { classes }).catch(() => ({ known: [] }));
  classes.forEach((name, index) =>
    examples.set(
      name,
      fetched.then(({ known }) => known[index] ?? []),
    ),
  );
}

async function highlight(index) {
  active = index;
  [...$("#options").children].forEach((row, at) => (row.ariaSelected = at === index));
  input.setAttribute("aria-activedescendant", `option-${index}`);
  const option = options[index];
  fill($("#picker .examples"));
  if (!option || option.isNew) return;
  const known = await examples.get(option.name);
  if (option === options[active])
    fill(
      $("#picker .examples"),
      known.slice(0, 6).map((id) => picture(id)),
    );
}

function choose(index) {
  if (!options[index]) return;
  dialog.close();
  recent.unshift(options[index].name);
  answer(options[index].name);
}

// With no `items`, only an existing class can be chosen. `making` puts a new class first.
export function pick({ question, items = [], making = false }, then) {
  [asked, answer] = [{ items, making }, then];
  $("#question").textContent = question;
  const more = items.length - SHOWN;
  fill(
    $("#picker .chosen"),
    items.slice(0, SHOWN).map((item) => picture(item.id)),
    more > 0 && make("small", `+${more}`),
  );
  examples.clear();
  input.value = "";
  input.placeholder = items.length ? "Type a name, old or new" : "Type part of its name";
  list();
  dialog.showModal();
}

input.oninput = list;
input.onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.isComposing || !(step || event.key === "Enter")) return;
  event.preventDefault();
  event.stopPropagation();
  if (step) highlight((Math.max(active + step, NONE) + options.length) % (options.length || 1));
  else if (!event.repeat) choose(active);
};

// The first half of a double click closes the picker, and the second would land on what is behind it.
for (const type of ["click", "dblclick"]) {
  addEventListener(type, (event) => (event.detail < 2 ? (clicked = false) : clicked && event.stopPropagation()), true);
}
