// Thousands of rows take seconds to lay out, so they appear as the reader scrolls towards them.
const AT_ONCE = 200;
function reveal(table, most = AT_ONCE) {
  let shown = 0;
  for (const row of [...table.tBodies[0].rows]) {
    row.classList.toggle("later", !row.hidden && ++shown > most);
  }
}

for (const table of document.querySelectorAll("table.sortable")) {
  const frame = table.parentNode;
  frame.addEventListener("scroll", () => {
    if (frame.scrollTop + 2 * frame.clientHeight < frame.scrollHeight) return;
    reveal(table, table.querySelectorAll("tbody tr:not(.later, [hidden])").length + AT_ONCE);
  });
  const body = table.tBodies[0];
  const headers = [...table.tHead.rows[0].cells];
  const alphabet = new Intl.Collator(undefined, { numeric: true });
  headers.forEach((header, column) => header.addEventListener("click", () => {
    const direction = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    headers.forEach(other => other.removeAttribute("aria-sort"));
    header.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    const keyed = [...body.rows].map(row => (
      { row, value: row.cells[column].dataset.value, text: row.cells[column].textContent }
    ));
    keyed.sort((a, b) => {
      if (a.value === undefined) return direction * alphabet.compare(a.text, b.text);
      // Cells with no figure go last in either direction.
      return (a.value === "") - (b.value === "") || direction * (a.value - b.value);
    });
    body.replaceChildren(...keyed.map(({ row }) => row));
    reveal(table);
    frame.scrollTop = 0;
  }));
}

// Words may come in any order, and case, accents and separators make no difference.
const plain = text => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
document.querySelector("#search")?.addEventListener("input", event => {
  const typed = event.target.value.trim();
  const parts = plain(typed).split(/[\s_\-.*/]+/).filter(Boolean);
  const words = parts.length ? parts : [typed];
  const rows = [...document.querySelector("#classes").tBodies[0].rows];
  for (const row of rows) {
    const name = plain(row.cells[0].textContent);
    row.hidden = !words.every(word => name.includes(word));
  }
  reveal(document.querySelector("#classes"));
  const found = rows.filter(row => !row.hidden).length;
  document.querySelector("#found").textContent = !typed ? ""
    : found ? `${found.toLocaleString("en")} of ${rows.length.toLocaleString("en")} classes`
    : `No class matches “${typed}”.`;
});

document.querySelector("#search")?.addEventListener("keydown", event => {
  if (event.key !== "Enter") return;
  const links = [...document.querySelectorAll("#classes tbody tr:not([hidden]) a")];
  const named = links.filter(link => plain(link.textContent) === plain(event.target.value.trim()));
  const [link, another] = named.length ? named : links;
  event.preventDefault();  // or the same key would press the dialog's Close button
  if (!another) link?.click();
});

document.addEventListener("click", async event => {
  const button = event.target.closest("button.copy");
  if (!button) return;
  const source = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(source.title || source.innerText);
    button.textContent = "Copied";
  } catch {
    if (source.title) source.textContent = source.title;
    getSelection().selectAllChildren(source);
    button.textContent = "Selected: copy it with your keyboard";
  }
});
document.addEventListener("focusout", ({ target }) => {
  if (target.matches?.("button.copy")) target.textContent = target.dataset.text;
});

let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open])")];
  folded.forEach(details => { details.open = true; });
});
addEventListener("afterprint", () => folded.forEach(details => { details.open = false; }));
