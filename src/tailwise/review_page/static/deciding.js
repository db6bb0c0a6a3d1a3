// What the user can do to images, and taking it back.

import * as board from "./board.js";
import { counted, tell } from "./dom.js";
import { pick } from "./picker.js";
import * as queues from "./queues.js";
import { reverse, save } from "./saving.js";
import { emit, isListing, isOpen, labelOf, on, skippedHere, store } from "./store.js";
import * as viewer from "./viewer.js";

const SURE = 0.5;

const history = [];
const undone = []; // the steps that redo would take again
let named = null; // the images that have just been given a new class, and where the cursor then went

export const canUndo = () => history.length > 0;

export function targets() {
  if (viewer.frame()) return [viewer.frame()];
  return board.selection().length ? board.selection() : [board.current()].filter(Boolean);
}

// One step of undo: new labels for some images, and others skipped.
function decide(labels, skips = []) {
  const changes = labels
    .map(([item, label]) => ({ item, label, was: labelOf(item) }))
    .filter((change) => change.label !== change.was);
  const skipped = skips.filter((item) => !skippedHere().has(item.id));
  if (changes.length || skipped.length) undone.length = 0;
  take({ view: store.view, groups: store.groups, check: store.check, changes, skipped });
}

function take(step) {
  const { changes, skipped } = step;
  if (changes.length || skipped.length) history.push(step);
  for (const item of skipped) skippedHere().add(item.id);
  save(changes);
  emit("marks");
}

function decideAndMoveOn(labels, skips) {
  decide(labels, skips);
  if (!viewer.frame() || viewer.frame() === board.current()) board.moveOn();
}

export function give(label, items = targets()) {
  if (label) store.lastLabel = label;
  const changed = items.filter((item) => ![null, label].includes(labelOf(item)));
  if (items.length > 1 && changed.length) tell(`That replaced ${counted(changed.length, "earlier decision")}. Undo takes that back.`);
  decideAndMoveOn(items.map((item) => [item, label]));
}

// A guess replaces a decision only if it is asked for on that one image, never through a selection.
function guessable() {
  if (viewer.frame() || !board.selection().length) return targets();
  const open = board.selection().filter(isOpen);
  const kept = board.selection().length - open.length;
  if (kept) tell(`Left ${counted(kept, "image")} as you had decided.`);
  return open;
}

export function accept() {
  const items = guessable();
  if (items.some((item) => !item.proposed)) return relabel(items);
  decideAndMoveOn(items.map((item) => [item, item.proposed]));
}

// Enter at full size, which like any Enter changes no decision.
export function acceptFrame() {
  if (labelOf(viewer.frame()) === null) accept();
  else decideAndMoveOn([]);
}

export function otherGuess() {
  decideAndMoveOn(guessable().filter((item) => item.other).map((item) => [item, item.other.name]));
}

export function repeat() {
  if (store.lastLabel) give(store.lastLabel);
  else tell("Relabel an image first. This then gives the same class to others.");
}

export function relabel(items = targets(), making = false) {
  if (!items.length) return;
  const these = items.length === 1 ? "this image" : `these ${items.length} images`;
  const question = making ? `Name a new class for ${these}` : `Which class for ${these}?`;
  pick({ question, items, making }, (name) => {
    const isNew = !store.classes.some((one) => one.name === name);
    give(name, items);
    if (!isNew) return;
    named = { items, step: history.at(-1), next: targets()[0] };
    tell(`Made the class ${name}. “More like this” now looks for more of it.`);
  });
}

export function labelBurst() {
  const frame = viewer.frame();
  const label = labelOf(frame) || frame.proposed;
  const others = store.frames.filter((item) => item !== frame && isOpen(item) && !item.given);
  // Different subjects on one plain background can pass for a burst.
  const differs = ({ guesses: [best] }) => best?.confidence > SURE && ![label, frame.guesses[0]?.name].includes(best.name);
  const frames = [frame, ...others.filter((item) => !differs(item))].filter((item) => labelOf(item) !== "");
  const left = others.filter(differs).length;
  if (left) tell(`Passed over ${counted(left, "frame")} that the model takes for something else. Look at each by itself.`);
  if (label) decide(frames.map((item) => [item, label]));
  else relabel(frames);
}

// While one burst fills the screen: the framed image's label, the last one given, or its answer.
export function classForBurst() {
  const item = board.current();
  if (!store.check?.together || !item) return "";
  const last = history.findLast((step) => step.groups === store.groups && step.changes[0]?.label)?.changes[0];
  return labelOf(item) || (last && labelOf(last.item)) || item.proposed;
}

// A subject comes and goes, so the frames that the model finds empty beside it stay so.
export function keptAsBackground() {
  const { background } = store.check;
  const mixed = classForBurst() !== background && board.shown().some((item) => item.proposed !== background);
  return acceptable().filter((item) => mixed && item.proposed === background);
}

export function labelWholeBurst() {
  const label = classForBurst();
  if (!label) return;
  if (board.isLoading()) return tell("Some pictures are still loading.");
  const frames = acceptable().filter(board.isVisible);
  const kept = keptAsBackground();
  tell(`Labelled ${counted(frames.length, "frame")}. Undo takes that back.`);
  leaveScreen(frames.map((item) => [item, kept.includes(item) ? item.proposed : label]));
}

export function skip() {
  const items = targets();
  const last = items.at(-1);
  decideAndMoveOn([], items.filter((item) => labelOf(item) === null));
  if (labelOf(last ?? {}) !== null && board.current() === last) board.move(1, 0);
}

export function takeBack() {
  const items = targets();
  for (const item of items) skippedHere().delete(item.id);
  decide(items.map((item) => [item, null]));
  board.deselect();
}

export const acceptable = () => board.shown().filter((item) => isOpen(item) && item.proposed);

export const unnamed = () => board.shown().filter((item) => isOpen(item) && !item.proposed);

export function acceptScreen() {
  if (board.selection().length) return accept();
  if (board.isLoading()) return tell("Some pictures are still loading.");
  const seen = acceptable().filter(board.isVisible);
  const labels = seen.map((item) => [item, item.proposed]);
  if (!unnamed().length) {
    if (seen.length) tell(`Accepted ${counted(seen.length, "image")}. Undo takes that back.`);
    return leaveScreen(labels);
  }
  if (seen.length) {
    decide(labels);
    return board.pointAt(unnamed()[0]);
  }
  const first = unnamed().includes(board.current()) ? board.current() : unnamed()[0];
  relabel(board.groupOf(first).filter(isOpen), store.view.kind === "new");
}

export function leaveScreen(labels = []) {
  const labelled = labels.map(([item]) => item);
  const passed = (item) => isListing() || (store.view.kind === "doubtful" && item.saved !== null) || (isOpen(item) && !labelled.includes(item));
  decide(labels, board.shown().filter(passed));
  queues.open();
}

export function undo() {
  const step = history.pop();
  if (!step) return tell("There is nothing to undo. Earlier labels are under Your labels.");
  if (step.groups !== store.groups || store.waiting) queues.show(step);
  for (const item of step.skipped) skippedHere().delete(item.id);
  const changes = reverse(step.changes);
  undone.push({ ...step, changes });
  board.pointAt(step.changes[0]?.item ?? step.skipped[0]);
  report("Undid", changes.length, step.changes.length);
}

export function redo() {
  const step = undone.pop();
  if (!step) return tell("There is nothing to redo.");
  if (step.groups !== store.groups || store.waiting) queues.show(step);
  const changes = step.changes.filter(({ item, was }) => labelOf(item) === was).map(({ item, label, was }) => ({ item, label, was }));
  take({ ...step, changes });
  board.pointAt(step.changes[0]?.item ?? step.skipped[0]);
  report("Redid", changes.length, step.changes.length);
}

function report(verb, done, wanted) {
  if (done < wanted) tell(`${verb} ${counted(done, "label")}. What another tab decided about ${counted(wanted - done, "image")} stands.`);
  else tell(`${verb} ${done ? counted(done, "label") : "the skip"}.`);
}

export function moreLikeThis() {
  const untouched = named && named.step === history.at(-1) && named.next === targets()[0] && !board.selection().length;
  const items = untouched ? named.items : targets();
  if (!items.length) return tell("Choose an image in another queue first.");
  const label = labelOf(items[0]) || items[0].proposed;
  viewer.close();
  queues.open({ kind: "like", like: items.map((item) => item.id), label });
}

// Undoing an earlier step could bring an old name back.
on("renamed", () => {
  history.length = undone.length = 0;
  store.lastLabel = "";
});
