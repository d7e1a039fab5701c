"use strict";
// Draws each chart from the data beside it. Those over releases share one axis of time, and zoom together.

const MOST_TICKS = 8;
const root = document.currentScript.src.replace(/charts\.js$/, "");
const charts = Array.from(document.querySelectorAll(".chart"), (figure) => ({
  ...JSON.parse(figure.querySelector("script").textContent),
  place: figure.querySelector("div"),
}));
const timed = charts.filter((chart) => chart.times);
const first = Math.min(...timed.map((chart) => chart.times[0]));
const last = Math.max(...timed.map((chart) => chart.times.at(-1)));
const date = (seconds) => new Date(seconds * 1000).toISOString();

function axisOf(chart, byDate) {
  if (!chart.times) return chart.xaxis;
  const margin = Math.max(1, (last - first) / 25);
  if (byDate) return { type: "date", range: [date(first - margin), date(last + margin)] };
  const every = Math.ceil(chart.labels.length / MOST_TICKS);
  const tickvals = [...chart.labels.keys()].filter((place) => (chart.labels.length - 1 - place) % every === 0);
  const range = [-0.4, chart.labels.length - 0.6];
  return { type: "linear", tickvals, ticktext: tickvals.map((place) => chart.labels[place]), range, zeroline: false };
}

// On an axis of dates, the names of releases stand above the chart, as far as there is room.
function namesOf(chart, byDate) {
  const names = [];
  let right = Infinity;
  for (let place = byDate && chart.times ? chart.times.length - 1 : -1; place >= 0; place--) {
    const width = 7 * chart.labels[place].length;
    const x = ((chart.times[place] - first) / Math.max(1, last - first)) * (chart.place.clientWidth - 90);
    if (x + width / 2 < right) {
      const at = { x: date(chart.times[place]), y: 1, yref: "paper", yanchor: "bottom" };
      names.push({ ...at, text: chart.labels[place], showarrow: false, font: { size: 10, color: "#59636e" } });
      right = x - width / 2;
    }
  }
  return names;
}

function draw(chart, byDate) {
  const traces = chart.traces.map((trace) => ({
    mode: "lines+markers",
    hoverinfo: "text",
    ...trace,
    x: chart.times && byDate ? trace.x.map((place) => date(chart.times[place])) : trace.x,
  }));
  const grid = { gridcolor: "#e9ecef", automargin: true };
  const layout = {
    margin: { l: 48, r: 14, t: 20, b: 30 },
    font: { family: "system-ui, sans-serif", size: 11 },
    hovermode: "closest",
    hoverlabel: { align: "left", bgcolor: "#fff", font: { color: "#1b1f24" } },
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger must be able to scroll past it
    showlegend: Boolean(chart.showlegend),
    legend: { orientation: "h", y: 0, yref: "container", yanchor: "bottom" },
    xaxis: { ...grid, ...axisOf(chart, byDate) },
    yaxis: { ...grid, ...chart.yaxis, fixedrange: Boolean(chart.times) },
    annotations: namesOf(chart, byDate),
  };
  return Plotly.react(chart.place, traces, layout, { displayModeBar: false, responsive: true, doubleClick: "reset" });
}

function listen(chart) {
  chart.place.on("plotly_click", ({ points: [point] }) => {
    if (point.customdata) location.href = new URL(point.customdata, root);
  });
  chart.place.on("plotly_relayout", () => {
    const { type, range } = chart.place.layout.xaxis;
    for (const other of type === "date" ? timed : []) {
      const isBehind = String(other.place.layout.xaxis.range) !== String(range);
      if (isBehind) Plotly.relayout(other.place, { "xaxis.range": [...range] });
    }
  });
}

// Most points of a chart would lie on top of each other.
function isCrowded({ times }) {
  const gaps = times.slice(1).map((time, place) => time - times[place]);
  return gaps.filter((gap) => gap < (last - first) / 200).length > gaps.length / 2;
}

async function start() {
  const choices = document.querySelectorAll("select[name=axis]");
  const byDate = last - first > 60 && !timed.some(isCrowded);
  for (const chart of charts) await draw(chart, byDate);
  charts.forEach(listen);
  for (const choice of choices) {
    choice.value = byDate ? "date" : "order";
    choice.addEventListener("input", () => {
      choices.forEach((other) => (other.value = choice.value));
      timed.forEach((chart) => draw(chart, choice.value === "date"));
    });
  }
  document.body.dataset.drawn = charts.length;
}

start();
