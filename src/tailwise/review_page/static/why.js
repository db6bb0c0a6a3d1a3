// Why the saved model answers as it does: a map of the evidence, and the nearest training images.

import { ask } from "./api.js";
import { $, fill, make } from "./dom.js";

const KEY =
  "Each part of the image was hidden in turn. The map is bright where that cost the answer most. " +
  "This is the model as it was last trained, without the labels that you have given since.";

let asked = null;

export async function show(item) {
  if (!item) return;
  const body = $("#why .body");
  fill($("#why h2"), `Why? ${item.name}`);
  fill(body, make("p", { role: "status" }, "Hiding each part of the image in turn…"));
  $("#why").showModal();
  const mine = (asked = ask("explain", { id: item.id }).then(parts, (error) =>
    make("p", { role: "alert" }, error.message),
  ));
  const shown = await mine;
  if (asked === mine) fill(body, shown);
}

function parts({ picture, map, warning, summary, candidates }) {
  return [
    make(
      "div",
      make(
        "div.seen",
        make("img", { src: picture, alt: "The image as the model sees it" }),
        make("img.map", { src: map, alt: `The map of the evidence for ${candidates[0].name}` }),
      ),
      warning ? make("p", make("b", warning)) : "",
      make("p", summary.join(" ")),
      make("p.soft", KEY),
    ),
    make(
      "div",
      candidates.map(({ role, name, confidence, lineage, nearest }) => [
        make("h3", `${role}: ${name}, ${confidence}`),
        lineage ? make("p.soft", lineage) : "",
        make(
          "div.nearest",
          nearest.map(([path, src]) => make("img", { src, title: path, alt: `A similar training image of ${name}` })),
        ),
      ]),
    ),
  ];
}
