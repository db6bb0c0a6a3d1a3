// Every command once: its keys, its words and what it does. The buttons and the help come from here.

import * as board from "./board.js";
import * as checking from "./checking.js";
import * as deciding from "./deciding.js";
import { $, fill, keyed, make } from "./dom.js";
import { pick } from "./picker.js";
import * as queues from "./queues.js";
import * as renaming from "./renaming.js";
import * as searching from "./searching.js";
import { skippedHere, store } from "./store.js";
import * as training from "./training.js";
import * as viewer from "./viewer.js";
import * as why from "./why.js";

const queue = (kind) => () => queues.open({ kind });

function turn() {
  const { kind, name } = store.view;
  if (name && store.server.pool) queues.open({ kind: kind === "class" ? "members" : "class", name });
}

function toggleWholeFrames() {
  store.wholeFrames = !store.wholeFrames;
  board.draw(true);
}

function unskip() {
  skippedHere().clear();
  queues.open();
}

// name: [keys, a button's words, the help's words, what it does]
const ON_IMAGES = {
  accept: ["A", "Accept", "Accept the name that it is under", deciding.accept],
  other: ["O", "Other guess", "Give it the model’s other guess, which is written below it", deciding.otherGuess],
  relabel: ["L", "Relabel", "Type its class", () => deciding.relabel()],
  make: ["N", "New class", "Make a new class for it", () => deciding.relabel(undefined, true)],
  repeat: [".", "Same again", "Give it the class that you last typed", deciding.repeat],
  out: ["X", "Leave out", "Leave it out of training, of the queues and of the answers", () => deciding.give("")],
  skip: ["S", "Skip", "Skip it for now. A label that it has is kept", deciding.skip],
  clear: ["Backspace Delete", "Take back", "Take back its label", deciding.takeBack],
  like: ["M 5", "More like this", "Find more images like it", deciding.moreLikeThis],
  view: ["F", "Full size", "Show it at full size, with its path and its burst", viewer.toggle],
  play: ["P", "Play the clip", "Play the clip that it is a frame of", viewer.play],
  why: [
    "W",
    "Why?",
    "Show where the model finds its evidence, and the nearest training images",
    () => why.show(viewer.frame() ?? board.current()),
  ],
};
const ON_SCREEN = {
  screen: ["Enter", "", "Accept the rest of the screen, or the selection", deciding.acceptScreen],
  whole: ["B", "", "When checking answers, give your correction to the whole visit, and go on", deciding.labelVisit],
  earlier: ["PageUp", "", "", () => board.pointAt(board.beyond(-1))],
  later: ["PageDown", "", "", () => board.pointAt(board.beyond(1))],
  pass: ["Shift+Enter", "Skip the rest", "Skip the rest of the screen, or of the visit", deciding.skipTheRest],
  select: [
    "Space",
    "Select",
    "Select it. A click does too, and Shift with an arrow selects a run",
    () => board.toggle([board.current()].filter(Boolean)),
  ],
  group: ["G", "", "Select its whole group", () => board.toggle(board.groupOf(board.current()))],
  all: ["Ctrl+A", "", "Select the whole screen", () => board.toggle(board.shown())],
  none: ["Escape", "", "Select nothing", board.deselect],
};
const IN_VIEWER = {
  burst: [
    "B",
    "Label the whole burst",
    "At full size, give this frame’s class to the unlabelled frames of its burst that look the same",
    deciding.labelBurst,
  ],
  frame: ["Enter", "", "", deciding.acceptFrame],
  close: ["Escape", "Close", "", viewer.close],
};
const IN_BOTH = {
  undo: ["Z Ctrl+Z", "Undo", "Undo", deciding.undo],
  redo: ["Ctrl+Shift+Z Ctrl+Y", "", "Redo", deciding.redo],
  brighten: [
    "D",
    "Brighten",
    "Brighten dark pictures, on this page only",
    () => document.body.classList.toggle("brightened"),
  ],
};
const ANYWHERE = {
  suggested: ["1", "Suggested", "", queue("suggested")],
  doubtful: ["2", "Doubtful labels", "", queue("doubtful")],
  new: ["3", "Possible new classes", "", queue("new")],
  class: ["4", "One class", "", () => pick({ question: "Which class?" }, queues.openClass)],
  mine: ["6", "Your labels", "", queue("mine")],
  check: ["7", "Check answers", "", queue("check")],
  clusters: ["8", "Clusters", "", queue("clusters")],
  names: ["9", "By name", "", queue("names")],
  search: ["/", "Search", "Find images by a description", searching.show],
  rename: ["C", "Rename or merge", "Rename a class, or merge it into another", renaming.show],
  tables: ["E", "", "When checking answers, download the table", checking.offerTables],
  turn: ["T", "", "In one class, turn between the pool and its labelled images", turn],
  frames: [
    "V",
    "Whole frames",
    "Turn between whole frames and enlarged subjects, if the model looks closer",
    toggleWholeFrames,
  ],
  larger: ["+ =", "", "Larger pictures", () => board.zoom(1)],
  smaller: ["-", "", "Smaller pictures, and more of them", () => board.zoom(-1)],
  retrain: ["R", "", "Retrain, or see what the last training changed", training.show],
  help: ["?", "", "Show these keys", () => $("#help").showModal()],
  unskip: ["", "", "", unskip],
};
const ALL = { ...ON_IMAGES, ...ON_SCREEN, ...IN_VIEWER, ...IN_BOTH, ...ANYWHERE };
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function run(name) {
  // While the next screen is on its way, a key would act on images that are about to go.
  const stale = store.waiting && (name in ON_IMAGES || name in ON_SCREEN || name === "frame");
  if (store.server && !stale) ALL[name][3]();
}

function keyName(event) {
  // On a keyboard with another alphabet, the letter keys keep their places.
  const foreign = event.key.length === 1 && event.key > "~" && event.code.startsWith("Key");
  const key = foreign ? event.code.slice(3) : event.key === " " ? "Space" : event.key;
  const control = event.ctrlKey || event.metaKey;
  const held = (control ? "Ctrl+" : "") + (event.shiftKey && (control || key === "Enter") ? "Shift+" : "");
  return held + (key.length === 1 ? key.toUpperCase() : key);
}

function pressed(event) {
  const key = keyName(event);
  if (event.altKey || $("dialog[open]:not(#viewer)")) return;
  if (event.target.closest("button") && (key === "Enter" || key === "Space")) return;
  const enlarged = viewer.frame();
  if (key in ARROWS) {
    event.preventDefault();
    const [across, down] = ARROWS[key];
    return enlarged && down ? viewer.step(down) : board.move(across, down, event.shiftKey && !enlarged);
  }
  const offered = enlarged
    ? { ...ON_IMAGES, ...IN_VIEWER, ...IN_BOTH }
    : { ...ON_IMAGES, ...ON_SCREEN, ...IN_BOTH, ...ANYWHERE };
  const name = Object.keys(offered).find((one) => offered[one][0].split(" ").includes(key));
  if (!name) return;
  event.preventDefault();
  // A key that is held down would label images that nobody has looked at.
  if (!event.repeat) run(name);
}

function clicked(event) {
  const name = event.target.closest("[data-command]")?.dataset.command;
  // A button that kept the focus would take the next Enter for itself.
  if (event.target.closest("button") && !$("dialog[open]:not(#viewer)"))
    (viewer.frame() ? $("#viewer") : $("#board")).focus();
  // The second half of a double click would act on the next image, or the next screen.
  if (name && event.detail < 2) run(name);
}

const firstKey = (keys) => keys.split(" ")[0].replace("Escape", "Esc").replace("Backspace", "⌫");

const button = (name, key = firstKey(ALL[name][0])) =>
  keyed(key, ALL[name][1], { "data-command": name, title: ALL[name][2] });

export function install() {
  const buttons = (names) => names.split(" ").map((name) => button(name));
  fill(
    $("#queues"),
    buttons("suggested doubtful new class"),
    button("like", "5"),
    buttons("mine check clusters names search rename"),
  );
  fill(
    $("footer"),
    make(
      "div.keys",
      buttons("accept other relabel make repeat out skip clear select view play why brighten like undo"),
    ),
    make(
      "div.onward",
      button("whole"),
      button("pass", "⇧ Enter"),
      keyed("Enter", "", { class: "primary", "data-command": "screen" }),
    ),
  );
  fill(
    $("#viewer .keys"),
    make("span.arrows", make("kbd", "←"), make("kbd", "→"), " Images"),
    make("span.arrows.frames", make("kbd", "↑"), make("kbd", "↓"), " Frames"),
    buttons("accept other relabel make out skip clear burst play why brighten like undo close"),
  );
  const rows = [["←↑↓→", "", "Move"], ...Object.values(ALL), ["1–9", "", "Open a queue"]].filter(
    ([, , words]) => words,
  );
  fill(
    $("#help dl"),
    rows.map(([keys, , words]) => make("div", make("dt", make("kbd", firstKey(keys))), make("dd", words))),
  );
  addEventListener("keydown", pressed);
  addEventListener("click", clicked);
}
