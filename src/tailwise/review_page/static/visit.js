// A visit that is being checked: what to say of it, and which of its frames one class would reach.

import * as board from "./board.js";
import { counted, number } from "./dom.js";
import { isOpen, labelOf, store, visitFrames } from "./store.js";

let pointedOut = null; // the `frames` that have just been spared from a `label`

export const pointOut = (spared) => (pointedOut = spared);

export const openFrames = () => visitFrames().filter(isOpen);

// The first frame after this screen that needs a decision, or else the first before it.
export function nextOpen() {
  const later = visitFrames().slice(visitFrames().indexOf(board.shown().at(-1)) + 1);
  return later.find(isOpen) ?? openFrames()[0];
}

const listed = (names) => new Intl.ListFormat("en").format(names);

export function heading() {
  const { camera, when } = store.check.visit;
  return [camera, when].filter(Boolean).join(" · ") || `One ${store.check.unit}`;
}

export function answer() {
  const { answers, withheld } = store.check.visit;
  const hidden = withheld ? `. Not shown: ${counted(withheld, "test image")}` : "";
  return `Model: ${listed(answers)}${hidden}`;
}

export function position() {
  const { start, frames } = store.check.visit;
  const first = start + visitFrames().indexOf(board.shown()[0]) + 1;
  const last = first + board.shown().length - 1;
  if (board.shown().length === frames) return counted(frames, "frame");
  return `${first === last ? number(first) : `${number(first)}–${number(last)}`} of ${number(frames)}`;
}

// Which open frames would change if the visit were given `label`. A subject comes and goes, so empty frames stay
// empty. Another answer may be a second species, so it is spared until it has been pointed out. The exception is an
// answer that has been corrected to a subject that the model saw in no frame, which it must then have mistaken.
export function reach(label) {
  const isMistaken = label !== store.check.background && !visitFrames().some((item) => item.answer === label);
  const corrected = visitFrames().filter((item) => isMistaken && labelOf(item) === label);
  const insisted = pointedOut?.label === label ? pointedOut.frames.filter((item) => board.shown().includes(item)) : [];
  const wrong = [...corrected.map((item) => item.answer), ...insisted.map((item) => item.proposed)];
  const differing = openFrames().filter((item) => ![label, store.check.background].includes(item.proposed));
  return {
    changed: differing.filter((item) => wrong.includes(item.proposed)),
    spared: differing.filter((item) => !wrong.includes(item.proposed)),
    isInsisted: insisted.length > 0,
  };
}

export const classesOf = (frames) => listed([...new Set(frames.map((item) => item.proposed))]);

export function describeReach(label) {
  const { changed, spared, isInsisted } = reach(label);
  if (isInsisted) return `Change ${classesOf(changed)} to ${label} too`;
  if (spared.length) return changed.length ? `Each ${classesOf(changed)} is ${label}` : `Accept each ${label}`;
  const { background } = store.check;
  const empty = label !== background && openFrames().some((item) => item.proposed === background);
  return `All are ${label}${empty ? ` or ${background}` : ""}`;
}
