// A visit that is being checked: what to say of it, and which of its frames one class would reach.

import * as board from "./board.js";
import { counted, number } from "./dom.js";
import { isOpen, store, visitFrames } from "./store.js";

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
  const hidden = withheld ? ` Not shown: ${counted(withheld, "test image")}.` : "";
  return `The model answers ${listed(answers)}.${hidden}`;
}

export function position() {
  const { start, frames } = store.check.visit;
  const first = start + visitFrames().indexOf(board.shown()[0]) + 1;
  const last = first + board.shown().length - 1;
  if (board.shown().length === frames) return counted(frames, "frame");
  return `${first === last ? number(first) : `${number(first)}–${number(last)}`} of ${number(frames)}`;
}

// Giving `label` to the visit changes the frames whose answer has been `corrected` to it. A subject comes and goes,
// so empty frames stay empty. Any other answer may be a second species, so its frames are spared until they have
// been pointed out on this screen.
export function reach(label, corrected) {
  const differing = openFrames().filter((item) => ![label, store.check.background].includes(item.proposed));
  const others = differing.filter((item) => !corrected.includes(item.proposed));
  const here = others.filter((item) => board.shown().includes(item));
  const insisted = here.every((item) => item.sparedFrom === label) ? here.map((item) => item.proposed) : [];
  const spared = others.filter((item) => !insisted.includes(item.proposed));
  return { changed: differing.filter((item) => !spared.includes(item)), spared };
}

export const classesOf = (frames) => listed([...new Set(frames.map((item) => item.proposed))]);

export function describeReach(label, corrected) {
  const { changed, spared } = reach(label, corrected);
  if (changed.some((item) => item.sparedFrom === label)) return `Make ${classesOf(changed)} ${label} too`;
  if (spared.length) return changed.length ? `Each ${classesOf(changed)} is ${label}` : `Accept each ${label}`;
  const { background } = store.check;
  const empty = label !== background && openFrames().some((item) => item.proposed === background);
  return `All are ${label}${empty ? ` or ${background}` : ""}`;
}
