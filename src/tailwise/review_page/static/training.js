// Retraining: asking first, its progress, and what it changed.

import { ask } from "./api.js";
import { $, counted, fill, keyed, make, percent, tell } from "./dom.js";
import { allSaved } from "./saving.js";
import { heard, on, store } from "./store.js";

const dialog = $("#training");
const TERMS =
  "Recall is the share of a class’s images that the model names correctly. " +
  "Held-out images were kept from it while it learnt, so they test it fairly. " +
  "“Within noise” means that they are too few to tell the change from luck.";
let page = "";

const isUnread = (outcome) => outcome && outcome.id !== localStorage.getItem("outcome read");

function markRead(outcome) {
  localStorage.setItem("outcome read", outcome?.id);
  refresh();
}

export function show() {
  page = "";
  dialog.showModal();
  refresh();
}

async function order(route, asked) {
  try {
    await allSaved();
    heard(await ask(route, asked));
  } catch (failure) {
    dialog.close();
    tell(failure.message);
  }
}

const closing = (text) => keyed("Esc", text, { onclick: () => dialog.close() });

const primary = (text, onclick) => keyed("Enter", text, { class: "primary", onclick });

function start() {
  dialog.close();
  order("retrain", { thorough: Boolean(dialog.querySelector("input:checked")) });
}

function tryHarder(command) {
  const onchange = ({ target }) => fill(dialog.querySelector("pre"), command, target.checked && " --thorough");
  const cost = "It takes about ten times as long, now and at later retrains, and downloads up to 2.7 GB once.";
  return make(
    "label",
    make("input", { type: "checkbox", onchange }),
    make("span", "Try harder, with larger networks and the names of your classes. ", make("small", cost)),
  );
}

function offer({ command, obstacle, outcome, offers_thorough: offersThorough }) {
  const waiting = `${counted(store.server.untrained, "change")} that the model has not learnt yet`;
  const last =
    outcome &&
    make(
      "button",
      { onclick: () => markRead(null) },
      outcome.failure ? "Show the last result" : "What changed last time",
    );
  if (obstacle)
    return [
      make("h2", "Retrain"),
      make("p", obstacle),
      command && make("pre", command),
      make("div.buttons", last, closing("Close")),
    ];
  if (!store.server.model) {
    const few =
      `You have labelled ${counted(store.server.untrained, "image")}. ` +
      "Once some of the suggested images are labelled too, the model’s score can be trusted more.";
    return [
      make("h2", "Train the first model"),
      make("p", few),
      make("p.soft", "This is the command that will run:"),
      make("pre", command),
      make("div.buttons", last, closing("Not now"), primary("Train", start)),
    ];
  }
  return [
    make("h2", "Retrain with your labels"),
    make(
      "p",
      `Your labels make ${waiting}. You can go on labelling while it trains. ` +
        "The new model replaces the old one only when it is complete, and you can go back.",
    ),
    offersThorough && tryHarder(command),
    make("p.soft", "This is the command that will run:"),
    make("pre", command),
    make("div.buttons", last, closing("Not now"), primary("Retrain", start)),
  ];
}

const running = () => [
  make("h2", "Training"),
  make("p.step"),
  make("progress"),
  make(
    "div.buttons",
    make("button", { onclick: () => order("stop") }, "Stop training"),
    primary("Go on labelling", () => dialog.close()),
  ),
];

function changes(title, rows) {
  const signed = (change) => `${change > 0 ? "+" : change < 0 ? "−" : ""}${Math.abs(100 * change).toFixed(1)}`;
  const row = ({ name, images, before, after, change, verdict }) =>
    make(
      "tr",
      make("th", name),
      make("td", images),
      make("td", before == null ? "" : percent(before, 1)),
      make("td", after == null ? "" : percent(after, 1)),
      make(
        "td",
        { class: verdict === "better" || verdict === "worse" ? verdict : "soft" },
        change == null ? verdict : change ? `${signed(change)}, ${verdict}` : "none",
      ),
    );
  const header = [title, rows[0].images ? "Images" : "", "Before", "After", "Change in points"].map((text) =>
    make("th", text),
  );
  return make("table", make("thead", make("tr", header)), make("tbody", rows.map(row)));
}

// The earlier model's result may have been read long ago, and must be shown again.
async function swapModels(event, from) {
  if (event.detail > 1) return;
  localStorage.removeItem("outcome read");
  await order("revert", { from });
}

function result(outcome) {
  const { id, failure, first, went_back: wentBack, verdict, chance, basis, warnings, groups, classes } = outcome;
  const swap = make(
    "button",
    { title: "Your labels are kept, and so is this model.", onclick: (event) => swapModels(event, id) },
    wentBack ? "Return to the newer model" : "Go back to the model before",
  );
  const again = make("button", { onclick: () => markRead(outcome) }, "Retrain again…");
  const buttons = make(
    "div.buttons",
    !failure && !first && swap,
    again,
    primary("Go on labelling", () => dialog.close()),
  );
  if (failure)
    return [
      make("h2", "Training did not finish"),
      make("p", "The earlier model and all your labels are as they were."),
      make("pre", failure),
      buttons,
    ];
  return [
    make("h2", first ? "The first model" : wentBack ? "You went back to the earlier model" : "What changed"),
    make("p.lead", verdict),
    chance && make("p.chance", { role: "alert" }, chance),
    make(
      "div.scroll",
      { tabindex: "0" },
      groups.length > 0 && changes("Recall", groups),
      classes.length > 0 && changes("Recall by class", classes),
    ),
    basis && make("p.soft", basis),
    make("p.soft", TERMS),
    warnings.length > 0 &&
      make("details", make("summary", counted(warnings.length, "warning")), make("pre", warnings.join("\n"))),
    buttons,
  ];
}

function refresh() {
  const { training, untrained } = store.server;
  const { step, outcome } = training;
  const unread = isUnread(outcome);
  const share = step?.total ? step.done / step.total : null;
  let words = untrained ? `Retrain (${counted(untrained, "change")})` : "Retrain";
  if (step) words = `${step.title}${share === null ? "…" : ` ${percent(share)}`}`;
  else if (unread) words = outcome.failure ? "Training did not finish" : "See what changed";
  $("#retrain span").textContent = words;
  $("#retrain").dataset.phase = step ? "running" : unread ? (outcome.failure ? "failed" : "done") : "idle";
  $("#retrain").style.setProperty("--share", percent(share ?? 0));
  if (!dialog.open) return;

  const wanted = step ? "running" : unread ? `result ${outcome.id}` : "offer";
  if (wanted !== page) {
    page = wanted;
    fill(dialog, step ? running() : unread ? result(outcome) : offer(training));
    dialog.querySelector(".buttons > :last-child").focus({ preventScroll: true });
  }
  if (step) {
    dialog.querySelector(".step").textContent = words;
    const bar = dialog.querySelector("progress");
    if (share === null) bar.removeAttribute("value");
    else bar.value = share;
  }
}

dialog.onclose = () => {
  const { outcome } = store.server.training;
  if (page === `result ${outcome?.id}`) markRead(outcome);
};
on("state", refresh);
