// A screenful is exactly what fits, so that accepting it never labels an image that was out of sight.

const SMALLEST_SIDE = 24;

export const lead = (group) => (group.known.length ? 1 : 0);

// Returns rows of strips. A strip is one cell of known images, if its group has any, then some of a group's items.
// The best-ranked items get the places, whichever groups they are in.
export function pack(groups, columns, height) {
  const chosen = new Set();
  for (const item of groups.flatMap((group) => group.items).sort((a, b) => a.rank - b.rank)) {
    chosen.add(item);
    if (!arranged(groups, chosen, columns, height)) chosen.delete(item);
  }
  return arranged(groups, chosen, columns, height);
}

// Null if they do not all fit.
function arranged(groups, chosen, columns, height) {
  const rows = Array.from({ length: height }, () => []);
  const used = (row) => row.reduce((cells, strip) => cells + lead(strip.group) + strip.items.length, 0);
  for (const group of groups) {
    const room = (row) => columns - lead(group) - used(row);
    const left = group.items.filter((item) => chosen.has(item));
    for (let part = 0; left.length; part++) {
      const empty = rows.find((row) => !row.length);
      const fitting = rows.find((row) => room(row) >= left.length);
      const row = part ? empty : (fitting ?? empty);
      if (!row) return null;
      row.push({ group, part, column: used(row), items: left.splice(0, room(row)) });
    }
  }
  return rows.filter((row) => row.length);
}

// Rows of strips as from `pack`, with the frames in their own order. Neighbours of one class share a strip.
export function inOrder(frames, columns) {
  const groups = new Map();
  const rows = [];
  frames.forEach((item, index) => {
    if (!groups.has(item.proposed)) groups.set(item.proposed, { label: item.proposed, known: [], items: [] });
    const [group, column] = [groups.get(item.proposed), index % columns];
    if (!column) rows.push([]);
    const row = rows.at(-1);
    if (row.at(-1)?.group !== group) row.push({ group, part: 0, column, items: [] });
    row.at(-1).items.push(item);
    group.items.push(item);
  });
  return rows;
}

// The columns and rows that fill a box with pictures of about `wanted` pixels, and their side.
export function measure(width, height, wanted, gap, trim) {
  const rows = Math.max(1, Math.round(height / (wanted + trim)));
  const tallest = Math.max(SMALLEST_SIDE, Math.floor(height / rows) - trim);
  const columns = Math.max(2, Math.round(width / (Math.min(tallest, 1.2 * wanted) + gap)));
  return { columns, rows, side: Math.min(tallest, Math.floor(width / columns) - gap) };
}
