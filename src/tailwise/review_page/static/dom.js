// Names are the user's text, so everything is built as nodes and nothing is parsed as HTML.

export const $ = (selector) => document.querySelector(selector);

const present = (children) => children.flat(2).filter((child) => child || child === 0);

// make("p.soft", {title: "…", onclick}, "text", node)
export function make(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [key, value] of Object.entries(children.shift())) {
      if (key.startsWith("on")) node[key] = value;
      else if (value != null && value !== false) node.setAttribute(key, value);
    }
  }
  node.append(...present(children));
  return node;
}

export const fill = (node, ...children) => node.replaceChildren(...present(children));

export const keyed = (key, text, more = {}) => make("button", more, make("kbd", key), " ", make("span", text));

// The key goes no further, or the page would take it as well.
export function onEnter(input, act) {
  input.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    event.stopPropagation();
    act();
  };
}

export const number = (value) => value.toLocaleString("en");

export const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const percent = (share, decimals = 0) => `${(100 * share).toFixed(decimals)}%`;

// Never 0% or 100%, which would claim certainty.
export const confidence = (share) => (share < 0.01 ? "<1%" : share > 0.99 ? ">99%" : percent(share));

let fading;

export function tell(text) {
  $("#news").textContent = text;
  clearTimeout(fading);
  fading = setTimeout(() => ($("#news").textContent = ""), 5000);
}
