// One stream in full.

import { card } from "./card.js";
import { hour } from "./charts.js";
import { h, table } from "./dom.js";
import { count, drops, duration, message, moment, number } from "./words.js";

const section = (title, ...content) => h("section", { "data-key": title }, h("h3", {}, title), content);
const empty = text => h("p", { class: "empty" }, text);

export function detail(s, events, stale) {
  return [
    h("a", { href: "#", class: "wide" }, "← All streams"),
    h("div", { class: "column" },
      h("article", { "data-state": s.state }, card(s, stale)),
      s.hour && section("Rates", hour(s.hour, s.rate_bps), h("div", { class: "scale" }, ["an hour ago", "30 min ago", "now"].map(text => h("span", {}, text)))),
      section("Events", events.length ? h("ul", { class: "events" }, events.map(event)) : empty("Nothing has happened yet."))),
    h("div", { class: "column" },
      section("Drops by cause", dropTable(s)),
      s.ts_input_errors && section("Errors, by TR 101 290", errorTable(s)),
      section(s.inputs.length === 1 ? "Input" : "Inputs", inputTable(s)),
      section(s.outputs.length === 1 ? "Output" : "Outputs", outputTable(s)),
      s.mode === "ts" && section("Programmes on air", programmeTable(s))),
  ];
}

function event(e) {
  const facts = [moment(e.start), e.duration_s >= 0.5 && "for " + duration(e.duration_s), e.count > 0 && "count: " + number(e.count), e.active && "active"];
  return h("li", { "data-severity": e.severity, class: e.active && "active", "data-key": [e.start, e.kind, e.check, e.output] },
    h("div", { class: "when" }, facts.filter(Boolean).join(" · ")), message(e));
}

function dropTable(s) {
  const rows = drops(s).map(([cause, n, unit]) => [cause.replace("_", " "), count(n, unit)]);
  return rows.length ? table(["cause", "#dropped"], rows) : empty("Nothing has been dropped since the stream started.");
}

function errorTable({ ts_input_errors: input, ts_output_errors: output }) {
  const rows = Object.keys(input).filter(check => input[check] + output[check] > 0).map(check => [check, number(input[check]), number(output[check])]);
  return rows.length ? table(["check", "#in the input", "#on air"], rows) : empty("None, in the input or on air.");
}

function inputTable(s) {
  const heard = i => i.silence_ms === null ? "nothing yet" : i.silence_ms < 2000 ? "receiving" : "silent for " + duration(i.silence_ms / 1000);
  return table(["address", "state", "#received"], s.inputs.map(i => [
    i.address + (i.sender ? ", from " + i.sender : ""), heard(i), (i.received_bytes / 1e6).toFixed(1) + " MB",
  ]));
}

function outputTable(s) {
  const failing = o => s.alarms.some(a => a.output === o.address && (a.kind === "send" || a.kind === "congested"));
  const state = o => o.down ? h("span", { class: "bad" }, "down") : failing(o) ? h("span", { class: "bad" }, "dropping") : o.unheard ? "nothing listens" : s.sending ? "sending" : "idle";
  return table(["address", "state", "#sent", "#dropped"], s.outputs.map(o => [o.address, state(o), number(o.sent), number(o.congested + o.failed)]));
}

function programmeTable(s) {
  const contents = p => p.streams.length ? p.streams.map(({ pid, codec }) => h("div", {}, `PID ${pid}: ${codec}`)) : "its PMT has not come";
  const rows = s.programmes.map(p => [String(p.number), contents(p), String(p.pmt_pid), String(p.pcr_pid ?? "none")]);
  return rows.length ? table(["number", "streams", "#PMT PID", "#PCR PID"], rows) : empty("No PAT is on air.");
}
