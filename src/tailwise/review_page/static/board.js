// The grid: images under their proposed class, a cursor and a selection.

import { picture, preload } from "./api.js";
import { $, confidence, counted, fill, make } from "./dom.js";
import { inOrder, lead, measure, pack } from "./layout.js";
import { emit, isOpen, labelOf, on, pendingFor, skippedHere, store, visitFrames } from "./store.js";

const GAP = 10; // what board.css puts beside a picture
const LONG_CAPTION = 26;
const KNOWN = 4;
const SIZES = [80, 100, 124, 160, 210, 300];

const board = $("#board");
const selected = new Set();
let size = Number(localStorage.getItem("size") ?? (innerWidth < 700 ? 1 : 2));
let cards = []; // {item, group, node, image, row, column}, in reading order
let cursor = 0;

export const shown = () => cards.map((card) => card.item);
export const current = () => cards[cursor]?.item;
export const selection = () => shown().filter((item) => selected.has(item.id));
export const groupOf = (item) => cards.filter((card) => card.group.items.includes(item)).map((card) => card.item);
export const isLoading = () => cards.some((card) => !card.image.complete);
export const isVisible = (item) => cards.find((card) => card.item === item)?.image.naturalWidth > 0;

// A visit may take several screens. The one that is drawn has the cursor, or else the first frame to decide.
export function draw(keepPlace = false, here = keepPlace && current()) {
  const frames = visitFrames();
  board.classList.toggle("visit", frames.length > 0);
  here ||= frames.find(isOpen);
  const { columns, rows, side } = grid();
  board.style.setProperty("--columns", columns);
  board.style.setProperty("--side", `${side}px`);
  const room = columns * rows;
  const first = room * Math.floor(Math.max(0, frames.indexOf(here)) / room);
  const laid = frames.length ? inOrder(frames.slice(first, first + room), columns) : pack(store.groups, columns, rows);
  cards = [];
  fill(
    board,
    laid.map((strips, row) =>
      make(
        "div.row",
        strips.map((one) => strip(one, row)),
      ),
    ),
  );
  cursor = Math.max(0, shown().indexOf(here));
  if (!keepPlace) selected.clear();
  emit("marks");
  const upcoming = frames.length ? frames.slice(first, first + 3 * room) : store.groups.flatMap((group) => group.items);
  const ahead = upcoming.filter((item) => !shown().includes(item)).map((item) => item.id);
  Promise.allSettled(cards.map((card) => card.image.decode())).then(() => preload(ahead));
}

// Answers that are being checked are shown as large as they fit, and a visit's frames a size larger than others.
function grid() {
  const trim = parseInt(getComputedStyle(board).getPropertyValue("--trim"));
  const sizes = SIZES.slice(Math.min(SIZES.length - 1, visitFrames().length ? size + 1 : size));
  const grids = sizes.map((wanted) => measure(board.clientWidth, board.clientHeight, wanted, GAP, trim));
  return (store.check && grids.findLast(holdsAll)) || grids[0];
}

function holdsAll({ columns, rows }) {
  if (visitFrames().length) return visitFrames().length <= columns * rows;
  const count = (parts) => parts.flatMap((part) => part.items).length;
  return count(pack(store.groups, columns, rows).flat()) === count(store.groups);
}

function strip({ group, part, column, items }, row) {
  const title = group.label ?? group.title;
  const first = (part * KNOWN) % (group.known.length || 1);
  const known = [...group.known.slice(first), ...group.known.slice(0, first)].slice(0, KNOWN);
  const node = make(
    "section.strip",
    { role: "group", "aria-label": title, "data-unnamed": !group.label },
    make(
      "h3",
      { title: `${title}. Click to select these images.`, onclick: () => toggle(groupOf(items[0])) },
      make("b", title),
      group.count != null && make("small", `has ${counted(group.count, "image")}`),
    ),
    lead(group) > 0 &&
      make(
        "figure.known",
        make(
          "div",
          { "data-count": known.length },
          known.map((id) => picture(id)),
        ),
        make("figcaption", { title: group.beside }, group.beside),
      ),
    items.map((item, index) => card(item, group, row, column + lead(group) + index)),
  );
  node.style.setProperty("--cells", lead(group) + items.length);
  return node;
}

function badge(item) {
  if (item.answer) return (item.clock || item.clip) && make("span.clock", item.clip && "▶ ", item.clock);
  return item.burst > 1 && make("span.burst", `×${item.burst}`);
}

function card(item, group, row, column) {
  const image = picture(item.id);
  const index = cards.length;
  const node = make(
    "figure.card",
    { id: `card-${index}`, role: "option", "data-name": item.name, title: `${item.name}\n${item.why}` },
    make("div", image, badge(item), item.strange && group.label && make("span.strange", "new?")),
    make("figcaption"),
  );
  // The model itself prefers another class to the one that the image is under.
  const contested = group.label && item.other && (item.rival || item.other === item.guesses[0]);
  node.classList.toggle("contested", Boolean(contested));
  node.onclick = (event) => click(index, event);
  node.ondblclick = () => emit("enlarge");
  image.onerror = () => node.classList.add("unreadable");
  cards.push({ item, group, node, image, row, column });
  return node;
}

// How an image stands, as a word for the style sheet and a few for the reader.
export function standing(item) {
  const label = labelOf(item);
  if (pendingFor(item)) return store.faults.saving ? ["failed", "Not saved"] : ["saving", "Saving…"];
  if (label === "") return ["out", "Left out"];
  if (label !== null) return [label === item.proposed ? "accepted" : "relabelled", `✓ ${label}`];
  if (skippedHere().has(item.id)) return ["skipped", "Skipped"];
  if (item.saved !== null) return ["skipped", item.given ? `Back to ${item.given}` : "Taken back"];
  if (!item.other) return ["open", ""];
  if (item.rival) return ["open", `or ${item.rival}`];
  // The model shares its confidence among the known classes, so it says nothing of a new one.
  if (!item.proposed || item.strange) return ["open", `${item.proposed ? "or" : "nearest:"} ${item.other.name}`];
  if (item.answer === item.proposed)
    return ["open", `${confidence(item.guesses[0].confidence)}, or ${item.other.name}`];
  return ["open", `or ${item.other.name} ${confidence(item.other.confidence)}`];
}

function paint() {
  cards.forEach(({ item, node }, index) => {
    [node.dataset.standing, node.lastChild.textContent] = standing(item);
    node.lastChild.classList.toggle("long", node.lastChild.textContent.length > LONG_CAPTION);
    node.classList.toggle("cursor", index === cursor);
    node.ariaSelected = selected.has(item.id);
    node.ariaLabel = `${item.name} ${node.lastChild.textContent}`;
  });
  board.setAttribute("aria-activedescendant", cards[cursor]?.node.id ?? "");
}

function click(index, event) {
  if (event.shiftKey) selectTo(index);
  else toggle([cards[index].item]);
  pointAt(cards[index].item);
}

function selectTo(index) {
  for (const { item } of cards.slice(Math.min(cursor, index), Math.max(cursor, index) + 1)) selected.add(item.id);
}

export function toggle(items) {
  const all = items.every((item) => selected.has(item.id));
  for (const item of items) selected[all ? "delete" : "add"](item.id);
  emit("marks");
}

export function deselect() {
  selected.clear();
  emit("marks");
}

export function pointAt(item) {
  if (shown().includes(item)) cursor = shown().indexOf(item);
  else if (visitFrames().includes(item)) return draw(false, item);
  emit("marks");
}

// The frame of the visit just before this screen, for -1, or just after it.
export const beyond = (way) => visitFrames()[visitFrames().indexOf(shown().at(way < 0 ? 0 : -1)) + way];

export function move(across, down, extending = false) {
  const from = cards[cursor];
  if (!from) return;
  const distance = (card) => Math.abs(card.column - from.column);
  const inRow = cards.filter((card) => card.row === from.row + down).sort((a, b) => distance(a) - distance(b));
  const to = down ? inRow[0] : cards[cursor + across];
  if (extending) selectTo(cards.indexOf(to ?? from));
  pointAt(to?.item ?? (!extending && beyond(across + down)));
}

// After a decision, the cursor goes on to the next image that still needs one.
export function moveOn(among = shown()) {
  selected.clear();
  pointAt(among.slice(among.indexOf(current())).find(isOpen));
}

export function zoom(step) {
  size = Math.min(SIZES.length - 1, Math.max(0, size + step));
  localStorage.setItem("size", size);
  draw(true);
}

on("marks", paint);
new ResizeObserver(() => draw(true)).observe(board);
