// The last minutes of the cluster's figures, as this tab has seen them. The server keeps no history.

import type { Cluster, Gateway } from "./api.js";

export const SPAN_MS = 120_000;
/** Gateways report once a second, out of step with our polls. A rate over a few seconds evens that out. */
const RATE_OVER_MS = 5000;

export interface Sample {
  at: number;
  gateways: Gateway[];
  connections: number;
  /** A second, by gateway id. */
  messageRates: Map<string, number>;
  /** Unset until there are two samples. */
  messageRate: number | undefined;
  /** Of the slowest gateway: percentiles cannot be added up. */
  p50Ms: number;
  p99Ms: number;
}

const sum = (values: Iterable<number>) => [...values].reduce((total, value) => total + value, 0);

export function record(samples: Sample[], { gateways }: Cluster, at: number): Sample[] {
  const base = samples.findLast((sample) => at - sample.at >= RATE_OVER_MS) ?? samples[0];
  const messageRates = new Map<string, number>();
  for (const { id, started_at, messages } of gateways) {
    // One that has restarted counts from 0 again.
    const before = base?.gateways.find((gateway) => gateway.id === id && gateway.started_at === started_at);
    if (base && before) messageRates.set(id, (Math.max(messages - before.messages, 0) * 1000) / (at - base.at));
  }
  const sample = {
    at,
    gateways,
    connections: sum(gateways.map((gateway) => gateway.connections)),
    messageRates,
    messageRate: base && sum(messageRates.values()),
    p50Ms: Math.max(0, ...gateways.map((gateway) => gateway.latency_p50_us)) / 1000,
    p99Ms: Math.max(0, ...gateways.map((gateway) => gateway.latency_p99_us)) / 1000,
  };
  return [...samples.filter((old) => at - old.at <= SPAN_MS), sample];
}
