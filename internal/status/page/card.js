// One stream at a glance.

import { recent } from "./charts.js";
import { h } from "./dom.js";
import { drops, message, number, rate, states, sum } from "./words.js";

export const linkTo = name => "#" + new URLSearchParams({ stream: name });

// card returns the content of a stream's card. If stale, its state is not known.
export function card(s, stale) {
  const mostOutputs = 4;
  const outputs = s.outputs.slice(0, mostOutputs).map(o => o.address).join(", ") + (s.outputs.length > mostOutputs ? ", …" : "");
  const harm = n => h("span", { class: n > 0 && "bad" }, number(n));
  const figures = {
    "in": rate(s.in_bps),
    "out": rate(s.out_bps),
    "bucket": [h("meter", { value: s.fill, high: 0.8, optimum: 0 }), ` ${Math.round(s.fill * 100)}%`],
    "delay": s.delay_ms.toFixed(0) + " ms",
    "gap error p90": s.gap_error_us && s.gap_error_us.p90.toFixed(1) + " µs",
    "dropped": harm(sum(drops(s).map(([, n]) => n))),
    "late frames": s.late_frames !== null && harm(s.late_frames),
    "viewers": s.viewers !== null && number(s.viewers),
    "clock": s.clock_offset_ppm !== null && s.clock_offset_ppm.toFixed(1) + " ppm",
  };
  const state = stale ? "not known" : s.draining && s.sending ? states[s.state] + ", to stop" : states[s.state];
  return [
    h("header", {}, h("h2", {}, h("a", { href: linkTo(s.name) }, s.name)), h("span", { class: "state" }, "● " + state)),
    h("div", { class: "route" }, `${s.input} → ${outputs} · ${s.mode} at ${s.rate_bps ? rate(s.rate_bps) : "the source's rate"}`),
    h("ul", { class: "alarms" }, s.alarms.map(a => h("li", { "data-severity": a.severity, "data-key": [a.kind, a.check, a.output] }, message(a)))),
    recent(s.history, s.rate_bps),
    h("dl", {}, Object.entries(figures).filter(([, value]) => value).map(([label, value]) => h("div", { "data-key": label }, h("dt", {}, label), h("dd", {}, value)))),
  ];
}
