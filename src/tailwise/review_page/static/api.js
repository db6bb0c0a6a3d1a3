// The server's JSON interface.

import { make } from "./dom.js";
import { store } from "./store.js";

const THUMBNAIL = 320;
const FULL_SIZE = 4096;
const NO_SERVER =
  "tailwise review is not running. Keep this tab open, start it again, and open the link that it prints. " +
  `If that link does not have :${location.port}, start it with --port ${location.port}.`;
const NO_ANSWER =
  "tailwise review is not answering, so new labels are not being saved. Keep this tab open, and look at its terminal.";

let token = new URLSearchParams(location.search).get("token");

// After a restart, opening the new link gives this tab the new token, so that it can save again.
const tabs = new BroadcastChannel("tailwise review");
tabs.onmessage = (event) => {
  token = event.data;
  history.replaceState(null, "", `/?token=${encodeURIComponent(token)}`);
};
tabs.postMessage(token);

class Failure extends Error {
  constructor(message, lasting) {
    super(message);
    this.lasting = lasting; // the same request would fail again
  }
}

export async function ask(route, body = {}, milliseconds = 0) {
  let response, answer;
  try {
    response = await fetch(`/${token}/api/${route}`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ file: store.file, ...body }),
      signal: milliseconds ? AbortSignal.timeout(milliseconds) : null,
    });
    answer = await response.text();
  } catch (error) {
    throw new Failure(error.name === "TimeoutError" ? NO_ANSWER : NO_SERVER, false);
  }
  if (!response.ok) throw new Failure(answer, [400, 404, 413].includes(response.status));
  return JSON.parse(answer);
}

export async function blobOf(route) {
  const response = await fetch(`/${token}/${route}`).catch(() => Promise.reject(new Failure(NO_SERVER)));
  if (!response.ok) throw new Failure(await response.text());
  return response.blob();
}

export async function download(route, name) {
  make("a", { href: URL.createObjectURL(await blobOf(route)), download: name }).click();
}

function imageAt(id, query) {
  const image = make("img", { alt: "", draggable: "false" });
  image.src = `/${token}/image/${id}?${query}`;
  return image;
}

export const fullSize = (id) => imageAt(id, `side=${FULL_SIZE}`);

// The subject enlarged, with the whole image in a corner. Where the model finds none, it is the whole image.
export const closeUp = (id) => imageAt(id, `side=${THUMBNAIL}&closer=${store.server.model}`);

export const picture = (id) =>
  store.server.closer && !store.wholeFrames ? closeUp(id) : imageAt(id, `side=${THUMBNAIL}`);

let preloading = [];

// One at a time, so that a save never waits for a connection.
export async function preload(ids) {
  preloading = ids;
  for (const id of ids) {
    if (preloading !== ids) return;
    await picture(id)
      .decode()
      .catch(() => {});
  }
}
