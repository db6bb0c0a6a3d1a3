// What the user can do to images, and taking it back.

import * as board from "./board.js";
import { counted, tell } from "./dom.js";
import { pick } from "./picker.js";
import * as queues from "./queues.js";
import { reverse, save } from "./saving.js";
import { emit, isListing, isOpen, labelOf, on, propose, skippedHere, store, visitFrames } from "./store.js";
import * as viewer from "./viewer.js";
import * as visit from "./visit.js";

const SURE = 0.5;

const history = [];
const undone = []; // the steps that redo would take again
let named = null; // the images that have just been given a new class, and where the cursor then went

export const canUndo = () => history.length > 0;

export function targets() {
  if (viewer.frame()) return [viewer.frame()];
  return board.selection().length ? board.selection() : [board.current()].filter(Boolean);
}

// One step of undo: new labels for some images, others skipped, and `offers` of another class to frames of a visit.
function decide(labels, skips = [], offers = []) {
  const changes = labels
    .map(([item, label]) => ({ item, label, was: labelOf(item) }))
    .filter((change) => change.label !== change.was);
  const skipped = skips.filter((item) => !skippedHere().has(item.id));
  const offered = offers.map(([item, label]) => ({ item, label, was: item.proposed }));
  if (changes.length || skipped.length || offered.length) undone.length = 0;
  take({ view: store.view, groups: store.groups, check: store.check, changes, skipped, offered });
}

function take(step) {
  const { changes, skipped, offered } = step;
  if (changes.length || skipped.length || offered.length) history.push(step);
  for (const item of skipped) skippedHere().add(item.id);
  save(changes);
  offer(offered, "label");
  emit("marks");
}

function offer(offered, side) {
  visit.pointOut(null);
  for (const one of offered) propose(one.item, one[side]);
  if (offered.length) board.draw(true);
}

const firstOf = (step) => step.changes[0]?.item ?? step.skipped[0] ?? step.offered[0]?.item;

function decideAndMoveOn(labels, skips) {
  decide(labels, skips);
  if (viewer.frame() && visitFrames().length) board.moveOn(visitFrames());
  else if (!viewer.frame() || viewer.frame() === board.current()) board.moveOn();
}

export function give(label, items = targets()) {
  if (label) store.lastLabel = label;
  const changed = items.filter((item) => ![null, label].includes(labelOf(item)));
  if (items.length > 1 && changed.length)
    tell(`That replaced ${counted(changed.length, "earlier decision")}. Undo takes that back.`);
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
  decideAndMoveOn(
    guessable()
      .filter((item) => item.other)
      .map((item) => [item, item.other.name]),
  );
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
  if (visitFrames().length) return labelVisit();
  if (store.check) return acceptFrame();
  const frame = viewer.frame();
  const label = labelOf(frame) || frame.proposed;
  const others = store.frames.filter((item) => item !== frame && isOpen(item) && !item.given);
  // Different subjects on one plain background can pass for a burst.
  const differs = ({ guesses: [best] }) =>
    best?.confidence > SURE && ![label, frame.guesses[0]?.name].includes(best.name);
  const frames = [frame, ...others.filter((item) => !differs(item))].filter((item) => labelOf(item) !== "");
  const left = others.filter(differs).length;
  if (left)
    tell(`Passed over ${counted(left, "frame")} that the model takes for something else. Look at each by itself.`);
  if (label) decide(frames.map((item) => [item, label]));
  else relabel(frames);
}

// The class that B would give: the framed image's label, the last correction in this visit, or the visit's answer.
function classForVisit() {
  const changes = history.filter((step) => step.groups === store.groups).flatMap((step) => step.changes);
  const last = changes.findLast(({ item }) => labelOf(item) && labelOf(item) !== item.answer);
  return labelOf(board.current()) || (last && labelOf(last.item)) || store.check.visit.answers[0];
}

export const labelVisitWould = () =>
  visit.openFrames().length && board.current() ? visit.describeReach(classForVisit()) : "";

// Every frame in reach is put under the class, but only those in sight are saved. The rest come on the next screens.
export function labelVisit() {
  if (!labelVisitWould()) return;
  const enlarged = viewer.frame();
  if (!enlarged && board.isLoading()) return tell("Some pictures are still loading.");
  const label = classForVisit();
  const { changed, spared } = visit.reach(label);
  const inSight = enlarged ? [enlarged] : board.shown().filter(board.isVisible);
  const settled = inSight.filter((item) => isOpen(item) && !spared.includes(item));
  const labels = settled.map((item) => [item, changed.includes(item) ? label : item.proposed]);
  const offers = changed.map((item) => [item, label]);
  const doubted = spared.filter((item) => board.shown().includes(item));
  if (!enlarged && !doubted.length) {
    tell(`Labelled ${counted(labels.length, "frame")}. Undo takes that back.`);
    return leaveScreen(labels, offers);
  }
  viewer.close();
  decide(labels, [], offers);
  visit.pointOut({ label, frames: doubted });
  board.pointAt(doubted[0]);
  if (doubted.length) tell(`Is the ${visit.classesOf(doubted)} right? It was left for you to decide.`);
}

export function skip() {
  const items = targets();
  const last = items.at(-1);
  decideAndMoveOn(
    [],
    items.filter((item) => labelOf(item) === null),
  );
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

// A visit is left only when each of its frames has been on a screen.
function leaveScreen(labels, offers = []) {
  const labelled = labels.map(([item]) => item);
  const isListed = (item) => isListing() || (store.view.kind === "doubtful" && item.saved !== null);
  decide(
    labels,
    board.shown().filter((item) => isListed(item) || (isOpen(item) && !labelled.includes(item))),
    offers,
  );
  if (visit.nextOpen()) board.pointAt(visit.nextOpen());
  else queues.open();
}

export function skipTheRest() {
  if (visitFrames().length) decide([], visit.openFrames());
  leaveScreen([]);
}

export function undo() {
  const step = history.pop();
  if (!step) return tell("There is nothing to undo. Earlier labels are under Your labels.");
  if (step.groups !== store.groups || store.waiting) queues.show(step);
  for (const item of step.skipped) skippedHere().delete(item.id);
  const changes = reverse(step.changes);
  offer(step.offered, "was");
  undone.push({ ...step, changes });
  board.pointAt(firstOf(step));
  report("Undid", changes.length, step.changes.length);
}

export function redo() {
  const step = undone.pop();
  if (!step) return tell("There is nothing to redo.");
  if (step.groups !== store.groups || store.waiting) queues.show(step);
  const changes = step.changes
    .filter(({ item, was }) => labelOf(item) === was)
    .map(({ item, label, was }) => ({ item, label, was }));
  take({ ...step, changes });
  board.pointAt(firstOf(step));
  report("Redid", changes.length, step.changes.length);
}

function report(verb, done, wanted) {
  if (done < wanted)
    tell(
      `${verb} ${counted(done, "label")}. What another tab decided about ${counted(wanted - done, "image")} stands.`,
    );
  else tell(`${verb} ${done ? counted(done, "label") : "that"}.`);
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
