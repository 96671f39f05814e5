import { formatBytes, formatDateTime } from "../shared/format.js";
import type { Cluster } from "./api.js";
import { Chart, formatFigure } from "./chart.js";
import type { Sample } from "./history.js";
import { Table } from "./table.js";

export function Overview({ cluster, samples }: { cluster: Cluster; samples: Sample[] }) {
  const latest = samples.at(-1);
  return (
    <>
      <div class="charts">
        <Chart title="Connections" samples={samples} series={[{ of: (sample) => sample.connections }]} />
        <Chart title="Messages" unit="a second" samples={samples} series={[{ of: (sample) => sample.messageRate }]} />
        <Chart
          title="Latency at the slowest gateway"
          unit="ms"
          samples={samples}
          series={[
            { label: "p50", of: (sample) => sample.p50Ms },
            { label: "p99", of: (sample) => sample.p99Ms },
          ]}
        />
      </div>
      <section class="card stack" aria-label="Gateways">
        <h2>Gateways</h2>
        <Table
          rows={cluster.gateways}
          keyOf={({ id }) => id}
          empty="No gateway is running."
          columns={{
            Name: ({ name, id }) => <b title={id}>{name || id}</b>,
            State: ({ draining }) => (
              <span class={draining ? "tag warning" : "tag"}>{draining ? "Draining" : "Serving"}</span>
            ),
            Connections: ({ connections }) => (
              <span class="row">
                <progress aria-label="Share of all connections" value={connections} max={latest?.connections || 1} />
                {formatFigure(connections)}
              </span>
            ),
            Users: ({ users }) => formatFigure(users),
            "Messages/s": ({ id }) => formatFigure(latest?.messageRates.get(id)),
            p99: ({ latency_p99_us }) => `${formatFigure(latency_p99_us / 1000)} ms`,
            Memory: ({ memory_bytes }) => formatBytes(memory_bytes),
            Started: ({ started_at }) => formatDateTime(started_at),
          }}
        />
      </section>
      <section class="card stack" aria-label="Webhook backlog">
        <h2>Webhook backlog</h2>
        <Table
          rows={cluster.exports}
          keyOf={({ name }) => name}
          empty="No webhook or JetStream export is configured."
          columns={{
            Export: ({ name }) => <b>{name}</b>,
            "Events waiting": ({ backlog_events }) => formatFigure(backlog_events),
            "In conversations": ({ backlog_conversations }) => formatFigure(backlog_conversations),
          }}
        />
      </section>
    </>
  );
}
