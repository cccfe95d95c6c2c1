"use strict";

const content = JSON.parse(document.getElementById("content").textContent);
const LABELS = { cpu: "CPU", memory: "Memory" };
const USED = "#0b6e99", SECOND = "#8fc1d9", PEER = "#aab6c0", LEVELS = ["#5b6b7a", "#2e8b57", "#b3261e"];
const PAGE = 100;

function element(tag, text, className) {
  const made = document.createElement(tag);
  made.textContent = text ?? "";
  if (className) made.className = className;
  return made;
}

// Plotly reads some markup in its labels, and its own placeholders.
function asText(text) {
  return text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);
}

function plot(target, title, traces, layout) {
  if (!target) return;
  Plotly.newPlot(target, traces, {
    title: { text: title, x: 0, xref: "paper", font: { size: 14 } },
    font: { family: "system-ui, sans-serif", color: "#1b2733" },
    margin: { t: 32, r: 10, b: 28, l: 46 },
    legend: { orientation: "h", y: -0.15 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    dragmode: false,
    ...layout,
  }, { responsive: true, displayModeBar: false });
}

function plotUsage(target, title, name, usage, levels) {
  const step = (content.end - content.start) / usage.length;
  const x = usage.map((_, at) => new Date(1000 * (content.start + (at + 0.5) * step)).toISOString());
  const lines = Object.entries(levels ?? {}).map(([label, level], at) => ({
    name: label, x: [x[0], x.at(-1)], y: [level, level], mode: "lines", line: { color: LEVELS[at], dash: "dash", width: 1.5 },
  }));
  const used = { name, x, y: usage, mode: "lines+markers", marker: { size: 2 }, line: { color: USED, width: 1.5 } };
  plot(target, title, [used, ...lines], { yaxis: { rangemode: "tozero" }, xaxis: { tickformat: "%b %e", nticks: 6 } });
}

function plotNodes(when, title) {
  const share = (node, resource) => node[when] && node[when].requested[resource] / node.allocatable[resource];
  const nodes = content.nodes.toSorted((one, other) => one.freed - other.freed);
  const bars = Object.keys(LABELS).map((resource, at) => ({
    type: "bar", name: LABELS[resource], marker: { color: [USED, SECOND][at] },
    x: nodes.map((_, place) => place), y: nodes.map((node) => share(node, resource)),
    hovertext: nodes.map((node) => asText(node.name)), hoverinfo: "text+y+name",
  }));
  const names = nodes.length <= 12 ? { tickvals: bars[0].x, ticktext: bars[0].hovertext.map((name) => name.slice(-14)) } : { showticklabels: false };
  const top = Math.max(1, ...bars.flatMap((bar) => bar.y));
  plot(document.getElementById(`nodes-${when}`), title, bars, {
    xaxis: { range: [-0.5, nodes.length - 0.5], ...names }, yaxis: { range: [0, 1.02 * top], tickformat: ".0%" },
  });
}

function plotPeers(resource) {
  const { reserved, risk } = content.peers[resource];
  plot(document.getElementById(`peers-${resource}`), `${LABELS[resource]} reserved ÷ used`, [{
    type: "bar", orientation: "h", y: content.peers.names, x: reserved, textposition: "auto", hoverinfo: "x+y",
    text: risk.map((share, at) => (share === null ? "" : `${reserved[at].toFixed(2)} (${(100 * share).toFixed(1)}%)`)),
    marker: { color: content.peers.names.map((_, at) => (at ? PEER : USED)) },
  }], { yaxis: { autorange: "reversed", ticksuffix: " " }, margin: { t: 32, r: 10, b: 28, l: 76 } });
}

// A cell is a value, or what is shown and what it is sorted by.
const shown = (cell) => (Array.isArray(cell) ? cell[0] : cell);
const rank = (cell) => (Array.isArray(cell) ? cell[1] : cell);
const isNumber = (column) => column > 1 && content.columns[column] !== "Finding";
const body = document.querySelector("#rows tbody"), filter = document.getElementById("filter");
let rows = content.rows, matching = rows;

function toggleEvidence(row, line, button) {
  const isOpen = button.getAttribute("aria-expanded") === "true";
  button.setAttribute("aria-expanded", !isOpen);
  if (isOpen) {
    line.nextSibling.querySelectorAll(".chart").forEach((chart) => Plotly.purge(chart));
    line.nextSibling.remove();
    return;
  }
  const list = element("dl"), charts = element("div", "", "pair"), more = element("tr", "", "evidence");
  for (const [label, text] of [["Labels", row.labels.join(", ")], ...row.evidence].filter(([, text]) => text)) {
    list.append(...(label ? [element("dt", label), element("dd", text)] : [element("dd", text, "title")]));
  }
  const cell = more.appendChild(element("td"));
  cell.colSpan = row.cells.length;
  cell.appendChild(element("div")).append(charts, list);
  line.after(more);
  const targets = Object.keys(LABELS).map(() => charts.appendChild(element("div", "", "chart")));
  Object.entries(row.charts).forEach(([resource, { usage, levels }], at) => {
    plotUsage(targets[at], `${LABELS[resource]}, ${resource === "cpu" ? "cores" : "MiB"}`, "Peak", usage, levels);
  });
}

function showMore() {
  const already = body.querySelectorAll(":scope > tr:not(.evidence)").length;
  for (const row of matching.slice(already, already + PAGE)) {
    const line = body.appendChild(element("tr", "", row.isDanger ? "danger" : ""));
    const button = line.appendChild(element("td")).appendChild(element("button", shown(row.cells[0])));
    button.setAttribute("aria-expanded", false);
    button.onclick = () => toggleEvidence(row, line, button);
    row.cells.forEach((cell, at) => at && line.append(element("td", shown(cell), isNumber(at) ? "number" : "")));
  }
  const count = Math.min(already + PAGE, matching.length);
  document.getElementById("count").textContent = `${count} of ${matching.length} shown. Open one for its evidence.`;
  document.getElementById("more").hidden = count === matching.length;
}

function showRows() {
  const words = filter.value.toLowerCase().split(/\s+/);
  matching = rows.filter((row) => {
    row.words ??= [...row.cells.slice(0, 3).map(shown), ...row.labels].join(" ").toLowerCase();
    return words.every((word) => row.words.includes(word));
  });
  body.querySelectorAll(".chart").forEach((chart) => Plotly.purge(chart));
  body.replaceChildren();
  showMore();
}

content.columns.forEach((title, column) => {
  const head = document.querySelector("#rows thead tr").appendChild(element("th", "", isNumber(column) ? "number" : ""));
  head.appendChild(element("button", title)).onclick = () => {
    const last = head.getAttribute("aria-sort"), isFalling = last ? last === "ascending" : isNumber(column);
    for (const each of head.parentNode.children) each.removeAttribute("aria-sort");
    head.setAttribute("aria-sort", isFalling ? "descending" : "ascending");
    rows = rows.toSorted((one, other) => {
      const [first, second] = [one, other].map((row) => rank(row.cells[column]));
      return ((first > second) - (first < second)) * (isFalling ? -1 : 1);
    });
    showRows();
  };
});
filter.oninput = showRows;
document.getElementById("more").onclick = showMore;
showRows();

if (content.nodes) {
  plotNodes("today", "Requested of each node, today");
  plotNodes("planned", "And as planned");
}
for (const resource of Object.keys(LABELS)) {
  const title = `${LABELS[resource]}, ${resource === "cpu" ? "cores" : "GiB"}`;
  plotUsage(document.getElementById(`usage-${resource}`), title, "Used", content.usage[resource], content.levels[resource]);
  if (content.peers) plotPeers(resource);
}
