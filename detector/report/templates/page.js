"use strict";

// A table sorts by row, or by <tbody> where each item has one of its own.
for (const table of document.querySelectorAll("table.sortable")) {
  const headers = [...table.tHead.rows[table.tHead.rows.length - 1].cells];
  const grouped = table.querySelector("tr.more") !== null;
  headers.forEach((header, column) => {
    if (header.classList.contains("unsorted")) return;
    const button = document.createElement("button");
    button.append(...header.childNodes);
    header.append(button);
    button.addEventListener("click", () => {
      const items = grouped ? [...table.tBodies] : [...table.tBodies[0].rows];
      const cell = (item) => (grouped ? item.rows[0] : item).cells[column];
      const numeric = "sort" in cell(items[0]).dataset;
      const before = header.getAttribute("aria-sort");
      const descending = before ? before === "ascending" : numeric;
      const compare = numeric
        ? (a, b) => a.dataset.sort - b.dataset.sort
        : (a, b) => a.textContent.localeCompare(b.textContent, "en", { numeric: true });
      items.sort((a, b) => compare(cell(a), cell(b)) * (descending ? -1 : 1));
      items[0].parentNode.append(...items);
      for (const other of headers) other.removeAttribute("aria-sort");
      header.setAttribute("aria-sort", descending ? "descending" : "ascending");
    });
  });
}

document.querySelector("#publishers input")?.addEventListener("input", ({ target }) => {
  const wanted = target.value.trim().toLowerCase();
  for (const row of document.querySelectorAll("#publishers tbody tr")) {
    row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
  }
});

for (const table of document.querySelectorAll("table.long")) {
  const count = Math.max(table.tBodies.length, table.tBodies[0].rows.length);
  if (count <= 8) continue;
  const button = Object.assign(document.createElement("button"), { textContent: `Show all ${count}` });
  button.addEventListener("click", () => {
    table.classList.remove("folded");
    button.remove();
  });
  table.classList.add("folded");
  table.after(button);
}

// A phone shows no tooltips, so a touched bar is described in the caption.
for (const figure of document.querySelectorAll("figure")) {
  figure.addEventListener("pointerdown", ({ target }) => {
    figure.querySelector("output").textContent = target.closest("[title]")?.title ?? "";
  });
}
