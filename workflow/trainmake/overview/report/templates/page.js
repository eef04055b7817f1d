// Enlarging a gallery's photos, choosing among them, and sorting a table by a column.
"use strict";

const dialog = document.querySelector("dialog");
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
let enlarged = null;

function enlarge(figure) {
  enlarged = figure;
  const panels = element("div", { className: "panels" });
  for (const image of figure.querySelectorAll("img")) {
    panels.appendChild(element("div")).append(element("b", { textContent: image.alt }), image.cloneNode());
  }
  dialog.querySelector("figure").replaceChildren(figure.querySelector("figcaption").cloneNode(true), panels);
  if (!dialog.open) dialog.showModal();
}

function step(by) {
  const shown = [...enlarged.parentElement.children].filter((each) => !each.hidden);
  enlarge(shown.at((shown.indexOf(enlarged) + by) % shown.length));
}

dialog.addEventListener("click", ({ target }) => (target === dialog ? dialog.close() : target.value && step(Number(target.value))));
dialog.addEventListener("keydown", ({ key }) => key in { ArrowLeft: 0, ArrowRight: 0 } && step(key === "ArrowLeft" ? -1 : 1));
for (const button of document.querySelectorAll(".gallery button")) button.addEventListener("click", () => enlarge(button.parentElement));

for (const choice of document.querySelectorAll("p:has(+ .gallery) select")) {
  const choose = () => {
    for (const figure of choice.closest("p").nextElementSibling.children) figure.hidden = choice.value && figure.dataset.group !== choice.value;
  };
  choice.addEventListener("change", choose);
  addEventListener("pageshow", () => setTimeout(choose)); // after Back, the browser restores the choice and sends no event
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
