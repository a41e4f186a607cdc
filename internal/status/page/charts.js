// The charts: input as bars, and output as a line.

import { h } from "./dom.js";
import { rate } from "./words.js";

const height = 100;

// bars returns a path of one bar for each value above 0. They end at the right of a chart that has so many columns.
function bars(values, columns, y, width) {
  const left = columns - values.length;
  return values.map((value, i) => value ? `M${left + i} ${height}V${y(value)}h${width}V${height}z` : "").join("");
}

// line returns a path through the values, with a gap at each null.
function line(values, columns, y) {
  const left = columns - values.length;
  return values.map((value, i) => value === null ? "" : `${values[i - 1] == null ? "M" : "L"}${left + i} ${y(value)}h1`).join("");
}

function chart({ kind, span, columns, input, output, limit, barWidth, harmed }) {
  const top = Math.max(...input, ...output, limit * 1.25, 1);
  const y = bps => (1 + (height - 2) * (1 - bps / top)).toFixed(1);
  const key = (name, mark, text) => [" ", h("b", { class: "key-" + name }, mark), " " + text];
  return h("div", {},
    h("div", { class: "scale" },
      h("span", {}, input.length && ![...input, ...output].some(Boolean) ? "nothing came or left" : "top: " + rate(top)),
      h("span", {}, span, " ·", key("in", "▮", "in"), key("out", "━", "out"), harmed && key("harm", "▮", "harm"))),
    h("svg", { class: kind, viewBox: `0 0 ${columns} ${height}`, preserveAspectRatio: "none", role: "img", "aria-label": "Input and output over " + span },
      h("path", { class: "in", d: bars(input, columns, y, barWidth) }),
      harmed && h("path", { class: "harm", d: bars(harmed, columns, () => height * 0.88, 1) }),
      h("path", { class: "out", d: line(output, columns, y) })));
}

// recent draws the last three seconds. Without a history it is blank.
export function recent({ bin_ms = 1, in_bytes = [], out_bytes = [] } = {}, limit) {
  const rates = bins => bins.map(bytes => bytes * 8000 / bin_ms);
  return chart({ kind: "recent", span: "the last 3 s", columns: in_bytes.length || 1, input: rates(in_bytes), output: rates(out_bytes), limit, barWidth: 0.8 });
}

export function hour({ bin_s, in_bps, out_bps, degraded }, limit) {
  return chart({ kind: "hour", span: "the last hour", columns: 3600 / bin_s, input: in_bps, output: out_bps, limit, barWidth: 1, harmed: degraded });
}
