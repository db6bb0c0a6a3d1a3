// The two dialogs: one class, and one picture. Users' text only ever enters as text nodes.
const store = JSON.parse(document.querySelector("#store").textContent);
const numbers = new Map(store.classes.map((one, number) => [one.name, number]));

function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter(child => child || child === 0));
  return element;
}

const breakable = text => text.split(/(?<=[_/\\])/).map(piece => [piece, make("wbr", {})]);
const fileName = path => path.split(/[/\\]/).pop();
const count = number => number.toLocaleString("en");
const classLink = name => numbers.has(name)
  ? make("a", { href: "#classes", "data-class": numbers.get(name) }, breakable(name))
  : make("b", {}, name);

function thumbnail(place) {
  const { path, source } = store.pictures[place];
  return make("button", { class: "picture", "data-picture": place, title: path },
    make("img", { src: source, alt: fileName(path) }));
}

const strip = (places, caption) => places.length > 0 && make("figure", {},
  make("div", { class: "strip" }, places.map(thumbnail)), make("figcaption", {}, caption));

// A class that the model never recognised has pictures, but none to call typical.
const kindOf = one => one.recognised ? "Typical of " : "Labelled ";

// While a dialog is open the page has one more history entry, so Back closes it and stays here.
const openDialogs = () => [...document.querySelectorAll("dialog[open]")];
let hasEntry = false, droppingEntry = false;

function keepHistoryInStep() {
  if (droppingEntry || hasEntry === openDialogs().length > 0) return;
  hasEntry = !hasEntry;
  droppingEntry = !hasEntry;
  if (hasEntry) history.pushState(null, "");
  else history.back();
}

addEventListener("popstate", () => {
  if (!droppingEntry) openDialogs().at(-1)?.close();
  hasEntry = droppingEntry = false;
  keepHistoryInStep();
});
document.addEventListener("close", keepHistoryInStep, true);

function show(id, title, ...content) {
  const dialog = document.getElementById(id);
  dialog.querySelector("h2").replaceChildren(...breakable(title).flat());
  dialog.lastElementChild.replaceWith(make("div", {}, content));
  if (!dialog.open) dialog.showModal();
  keepHistoryInStep();
  dialog.querySelector("form button").focus();
  dialog.scrollTop = 0;
}

function rivals(one, { listed, more }, title, nothing, pairWith) {
  const items = listed.map(([number, times]) => {
    const rival = store.classes[number], [truth, answer] = pairWith(rival);
    const mistakes = store.mistakes.filter(place => {
      const { label, predicted } = store.pictures[place];
      return label === truth.name && predicted === answer.name;
    });
    const share = `in ${count(times)} of ${count(truth.scored)} images`;
    return make("li", {}, classLink(rival.name), " ", make("span", { class: "soft" }, share),
      make("div", { class: "sides" }, strip(mistakes, "Mistaken"),
        strip(rival.pictures.slice(0, 1), rival.recognised ? "Typical" : "One of it")));
  });
  return make("section", {}, make("h3", {}, title),
    items.length ? make("ul", { class: "rivals" }, items) : make("p", {}, nothing),
    more > 0 && make("p", { class: "soft" }, `And ${count(more)} more, listed in predictions.csv.`));
}

function showClass(number) {
  const one = store.classes[number], table = document.querySelector("#classes");
  const cells = [...table.querySelector(`tr[data-class="${number}"]`).cells];
  const figures = cells.map((cell, column) => column > 0 && cell.dataset.value && make("div", {},
    make("dt", {}, table.tHead.rows[0].cells[column].textContent), make("dd", {}, cell.textContent)));
  document.getElementById("picture-view").close();
  show("class-view", one.name, make("dl", {}, figures), make("p", {}, one.notes.join(" ")),
    strip(one.pictures, one.recognised ? "Typical images" : "Some of its images"),
    one.takenFor && make("div", { class: "columns" },
      rivals(one, one.takenFor, "What it is taken for",
        one.scored ? "It was never taken for another class." : "None of its images was scored.",
        rival => [one, rival]),
      rivals(one, one.givenTo, "What is taken for it", "No other class was taken for it.",
        rival => [rival, one])));
}

function showPicture(picture, source) {
  const { path, label, predicted, confidence, label_confidence: own, burst_label: burst } = picture;
  const wrong = predicted && predicted !== label;
  const names = new Set([label, predicted, burst].filter(name => numbers.has(name)));
  const beside = [...names].map(name => store.classes[numbers.get(name)]).map(one => strip(
    one.pictures.filter(place => store.pictures[place].path !== path),
    [kindOf(one), classLink(one.name)]));
  show("picture-view", fileName(path), make("div", { class: "columns" },
    make("img", { class: "enlarged", src: source, alt: fileName(path) }),
    make("div", {},
      label && make("p", {}, "Labelled ", classLink(label), wrong && own && ` (confidence ${own})`, "."),
      predicted && make("p", {}, "The model says ", classLink(predicted),
        confidence && ` (confidence ${confidence})`, "."),
      burst && make("p", {}, "Most of its burst is labelled ", classLink(burst), "."),
      beside)),
    make("p", { class: "copyable" }, make("code", {}, breakable(path)),
      make("button", { class: "copy", "data-text": "Copy path" }, "Copy path")));
}

document.addEventListener("click", event => {
  const { target } = event, button = target.closest("button.picture");
  if (target.matches("dialog")) target.close();  // only its backdrop is not covered by content
  else if (button) {
    const { picture, suspect, label } = button.dataset;
    const known = store.suspects?.[suspect] ?? store.pictures[picture];
    showPicture(known ?? { path: button.title, label }, button.firstElementChild.src);
  } else if (target.closest("[data-class]")) {
    event.preventDefault();
    showClass(target.closest("[data-class]").dataset.class);
  }
});
