"use strict";
// Search, filters and sorting for the table of environments, and the choice of two releases in a grid.

const ROWS_AT_FIRST = 500;
const WORST_FIRST = ["broken", "removed", "changed", "fixed", "added", "no data", "inconclusive", "not compared", "rounding", "same"];

const isChosen = (row, select) => row.getAttribute(`data-${select.name}`) === select.value;

function setUpTable(form) {
  const table = document.getElementById(form.dataset.table);
  const body = table.tBodies[0];
  const rows = Array.from(body.rows, (row) => ({ row, text: row.textContent.toLowerCase() }));
  const more = Object.assign(document.createElement("button"), { type: "button", textContent: "Show all" });
  let limit = ROWS_AT_FIRST;
  form.append(more);

  function show() {
    const words = form.elements.search.value.toLowerCase().split(/\s+/);
    const filters = Array.from(form.querySelectorAll("select")).filter((select) => select.value);
    const matches = rows.filter(
      ({ row, text }) => words.every((word) => text.includes(word)) && filters.every((select) => isChosen(row, select)),
    );
    const fragment = document.createDocumentFragment();
    for (const { row } of matches.slice(0, limit)) fragment.append(row);
    body.replaceChildren(fragment);
    more.hidden = matches.length <= limit;
    const part = more.hidden ? "" : `, the first ${limit} shown`;
    form.querySelector("output").textContent = `${matches.length} of ${rows.length}${part}`;
  }

  function sortBy(heading) {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    const order = new Intl.Collator("en", { numeric: true }).compare;
    for (const other of table.tHead.rows[0].cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    rows.sort((left, right) => {
      const [a, b] = [left, right].map(({ row }) => row.cells[heading.cellIndex]);
      if (a.dataset.value === undefined) return sign * order(a.textContent, b.textContent);
      // What was not measured comes last, either way.
      return (a.dataset.value === "") - (b.dataset.value === "") || sign * (a.dataset.value - b.dataset.value);
    });
    show();
  }

  for (const heading of table.tHead.rows[0].cells) heading.addEventListener("click", () => sortBy(heading));
  more.addEventListener("click", () => {
    limit = Infinity;
    show();
  });
  form.addEventListener("input", show);
  form.addEventListener("submit", (event) => event.preventDefault());
  show();
}

// A cell says what happened on the way to its release, so the first one only tells whether the id was there at all.
function worstOf([start, ...steps]) {
  const words = steps.map((cell) => (cell.dataset.word === "first" ? "no data" : cell.dataset.word));
  if (["no data", "removed"].includes(start.dataset.word)) words.push("no data");
  return WORST_FIRST.find((word) => words.includes(word)) || (words.length ? "not compared" : "same");
}

// The product of the steps' ratios. In logarithms, their errors add as independent ones.
function netOf(name, steps) {
  const costs = steps.map((figures) => figures.costs?.[name]);
  if (!costs.length || !costs.every(Boolean)) return null;
  const ratio = costs.reduce((product, [step]) => product * step, 1);
  const [below, above] = [1, 2].map((end) => Math.exp(Math.hypot(...costs.map((cost) => Math.log(cost[end] / cost[0])))));
  const [low, high] = [ratio / below, ratio * above];
  // It gets a verdict only if a step has that verdict too, as no second measurement confirms a product.
  const side = low > 1 ? "slower" : high < 1 ? "faster" : null;
  const text = `${name} ${ratio.toFixed(2)}× (${low.toPrecision(3)} to ${high.toPrecision(3)})`;
  return { text, word: costs.some((cost) => cost[3] === side) ? side : null };
}

function element(tag, text, word) {
  const made = Object.assign(document.createElement(tag), { textContent: text });
  if (word) Object.assign(made, { className: "badge" }).dataset.word = word;
  return made;
}

function between(cells) {
  const word = worstOf(cells);
  const steps = cells.slice(1).filter((cell) => cell.dataset.word !== "not installed").map((cell) => JSON.parse(cell.dataset.figures));
  const nets = ["step", "reset", "make"].map((name) => netOf(name, steps)).filter(Boolean);
  const shown = [element("span", word, word), ...nets.map((net) => element("small", net.text, net.word))];
  const causes = steps.flatMap((figures) => figures.causes ?? []);
  return { shown, title: causes.join("\n") };
}

function setUpGrid(form) {
  function show() {
    const [from, to] = [form.elements.from.value, form.elements.to.value].map(Number).sort((a, b) => a - b);
    for (const row of document.querySelectorAll(".grid tbody tr")) {
      const cells = Array.from(row.querySelectorAll("td[data-word]"));
      const { shown, title } = between(cells.slice(from, to + 1));
      Object.assign(row.querySelector(".between"), { title }).replaceChildren(...shown);
      cells.forEach((cell, index) => cell.classList.toggle("outside", index < from || index > to));
    }
  }
  form.addEventListener("input", show);
  show();
}

document.querySelectorAll("form[data-table]").forEach(setUpTable);
document.querySelectorAll("form[data-grid]").forEach(setUpGrid);
