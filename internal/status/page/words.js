// Figures and states, in words.

// states are in the order of how much they need an operator.
export const states = {
  down: "down", degraded: "degraded", filling: "sending only filler", waiting: "waiting for input", good: "sending", ended: "ended", stopped: "stopped",
};

export const sum = counts => Object.values(counts ?? {}).reduce((a, b) => a + b, 0);
export const number = n => n.toLocaleString("en");
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export function rate(bps) {
  if (bps >= 1e9) return (bps / 1e9).toFixed(2) + "\u00a0Gb/s";
  return bps >= 1e6 ? (bps / 1e6).toFixed(2) + "\u00a0Mb/s" : (bps / 1e3).toFixed(0) + "\u00a0kb/s";
}

export function duration(seconds) {
  const s = Math.round(seconds);
  if (s < 120) return `${s} s`;
  return s < 7200 ? `${Math.round(s / 60)} min` : `${(s / 3600).toFixed(1)} h`;
}

// moment gives a time of day, with its date unless that is today.
export function moment(iso) {
  const date = new Date(iso), time = date.toLocaleTimeString("en-GB");
  return date.toDateString() === new Date().toDateString() ? time : `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short" })}, ${time}`;
}

export const message = alarm => alarm.message + (alarm.output ? ` (${alarm.output})` : "");

// drops lists what a stream has dropped, as [cause, count, unit].
export function drops(s) {
  const of = (counts, unit) => Object.entries(counts ?? {}).map(([cause, n]) => [cause, n, unit]);
  const atOutputs = key => sum(s.outputs.map(o => o[key]));
  // What was read ahead of a file that was then replaced is no loss.
  const packets = s.ts_packets_dropped && { ...s.ts_packets_dropped, discarded: s.ts_packets_dropped.discarded - s.ts.read_ahead };
  return [
    ...of(s.dropped, "datagram"), ...of(packets, "TS packet"),
    ...of({ "an output was congested": atOutputs("congested"), "an output failed": atOutputs("failed") }, "datagram"),
    ...of({ "a viewer's bucket was full": s.webrtc?.frames_dropped }, "frame"),
  ].filter(([, n]) => n > 0);
}
