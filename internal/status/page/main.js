// Asks evenflow twice a second, and shows the header and either the list or one stream.

import { card } from "./card.js";
import { detail } from "./detail.js";
import { $, h, update } from "./dom.js";
import { moment, rate, states, sum } from "./words.js";

const interval = 500; // ms between answers and the next question
const patience = 1000; // ms after which an unanswered question makes the figures stale
const longestQuery = 12000; // the server takes 16 kB of headers

let report = null, events = [], answered = null, stale = false, onlyState = null;
const cards = new Map(), inView = new Set();

const opened = () => new URLSearchParams(location.hash.slice(1)).get("stream");

// Only cards on the screen get their history and new figures, which keeps thousands of streams cheap.
const observer = new IntersectionObserver(entries => {
  for (const { target, isIntersecting } of entries) inView[isIntersecting ? "add" : "delete"](target.dataset.name);
}, { rootMargin: "200px" });

// urgency puts a stream that is down first, and one with any alarm before all that have none.
function urgency(s) {
  const order = Object.keys(states), has = severity => s.alarms.some(a => a.severity === severity);
  return order.length * (has("error") || s.state === "down" ? 0 : has("warning") ? 1 : 2) + order.indexOf(s.state);
}

function showHeader() {
  const streams = report?.streams ?? [];
  const counts = Object.keys(states).map(state => [state, streams.filter(s => s.state === state).length]).filter(([state, n]) => n > 0 || state === onlyState);
  update($("#summary"), counts.map(([state, n]) => h("button", { "data-key": state, "data-state": state, "aria-pressed": String(state === onlyState) }, `${n} ${states[state]}`)));
  const wire = rate(sum(streams.map(s => s.wire_bps)));
  update($("#total"), report && (report.link_bps ? `${wire} on a link of ${rate(report.link_bps)}` : `${wire} on the wire`));

  const say = (key, text) => h("p", { "data-key": key }, text);
  update($("#trouble"),
    stale && say("stale", "evenflow does not answer." + (answered ? ` These figures are from ${moment(answered)}.` : "")),
    !stale && report?.alive === false && say("stuck", "A pacing thread does not answer. If this lasts, restart evenflow."),
    !stale && report?.stopping && say("stopping", "evenflow is stopping. Each stream first sends what it has queued."),
    report?.reload_failed && say("reload", `The reload at ${moment(report.reload_failed_at)} was refused, so the earlier config is still in use:\n${report.reload_error}`));

  const troubles = counts.filter(([state, n]) => n > 0 && (state === "down" || state === "degraded")).map(([state, n]) => `${n} ${state}`);
  const alarmed = streams.filter(s => s.alarms.length && s.state !== "down" && s.state !== "degraded").length;
  const headline = stale ? ["no answer"] : [report?.stopping && "stopping", ...troubles, alarmed && `${alarmed} with an alarm`, report?.reload_failed && "reload refused"].filter(Boolean);
  document.title = headline.length ? `⚠ ${headline.join(", ")} · evenflow` : "evenflow";
  document.body.classList.toggle("stale", stale);
}

// showList returns what to say if there is no card to show.
function showList() {
  const names = new Set(report.streams.map(s => s.name)), wanted = $("#search").value.toLowerCase();
  for (const [name, element] of cards) {
    if (names.has(name)) continue;
    observer.unobserve(element);
    element.remove();
    cards.delete(name);
    inView.delete(name);
  }
  let place = $("#list").firstChild, shown = 0;
  for (const s of report.streams.toSorted((a, b) => urgency(a) - urgency(b))) {
    const element = cardFor(s.name), look = [s.state, s.alarms.map(a => a.kind), stale].join();
    if (inView.has(s.name) || element.look !== look) update(element, card(s, stale));
    element.look = look;
    element.dataset.state = s.state;
    element.hidden = !s.name.toLowerCase().includes(wanted) || $("#troubled").checked && !s.alarms.length || onlyState !== null && s.state !== onlyState;
    shown += !element.hidden;
    if (element === place) place = place.nextSibling;
    else $("#list").insertBefore(element, place);
  }
  if (shown > 0) return "";
  if (names.size === 0) return "There are no streams. Add a [[stream]] to the config, and reload.";
  return $("#troubled").checked && !wanted && !onlyState ? "No stream has an alarm." : "No stream matches the filters.";
}

function cardFor(name) {
  if (!cards.has(name)) {
    cards.set(name, h("article", { "data-name": name }));
    observer.observe(cards.get(name));
  }
  return cards.get(name);
}

function showDetail(name) {
  const s = report.streams.find(s => s.name === name);
  update($("#detail"), s && detail(s, events.filter(e => e.stream === name), stale));
  return s ? "" : ["There is no stream named ", h("b", {}, name), ". ", h("a", { href: "#" }, "Show all streams")];
}

function show() {
  showHeader();
  const name = opened();
  $("#list").hidden = $("#filters").hidden = name !== null;
  $("#detail").hidden = name === null;
  const nothing = !report ? stale ? "" : "Asking evenflow…" : name === null ? showList() : showDetail(name);
  $("#empty").hidden = !nothing;
  update($("#empty"), nothing);
}

// historyQuery names the cards in view. If they are too many for one request, they take turns.
function historyQuery() {
  const query = new URLSearchParams();
  let length = 0;
  for (const name of [...inView]) {
    length += new URLSearchParams({ history: name }).toString().length + 1;
    if (length > longestQuery) break;
    query.append("history", name);
    inView.delete(name);
    inView.add(name);
  }
  return query;
}

async function get(path, query) {
  const response = await fetch(`${path}?${query}`, { signal: AbortSignal.timeout(10 * patience) });
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

async function ask() {
  const name = opened();
  const fresh = await get("api/streams", name === null ? historyQuery() : new URLSearchParams({ history: name, hour: name }));
  if (fresh.streams.some(s => s.name === name)) ({ events } = await get("api/events", new URLSearchParams({ stream: name })));
  const earlier = new Map(report?.streams.map(s => [s.name, s.history]));
  for (const s of fresh.streams) if (inView.has(s.name)) s.history ??= earlier.get(s.name);
  [report, answered, stale] = [fresh, new Date(), false];
}

function giveUp() {
  stale = true;
  show();
}

let askSoon = () => {};
$("#search").oninput = $("#troubled").onchange = show;
$("#summary").onclick = ({ target: { dataset: { state } } }) => {
  if (!state) return;
  onlyState = state === onlyState && opened() === null ? null : state;
  if (opened() !== null) location.hash = "";
  show();
};
onhashchange = () => { show(); askSoon(); };
// A hidden tab's timers are slowed, so what it last heard may be old.
document.onvisibilitychange = () => { if (Date.now() - answered > 2 * patience) giveUp(); askSoon(); };

for (;;) {
  const late = setTimeout(giveUp, patience);
  await ask().catch(() => { stale = true; });
  clearTimeout(late);
  show();
  await new Promise(resolve => { askSoon = resolve; setTimeout(resolve, interval); });
}
