// Opening a queue, and the words around the grid.

import { ask } from "./api.js";
import * as board from "./board.js";
import * as checking from "./checking.js";
import { $, counted, fill, keyed, make, number } from "./dom.js";
import { allSaved } from "./saving.js";
import { emit, isListing, learn, on, propose, skippedHere, store } from "./store.js";

const MOST_CLASSES_LISTED = 300;
const FIX_THEN_ACCEPT = "Fix the ones under a wrong name, then accept the rest.";
const NONE_LEFT = "No image in the pool is left to label.";

const WORDS = {
  suggested: ["Suggested", `These would teach the model most. ${FIX_THEN_ACCEPT}`, NONE_LEFT],
  doubtful: [
    "Doubtful labels",
    "Each is under the label that you gave it. Choose “Other guess” where the model is right, then accept the rest.",
    "The model doubts none of the labels that you have not checked.",
  ],
  new: [
    "Possible new classes",
    "These resemble each other more than any class. Name a group if it is one thing, or skip it.",
    "No group of images stands apart from your classes.",
  ],
  class: ["More of", "The likeliest come first. If few are right, accept those and skip the rest.", NONE_LEFT],
  members: [
    "Labelled as",
    `The least typical come first. ${FIX_THEN_ACCEPT}`,
    "There are no more images in this class.",
  ],
  like: [
    "More like this",
    "The most similar come first. If few are right, accept those and skip the rest.",
    "There are no more images to compare.",
  ],
  clusters: [
    "Clusters",
    "Together these cover your images. Put right or skip any stray, then press Enter to name a cluster.",
    "Every cluster has a label or was skipped. Press 1 for more suggestions, or R to train.",
  ],
  names: [
    "By name",
    `Each is under the name that fits it best. That is only a guess. ${FIX_THEN_ACCEPT}`,
    "No image is left. Give the names with --classes.",
  ],
  search: [
    "Search",
    "The best fits come first. Select those that are right, and give them a class.",
    "There are no more images to search.",
  ],
  check: ["Check answers", "", "No answer is left to check."],
  mine: [
    "Your labels",
    "The newest come first. Change any of them, or take one back.",
    "There are no more labels to show.",
  ],
};
const NEEDS_POOL = ["suggested", "new", "class", "check", "clusters", "names", "search"];
const BY_WORDS = ["names", "search"];

let opening = 0;
let failure = "";
let unlabelled = 0; // in the pool, when the queue was opened

export async function open(view = store.view) {
  const turn = ++opening;
  if (isListing(view) && view !== store.view) skippedHere(view).clear();
  // A screen with labels that are not on disk stays where it is.
  store.waiting = true;
  emit("marks");
  await allSaved();
  if (turn !== opening) return;
  let groups = [];
  let problem = "";
  let check = null;
  try {
    ({ groups, unlabelled, check = null } = await ask("queue", { ...view, passed: [...skippedHere(view)] }));
  } catch (error) {
    problem = error.message;
  }
  if (turn !== opening) return;
  for (const group of groups) {
    for (const item of group.items) propose(item, item.answer ?? group.label);
    learn(group.items.map((item) => [item.id, item.saved]));
  }
  show({ view, groups, check }, problem);
}

// Also brings back an earlier screen, for undo.
export function show({ view, groups, check }, problem = "") {
  opening++;
  failure = problem;
  Object.assign(store, { view, groups, check, waiting: false });
  sessionStorage.setItem("view", JSON.stringify({ file: store.file, view }));
  describe();
  checking.describeVisit();
  board.draw();
}

export const openClass = (name) => open({ kind: store.server.pool ? "class" : "members", name });

function usualView() {
  const { pool, search, model } = store.server;
  return { kind: !pool ? "doubtful" : search.names.length ? "names" : model ? "suggested" : "clusters" };
}

export function openFirst() {
  const earlier = JSON.parse(sessionStorage.getItem("view"));
  return open(earlier?.file === store.file && earlier.view.kind !== "search" ? earlier.view : usualView());
}

export const awaitsWords = () => BY_WORDS.includes(store.view.kind) && store.server.search.reading;

// An empty queue fills by itself as the pool's features arrive, or when the server is back.
export function refillIfEmpty() {
  if (!store.waiting && !store.groups.length) open();
}

export const awaitsAnswers = () => store.view.kind === "check" && store.server.pool && !store.check && !failure;

function describe() {
  const { kind, name } = store.view;
  const { pool } = store.server;
  const partly = pool?.reading && NEEDS_POOL.includes(kind);
  const searched = awaitsWords() && store.server.search.done;
  const title = store.check ? checking.errorsLeft() : WORDS[kind][0];
  const hint =
    (store.check ? checking.hint() : WORDS[kind][1]) +
    (kind === "mine" ? unlisted() : "") +
    (searched
      ? ` So far ${counted(searched, "image")} have been searched.`
      : partly
        ? ` They come from ${number(pool.done)} of the pool’s images.`
        : "");
  $("#heading h2").textContent = name ? `${title} ${name}` : title;
  $("#heading p").textContent = $("#heading p").title = store.groups.length ? hint : "";
  const other = kind === "class" ? "Check its labelled images" : "Find more in the pool";
  fill(
    $("#heading > span"),
    name && pool && keyed("T", other, { "data-command": "turn" }),
    store.check && keyed("E", "Download the table", { "data-command": "tables" }),
  );
  $("#queues [data-command=names]").hidden = !store.server.search.names.length && kind !== "names";
  for (const button of $("#queues").children) {
    button.ariaCurrent = button.dataset.command === (kind === "members" ? "class" : kind);
  }
  $("#queues [aria-current=true]").scrollIntoView({ block: "nearest", inline: "center" });
  listClasses();
  explainEmpty();
}

function unlisted() {
  const { lost, unlisted: others } = store.server;
  const missing = lost
    ? ` Not shown or trained on: ${counted(lost, "label")} whose image is missing or has changed.`
    : "";
  return (
    missing +
    (others ? ` Not shown: ${counted(others, "label")} of test images, or of images that have not been read.` : "")
  );
}

function whyEmpty() {
  const { kind } = store.view;
  if (store.check && store.check.checked < store.check.images)
    return `${checking.progress()} The others were skipped, or belong to the run’s test split.`;
  if (WORDS[kind][2] !== NONE_LEFT || !unlabelled) return WORDS[kind][2] + (kind === "mine" ? unlisted() : "");
  return `Still unlabelled: ${counted(unlabelled, "image")}. Each was skipped, or is too like a test image to train on.`;
}

function explainEmpty() {
  const { pool, command } = store.server;
  const skipped = isListing() ? 0 : skippedHere().size;
  let words = [make("p", failure || whyEmpty())];
  if (NEEDS_POOL.includes(store.view.kind) && !pool) {
    words = [
      make("p", "This queue needs unlabelled images. Start again with a folder of them as POOL:"),
      make("pre", command),
    ];
  } else if (awaitsWords()) {
    words = [
      make(
        "p",
        store.server.search.done ? "The images are being searched." : `Getting ready. ${store.server.search.download}`,
      ),
      make("progress"),
    ];
  } else if (NEEDS_POOL.includes(store.view.kind) && pool.reading && !failure) {
    words = [make("p", "Images will appear here as the pool is read."), make("progress")];
  } else if (awaitsAnswers()) {
    words = [make("p", "The model is answering the pool."), make("progress")];
  } else if (skipped) {
    words.push(make("button", { "data-command": "unskip" }, `Show the ${counted(skipped, "skipped image")} again`));
  }
  const text = words.map((node) => node.textContent).join();
  if ($("#empty").dataset.text !== text) fill($("#empty"), words);
  $("#empty").dataset.text = text;
  $("#empty").hidden = store.groups.length > 0;
}

function listClasses() {
  const largest = Math.log1p(store.classes.at(-1)?.count ?? 1);
  const rows = store.classes.slice(0, MOST_CLASSES_LISTED).map(({ name, count, gained }) => {
    const row = make(
      "button",
      { title: name, tabindex: "-1", "aria-current": name === store.view.name, onclick: () => openClass(name) },
      make("span", name),
      gained > 0 && make("ins", `+${number(gained)}`),
      make("small", number(count)),
    );
    row.style.setProperty("--share", `${(100 * Math.log1p(count)) / largest}%`);
    return row;
  });
  const more = store.classes.length - rows.length;
  fill($("#classes"), rows, more > 0 && make("p.soft", `“One class” finds any of the other ${number(more)}.`));
}

function showPool() {
  const { pool } = store.server;
  const [text, bar] = $("#pool").children;
  text.textContent = pool?.text ?? "";
  bar.hidden = !pool?.reading;
  if (pool?.total) Object.assign(bar, { max: pool.total, value: pool.done });
  explainEmpty();
}

on("classes", listClasses);
// The images on the screen may be under a name that is gone, and accepting them would bring it back.
on("renamed", () => open(store.view.name || store.view.label ? usualView() : store.view));
on("state", showPool);
