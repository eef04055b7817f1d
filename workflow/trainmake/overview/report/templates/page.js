// Enlarging a gallery's photo, and sorting a table by a column.
"use strict";

const dialog = document.querySelector("dialog");
dialog.onclick = (event) => event.target === dialog && dialog.close();
for (const button of document.querySelectorAll(".gallery button")) {
  button.onclick = () => {
    const parts = [button.firstElementChild, button.nextElementSibling];
    dialog.querySelector("figure").replaceChildren(...parts.map((part) => part.cloneNode(true)));
    dialog.showModal();
  };
}

// A cell's number, with a size in bytes so that kB sort before MB. NaN if it is no number.
function amount(text) {
  const prefix = text.match(/ ([kMG])B$/)?.[1];
  return Number(text.replaceAll(",", "").replace(/ (ms|[kMG]?B)$/, "")) * 1000 ** (1 + "kMG".indexOf(prefix));
}

for (const heading of document.querySelectorAll(".sortable th")) {
  heading.onclick = () => {
    const body = heading.closest("table").tBodies[0], sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const text = (row) => row.cells[heading.cellIndex].textContent.trim();
    const filled = [...body.rows].filter(text), empty = [...body.rows].filter((row) => !text(row));
    const numeric = filled.every((row) => !Number.isNaN(amount(text(row))));
    const order = numeric ? (a, b) => amount(a) - amount(b) : new Intl.Collator("en", { numeric: true }).compare;
    body.append(...filled.sort((a, b) => sign * order(text(a), text(b))), ...empty);
  };
}
