for (const table of document.querySelectorAll("table.sortable")) {
  const body = table.tBodies[0];
  const headers = [...table.tHead.rows[0].cells];
  headers.forEach((header, column) => header.addEventListener("click", () => {
    const direction = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    headers.forEach(other => other.removeAttribute("aria-sort"));
    header.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    const rows = [...body.rows].sort((first, second) => {
      const [a, b] = [first.cells[column], second.cells[column]];
      if (!("value" in a.dataset)) return direction * a.textContent.localeCompare(b.textContent);
      // Cells with no figure go last in either direction.
      const missing = (a.dataset.value === "") - (b.dataset.value === "");
      return missing || direction * (a.dataset.value - b.dataset.value);
    });
    rows.forEach(row => body.append(row));
  }));
}
document.querySelector("#search")?.addEventListener("input", event => {
  const wanted = event.target.value.trim().normalize().toLowerCase();
  for (const row of document.querySelector("#classes").tBodies[0].rows) {
    row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
  }
});
