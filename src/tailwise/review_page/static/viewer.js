// One image at full size, with its path, the rest of its burst or visit, and the classes that it may be.

import { ask, blobOf, closeUp, fullSize, picture } from "./api.js";
import * as board from "./board.js";
import { $, confidence, fill, make } from "./dom.js";
import { learn, on, propose, store, visitFrames } from "./store.js";

const STRIP = 30; // frames at a time

const dialog = $("#viewer");
const stage = $("#viewer .stage");
let card = null; // the image under the grid's cursor
let at = 0;
let about = {}; // the frame: `known` images of each rival, its `taxon`, its `subject`, and whether it is of a `clip`

export const frame = () => (dialog.open ? store.frames[at] : null);
export const close = () => dialog.close();

function open() {
  card = null;
  dialog.showModal();
  dialog.focus();
  follow();
}

export const toggle = () => (dialog.open || !board.current() ? close() : open());

export function step(by) {
  turnTo((at + by + store.frames.length) % store.frames.length);
}

// The grid has every frame of a visit, so its cursor goes along.
const turnTo = (index) => (visitFrames().length ? board.pointAt(store.frames[index]) : show(index));

function follow() {
  if (!dialog.open) return;
  if (!board.current()) return close();
  if (board.current() === card) return describe();
  card = board.current();
  store.frames = visitFrames().length ? visitFrames() : [card];
  show(store.frames.indexOf(card));
}

async function show(index) {
  [at, about] = [index, {}];
  const item = frame();
  showStill();
  describe();
  const classes = rivals(item).map(({ name }) => name);
  const found = await ask("about", { id: item.id, classes, guesses: item.guesses }).catch(() => null);
  if (!found || item !== frame()) return;
  about = found;
  if (!store.check && store.frames.length === 1) addBurst(found.burst);
  describe();
}

function addBurst(burst) {
  const mates = burst.map((mate) => (mate.id === card.id ? card : withOwnClass(mate)));
  learn(mates.filter((mate) => mate !== card).map((mate) => [mate.id, mate.saved]));
  if (mates.includes(card)) store.frames = mates;
  at = store.frames.indexOf(card);
}

// The animal may have left by the next frame, so each is offered as what it looks like itself.
const withOwnClass = (mate) => propose(mate, mate.given || (card.proposed && mate.guesses[0]?.name) || null);

function setStage(node) {
  const playing = stage.querySelector("video");
  if (playing) URL.revokeObjectURL(playing.src);
  stage.classList.remove("actual");
  fill(stage, node);
}

function showStill() {
  const image = fullSize(frame().id);
  image.onerror = () => image.replaceWith(make("p", "This file can no longer be read."));
  image.onclick = () => stage.classList.toggle("actual");
  setStage(image);
}

export async function play() {
  if (!dialog.open) toggle();
  if (!frame()) return;
  if (stage.querySelector("video")) return showStill();
  const waiting = make("p", { role: "status" }, "Getting the clip ready…");
  setStage(waiting);
  try {
    const clip = await blobOf(`clip/${frame().id}`);
    if (!waiting.isConnected) return;
    const video = make("video", { src: URL.createObjectURL(clip), controls: "", loop: "", playsinline: "" });
    setStage(Object.assign(video, { muted: true, autoplay: true }));
  } catch (failure) {
    waiting.textContent = failure.message;
  }
}

function rivals({ guesses, proposed }) {
  const first = guesses.find(({ name }) => name === proposed) ?? { name: proposed };
  return [first, ...guesses.filter((guess) => guess !== first)].filter(({ name }) => name).slice(0, 3);
}

function strip() {
  const first = at - (at % STRIP);
  const mate = (one, index) => {
    const marks = { "aria-current": first + index === at, "data-standing": board.standing(one)[0] };
    return make(
      "button",
      { title: one.name, tabindex: "-1", onclick: () => turnTo(first + index), ...marks },
      picture(one.id),
    );
  };
  const { start = 0, frames = store.frames.length } = store.check?.visit ?? {};
  return [
    make("h3", `Its ${store.check?.unit ?? "burst"}: frame ${start + at + 1} of ${frames}`),
    make("div.pictures.frames", store.frames.slice(first, first + STRIP).map(mate)),
  ];
}

function describe() {
  const item = frame();
  const { taxon, known = [], clip = item.clip } = about;
  const [standing, words] = board.standing(item);
  const proposal = item.given ? `Labelled ${item.given}` : item.proposed ? `${item.proposed}?` : "No class yet";
  const taken = [item.camera, item.date && `${item.date}, ${item.clock}`].filter(Boolean).join(" · ");
  fill(
    $("#viewer .facts"),
    make("h2", { "data-standing": standing }, standing === "open" ? proposal : words),
    make("p.soft", item.answer ? taken : item.why),
    taxon &&
      make(
        "p.taxon",
        `The model is ${confidence(taxon.taxon_confidence)} sure of the ${taxon.rank} `,
        make("b", taxon.taxon),
        ".",
      ),
    make("code", item.path),
    about.subject && Object.assign(closeUp(item.id), { className: "subject", alt: "The subject, enlarged" }),
    store.frames.length > 1 && strip(),
    rivals(item).map((rival, index) => [
      make(
        "h3",
        rival.name,
        rival.confidence != null && item.proposed && make("small", ` model: ${confidence(rival.confidence)}`),
      ),
      make(
        "div.pictures",
        (known[index] ?? []).slice(0, 4).map((id) => picture(id)),
      ),
    ]),
  );
  dialog.classList.toggle("lone", store.frames.length === 1);
  $("#viewer [data-command=play]").hidden = !clip;
  $("#viewer [data-command=burst] span").textContent = `Label the whole ${store.check?.unit ?? "burst"}`;
}

dialog.onclose = () => dialog.open || setStage(null);
on("marks", follow);
on("enlarge", toggle);
